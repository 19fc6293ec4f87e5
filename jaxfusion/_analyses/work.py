"""What the jobs of a sweep do, in a worker."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from .._errors import TrainingError
from .._observers.base import Observer
from .._observers.saving import Record, from_record, to_record
from .._tasks.task import Task
from .._training.data import Labelled
from .._training.descent import descend
from .._training.train import Plan
from .evaluate import held_out_pieces, score
from .results import scores_record

_HELD_TEST_BYTES = 300_000_000


@dataclass(frozen=True)
class Training:
    """Trains one observer."""

    plan: Plan
    seed: int
    checkpoint: Path | None

    def __call__(self) -> Record:
        return to_record(self.plan.run(self.seed, self.checkpoint))


def train_together(trainings: Sequence[Training], lanes: int) -> list[Record | str]:
    """Each observer, trained side by side under `vmap`, or why its training failed."""
    runs = [one.plan.start_descent(one.seed, one.checkpoint) for one in trainings]
    descend(runs, lanes=lanes)
    return [
        f"{TrainingError.__name__}: {run.failure}" if run.failure else to_record(run.result())
        for run in runs
    ]


@dataclass(frozen=True)
class HeldOut:
    """A task's test trials. Equal ones are told by the task's digest, which outlives pickling."""

    task: Task = field(compare=False)
    task_digest: str
    seed: int
    trials: int

    def pieces(self) -> Iterable[tuple[Labelled, int]]:
        """The trials. A worker keeps the last set if it is small, as its next jobs will want it."""
        if self.trials * self.task.steps * self.task.channels <= _HELD_TEST_BYTES:
            return _held(self)
        return held_out_pieces(self.task, self.seed, self.trials)


@lru_cache(maxsize=1)
def _held(test: HeldOut) -> list[tuple[Labelled, int]]:
    return list(held_out_pieces(test.task, test.seed, test.trials))


def run_test(observer: Record, plan: Plan, test: HeldOut) -> Record:
    """The scores of the observer that `plan` gave."""
    like = plan.model if isinstance(plan.model, Observer) else None
    return scores_record(score(from_record(observer, like), test.pieces()))
