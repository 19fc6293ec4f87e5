"""What the jobs of a sweep do, in a worker."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import cast

from _multisensory.device import CALLS_PER_DEVICE
from _multisensory.job import Job, Outcome
from _multisensory.workers import attempt

from .._observers.base import Observer
from .._observers.saving import Record, from_record, to_record
from .._tasks.task import Task
from .._training.data import Labelled
from .._training.descent import Run, descend
from .._training.lanes import lanes_per_call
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


def train_together(jobs: Sequence[Job]) -> Iterator[Outcome]:
    """Do jobs of `Training` on one device, with like networks side by side."""
    lanes, alike = lanes_per_call(), defaultdict(list)
    for job in jobs:
        if cast(Training, job.run).plan.uses_recipe:
            alike[job.group].append(job)
        else:
            yield Outcome(job.name, *attempt(job.run))
    for group in alike.values():
        for first in range(0, len(group), lanes):
            yield from _side_by_side(group[first : first + lanes], lanes)


def _side_by_side(jobs: Sequence[Job], lanes: int) -> Iterator[Outcome]:
    def train() -> list[Run]:
        trainings = [cast(Training, job.run) for job in jobs]
        runs = [one.plan.start_descent(one.seed, one.checkpoint) for one in trainings]
        descend(runs, lanes=lanes)
        return runs

    def record(run: Run) -> Record:
        return to_record(run.result())

    runs, error = attempt(train)
    for index, job in enumerate(jobs):
        reply = (None, error) if error else attempt(partial(record, runs[index]))
        yield Outcome(job.name, *reply)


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
