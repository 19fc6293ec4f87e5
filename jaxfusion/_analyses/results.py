"""What a sweep consists of, and the accuracy table made from its jobs' outcomes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool

from _multisensory.job import Outcome

from .._observers.base import Observer
from .._observers.saving import Record, from_record
from .evaluate import accuracy_of, difference_of

IDEAL = "ideal"
COLUMNS = (
    *("observer", "train_task", "test_task", "repeat", "accuracy", "se"),
    *("ideal_accuracy", "gap", "gap_se", "test_trials", "status", "error"),
)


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
    """The labels of a sweep. The `matched_only` observers are tested on their own task alone."""

    observers: tuple[str, ...]
    tasks: tuple[str, ...]
    repeats: int
    matched_only: tuple[str, ...] = ()

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> "Layout":
        observers, tasks, matched = (
            settings[key] for key in ("observers", "tasks", "matched_only")
        )
        return cls(tuple(observers), tuple(tasks), settings["repeats"], tuple(matched))

    def cells(self) -> Iterator[Cell]:
        """The rows of the table, in order."""
        for observer in self.observers:
            for train_task in self.tasks:
                for test_task in [train_task] if observer in self.matched_only else self.tasks:
                    for repeat in range(self.repeats):
                        yield Cell(observer, train_task, test_task, repeat)


def scores_record(correct: Bool[np.ndarray, " trial"]) -> Record:
    """Each trial's score is kept, so that any two observers can be compared in pairs."""
    return Record({"trials": len(correct)}, {"correct": np.packbits(correct)})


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
        return None if record is None else from_record(record)

    def correct(self, cell: Cell) -> Bool[np.ndarray, " trial"] | None:
        """Whether each test trial was answered correctly, or None if there was no test."""
        record = self._record(cell.test_job)
        if record is None:
            return None
        return np.unpackbits(record.arrays["correct"], count=record.header["trials"]).astype(bool)

    def accuracy(self) -> pd.DataFrame:
        """The accuracy table, which `sweep` describes."""
        table = pd.DataFrame(map(self._row, self.layout.cells()), columns=list(COLUMNS))
        return table.astype({"test_trials": "Int64"})

    def _record(self, name: tuple[str, ...]) -> Record | None:
        return self.outcomes[name].result if name in self.outcomes else None

    def _row(self, cell: Cell) -> dict[str, Any]:
        row: dict[str, Any] = cell._asdict() | {"status": "ok", "error": ""}
        ceiling = Cell.ceiling(cell.test_task)
        needed = (cell.train_job, cell.test_job, ceiling.train_job, ceiling.test_job)
        outcomes = (self.outcomes.get(name, Outcome(name, error="Not run.")) for name in needed)
        if failure := next((outcome for outcome in outcomes if outcome.error is not None), None):
            row |= {"status": "failed", "error": f"{' / '.join(failure.name)}: {failure.error}"}
        correct, best = self.correct(cell), self.correct(ceiling)
        if correct is not None:
            row |= accuracy_of(correct)._asdict() | {"test_trials": len(correct)}
        if correct is not None and best is not None:
            row["ideal_accuracy"] = accuracy_of(best[: len(correct)]).accuracy
            row["gap"], row["gap_se"] = difference_of(best, correct)
        return row
