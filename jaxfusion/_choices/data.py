"""One subject's trials and choices, checked once."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int, Real
from numpy.typing import ArrayLike

from _multisensory.errors import InputError

from .._checks import MAX_CHANNELS, MAX_STEPS, trial_lengths, whole
from .._observers.signals import with_gaps
from .._symbols import is_symbol

MAX_CHOICES = 1_000_000


@dataclass(frozen=True, eq=False)
class Choices:
    """What one subject was shown, and what they chose.

    Attributes:
        signals: (trial, step, channel), positive for right. NaN marks a missing value.
        choices: For each trial, -1 or 0 for left and 1 for right. NaN marks no answer.
        lengths: Each trial's steps. By default, steps of NaN at a trial's end are padding.
        missing: True for values that were not shown, as for an observer's methods.
    """

    signals: ArrayLike
    choices: ArrayLike
    _: KW_ONLY
    lengths: ArrayLike | None = None
    missing: ArrayLike | None = None


class Shown(NamedTuple):
    """Checked signals, with zeros where a value is missing and after a trial's end.

    `missing` is None if no value is missing within a trial.
    """

    signals: Real[np.ndarray, "trial step channel"]
    lengths: Int[np.ndarray, " trial"]
    missing: Bool[np.ndarray, "trial step channel"] | None = None

    @property
    def ragged(self) -> bool:
        """Whether the trials differ in length."""
        return bool(self.lengths.min() < self.signals.shape[1])

    @property
    def present(self) -> Bool[np.ndarray, "trial step channel"]:
        """Where there is a value."""
        within = np.arange(self.signals.shape[1]) < self.lengths[:, None]
        present = np.broadcast_to(within[..., None], self.signals.shape)
        return present if self.missing is None else present & ~self.missing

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
    signals, lengths, missing = shown(data.signals, data.lengths, data.missing)
    choices = _checked_choices(data.choices, len(signals))
    kept = ~np.isnan(choices)
    whole("The number of answered trials", int(kept.sum()), low=2, high=MAX_CHOICES)
    rest = Shown(signals[kept], lengths[kept], None if missing is None else missing[kept])
    return Answered(rest, choices[kept] > 0, int((~kept).sum()))


def shown(given: ArrayLike, lengths: ArrayLike | None, missing: ArrayLike | None) -> Shown:
    """Check signals, and keep them as int8 if they are all symbols."""
    signals, gaps = with_gaps(given, missing, lengths)
    trials, steps, channels = signals.shape
    whole("The number of steps", steps, high=MAX_STEPS)
    whole("The number of channels", channels, high=MAX_CHANNELS)
    blank = np.isnan(signals)
    signals = np.where(blank, 0, signals)
    if not -1e15 < float(signals.min()) <= float(signals.max()) < 1e15:
        raise InputError("`signals` must be finite and below 1e15. Use NaN for a missing value.")
    if gaps.lengths is not None:
        ends = trial_lengths(gaps.lengths, trials, high=steps)
    elif blank[:, -1].any():
        ends = steps - blank.all(2)[:, ::-1].argmin(1)
    else:
        ends = np.full(trials, steps)
    absent = blank if gaps.missing is None else blank | gaps.missing
    if absent.any():
        absent &= (np.arange(steps) < ends[:, None])[..., None]
    dtype = np.int8 if is_symbol(signals).all() else np.float32
    return Shown(signals.astype(dtype), ends.astype(np.int32), absent if absent.any() else None)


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
