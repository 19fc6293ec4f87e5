"""Whether answers change with the SOA faster than anybody's do, if the SOAs are in ms."""

from functools import cache

import numpy as np
import pandas as pd
from jaxtyping import Float

from jaxrecal._data.records import TASKS

# Half a second at 120 Hz. Whole numbers beyond this are taken to be ms.
MOST_FRAMES = 60
# The sd of the noise: below 10 no observer's in ms, but usual in frames.
_FRAME_SDS = (0.5, 1, 1.5, 2, 3, 4, 5.5, 7)
_MS_SDS = (10, 13, 17, 25, 40, 70, 150, 500)
_BOUNDS = (*range(1, 12), *range(12, 30, 2), *range(30, 61, 5), 80, 110, 150, 250, 500)
_LAPSE = 0.04


@cache
def _log_probabilities(task: str) -> Float[np.ndarray, "soa answer sd bounds"]:
    """Of `words.ANSWERS`, for observers with Gaussian noise and two bounds, or one for order."""
    from scipy.special import ndtr

    grid = np.sort([0, *_BOUNDS, *(-bound for bound in _BOUNDS)])
    soa = np.arange(-MOST_FRAMES, MOST_FRAMES + 1)[:, None, None]
    below = ndtr((grid - soa) / np.array(_FRAME_SDS + _MS_SDS)[:, None]).astype(np.float32)
    low, high = np.diag_indices(len(grid)) if task == "order" else np.triu_indices(len(grid), 1)
    between = below[..., high] - below[..., low]
    answers = np.stack([below[..., low], between, 1 - below[..., high], 1 - between], axis=1)
    return np.log((1 - _LAPSE) * answers + _LAPSE / 2)


def frames_evidence(trials: pd.DataFrame) -> float:
    """The log Bayes factor for frames over ms, from one person's trials at small whole SOAs."""
    evidence = 0.0
    for task in trials["task"].unique():
        own = trials[trials["task"] == task]
        counts = own.groupby(["soa", "answer"])["count"].sum().reset_index()
        soa = counts["soa"].to_numpy(dtype=int) + MOST_FRAMES
        table = _log_probabilities(TASKS[task])[soa, counts["answer"].to_numpy()]
        fits = np.tensordot(counts["count"].to_numpy(), table, 1).reshape(2, -1)
        frames, ms = np.logaddexp.reduce(fits, axis=1)
        evidence += frames - ms
    return evidence
