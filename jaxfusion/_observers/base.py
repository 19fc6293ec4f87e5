"""The interface of every observer."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int8
from numpy.typing import ArrayLike

from _multisensory.device import piece_size
from _multisensory.errors import InputError

from .._checks import MAX_STEPS, whole
from .._symbols import Signals
from .signals import checked_signals, kernel_type, screened

Channels: TypeAlias = int | Sequence[int] | None
_NO_ANSWER = -128
CERTAIN = 1e6
"""The log odds that stand for certainty, where the signals rule a direction out."""


class View(eqx.Module):
    """What an observer is shown and what it may answer.

    Attributes:
        classes: The directions that it tells apart.
        total: The number of channels in the signals that it is given.
        channels: The channels that it looks at, counted from 0.
    """

    classes: tuple[int, ...] = eqx.field(static=True, converter=tuple)
    total: int = eqx.field(static=True)
    channels: tuple[int, ...] = eqx.field(static=True, converter=tuple)

    def select(self, signals: Signals) -> Signals:
        """The channels that the observer looks at."""
        return signals if len(self.channels) == self.total else signals[..., self.channels]


def make_view(classes: tuple[int, ...], total: int, channels: Channels) -> View:
    """The view of `channels` (one index, several, or None for all) among `total`."""
    wanted = range(total) if channels is None else channels
    chosen = [
        whole("A channel's index", channel, low=0, high=total - 1)
        for channel in ([wanted] if isinstance(wanted, Integral) else np.ravel(wanted).tolist())
    ]
    if not chosen or len(set(chosen)) < len(chosen):
        raise InputError(f"`channels` must name different channels, not {channels!r}.")
    return View(classes, total, tuple(sorted(chosen)))


class Provenance(NamedTuple):
    """How a network was trained. Tables have these as columns.

    Attributes:
        recipe: "taught" if it learnt from the ideal posterior, "paper", or else "labels".
        training: Its updates, its targets and any tying of its units, in words.
    """

    recipe: str
    training: str


class Observer(eqx.Module):
    """Judges the target's direction from signals of shape (trial, step, channel).

    The public methods check their input, work through it in pieces and return NumPy arrays.
    Networks take any finite values, and other observers only -1, 0 and +1. Under a caller's
    `jit`, `vmap` or `grad` values cannot be refused, so a trial with a bad one gets NaN, or from
    `predict` -128. The two kernels are pure JAX, check nothing, and see only the observer's own
    channels.

    Signals shorter than the observer's task are the start of a trial. `lengths` gives another
    length for the whole trials, in steps. Only the ideal observer's belief depends on it.

    Attributes:
        provenance: For a network that `train` made, its `recipe` and its `training` in words.
    """

    view: View
    provenance: Provenance | None = eqx.field(static=True, default=None, kw_only=True)
    takes_real_values: ClassVar[bool] = False

    @abstractmethod
    def logits(self, signals: Signals) -> Float[Array, "trial class"]:
        """Kernel: log P(class | signals) at the end of each trial, up to a constant."""

    @abstractmethod
    def running_logits(self, signals: Signals) -> Float[Array, "trial step class"]:
        """Kernel: the same after each step."""

    def bytes_per_step(self) -> int:
        """Roughly the working memory that the kernels need for one step of one trial."""
        return 16

    def has_running_belief(self, steps: int) -> bool:
        """Whether `running_logits` can be had for trials of `steps` steps."""
        return True

    @property
    def classes(self) -> tuple[int, ...]:
        """The answers that the observer can give, in the order of `class_probabilities`."""
        return self.view.classes

    def for_length(self, steps: int) -> Self:
        """The observer for trials that last `steps` steps in all."""
        return self

    def predict(
        self, signals: ArrayLike, *, lengths: ArrayLike | None = None
    ) -> Int8[np.ndarray, " trial"]:
        """The most probable direction in each trial: -1, +1, or 0 if the target may be absent."""
        return require_answers(self._in_pieces(choices, signals, lengths))

    def class_probabilities(
        self, signals: ArrayLike, *, lengths: ArrayLike | None = None
    ) -> Float[np.ndarray, "trial class"]:
        """The belief in each of `classes` after the last step of the signals."""
        return self._in_pieces(_final_belief, signals, lengths)

    def probability_right(
        self, signals: ArrayLike, *, lengths: ArrayLike | None = None
    ) -> Float[np.ndarray, "trial step"]:
        """The belief that the target moves right, after each step."""
        return self._in_pieces(_running_belief, signals, lengths)

    def log_odds(
        self, signals: ArrayLike, *, lengths: ArrayLike | None = None
    ) -> Float[np.ndarray, "trial step"]:
        """log P(right) - log P(left) after each step.

        They keep their digits where the probabilities round to 0 or 1. If the signals rule a
        direction out, they are a million in size, and not infinite.
        """
        return self._in_pieces(_running_log_odds, signals, lengths)

    def check_shape(self, steps: int, channels: int) -> None:
        """Refuse trials that the observer cannot judge."""
        if channels != self.view.total:
            raise InputError(
                f"This observer takes signals of shape (trial, step, {self.view.total}), "
                f"but these have {channels} channels."
            )

    def _in_pieces(
        self,
        compute: Callable[[Any, Signals], Array],
        signals: ArrayLike,
        lengths: ArrayLike | None = None,
    ) -> Any:
        array = checked_signals(signals)
        trials, steps, channels = array.shape
        self.check_shape(steps, channels)
        observer = self if lengths is None else self.for_length(_length(lengths, trials, steps))
        if isinstance(array, jax.core.Tracer):
            return _unless_bad(compute, observer, array)
        dtype = kernel_type(array, real=self.takes_real_values)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self)):
            return compute(observer, jnp.asarray(array, dtype))
        size = min(trials, piece_size(steps * self.bytes_per_step(), cpu_bytes=16_000_000))
        result = None
        for end in [*range(size, trials, size), trials]:
            # The last piece steps back to full size, which saves a second compilation.
            piece = compute(observer, jnp.asarray(array[end - size : end].astype(dtype)))
            if isinstance(piece, jax.core.Tracer):  # Constant signals inside a caller's jit.
                return compute(observer, jnp.asarray(array, dtype))
            if result is None:
                result = np.empty((trials, *piece.shape[1:]), piece.dtype)
            result[end - size : end] = piece
        return result


def with_provenance(observer: Observer, provenance: Provenance | None) -> Observer:
    """A copy that says how it was trained. `replace` would need a subclass's own `__init__`."""
    marked = copy.copy(observer)
    object.__setattr__(marked, "provenance", provenance)
    return marked


def _length(lengths: Any, trials: int, steps: int) -> int:
    """The one length that all trials share, if signals of `steps` steps fit in it."""
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(lengths)):
        raise InputError("`lengths` cannot be traced. Under jit, pass it as a static number.")
    given = np.asarray(lengths, dtype=object)
    if given.shape not in ((), (trials,)) or (given != given.flat[0]).any():
        raise InputError(
            "`lengths` must be one number, or the same number for each trial. "
            "Pass trials of different lengths in separate calls."
        )
    name = f"For signals of {steps:,} steps, `lengths`"
    return whole(name, given.flat[0], low=steps, high=max(steps, MAX_STEPS))


def _unless_bad(
    compute: Callable[[Any, Signals], Array], observer: Observer, signals: Array
) -> Array:
    """`compute` on traced signals, with no answer for the trials that hold a bad value."""
    clean, good = screened(signals, real=observer.takes_real_values)
    result = compute(observer, clean)
    good = good.reshape(-1, *[1] * (result.ndim - 1))
    if jnp.issubdtype(result.dtype, jnp.integer):
        return jnp.where(good, result, _NO_ANSWER)
    # A product passes the NaN on to gradients too, where a selection would hide it.
    return result * jnp.where(good, 1, jnp.nan)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` with full-precision matrix products, which a GPU would otherwise round."""
    return eqx.filter_jit(jax.default_matmul_precision("highest")(function))


@kernel
def choices(observer: Observer, signals: Signals) -> Int8[Array, " trial"]:
    """The classes with the largest logits. A tie goes to the first class, which is left."""
    logits = observer.logits(observer.view.select(signals))
    answer = jnp.asarray(observer.classes, jnp.int8)[jnp.argmax(logits, axis=-1)]
    return jnp.where(jnp.isfinite(logits.max(axis=-1)), answer, _NO_ANSWER)


def require_answers(answers: Int8[np.ndarray, " trial"]) -> Int8[np.ndarray, " trial"]:
    """The result of `choices`, unless some trial's logits were not numbers."""
    if isinstance(answers, np.ndarray) and (answers == _NO_ANSWER).any():
        raise InputError(
            "The observer's logits are not numbers on some trials, so it has no answer. "
            "An RNN can blow up on trials unlike its training: train it on such trials."
        )
    return answers


@kernel
def _final_belief(observer: Observer, signals: Signals) -> Float[Array, "trial class"]:
    return jax.nn.softmax(observer.logits(observer.view.select(signals)))


@kernel
def _running_belief(observer: Observer, signals: Signals) -> Float[Array, "trial step"]:
    return jax.nn.softmax(observer.running_logits(observer.view.select(signals)))[..., -1]


@kernel
def _running_log_odds(observer: Observer, signals: Signals) -> Float[Array, "trial step"]:
    logits = observer.running_logits(observer.view.select(signals))
    below_best = jnp.maximum(logits - logits.max(axis=-1, keepdims=True), -CERTAIN)
    return below_best[..., -1] - below_best[..., 0]
