"""What the jobs of a sweep do, in a worker."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from _multisensory.device import CALLS_PER_DEVICE

from .._errors import TrainingError
from .._observers.base import Observer
from .._observers.saving import Record, from_record, to_record
from .._tasks.task import Task
from .._training.data import Labelled
from .._training.descent import descend
from .._training.train import Plan
from .evaluate import belief_in_truth, held_out_pieces, score
from .results import scores_record

_HELD_TEST_BYTES = 150_000_000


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
        """The trials. A worker keeps the last few sets if they are small, for its next jobs."""
        values = self.trials * self.task.steps * self.task.channels
        if values * (1 if self.task.shows_symbols else 4) <= _HELD_TEST_BYTES:
            return _held(self)
        return held_out_pieces(self.task, self.seed, self.trials)


# The threads that feed a device may each be at a different task.
@lru_cache(maxsize=CALLS_PER_DEVICE)
def _held(test: HeldOut) -> list[tuple[Labelled, int]]:
    return list(held_out_pieces(test.task, test.seed, test.trials))


def run_test(trained: Record, plan: Plan, test: HeldOut, with_belief: bool) -> Record:
    """The scores of the observer that `plan` gave, and perhaps its belief in the truth."""
    observer = from_record(trained, plan.model if isinstance(plan.model, Observer) else None)
    more = {"belief": belief_in_truth(observer, test.pieces())} if with_belief else {}
    return scores_record(score(observer, test.pieces(), test.trials), **more)
