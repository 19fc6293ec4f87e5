"""The interface of every observer."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral
from operator import itemgetter
from typing import Any, NamedTuple, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Int8
from numpy.typing import ArrayLike

from _multisensory.device import piece_size
from _multisensory.errors import InputError

from .._checks import is_traced, whole
from .._symbols import Signals
from .bounds import Decisions, checked_bounds, first_passage
from .signals import NO_GAPS, Gaps, kernel_type, screened, with_gaps

Channels: TypeAlias = int | Sequence[int] | None
Given: TypeAlias = ArrayLike | None
_Compute: TypeAlias = Callable[[Any, Signals, Gaps], Array]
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
    Networks take any finite values, `ideal` those of its task's kind, and count observers only -1,
    0 and +1. Under a caller's `jit`, `vmap` or `grad` values cannot be refused, so a trial with a
    bad one gets NaN, or from `predict` -128. The kernels are pure JAX, check nothing, and see only
    the observer's own channels.

    Signals shorter than the observer's task are the start of a trial. `lengths` gives the steps
    of the whole trials instead: one number, or one for each trial. Steps after a trial's end are
    padding, and leave the belief as it is. `missing` is True for values that were not shown, as
    is the mask of a NumPy masked array. Whatever stands in either place is ignored.

    Attributes:
        provenance: For a network that `train` made, its `recipe` and its `training` in words.
    """

    view: View
    provenance: Provenance | None = eqx.field(static=True, default=None, kw_only=True)

    @property
    def takes_real_values(self) -> bool:
        """Whether signals may be other than -1, 0 and +1."""
        return False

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

    def logits_despite(
        self, signals: Signals, gaps: Gaps, every_step: bool
    ) -> Float[Array, "trial step class"]:
        """Kernel: the logits after each step, or the last alone, of signals that have `gaps`."""
        if gaps.lengths is None:
            return self.running_logits(signals) if every_step else self.logits(signals)[:, None]
        return held(self.running_logits(signals), gaps.lengths, every_step)

    def shows(self, signals: Any) -> Iterator[tuple[int, str, Bool[Array, "trial step"]]]:
        """For each channel that takes only some real values: its index, which, and where it has."""
        yield from ()

    def predict(
        self, signals: ArrayLike, *, lengths: Given = None, missing: Given = None
    ) -> Int8[np.ndarray, " trial"]:
        """The most probable direction in each trial: -1, +1, or 0 if the target may be absent."""
        return require_answers(self._in_pieces(choices, signals, lengths, missing))

    def class_probabilities(
        self, signals: ArrayLike, *, lengths: Given = None, missing: Given = None
    ) -> Float[np.ndarray, "trial class"]:
        """The belief in each of `classes` after the last step of the signals."""
        return self._in_pieces(_final_belief, signals, lengths, missing)

    def probability_right(
        self, signals: ArrayLike, *, lengths: Given = None, missing: Given = None
    ) -> Float[np.ndarray, "trial step"]:
        """The belief that the target moves right, after each step."""
        return self._in_pieces(_running_belief, signals, lengths, missing)

    def log_odds(
        self, signals: ArrayLike, *, lengths: Given = None, missing: Given = None
    ) -> Float[np.ndarray, "trial step"]:
        """log P(right) - log P(left) after each step.

        They keep their digits where the probabilities round to 0 or 1. If the signals rule a
        direction out, they are a million in size, and not infinite.
        """
        return self._in_pieces(_running_log_odds, signals, lengths, missing)

    def decide(
        self, signals: ArrayLike, bound: ArrayLike, *, lengths: Given = None, missing: Given = None
    ) -> Decisions:
        """Answer as soon as one class leads every other by `bound` in log odds.

        `bound` is one number, or one for each step. A trial that ends first gets its last belief.
        """
        bounds = checked_bounds([bound], with_gaps(signals, None, None)[0].shape[1])
        found = self._in_pieces(partial(decisions, bounds=bounds), signals, lengths, missing)
        choice, steps, reached = (found[:, 0, part] for part in range(3))
        choice = require_answers(choice.astype(np.int8))
        return Decisions(choice, steps, reached == 1)

    def check_shape(self, steps: int, channels: int) -> None:
        """Refuse trials that the observer cannot judge."""
        if channels != self.view.total:
            raise InputError(
                f"This observer takes signals of shape (trial, step, {self.view.total}), "
                f"but these have {channels} channels."
            )

    def _in_pieces(
        self, compute: _Compute, signals: ArrayLike, lengths: Given = None, missing: Given = None
    ) -> Any:
        array, gaps = with_gaps(signals, missing, lengths)
        trials, steps, channels = array.shape
        self.check_shape(steps, channels)
        observer = self
        if isinstance(gaps.lengths, np.ndarray):
            observer = self.for_length(longest := int(gaps.lengths.max()))
            if steps <= longest == gaps.lengths.min():
                gaps = gaps._replace(lengths=None)
        if is_traced(array):
            return _unless_bad(compute, observer, array, gaps)
        dtype = self.kernel_type(array)
        if is_traced(self):
            return compute(observer, jnp.asarray(array, dtype), gaps)
        size = min(trials, piece_size(steps * self.bytes_per_step(), cpu_bytes=16_000_000))
        result = None
        for end in [*range(size, trials, size), trials]:
            # The last piece steps back to full size, which saves a second compilation.
            part, own = jax.tree.map(itemgetter(slice(end - size, end)), (array, gaps))
            piece = compute(observer, jnp.asarray(part.astype(dtype)), own)
            if is_traced(piece):  # Constant signals inside a caller's jit.
                return compute(observer, jnp.asarray(array, dtype), gaps)
            if result is None:
                result = np.empty((trials, *piece.shape[1:]), piece.dtype)
            result[end - size : end] = piece
        return result

    def kernel_type(self, signals: np.ndarray) -> type:
        """The type in which the kernels get `signals`, if the observer takes their values."""
        dtype = kernel_type(signals, real=self.takes_real_values)
        for channel, kind, allowed in self.shows(signals):
            if not allowed.all():
                wrong = signals[..., channel][~allowed][0]
                raise InputError(f"Channel {channel} shows only {kind}, but {wrong} occurs.")
        return dtype


def with_provenance(observer: Observer, provenance: Provenance | None) -> Observer:
    """A copy that says how it was trained. `replace` would need a subclass's own `__init__`."""
    marked = copy.copy(observer)
    object.__setattr__(marked, "provenance", provenance)
    return marked


def _unless_bad(compute: _Compute, observer: Observer, signals: Array, gaps: Gaps) -> Array:
    """`compute` on traced signals, with no answer for the trials that hold a bad value."""
    clean, good = screened(signals, real=observer.takes_real_values)
    for *_, allowed in observer.shows(clean):
        good &= allowed.all(axis=1)
    if gaps.lengths is not None and is_traced(gaps.lengths):
        good &= (gaps.lengths >= 1) & (gaps.lengths <= signals.shape[1])
    result = compute(observer, clean, gaps)
    good = good.reshape(-1, *[1] * (result.ndim - 1))
    if jnp.issubdtype(result.dtype, jnp.integer):
        return jnp.where(good, result, _NO_ANSWER)
    # A product passes the NaN on to gradients too, where a selection would hide it.
    return result * jnp.where(good, 1, jnp.nan)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` with full-precision matrix products, which a GPU would otherwise round."""
    return eqx.filter_jit(jax.default_matmul_precision("highest")(function))


def belief_logits(
    observer: Observer, signals: Signals, every_step: bool, gaps: Gaps = NO_GAPS
) -> Float[Array, "trial step class"]:
    """An observer's logits after every step, or after the last one alone."""
    select = observer.view.select
    own = gaps if gaps.missing is None else gaps._replace(missing=select(gaps.missing))
    return observer.logits_despite(select(signals), own, every_step)


def held(
    logits: Float[Array, "trial step class"], lengths: Array | None, every_step: bool
) -> Float[Array, "trial step class"]:
    """`logits`, kept as they are from each trial's end on: at every step, or the last alone."""
    steps = jnp.arange(0 if every_step else logits.shape[1] - 1, logits.shape[1])[None]
    steps = steps if lengths is None else jnp.minimum(steps, lengths[:, None] - 1)
    return jnp.take_along_axis(logits, steps[..., None], axis=1)


def best_class(observer: Observer, logits: Float[Array, "*batch class"]) -> Int8[Array, "*batch"]:
    """The classes with the largest logits. A tie goes to the first class, which is left."""
    answer = jnp.asarray(observer.classes, jnp.int8)[jnp.argmax(logits, axis=-1)]
    return jnp.where(jnp.isfinite(logits.max(axis=-1)), answer, _NO_ANSWER)


@kernel
def choices(observer: Observer, signals: Signals, gaps: Gaps = NO_GAPS) -> Int8[Array, " trial"]:
    """The answer at the end of each trial."""
    return best_class(observer, belief_logits(observer, signals, False, gaps)[:, 0])


@kernel
def decisions(
    observer: Observer, signals: Signals, gaps: Gaps, bounds: Float[Array, "bound step"]
) -> Int[Array, "trial bound 3"]:
    """The answer at each bound, the steps that it took, and whether the bound was reached."""
    logits = belief_logits(observer, signals, True, gaps)
    steps, reached = first_passage(logits, bounds, gaps.lengths)
    answer = jnp.take_along_axis(best_class(observer, logits), steps - 1, axis=1)
    return jnp.stack([answer, steps, reached], axis=-1, dtype=jnp.int32)


def require_answers(answers: Int8[np.ndarray, " trial"]) -> Int8[np.ndarray, " trial"]:
    """The result of `choices`, unless some trial's logits were not numbers."""
    if isinstance(answers, np.ndarray) and (answers == _NO_ANSWER).any():
        raise InputError(
            "The observer's logits are not numbers on some trials, so it has no answer. "
            "An RNN can blow up on trials unlike its training: train it on such trials."
        )
    return answers


@kernel
def _final_belief(observer: Observer, signals: Signals, gaps: Gaps) -> Float[Array, "trial class"]:
    return jax.nn.softmax(belief_logits(observer, signals, False, gaps)[:, 0])


@kernel
def _running_belief(observer: Observer, signals: Signals, gaps: Gaps) -> Float[Array, "trial step"]:
    return jax.nn.softmax(belief_logits(observer, signals, True, gaps))[..., -1]


@kernel
def _running_log_odds(
    observer: Observer, signals: Signals, gaps: Gaps
) -> Float[Array, "trial step"]:
    logits = belief_logits(observer, signals, True, gaps)
    below_best = jnp.maximum(logits - logits.max(axis=-1, keepdims=True), -CERTAIN)
    return below_best[..., -1] - below_best[..., 0]
