"""What a sweep consists of, and the accuracy table made from its jobs' outcomes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Real

from _multisensory.job import Outcome

from .._observers.base import Observer, Provenance, with_provenance
from .._observers.counts import CountObserver
from .._observers.custom import ModuleObserver
from .._observers.ideal import IdealObserver
from .._observers.rnn import RNNObserver
from .._observers.saving import Record, from_record
from .._training.learners import is_mirrored
from .._training.recipes import Recipe, describe
from .evaluate import Difference, accuracy_of, difference_of

IDEAL = "ideal"
COLUMNS = (
    *("observer", "train_task", "test_task", "repeat", "accuracy", "se"),
    *("ideal_accuracy", "gap", "gap_se", "test_trials", "status", "error"),
    *(*Provenance._fields, "test_burst", "test_steps"),
)
NO_NETWORK = Provenance("", "")


def provenance_of(observer: Observer) -> Provenance:
    """How an observer was trained, or empty words if it is no network."""
    if not isinstance(observer, RNNObserver | ModuleObserver):
        return observer.provenance or NO_NETWORK
    return observer.provenance or Provenance("unknown recipe", "its training was not recorded")


class Cell(NamedTuple):
    """One row of the accuracy table."""

    observer: str
    train_task: str
    test_task: str
    repeat: int

    @classmethod
    def ceiling(cls, task: str) -> "Cell":
        """The task's own ideal observer."""
        return cls(IDEAL, task, task, 0)

    @property
    def _training(self) -> str:
        # An ideal observer learns nothing, so all its repeats are the first.
        return "0" if self.observer.partition("@")[0] == IDEAL else str(self.repeat)

    @property
    def train_job(self) -> tuple[str, ...]:
        return "train", self.observer, self.train_task, self._training

    @property
    def test_job(self) -> tuple[str, ...]:
        return "test", self.observer, self.train_task, self.test_task, self._training


@dataclass(frozen=True)
class Layout:
    """The labels of a sweep.

    The `matched_only` observers are tested on their own task alone, and those in `once` are not
    repeated.
    """

    observers: tuple[str, ...]
    tasks: tuple[str, ...]
    repeats: int
    matched_only: tuple[str, ...] = ()
    once: tuple[str, ...] = ()

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Layout":
        observers, tasks, matched = (
            settings[key] for key in ("observers", "tasks", "matched_only")
        )
        once = tuple(settings.get("once", ()))
        return cls(tuple(observers), tuple(tasks), settings["repeats"], tuple(matched), once)

    def cells(self) -> Iterator[Cell]:
        """The rows of the table, in order."""
        for observer in self.observers:
            for train_task in self.tasks:
                for test_task in [train_task] if observer in self.matched_only else self.tasks:
                    for repeat in range(1 if observer in self.once else self.repeats):
                        yield Cell(observer, train_task, test_task, repeat)


def scores_record(correct: Bool[np.ndarray, " trial"], **more: np.ndarray) -> Record:
    """Each trial's score is kept, so that any two observers can be compared in pairs."""
    return Record({"trials": len(correct)}, {"correct": np.packbits(correct), **more})


@dataclass(frozen=True)
class Results:
    """A sweep's outcomes by job name, and the settings that it was run with."""

    settings: Mapping[str, Any]
    outcomes: Mapping[tuple[str, ...], Outcome]

    @property
    def layout(self) -> Layout:
        return Layout.from_settings(self.settings)

    def observer(self, observer: str, task: str) -> Observer | None:
        """The first repeat of a trained observer, or None if its training failed."""
        record = self._record(Cell(observer, task, task, 0).train_job)
        if record is None:
            return None
        return with_provenance(from_record(record), self.networks.get((observer, task)))

    @cached_property
    def networks(self) -> dict[tuple[str, str], Provenance]:
        """How each network was trained, by observer and training task."""
        layout, found = self.layout, {}
        for observer, task, repeat in product(
            layout.observers, layout.tasks, range(layout.repeats)
        ):
            record = self._record(Cell(observer, task, task, repeat).train_job)
            if record is None or (observer, task) in found:
                continue
            kind = record.header["observer"]
            if kind in (CountObserver.__name__, IdealObserver.__name__):
                continue
            recipe, training = record.provenance or self._inferred_provenance(record)
            unlisted = [observer] * (layout.repeats > 1 and kind == ModuleObserver.__name__)
            if observer in self.settings.get("same_start", unlisted):
                training += ", from the same initial weights in every repeat"
            found[observer, task] = Provenance(recipe, training)
        return found

    def _inferred_provenance(self, record: Record) -> Provenance:
        """For a file that does not say: from the run's recipe, and the weights themselves."""
        recipe = Recipe(**{"stretches": False, "muon": False} | self.settings["recipe"])
        rnn = from_record(record) if record.header["observer"] == RNNObserver.__name__ else None
        tied = isinstance(rnn, RNNObserver) and is_mirrored(rnn)
        return describe(recipe, taught=recipe.targets == "posterior", tied=tied, trials=None)

    def scores(self, cell: Cell) -> Real[np.ndarray, " trial"] | None:
        """Whether each test trial was answered correctly, or None if there was no test.

        In a study scored by the posterior, the chance that the answer is correct given the signals.
        """
        record, ideal = (self._record(c.test_job) for c in (cell, Cell.ceiling(cell.test_task)))
        if record is None:
            return None
        correct = np.unpackbits(record.arrays["correct"], count=record.header["trials"])
        if ideal is None or "belief" not in ideal.arrays:
            return correct.astype(bool)
        belief = ideal.arrays["belief"][: len(correct)]
        return np.where(correct, belief, 1 - belief)

    def difference(self, first: Cell, second: Cell) -> Difference | None:
        """One cell's accuracy less another's on the same task, or None if either had no test."""
        ahead, behind = self.scores(first), self.scores(second)
        if ahead is None or behind is None:
            return None
        if self.settings.get("by_posterior") and len(ahead) != len(behind):
            # Each gap to the ceiling uses all of its own test.
            one, other = self._row(first), self._row(second)
            if "gap" in one:
                return Difference(
                    other["gap"] - one["gap"], np.hypot(one["gap_se"], other["gap_se"])
                )
        return difference_of(ahead, behind)

    def accuracy(self) -> pd.DataFrame:
        """The accuracy table, which `sweep` describes."""
        table = pd.DataFrame(map(self._row, self.layout.cells()), columns=list(COLUMNS))
        return table.astype(dict.fromkeys(["test_trials", "test_burst", "test_steps"], "Int64"))

    def _record(self, name: tuple[str, ...]) -> Record | None:
        return self.outcomes[name].result if name in self.outcomes else None

    def _row(self, cell: Cell) -> dict[str, Any]:
        row: dict[str, Any] = cell._asdict() | {"status": "ok", "error": ""}
        row |= self.networks.get((cell.observer, cell.train_task), NO_NETWORK)._asdict()
        task = self.settings["task_settings"][cell.test_task]
        row["test_burst"] = task["burst"] if isinstance(task.get("burst"), int) else None
        row["test_steps"] = task.get("steps")
        ceiling = Cell.ceiling(cell.test_task)
        needed = (cell.train_job, cell.test_job, ceiling.train_job, ceiling.test_job)
        outcomes = (self.outcomes.get(name, Outcome(name, error="Not run.")) for name in needed)
        if failure := next((outcome for outcome in outcomes if outcome.error is not None), None):
            row |= {"status": "failed", "error": f"{' / '.join(failure.name)}: {failure.error}"}
        scores, best = self.scores(cell), self.scores(ceiling)
        if scores is not None:
            row |= accuracy_of(scores)._asdict() | {"test_trials": len(scores)}
        if scores is None or best is None:
            return row
        row["ideal_accuracy"] = accuracy_of(best[: len(scores)]).accuracy
        row["gap"], row["gap_se"] = difference_of(best, scores)
        if self.settings.get("by_posterior") and len(scores) < len(best):
            row |= self._anchored(cell, scores, best)
        return row

    def _anchored(self, cell: Cell, scores: np.ndarray, best: np.ndarray) -> dict[str, float]:
        """A short test's figures, by way of the ideal observer of the same channels.

        The short test measures the distance to it far better than the level, which the long gives.
        """
        alike = "".join([IDEAL, *cell.observer.partition("@")[1:]])
        anchor = self.scores(Cell(alike, cell.test_task, cell.test_task, 0))
        anchor = best if anchor is None else anchor
        level, above = accuracy_of(anchor), difference_of(best, anchor)
        below = difference_of(anchor, scores)
        return {
            "accuracy": level.accuracy - below.difference,
            "se": np.hypot(level.se, below.se),
            "ideal_accuracy": accuracy_of(best).accuracy,
            "gap": above.difference + below.difference,
            "gap_se": np.hypot(above.se, below.se),
        }
