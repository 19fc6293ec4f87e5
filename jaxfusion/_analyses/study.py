"""A sweep as two rounds of jobs: train every observer on every task, then test each one."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from _multisensory.checks import checked_seed
from _multisensory.device import device_name
from _multisensory.digest import digest
from _multisensory.errors import InputError
from _multisensory.files import safe_name
from _multisensory.folder import ResultFolder
from _multisensory.job import Job, job_seed
from _multisensory.jobs import run_jobs

from .._checks import MAX_TRIALS, whole
from .._observers.base import Observer
from .._observers.saving import Record
from .._tasks.task import Task
from .._training.recipes import Recipe
from .._training.train import ObserverLike, Plan, plan
from .evaluate import TEST_TRIALS
from .results import IDEAL, Cell, Layout, Results
from .work import HeldOut, Training, run_test, train_together

MAX_ROWS = 200_000

Name = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Study:
    """Everything that decides a sweep's results. `sweep` describes the settings.

    Attributes:
        matched_only: Observers that are tested only on the task that they were trained on.
        once: Observers that are trained once, whatever `repeats` says.
        other_recipes: The observers that `recipe` does not train, each with its own.
        by_posterior: Whether an answer scores its exact chance of being correct, and not 0 or 1.
            The mean is the same and the variance far less. It needs tasks of two classes.
        network_test_trials: A smaller test for the observers that the recipe trains.
    """

    observers: Mapping[str, ObserverLike]
    tasks: Mapping[str, Task]
    repeats: int = 1
    seed: int = 0
    trials: int | None = None
    test_trials: int = TEST_TRIALS
    recipe: Recipe = field(default_factory=Recipe)
    matched_only: tuple[str, ...] = ()
    once: tuple[str, ...] = ()
    other_recipes: Mapping[str, Recipe] = field(default_factory=dict)
    by_posterior: bool = False
    network_test_trials: int | None = None
    plans: dict[tuple[str, str], Plan] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        checked_seed(self.seed)
        whole("test_trials", self.test_trials, high=MAX_TRIALS // 10)
        rows = whole("repeats", self.repeats, high=MAX_ROWS) * len(self.tasks) ** 2
        whole("observers x tasks x tasks x repeats", rows * len(self.observers), high=MAX_ROWS)
        if len({task.channels for task in self.tasks.values()}) > 1:
            raise InputError("The tasks of a sweep must all have the same number of channels.")
        for label, observer in self.observers.items():
            if label.partition("@")[0] == IDEAL and observer != label:
                raise InputError(f"The label {label!r} is the ideal observer's. Choose another.")
        # Every observer is planned for every task, so every one is known to fit every test.
        plans = {
            (label, name): plan(
                observer,
                task,
                trials=self.trials,
                recipe=self.other_recipes.get(label, self.recipe),
            )
            for label, observer in {IDEAL: IDEAL, **self.observers}.items()
            for name, task in self.tasks.items()
        }
        object.__setattr__(self, "plans", plans)

    @property
    def layout(self) -> Layout:
        return Layout(
            tuple(self.observers), tuple(self.tasks), self.repeats, self.matched_only, self.once
        )

    def settings(self) -> dict[str, Any]:
        """The settings as plain data, for the folder and the report."""
        uses_recipe = any(one.uses_recipe for one in self.plans.values())
        same_start = dict.fromkeys(
            label
            for (label, _), one in self.plans.items()
            if self.repeats > 1 and isinstance(one.model, Observer) and one.maker is None
        )
        return asdict(self.layout) | {
            "seed": self.seed,
            "trials": self.trials,
            "test_trials": self.test_trials,
            "network_test_trials": self.network_test_trials,
            "by_posterior": self.by_posterior or None,
            "recipe": asdict(self.recipe) if uses_recipe else None,
            "same_start": list(same_start),
            "task_settings": {name: task.settings() for name, task in self.tasks.items()},
        }


def open_folder(path: Any, command: str) -> ResultFolder:
    """The folder for a command's observers, scores and tables."""
    return ResultFolder(
        path,
        command=f"jaxfusion {command}",
        subfolder="saved",
        save=Record.save,
        load=Record.load,
        outputs=["accuracy.csv"] + ["contrasts.csv"] * (command == "reproduce"),
    )


def run_study(
    study: Study,
    *,
    folder: ResultFolder | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> Results:
    """Do the jobs that `folder` does not hold yet."""
    local = scheduler is None
    settings = study.settings() | {"device": device_name() if local else "a Dask cluster"}
    trainings, tests = _jobs(study, folder.path / "checkpoints" if folder and local else None)
    if folder:
        folder.record(settings)
        folder.claim([*trainings, *tests.values()])
    run = partial(run_jobs, workers=workers, scheduler=scheduler, folder=folder, progress=progress)
    together = train_together if any(one.uses_recipe for one in study.plans.values()) else None
    outcomes = {o.name: o for o in run(trainings, together=together, description="Training")}
    ready = [
        job.given(outcomes[cell.train_job].result)
        for cell, job in tests.items()
        if outcomes[cell.train_job].error is None
    ]
    outcomes |= {o.name: o for o in run(ready, description="Testing")}
    return Results(settings, outcomes)


def _training(job: Job) -> Training:
    assert isinstance(job.run, Training)
    return job.run


def _jobs(study: Study, checkpoints: Path | None) -> tuple[list[Job], dict[Cell, Job]]:
    """The training jobs, and the test jobs, whose `run` still needs the trained observer."""
    task_digests = {name: digest(*task.definition) for name, task in study.tasks.items()}
    cells = [*map(Cell.ceiling, study.tasks), *study.layout.cells()]
    trainings: dict[Name, Job] = {}
    tests: dict[Name, tuple[Cell, Job]] = {}
    for cell in cells:
        if cell.train_job not in trainings:
            seed = job_seed(study.seed, "train", cell.train_task, str(cell.repeat))
            chosen = study.plans[cell.observer, cell.train_task].seeded(seed)
            fingerprint = {
                "training task": task_digests[cell.train_task],
                "observer": digest(chosen.model, chosen.view),
                "seed": str(study.seed),
                "training trials": str(chosen.trials if chosen.model is not None else 0),
                "recipe": digest(chosen.recipe) if chosen.uses_recipe else "",
            }
            file = f"{safe_name(*cell.train_job[1:], digest(fingerprint)[:8])}.npz"
            training = Training(chosen, seed, checkpoints and checkpoints / file)
            cost = 30 if chosen.uses_recipe else 1
            trainings[cell.train_job] = Job(
                cell.train_job, training, fingerprint, cell.observer, cost
            )
        chosen = _training(trainings[cell.train_job]).plan
        trials = (chosen.uses_recipe and study.network_test_trials) or study.test_trials
        task, task_digest = study.tasks[cell.test_task], task_digests[cell.test_task]
        test = HeldOut(task, task_digest, job_seed(study.seed, "test", cell.test_task), trials)
        with_belief = study.by_posterior and cell.test_job == Cell.ceiling(cell.test_task).test_job
        job = Job(
            cell.test_job,
            partial(run_test, plan=chosen, test=test, with_belief=with_belief),
            {**trainings[cell.train_job].fingerprint, "test task": task_digest}
            | {"test trials": str(trials)},
            group=f"{trials} trials of {cell.test_task}",
            cost=trials * (20 if chosen.uses_recipe else 1),
        )
        tests.setdefault(job.name, (cell, job))
    return list(trainings.values()), dict(tests.values())
