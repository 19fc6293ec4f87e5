"""`compare_choices`: its jobs, and their folder."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _multisensory.cache import use_compilation_cache
from _multisensory.checks import checked_seed
from _multisensory.digest import digest
from _multisensory.errors import InputError
from _multisensory.folder import ResultFolder
from _multisensory.job import Job, Outcome, job_seed
from _multisensory.jobs import run_jobs

from .._choices.checks import unlike_task
from .._choices.data import Answered, Choices, answered
from .._choices.fit import ChoiceFit, Settings, fit_source
from .._choices.free import FreeWeights, free_weights, length_groups
from .._choices.observers import GUESSER, SUM, Candidate, Source, candidate, check_fits, label_of
from .._choices.read import read_choices
from .._observers.saving import Record, from_record, to_record
from .._tasks.names import as_task
from .._tasks.task import Task
from .._training.train import Plan
from .comparison import TABLES, ChoiceComparison
from .export import recorded_task
from .sweep import labelled

USUAL_OBSERVERS = ("lf", "nlf", "nlf2", "nlf3", "ideal")
_KINDS: dict[str, Any] = {"observer": Record, "fit": ChoiceFit, "weights": FreeWeights}
Observers = Iterable[Source] | Mapping[str, Source]


def load_result(path: Path) -> Any:
    """A job's result. Its file's name begins with its kind."""
    return next(kind for name, kind in _KINDS.items() if path.name.startswith(name)).load(path)


def open_folder(path: Any) -> ResultFolder:
    """The folder of `jaxfusion fit`."""
    return ResultFolder(
        path,
        command="jaxfusion fit",
        subfolder="saved",
        save=lambda result, file: result.save(file),
        load=load_result,
        outputs=[f"{name}.csv" for name in TABLES],
    )


def candidates(observers: Observers, task: Task | None) -> dict[str, Candidate]:
    """The checked observers by their labels, and last the guesser."""
    named: dict[str, Any] = labelled("observers", observers, label_of)
    if label_of(named.setdefault(GUESSER, GUESSER)) != GUESSER:
        raise InputError(f"The label {GUESSER!r} is taken. Choose another.")
    return {label: candidate(observer, task) for label, observer in named.items()}


def _subjects(data: Any) -> dict[str, Answered]:
    if isinstance(data, str | os.PathLike | pd.DataFrame):
        data = read_choices(data)
    elif isinstance(data, list | tuple) and all(isinstance(one, tuple | Choices) for one in data):
        data = dict(enumerate(data, 1))
    if not isinstance(data, Mapping):
        return {"1": answered(data)}
    subjects = {}
    for label, own in labelled("subjects", data, str).items():
        try:
            subjects[label] = answered(own)
        except InputError as error:
            raise InputError(f"Subject {label}: {error}" if len(data) > 1 else str(error)) from None
    return subjects


class Fitting:
    """A checked request to compare observers. `compare_choices` describes the arguments."""

    def __init__(
        self, observers: Observers | None, data: Any, task: Any, settings: Settings, seed: int
    ) -> None:
        self.subjects, self.settings = _subjects(data), settings
        self.seed = checked_seed(seed)
        saved = task is None and isinstance(data, str | os.PathLike)
        self.task = recorded_task(Path(data)) if saved else as_task(task)
        if observers is None:
            symbols = all(one.shown.signals.dtype == np.int8 for one in self.subjects.values())
            symbols &= self.task is None or self.task.shows_symbols
            observers = (SUM,) if not self.task else USUAL_OBSERVERS if symbols else (SUM, "ideal")
        self.candidates = candidates(observers, self.task)
        for subject in self.subjects.values():
            settings.parameters(SUM, subject.shown)
            for label, asked in self.candidates.items():
                check_fits(asked, label, subject.shown)

    def run(self, folder: ResultFolder | None, **runner: Any) -> ChoiceComparison:
        """Train the observers and then fit them, unless `folder` holds the results."""
        settings = {
            "observers": list(self.candidates),
            "task": self.task and self.task.settings(),
            "seed": self.seed,
            **vars(self.settings),
            "unlike_task": [
                name
                for name, one in self.subjects.items()
                if self.task and unlike_task(one.shown, self.task)
            ],
            "unanswered": sum(subject.unanswered for subject in self.subjects.values()),
        }
        trainings = [
            Job(("observer", label), partial(_train, asked), {"observer and task": asked.identity})
            for label, asked in self.candidates.items()
            if isinstance(asked.wanted, Plan)
        ]
        weights, fits = self._jobs()
        if folder:
            folder.record(settings)
            folder.claim([*trainings, *weights, *fits])
        first = run_jobs(trainings + weights, folder=folder, description="Weights", **runner)
        sources: dict[str, Any] = {label: one.wanted for label, one in self.candidates.items()}
        sources |= {outcome.name[1]: outcome.result for outcome in first[: len(trainings)]}
        ready = [job.given(source) for job in fits if (source := sources[job.name[2]]) is not None]
        done = {o.name: o for o in run_jobs(ready, folder=folder, description="Fitting", **runner)}
        second = [done.get(job.name, Outcome(job.name)) for job in fits]
        return ChoiceComparison.of([*first, *second], settings)

    def _jobs(self) -> tuple[list[Job], list[Job]]:
        """Those of the free weights, and those of the fits, which still need their observers."""
        weights, fits, settings = [], [], self.settings
        common = {"seed": str(self.seed), "priors": digest(settings.priors, settings.fixed)}
        # The same groups for everyone, so that their kernels can be averaged.
        groups = length_groups(np.concatenate([s.shown.lengths for s in self.subjects.values()]))
        for name, subject in self.subjects.items():
            own = {"data": digest(subject.shown, subject.right), "level": str(settings.level)}
            free = partial(free_weights, subject, groups, settings.level)
            weights.append(Job(("weights", name), free, own | {"trial lengths": str(groups)}))
            for label, asked in self.candidates.items():
                work = partial(_fit, label, subject, settings, job_seed(self.seed, name, label))
                identity = own | common | {"observer and task": asked.identity}
                fits.append(Job(("fit", name, label), work, identity))
        return weights, fits


def _train(asked: Candidate) -> Record:
    return to_record(asked.source())  # type: ignore[arg-type]


def _fit(label: str, data: Answered, settings: Settings, seed: int, source: Any) -> ChoiceFit:
    source = from_record(source) if isinstance(source, Record) else source
    return fit_source(source, label, data, settings, seed)


def compare_choices(
    observers: Observers | None,
    data: Any,
    *,
    task: Task | str | int | None = None,
    seed: int = 0,
    level: float = 0.9,
    priors: Mapping[str, Sequence[float]] | None = None,
    fixed: Mapping[str, float] | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> ChoiceComparison:
    """Fit each observer and a guesser to each subject, and rank them by evidence.

    Args:
        observers: As for `fit_choices`; a dict gives them labels. None means lf, nlf, nlf2, nlf3
            and ideal; or sum and ideal, for signals that are no symbols; or with no task, sum.
        data: A pair (signals, choices) or `Choices`; a dict or list of those, one for each subject;
            or a file or DataFrame, as for `read_choices`.
        task: The task that named observers are trained on. The default is the one that
            `jaxfusion sample` recorded with the file.
        seed, level, priors, fixed: As for `fit_choices`.
        out: A folder for the tables and fits. The same call again resumes. `report` adds the page.
        workers: Jobs at a time. The default is one for each core.
        scheduler: A Dask client, or its scheduler's address.
        progress: Whether to show progress.
    """
    fitting = Fitting(observers, data, task, Settings(level, priors or {}, fixed or {}), seed)
    with use_compilation_cache(), nullcontext() if out is None else open_folder(out) as folder:
        found = fitting.run(folder, workers=workers, scheduler=scheduler, progress=progress)
        if folder:
            found.write_tables(folder.path)
    return found
