"""Each answered test trial, with the test trials that came just before it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jaxrecal._data.records import TASKS
from jaxrecal._data.runs import Stretch
from jaxrecal._data.sequence import NO_ANSWER, TEST

# For each task and count column, and last for a missed trial: the side that an answer names, and
# whether it is "simultaneous".
_SIDE = np.array([[-1, 0, 1, 0], [-1, 0, 1, 0], [0, 0, 0, 0]])
_TOGETHER = np.array([[-1, 1, -1, 0], [0, 0, 0, 0], [-1, 1, 0, 0]])


class Lagged(NamedTuple):
    """Trials in the order run. What is unknown, or came before a break, is 0.

    Attributes:
        curve: A number for each block and task.
        stimuli: The sign of the SOA one trial back, two trials back, and so on.
        side: The last answer: -1 for auditory first, +1 for visual first.
        together: The last answer: +1 for simultaneous, -1 for another where that was a choice.
    """

    curve: Int[np.ndarray, " trial"]
    task: Int[np.ndarray, " trial"]
    soa: Float[np.ndarray, " trial"]
    answer: Int[np.ndarray, " trial"]
    stimuli: Float[np.ndarray, "trial lag"]
    side: Float[np.ndarray, " trial"]
    together: Float[np.ndarray, " trial"]


def _runs(stretches: Sequence[Stretch]) -> Iterator[tuple[np.ndarray, ...]]:
    """The block, task, SOA and answer of each unbroken run of test trials."""
    for own in stretches:
        tests = own.kind == TEST
        ends = np.flatnonzero(own.ends[tests]) + 1
        columns = (own.block, own.task, own.soa, own.answer)
        yield from zip(*(np.split(x[tests], ends) for x in columns), strict=True)


def _back(values: np.ndarray, lag: int) -> np.ndarray:
    return np.r_[np.zeros(lag), values][: len(values)]


def lagged(stretches: Sequence[Stretch], lags: int) -> Lagged:
    """The answered trials. Exposure trials and top-ups are not counted."""
    runs = []
    for block, task, soa, answer in _runs(stretches):
        sign = np.sign(np.nan_to_num(soa))
        stimuli = np.stack([_back(sign, lag) for lag in range(1, lags + 1)], axis=1)
        side, together = (_back(code[task, answer], 1) for code in (_SIDE, _TOGETHER))
        columns = (block * len(TASKS) + task, task, soa, answer, stimuli, side, together)
        runs.append([x[answer != NO_ANSWER] for x in columns])
    return Lagged(*map(np.concatenate, zip(*runs, strict=True)))
