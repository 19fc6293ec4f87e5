"""Whether a fitted observer accounts for the choices, whatever its rivals do."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from _inference.result import PLAINLY, Caution

from .._tasks.task import Task
from .._training.train import purpose_key
from .data import Answered, Shown
from .features import agreements, stretches, usual_lags
from .likelihood import Predicted
from .parameters import NAMES

MISFIT_P = 0.001
_STRETCHES = 5
_CURVE_POINTS = 12
_FEWEST_TRIALS, _MOST_TRIALS = 100, 1000


def misfit(
    data: Answered, predicted: Predicted, values: Mapping[str, float], free: tuple[str, ...]
) -> tuple[float, list[Caution]]:
    """The p of a score test for free weights added to the drive, and a caution if it is small.

    The scores of the fitted parameters are projected out, so they need not be at their optimum.
    """
    signals = data.shown.from_end(data.shown.signals)
    _, steps, channels = signals.shape
    parts = {
        "the trial's length": (predicted.drive * np.log(data.shown.lengths / steps))[:, None],
        "when and where signals come": stretches(signals, _STRETCHES, steps).values,
        "pairs of signals": agreements(data.shown, usual_lags(channels), values["leak"]).values,
    }
    sd = np.sqrt(predicted.right * (1 - predicted.right))[:, None]
    residual = (data.right - predicted.right) / sd[:, 0]

    def explained(*columns: np.ndarray) -> np.ndarray:
        """The residuals' sum of squares along these columns, and their rank."""
        x = np.hstack(columns) / sd
        x /= np.maximum(np.linalg.norm(x, axis=0), 1e-300)
        fitted, _, rank, _ = np.linalg.lstsq(x, residual, rcond=1e-4)
        return np.array([np.sum((x @ fitted) ** 2), rank])

    own = predicted.by_parameter[:, [NAMES.index(name) for name in free]]
    added = [part * predicted.by_drive[:, None] for part in parts.values()]
    totals = np.array([explained(own, *added[:count]) for count in range(len(added) + 1)])
    each = [chdtrc(rank, size) if rank > 0 else 1.0 for size, rank in np.diff(totals, axis=0)]
    p = min(len(each) * float(min(each)), 1.0)
    return p, [Caution("unexplained", (list(parts)[np.argmin(each)],), p)] * (p < MISFIT_P)


def reversal(evidence: np.ndarray, right: np.ndarray) -> list[Caution]:
    """A caution if the choices plainly go against the evidence, which no gain can follow."""
    total, side = evidence.sum(1, dtype=float), right - right.mean()
    total -= total.mean()
    against = total @ side < -PLAINLY * np.linalg.norm(total) * side.std()
    return [Caution("reversed")] * bool(against)


def unlike_task(shown: Shown, task: Task) -> bool:
    """Whether whole trials differ plainly from the task's, in the power of a channel or sum."""
    _, steps, channels = shown.signals.shape
    whole = shown.present.all((1, 2))
    if (steps, channels) != (task.steps, task.channels) or whole.sum() < _FEWEST_TRIALS:
        return False
    count = min(_MOST_TRIALS, 1 + 20_000_000 // (steps * channels))
    drawn = np.asarray(task.sample(purpose_key(0, "signals to compare"), count).signals)
    own, other = (
        np.c_[np.square(x, dtype=float).sum(1), x.sum((1, 2), dtype=float) ** 2]
        for x in (shown.signals[whole][:count], drawn)
    )
    se = np.sqrt(own.var(0) / len(own) + other.var(0) / count)
    return bool(np.any(abs(own.mean(0) - other.mean(0)) > 5 * se + 0.05 * other.mean(0)))


def psychometric_table(predicted: Predicted, right: np.ndarray) -> pd.DataFrame:
    """The share of right choices, seen and predicted, in equal groups of trials by their drive."""
    groups = np.array_split(
        np.argsort(predicted.drive, kind="stable"), min(_CURVE_POINTS, len(right))
    )
    return pd.DataFrame(
        {
            "drive": predicted.drive[group].mean(),
            "trials": len(group),
            "observed": right[group].mean(),
            "predicted": predicted.right[group].mean(),
        }
        for group in groups
    )
