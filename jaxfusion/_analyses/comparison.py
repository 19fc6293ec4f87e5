"""Observers ranked by the evidence of the choices, for one subject or many."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _inference.selection import ranked
from _multisensory.cache import use_compilation_cache
from _multisensory.digest import digest
from _multisensory.errors import InputError
from _multisensory.files import write_table
from _multisensory.folder import ResultFolder
from _multisensory.job import Job, Outcome, job_seed
from _multisensory.jobs import run_jobs

from .._checks import MAX_SEED, whole
from .._choices.checks import unlike_task
from .._choices.data import Answered, Choices, answered
from .._choices.fit import ChoiceFit, Settings, fit_source
from .._choices.free import FreeWeights, free_weights, length_groups
from .._choices.observers import (
    GUESSER,
    SUM,
    Candidate,
    Source,
    as_task,
    candidate,
    check_fits,
    label_of,
)
from .._choices.read import read_choices
from .._observers.saving import Record, from_record, to_record
from .._tasks.task import Task
from .._training.train import Plan
from .export import recorded_task
from .sweep import labelled

USUAL_OBSERVERS = ("lf", "nlf", "nlf2", "nlf3", "ideal")
DECISIVE = 3.0
"""A lead, in nats, that counts as telling two observers apart: odds of 20 to 1."""
TABLES = ("ranking", "subjects", "evidence", "parameters", "kernel", "pairs")
_KINDS: dict[str, Any] = {"observer": Record, "fit": ChoiceFit, "weights": FreeWeights}

Observers = Iterable[Source] | Mapping[str, Source]


@dataclass(frozen=True, eq=False, repr=False)
class ChoiceComparison:
    """Observers fitted to subjects. Evidence is in nats, and Bayes factors are against the guesser.

    Attributes:
        fits: Each `ChoiceFit` by (subject, observer), whatever its status.
        weights: Each subject's `FreeWeights`.
        problems: The fits that are not ok, and the free weights that failed, each with a message.
        settings: What was asked for, as plain data.
    """

    fits: dict[tuple[str, str], ChoiceFit]
    weights: dict[str, FreeWeights]
    problems: pd.DataFrame
    settings: dict[str, Any]

    @classmethod
    def of(cls, outcomes: Iterable[Outcome], settings: dict[str, Any]) -> "ChoiceComparison":
        """From the outcomes of a run's jobs."""
        fits, weights, problems, errors = {}, {}, [], {}
        head: dict[str, Any] = {"method": "sampling", "evidence_kind": "estimate"}
        head |= {"status": "failed", "seed": settings["seed"], "level": settings["level"]}
        for outcome in outcomes:
            kind, first, *rest = outcome.name
            if kind == "observer":
                errors[first] = outcome.error
            elif kind == "fit":
                message = errors.get(rest[0]) or outcome.error or ""
                fit = outcome.result or ChoiceFit(observer=rest[0], message=message, **head)
                fits[first, rest[0]] = fit
                problems += [(first, rest[0], fit.status, fit.message)] * (fit.status != "ok")
            elif outcome.result:
                weights[first] = outcome.result
            else:
                problems.append((first, "free weights", "failed", outcome.error or ""))
        columns = ["subject", "observer", "status", "message"]
        return cls(fits, weights, pd.DataFrame(problems, columns=columns), settings)

    @cached_property
    def evidence(self) -> pd.DataFrame:
        """A row for each fit. The log evidence is NaN unless the status is ok."""
        names = ("observer", "log_evidence", "log_evidence_se", "status", "message", "misfit_p")
        return pd.DataFrame(
            {"subject": subject}
            | {name: getattr(fit, name) for name in names}
            | {"warnings": "; ".join(fit.warnings)}
            for (subject, _), fit in self.fits.items()
        )

    @cached_property
    def _log_evidence(self) -> pd.DataFrame:
        table = self.evidence.pivot(index="subject", columns="observer", values="log_evidence")
        return table.loc[self.evidence["subject"].unique(), self.settings["observers"]].dropna()

    @cached_property
    def log_bayes_factors(self) -> pd.DataFrame:
        """As (subject, observer). A subject with a fit that is not ok is left out."""
        return self._log_evidence.sub(self._log_evidence[GUESSER], axis=0)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The observers by their `log_evidence` over all subjects, and random-effects selection."""
        table = ranked(self.log_bayes_factors, "observer")
        if len(table):
            table.insert(1, "log_evidence", table["observer"].map(self._log_evidence.sum()))
        return table

    @property
    def best(self) -> str:
        """The observer with the most evidence, or the guesser unless that leads it by 3 nats.

        It is "" if no subject has a valid fit of every observer.
        """
        return _best(self.log_bayes_factors.sum()) if len(self.ranking) else ""

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """Each subject's `best` observer, its `lead`, and those that are `as_good` to 3 nats."""
        rows = []
        for subject, factors in self.log_bayes_factors.iterrows():
            fit = self.fits[str(subject), _best(factors)]
            behind = (factors[fit.observer] - factors.drop(fit.observer)).sort_values()
            close = ", ".join(behind.index[behind < DECISIVE])
            found = (fit.observer, behind.min(), close, fit.misfit_p, "; ".join(fit.warnings))
            rows.append((subject, fit.observations, *found))
        columns = ["subject", "choices", "best", "lead", "as_good", "misfit_p", "warnings"]
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row for each parameter of each fit that is ok."""
        parts = {key: fit.summary() for key, fit in self.fits.items() if fit.status == "ok"}
        return _stacked(parts, ["subject", "observer"])

    @cached_property
    def kernel(self) -> pd.DataFrame:
        """The subjects' psychophysical kernels."""
        return _stacked({(s,): own.kernel for s, own in self.weights.items()}, ["subject"])

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The subjects' weights on pairs, with the log Bayes factor of each one's whole set."""
        parts = {
            (subject,): own.pairs.assign(log_bayes_factor=own.pairs_log_bayes_factor)
            for subject, own in self.weights.items()
        }
        return _stacked(parts, ["subject"])

    def write_tables(self, folder: Path) -> None:
        """Write each table as a CSV file."""
        for name in TABLES:
            write_table(getattr(self, name), folder / f"{name}.csv")

    def __repr__(self) -> str:
        table = self.ranking.round(2).to_string(index=False)
        failed = f"\n{len(self.problems)} fits are not ok: see `problems`." * bool(
            len(self.problems)
        )
        head = f"Log Bayes factors against the guesser. Subjects: {len(self.subjects)}"
        return f"{head}\n{table}{failed}"


def _best(factors: pd.Series) -> str:
    """Every observer guesses at a small gain, so chance alone often gives one a slight lead."""
    return str(factors.idxmax()) if factors.max() >= DECISIVE else GUESSER


def _stacked(parts: Mapping[Any, pd.DataFrame], names: list[str]) -> pd.DataFrame:
    if not parts:
        return pd.DataFrame(columns=names)
    return pd.concat(parts, names=names).reset_index(names).reset_index(drop=True)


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
        self.seed = whole("seed", seed, low=0, high=MAX_SEED)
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
