"""Accuracy on new trials, and paired differences between observers."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from _multisensory.errors import InputError
from _multisensory.threads import thread_map

from .._checks import MAX_SEED, MAX_TRIALS, whole
from .._observers.base import Observer, choices, require_answers
from .._tasks.sampling import trials_per_piece
from .._tasks.task import Task
from .._training.data import Labelled, TaskData, pieces
from .._training.train import purpose_key

TEST_TRIALS = 100_000


class Accuracy(NamedTuple):
    """The share of correct answers, and its standard error over the test trials."""

    accuracy: float
    se: float


class Difference(NamedTuple):
    """One accuracy minus another on the same trials, and the paired standard error."""

    difference: float
    se: float


def accuracy_of(correct: Bool[np.ndarray, " trial"]) -> Accuracy:
    """From whether each trial was answered correctly."""
    share = int(np.count_nonzero(correct)) / len(correct)
    return Accuracy(share, (share * (1 - share) / len(correct)) ** 0.5)


def difference_of(first: Bool[np.ndarray, " a"], second: Bool[np.ndarray, " b"]) -> Difference:
    """Over the trials that both met, since a shorter test is the start of a longer one."""
    trials = min(len(first), len(second))
    first, second = first[:trials], second[:trials]
    mean = int(np.count_nonzero(first) - np.count_nonzero(second)) / trials
    variance = int(np.count_nonzero(first != second)) / trials - mean**2
    return Difference(mean, (variance / trials) ** 0.5)


def held_out_pieces(task: Task, seed: int, trials: int) -> Iterator[tuple[Labelled, int]]:
    """The test trials that `seed` gives. No seed gives them to training."""
    data = TaskData(task, purpose_key(seed, "test trials"), trials)
    return pieces(data, trials_per_piece(task.steps, task.channels))


def score(observer: Observer, test: Iterable[tuple[Labelled, int]]) -> Bool[np.ndarray, " trial"]:
    """Whether each trial is answered correctly. Test trials are whole, whatever their length."""

    def on_piece(piece: tuple[Labelled, int]) -> np.ndarray:
        (signals, direction), valid = piece
        answer = require_answers(
            np.asarray(choices(observer.for_length(signals.shape[1]), signals))
        )
        return (answer == np.asarray(direction))[:valid]

    return np.concatenate(list(thread_map(on_piece, test)))


def _checked_score(observer: Observer, task: Task, seed: int, trials: int) -> np.ndarray:
    if not isinstance(observer, Observer) or not isinstance(task, Task):
        raise InputError("Give an observer that `train` made, and then a task.")
    observer.check_shape(task.steps, task.channels)
    seed = whole("seed", seed, low=0, high=MAX_SEED)
    return score(
        observer, held_out_pieces(task, seed, whole("trials", trials, high=MAX_TRIALS // 10))
    )


def evaluate(
    observer: Observer, task: Task, *, seed: int = 1, trials: int = TEST_TRIALS
) -> Accuracy:
    """An observer's accuracy on new trials. One seed gives every observer the same trials."""
    return accuracy_of(_checked_score(observer, task, seed, trials))


def paired_difference(
    first: Observer, second: Observer, task: Task, *, seed: int = 1, trials: int = TEST_TRIALS
) -> Difference:
    """The accuracy of `first` minus that of `second`, on the trials that `evaluate` uses."""
    return difference_of(*(_checked_score(one, task, seed, trials) for one in (first, second)))
