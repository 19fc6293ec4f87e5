"""Accuracy on new trials, and paired differences between observers."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Real

from _multisensory.checks import checked_seed
from _multisensory.errors import InputError
from _multisensory.threads import thread_map

from .._checks import MAX_TRIALS, whole
from .._observers.base import Observer, choices, require_answers
from .._pace import pace
from .._symbols import Signals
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


def mean_and_se(values: Real[np.ndarray, " trial"]) -> tuple[float, float]:
    """The mean over trials, and its standard error."""
    mean = float(values.mean(dtype=float))
    variance = float(np.square(values).mean(dtype=float)) - mean**2
    return mean, (max(variance, 0) / len(values)) ** 0.5


def accuracy_of(scores: Real[np.ndarray, " trial"]) -> Accuracy:
    """From whether each trial was answered correctly, or the chance that it was."""
    return Accuracy(*mean_and_se(scores))


def difference_of(first: Real[np.ndarray, " a"], second: Real[np.ndarray, " b"]) -> Difference:
    """Over the trials that both met, since a shorter test is the start of a longer one."""
    trials = min(len(first), len(second))
    return Difference(*mean_and_se(np.subtract(first[:trials], second[:trials], dtype=np.float32)))


def held_out_pieces(task: Task, seed: int, trials: int) -> Iterator[tuple[Labelled, int]]:
    """The test trials that `seed` gives. No seed gives them to training."""
    data = TaskData(task, purpose_key(seed, "test trials"), trials)
    return pieces(data, trials_per_piece(task.steps, task.channels))


def for_test(observer: Observer, signals: Signals) -> Observer:
    """The observer for test trials, which are whole whatever their length, if it takes them."""
    if signals.dtype != np.int8 or observer.takes_real_values:
        observer.kernel_type(np.asarray(signals))
    return observer.for_length(signals.shape[1])


def score(
    observer: Observer, test: Iterable[tuple[Labelled, int]], trials: int
) -> Bool[np.ndarray, " trial"]:
    """Whether each trial is answered correctly."""

    def on_piece(piece: tuple[Labelled, int]) -> np.ndarray:
        (signals, direction), valid = piece
        answer = require_answers(np.asarray(choices(for_test(observer, signals), signals)))
        return (answer == np.asarray(direction))[:valid]

    report, scores = pace("test trials", total=trials), []
    for piece in thread_map(on_piece, test):
        scores.append(piece)
        report(len(scores) * len(scores[0]))
    return np.concatenate(scores)


def belief_in_truth(
    ideal: Observer, test: Iterable[tuple[Labelled, int]]
) -> Float[np.ndarray, " trial"]:
    """The ideal observer's posterior of each trial's true direction."""
    return np.concatenate(
        [
            ideal.class_probabilities(signals)[
                np.arange(valid), np.searchsorted(ideal.classes, direction[:valid])
            ]
            for (signals, direction), valid in test
        ]
    )


def checked_test(
    observer: Observer, task: Task, seed: int, trials: int
) -> Iterator[tuple[Labelled, int]]:
    """The test trials that a user asks for."""
    if not isinstance(observer, Observer) or not isinstance(task, Task):
        raise InputError("Give an observer that `train` made, and then a task.")
    observer.check_shape(task.steps, task.channels)
    seed = checked_seed(seed)
    return held_out_pieces(task, seed, whole("trials", trials, high=MAX_TRIALS // 10))


def _checked_score(observer: Observer, task: Task, seed: int, trials: int) -> np.ndarray:
    return score(observer, checked_test(observer, task, seed, trials), trials)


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
