"""Accuracy as a trial unfolds, and speed against accuracy at a bound."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Array, Int8
from numpy.typing import ArrayLike

from _multisensory.errors import InputError
from _multisensory.threads import thread_map

from .._observers.base import (
    Observer,
    belief_logits,
    best_class,
    decisions,
    kernel,
    require_answers,
)
from .._observers.bounds import checked_bounds
from .._observers.signals import NO_GAPS
from .._symbols import Signals
from .._tasks.task import Task
from .._training.data import Labelled
from .evaluate import checked_test, for_test, mean_and_se
from .results import provenance_of

TRIALS = 20_000
BOUNDS = (0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5)


def accuracy_over_time(
    observers: Mapping[str, Observer], task: Task, *, seed: int = 1, trials: int = TRIALS
) -> pd.DataFrame:
    """How often each observer is right if it must answer after 1, 2, ... steps.

    The trials are the first of those that `evaluate` uses.

    Returns:
        A row for each `observer` and number of `steps`, with the `accuracy`, its `se`, and a
        network's `recipe` and `training`.
    """

    def hits(observer: Observer, signals: Signals, direction: np.ndarray) -> np.ndarray:
        answers = np.asarray(_running_choices(observer, signals))[: len(direction)]
        return (require_answers(answers) == direction[:, None]).sum(axis=0)

    def table(observer: Observer) -> pd.DataFrame:
        share = sum(_on_test(hits, observer, task, seed, trials)) / trials
        se = np.sqrt(share * (1 - share) / trials)
        return pd.DataFrame({"steps": 1 + np.arange(task.steps), "accuracy": share, "se": se})

    return _for_each(observers, table)


def speed_accuracy(
    observers: Mapping[str, Observer],
    task: Task,
    bounds: Iterable[ArrayLike] = BOUNDS,
    *,
    seed: int = 1,
    trials: int = TRIALS,
) -> pd.DataFrame:
    """Each observer's accuracy and reaction time when it answers at a bound, as `decide` does.

    The trials are the first of those that `evaluate` uses. Each of `bounds` is in log odds: one
    number, or one for each step.

    Returns:
        A row for each `observer` and `bound` (its value at the first step), with the `accuracy`
        and its `se`; the mean reaction time in `steps` and its `steps_se`; that mean among the
        correct and the wrong answers, `steps_correct` and `steps_wrong`; the share of trials that
        `reached` the bound; and a network's `recipe` and `training`. A trial that never reaches
        the bound counts with its last belief and all its steps.
    """

    def table(observer: Observer) -> pd.DataFrame:
        checked_test(observer, task, seed, trials)
        levels = checked_bounds(bounds, task.steps)

        def decided(observer: Observer, signals: Signals, direction: np.ndarray) -> np.ndarray:
            found = np.array(decisions(observer, signals, NO_GAPS, levels))[: len(direction)]
            found[..., 0] = require_answers(found[..., 0]) == direction[:, None]
            return found

        each = np.concatenate(list(_on_test(decided, observer, task, seed, trials)))
        rows = pd.DataFrame([_summary(*each[:, index].T) for index in range(len(levels))])
        rows.insert(0, "bound", [float(np.ravel(bound)[0]) for bound in bounds])
        return rows

    bounds = list(bounds) if np.iterable(bounds) else [bounds]
    return _for_each(observers, table)


def _summary(correct: np.ndarray, steps: np.ndarray, reached: np.ndarray) -> dict[str, float]:
    times = pd.Series(steps, dtype=float)
    return {
        **dict(zip(("accuracy", "se"), mean_and_se(correct), strict=True)),
        **dict(zip(("steps", "steps_se"), mean_and_se(times.to_numpy()), strict=True)),
        "steps_correct": times[correct == 1].mean(),
        "steps_wrong": times[correct == 0].mean(),
        "reached": reached.mean(),
    }


def _for_each(
    observers: Mapping[str, Observer], table: Callable[[Observer], pd.DataFrame]
) -> pd.DataFrame:
    if not isinstance(observers, Mapping) or not observers:
        raise InputError("Give observers under labels, as in {'ideal': train('ideal', task)}.")
    tables = []
    for label, observer in observers.items():
        tables.append(table(observer).assign(**provenance_of(observer)._asdict()))
        tables[-1].insert(0, "observer", str(label))
    return pd.concat(tables, ignore_index=True)


def _on_test(
    compute: Callable[..., np.ndarray], observer: Observer, task: Task, seed: int, trials: int
) -> Iterable[Any]:
    def on_piece(piece: tuple[Labelled, int]) -> np.ndarray:
        (signals, direction), valid = piece
        return compute(for_test(observer, signals), signals, np.asarray(direction)[:valid])

    return thread_map(on_piece, checked_test(observer, task, seed, trials))


@kernel
def _running_choices(observer: Observer, signals: Signals) -> Int8[Array, "trial step"]:
    return best_class(observer, belief_logits(observer, signals, True))
