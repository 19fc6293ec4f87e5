"""The interface of every observer."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int8
from numpy.typing import ArrayLike

from _multisensory.device import piece_size
from _multisensory.errors import InputError

from .._checks import whole
from .._symbols import SYMBOLS, Signals

Channels: TypeAlias = int | Sequence[int] | None
_SYMBOLS_AT_ONCE = 2**24
_NO_ANSWER = -128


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


def checked_signals(signals: ArrayLike) -> Any:
    """`signals` as an array, if they are (trial, step, channel) and hold only -1, 0 and +1.

    Under `jit` only the shape can be checked.
    """
    try:
        array = signals if isinstance(signals, jax.core.Tracer) else np.asarray(signals)
    except ValueError as error:
        raise InputError("All trials in `signals` must have the same shape.") from error
    if array.ndim != 3 or 0 in array.shape:
        raise InputError(
            f"`signals` must have shape (trial, step, channel), not {array.shape}. "
            "For one trial, pass signals[None]."
        )
    if array.dtype.kind not in "iuf":
        raise InputError(f"`signals` must hold the numbers -1, 0 and +1, not {array.dtype} values.")
    if isinstance(array, np.ndarray):
        for part in np.array_split(array, 1 + array.size // _SYMBOLS_AT_ONCE):
            wrong = np.logical_and.reduce([part != symbol for symbol in SYMBOLS])
            if wrong.any():
                raise InputError(
                    f"`signals` may hold only -1 (left), 0 and +1 (right), but {part[wrong][0]} "
                    "occurs. Recode them."
                )
    return array


class Observer(eqx.Module):
    """Judges the target's direction from signals of shape (trial, step, channel).

    The public methods check their input, work through it in pieces and return NumPy arrays.
    They also run under a caller's `jit`. The two kernels are pure JAX, and see only the
    observer's own channels.
    """

    view: View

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

    def predict(self, signals: ArrayLike) -> Int8[np.ndarray, " trial"]:
        """The most probable direction in each trial: -1, +1, or 0 if the target may be absent."""
        return require_answers(self._in_pieces(choices, signals))

    def class_probabilities(self, signals: ArrayLike) -> Float[np.ndarray, "trial class"]:
        """The belief in each of `classes` at the end of each trial."""
        return self._in_pieces(_final_belief, signals)

    def probability_right(self, signals: ArrayLike) -> Float[np.ndarray, "trial step"]:
        """The belief that the target moves right, after each step."""
        return self._in_pieces(_running_belief, signals)

    def check_shape(self, steps: int, channels: int) -> None:
        """Refuse trials that the observer cannot judge."""
        if channels != self.view.total:
            raise InputError(
                f"This observer takes signals of shape (trial, step, {self.view.total}), "
                f"but these have {channels} channels."
            )

    def _in_pieces(self, compute: Callable[[Any, Signals], Array], signals: ArrayLike) -> Any:
        array = checked_signals(signals)
        trials, steps, channels = array.shape
        self.check_shape(steps, channels)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves((self, array))):
            return compute(self, jnp.asarray(array, jnp.int8))
        size = min(trials, piece_size(steps * self.bytes_per_step(), cpu_bytes=16_000_000))
        result = None
        for end in [*range(size, trials, size), trials]:
            # The last piece steps back to full size, which saves a second compilation.
            piece = compute(self, jnp.asarray(array[end - size : end].astype(np.int8)))
            if isinstance(piece, jax.core.Tracer):  # Constant signals inside a caller's jit.
                return compute(self, jnp.asarray(array, jnp.int8))
            if result is None:
                result = np.empty((trials, *piece.shape[1:]), piece.dtype)
            result[end - size : end] = piece
        return result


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
