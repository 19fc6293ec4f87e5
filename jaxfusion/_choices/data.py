"""One subject's trials and choices, checked once."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Real
from numpy.typing import ArrayLike

from _multisensory.errors import InputError

from .._checks import MAX_CHANNELS, MAX_STEPS, whole
from .._observers.signals import checked_signals

MAX_CHOICES = 1_000_000


@dataclass(frozen=True, eq=False)
class Choices:
    """What one subject was shown, and what they chose.

    Attributes:
        signals: (trial, step, channel), positive for right. NaN marks a missing value.
        choices: For each trial, -1 or 0 for left and 1 for right. NaN marks no answer.
        lengths: Each trial's steps. By default a trial ends with its last value.
        mask: False where a value is missing, as an alternative to NaN.
    """

    signals: ArrayLike
    choices: ArrayLike
    _: KW_ONLY
    lengths: ArrayLike | None = None
    mask: ArrayLike | None = None


class Shown(NamedTuple):
    """Checked signals, with zeros where a value is missing and after a trial's end.

    `mask` is None if no value is missing within a trial.
    """

    signals: Real[np.ndarray, "trial step channel"]
    lengths: Int[np.ndarray, " trial"]
    mask: Bool[np.ndarray, "trial step channel"] | None = None

    @property
    def ragged(self) -> bool:
        """Whether the trials differ in length."""
        return bool(self.lengths.min() < self.signals.shape[1])

    @property
    def present(self) -> Bool[np.ndarray, "trial step channel"]:
        """Where there is a value."""
        if self.mask is not None:
            return self.mask
        within = np.arange(self.signals.shape[1]) < self.lengths[:, None]
        return np.broadcast_to(within[..., None], self.signals.shape)

    def from_end(self, values: Real[np.ndarray, "trial step *rest"]) -> np.ndarray:
        """The steps in reverse, so that every trial's last one is first. Zeros fill the rest."""
        if not self.ragged:
            return values[:, ::-1]
        step = self.lengths[:, None] - 1 - np.arange(values.shape[1])
        turned = values[np.arange(len(values))[:, None], step]
        turned[step < 0] = 0
        return turned


class Answered(NamedTuple):
    """A subject's answered trials, and the number that had no answer."""

    shown: Shown
    right: Bool[np.ndarray, " trial"]
    unanswered: int


def answered(data: Any) -> Answered:
    """From `Choices`, or a pair of signals and choices."""
    if isinstance(data, tuple | list) and len(data) == 2:
        data = Choices(*data)
    if not isinstance(data, Choices):
        raise InputError(
            f"Give one subject's data as a pair (signals, choices), not {type(data).__name__}."
        )
    signals, lengths, mask = shown(data.signals, data.lengths, data.mask)
    choices = _checked_choices(data.choices, len(signals))
    kept = ~np.isnan(choices)
    whole("The number of answered trials", int(kept.sum()), low=2, high=MAX_CHOICES)
    part = (kept, slice(lengths[kept].max()))
    rest = Shown(signals[part], lengths[kept], None if mask is None else mask[part])
    return Answered(rest, choices[kept] > 0, int((~kept).sum()))


def shown(given: ArrayLike, lengths: ArrayLike | None, mask: ArrayLike | None) -> Shown:
    """Check signals, and keep them as int8 if they are all symbols."""
    signals = checked_signals(given)
    trials, steps, channels = signals.shape
    whole("The number of steps", steps, high=MAX_STEPS)
    whole("The number of channels", channels, high=MAX_CHANNELS)
    present = ~np.isnan(signals)
    if mask is not None:
        try:
            present &= np.asarray(mask)
        except (TypeError, ValueError):
            raise InputError(f"`mask` must be True or False, of shape {signals.shape}.") from None
    if lengths is None:
        lengths = steps if present.all() else steps - present.any(2)[:, ::-1].argmax(1)
    ends = np.asarray(lengths)
    if ends.shape not in ((), (trials,)) or not np.isin(ends, np.arange(1, steps + 1)).all():
        raise InputError(f"`lengths` must give each trial a whole number from 1 to {steps:,}.")
    ends = np.broadcast_to(ends, trials).astype(np.int32)
    present &= (np.arange(steps) < ends[:, None])[..., None]
    signals = np.where(present, signals, 0)
    if not -1e15 < float(signals.min()) <= float(signals.max()) < 1e15:
        raise InputError("`signals` must be finite and below 1e15. Use NaN for a missing value.")
    symbols = ((signals == 0) | (abs(signals) == 1)).all()
    complete = np.count_nonzero(present) == ends.sum(dtype=np.int64) * channels
    return Shown(
        signals.astype(np.int8 if symbols else np.float32), ends, None if complete else present
    )


def _checked_choices(given: ArrayLike, trials: int) -> np.ndarray:
    choices = np.asarray(given)
    if choices.shape != (trials,):
        raise InputError(
            f"`choices` must have one value for each of {trials:,} trials, not {choices.shape}."
        )
    numeric = choices.dtype.kind in "biuf"
    found = np.unique(choices[~np.isnan(choices)] if numeric else choices.astype(str)).tolist()
    if not (set(found) <= {-1, 1} or set(found) <= {0, 1}):
        raise InputError(
            "Choices must be -1 and 1, or 0 and 1, with 1 for right and NaN or a blank for no "
            f"answer. These hold {', '.join(map(repr, found[:6]))}."
        )
    return choices.astype(float)
