"""Which task tells observers apart best, and whether a number of trials is enough."""

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _inference.selection import DECISIVE
from _multisensory.cache import use_compilation_cache
from _multisensory.checks import checked_seed
from _multisensory.digest import digest
from _multisensory.errors import InputError
from _multisensory.files import write_table
from _multisensory.folder import ResultFolder
from _multisensory.job import Job, Outcome, job_seed
from _multisensory.jobs import run_jobs

from .._checks import whole
from .._choices.data import MAX_CHOICES, Answered, Shown, shown
from .._choices.fit import Settings, fit_source
from .._choices.likelihood import predict
from .._choices.observers import GUESSER, Candidate, evidence_by_age
from .._choices.separation import separation
from .._choices.simulate import choose, typical_subject
from .._observers.saving import Record
from .._tasks.names import as_task
from .._tasks.task import Task
from .._training.train import purpose_key
from .fitting import Observers, candidates
from .sweep import labelled

MAX_TASKS = 500
MAX_REPEATS = 1000
TABLES = ("ranking", "separations", "recovery")
_STIMULI = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class ExperimentPlan:
    """Tasks ranked by how well they tell observers apart, and a check of the best by recovery.

    Attributes:
        separations: For each `task`, a subject who is the `observer` and its best imitation by a
            `rival`: the expected log likelihood ratio, in `nats_per_trial`, and the subject's
            `accuracy`.
        recovery: On the best task, a row for each simulated subject: its `observer`, the `best`
            one after fitting, and the true one's `lead` over all others, in nats.
        problems: The jobs that failed, each with a message.
        settings: What was asked for, as plain data.
    """

    separations: pd.DataFrame
    recovery: pd.DataFrame
    problems: pd.DataFrame
    settings: dict[str, Any]

    @classmethod
    def of(cls, outcomes: Iterable[Outcome], settings: dict[str, Any]) -> "ExperimentPlan":
        """From the outcomes of a run's jobs."""
        rows: dict[str, list[Any]] = {"task": [], "recovery": [], "failed": []}
        for outcome in outcomes:
            if outcome.result is None:
                rows["failed"].append((" / ".join(outcome.name), outcome.error))
            else:
                rows[outcome.name[0]] += outcome.result.header["rows"]
        return cls(
            pd.DataFrame(
                rows["task"], columns=["task", "observer", "rival", "nats_per_trial", "accuracy"]
            ),
            pd.DataFrame(
                rows["recovery"], columns=["trials", "observer", "repeat", "best", "lead"]
            ),
            pd.DataFrame(rows["failed"], columns=["job", "message"]),
            settings,
        )

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The tasks, best first, with their closest pairs' `nats` at each number of trials."""
        table = self.separations.sort_values("nats_per_trial", kind="stable").drop_duplicates(
            "task"
        )
        table = table[::-1].merge(pd.Series(self.settings["trials"], name="trials"), how="cross")
        return table.assign(nats=table["nats_per_trial"] * table["trials"])

    @property
    def best(self) -> str:
        """The label of the task whose closest pair is furthest apart."""
        return str(self.ranking["task"].iloc[0]) if len(self.ranking) else ""

    @cached_property
    def identified(self) -> pd.DataFrame:
        """For each number of trials and observer: how many of its subjects were fitted as what."""
        table = self.recovery.assign(
            identified=self.recovery["lead"] > 0,
            decisively=self.recovery["lead"] >= DECISIVE,
            decisively_wrong=self.recovery["lead"] <= -DECISIVE,
        )
        groups = table.groupby(["trials", "observer"], sort=False)
        counts = groups[["identified", "decisively", "decisively_wrong"]].sum()
        return groups.size().to_frame("subjects").join(counts).reset_index()

    def write_tables(self, folder: Path) -> None:
        """Write each table as a CSV file."""
        for name in TABLES:
            write_table(getattr(self, name), folder / f"{name}.csv")

    def __repr__(self) -> str:
        tables = (self.ranking.round(4), self.identified, self.problems)
        return "\n\n".join(table.to_string(index=False) for table in tables if len(table))


def open_folder(path: Any) -> ResultFolder:
    """The folder of `jaxfusion plan`."""
    outputs = [f"{name}.csv" for name in TABLES]
    return ResultFolder(
        path,
        command="jaxfusion plan",
        subfolder="saved",
        save=Record.save,
        load=Record.load,
        outputs=outputs,
    )


@dataclass(frozen=True)
class _Design:
    """A task, with the observers that are trained on it and the subjects' parameters."""

    task: Task
    observers: dict[str, Candidate]
    subject: dict[str, float]

    def draw(self, seed: int, trials: int) -> tuple[Shown, np.ndarray]:
        signals, direction, _ = self.task.sample(purpose_key(seed, "stimuli"), trials)
        return shown(signals, None, None), np.asarray(direction)


def _separate(label: str, design: _Design, seed: int) -> Record:
    trials, direction = design.draw(seed, _STIMULI)
    evidence = {k: evidence_by_age(one.source(), trials) for k, one in design.observers.items()}
    rows = []
    for name in [name for name in evidence if name != GUESSER]:
        right = predict(evidence[name], design.subject).right
        accuracy = np.mean(np.where(direction > 0, right, 1 - right)[direction != 0])
        rows += [
            (label, name, rival, separation(right, own, design.subject), accuracy)
            for rival, own in evidence.items()
            if rival != name
        ]
    return Record({"rows": rows}, {})


def _recover(trials: int, name: str, repeat: int, seed: int, design: _Design) -> Record:
    stimuli, _ = design.draw(seed, trials)
    sources = {label: one.source() for label, one in design.observers.items()}
    data = Answered(stimuli, choose(sources[name], stimuli, design.subject, seed), 0)
    evidence = {}
    for label, source in sources.items():
        fit = fit_source(source, label, data, Settings(), job_seed(seed, label))
        if fit.status != "ok":
            raise ArithmeticError(f"The fit of {label} did not converge. {fit.message}")
        evidence[label] = fit.log_evidence
    best = max(evidence, key=evidence.__getitem__)
    lead = evidence.pop(name) - max(evidence.values())
    return Record({"rows": [(trials, name, repeat, best, lead)]}, {})


class Planning:
    """A checked request for a plan. `plan_experiment` describes the arguments."""

    def __init__(
        self,
        observers: Observers,
        tasks: Any,
        trials: Any,
        subject: Mapping[str, float],
        repeats: int,
        seed: int,
    ) -> None:
        named = labelled(
            "tasks", tasks, lambda one: one.name if isinstance(one, Task) else str(one)
        )
        whole("The number of tasks", len(named), high=MAX_TASKS)
        observers = observers if isinstance(observers, str | Mapping) else list(observers)
        self.designs = {}
        for label, one in named.items():
            if (task := as_task(one)) is None:
                raise InputError("A plan needs tasks, or their names.")
            own = candidates(observers, task)
            self.designs[label] = _Design(task, own, typical_subject(task.steps, subject))
        self.observers = [name for name in own if name != GUESSER]
        whole("The number of observers besides the guesser", len(self.observers), high=100)
        counts = labelled("numbers of trials", trials, str).values()
        self.trials = sorted(whole("trials", n, low=2, high=MAX_CHOICES) for n in counts)
        self.subject, self.seed = dict(subject), checked_seed(seed)
        self.repeats = whole("repeats", repeats, low=0, high=MAX_REPEATS)

    def run(self, folder: ResultFolder | None, **runner: Any) -> ExperimentPlan:
        """Rank the tasks and then recover on the best, unless `folder` holds the results."""
        settings = {k: getattr(self, k) for k in ("observers", "trials", "repeats", "seed")}
        settings["tasks"] = {label: one.task.settings() for label, one in self.designs.items()}
        settings["subjects"] = {label: one.subject for label, one in self.designs.items()}
        common = {"seed": str(self.seed), "subject": digest(self.subject)}
        identities = {
            label: digest(*one.task.definition, {k: v.identity for k, v in one.observers.items()})
            for label, one in self.designs.items()
        }
        ranks = [
            Job(
                ("task", label),
                partial(_separate, label, design, self.seed),
                common | {"task and observers": identities[label]},
                group=str(design.task.steps),
                cost=design.task.steps,
            )
            for label, design in self.designs.items()
        ]
        recoveries = [
            Job(
                ("recovery", str(trials), name, str(repeat)),
                partial(
                    _recover,
                    trials,
                    name,
                    repeat,
                    job_seed(self.seed, str(trials), name, str(repeat)),
                ),
                common | {"tasks and observers": digest(identities)},
            )
            for trials in self.trials
            for name in self.observers
            for repeat in range(self.repeats)
        ]
        if folder:
            folder.record(settings)
            folder.claim(ranks + recoveries)
        first = run_jobs(ranks, folder=folder, description="Ranking tasks", **runner)
        found = ExperimentPlan.of(first, settings)
        # A task that failed may yet be the best, and saved recoveries would then be another's.
        if len(found.problems):
            return found
        ready = [job.given(self.designs[found.best]) for job in recoveries]
        second = run_jobs(ready, folder=folder, description="Recovering", **runner)
        return ExperimentPlan.of(first + second, settings)


def plan_experiment(
    observers: Observers,
    tasks: Iterable[Task | str | int] | Mapping[str, Task | str | int],
    *,
    trials: int | Iterable[int] = 2000,
    subject: Mapping[str, float] | None = None,
    repeats: int = 10,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> ExperimentPlan:
    """Rank tasks by how well their choices tell the closest two observers apart.

    Subjects are then simulated on the best task, and fitted as `compare_choices` would.

    Args:
        observers: As for `compare_choices`.
        tasks: Tasks, or their names. A dict gives them labels.
        trials: The number of trials for each subject, or several numbers.
        subject: The subjects' parameters. The defaults are a gain of 2, a bias of 0.3, a lapse of
            0.05, and the leak that halves the evidence in the time of one trial.
        repeats: Simulated subjects for each observer and number of trials. 0 ranks the tasks alone.
        seed: Decides the stimuli, the choices and the fits.
        out, workers, scheduler, progress: As for `compare_choices`.
    """
    planning = Planning(observers, tasks, trials, subject or {}, repeats, seed)
    with use_compilation_cache(), nullcontext() if out is None else open_folder(out) as folder:
        found = planning.run(folder, workers=workers, scheduler=scheduler, progress=progress)
        if folder:
            found.write_tables(folder.path)
    return found
