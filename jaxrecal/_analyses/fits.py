"""Fits of several models to several participants, and the tables that gather them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import cast

import numpy as np
import pandas as pd

from _inference.calls import Steps, run, run_together
from _multisensory.digest import digest
from _multisensory.job import Job, Outcome, job_seed
from jaxrecal._analyses.screening import LeftOut
from jaxrecal._data.records import Data
from jaxrecal._fitting.fit import Settings, fittable, fitting
from jaxrecal._fitting.result import Fit
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.parameters import labelled, name_of

_STRUCTURE = ("update", "percept", "answers", "push", "noise", "per_session", "family", "varying")


@dataclass(frozen=True)
class Work:
    """A job that can run by itself, or give its steps to be run with others."""

    steps: Callable[[], Steps[Fit]]

    def __call__(self) -> Fit:
        return run(self.steps())


def together(jobs: Sequence[Job]) -> Iterator[Outcome]:
    """Do the jobs of `fit_jobs` in shared calls to one device."""
    for index, result in run_together(cast(Work, job.run).steps() for job in jobs):
        if isinstance(result, Exception):
            yield Outcome(jobs[index].name, error=f"{type(result).__name__}: {result}")
        else:
            yield Outcome(jobs[index].name, result)


def identity(model: Model) -> dict[str, str]:
    """What a result's fingerprint holds of its model."""
    return {
        "model": digest({k: getattr(model, k) for k in _STRUCTURE}),
        "variation": str(model.observer.varies) + (model.history.suffix if model.history else ""),
        "prior": digest(model.parameters),
    }


def fit_jobs(
    participants: Sequence[Data],
    models: Sequence[Model],
    settings: Settings,
    seed: int,
    steps: Callable[[Model, Data, Settings, int], Steps[Fit]] = fitting,
) -> list[Job]:
    """A job for each participant and model. Whatever cannot be fitted is refused here."""
    common = {"seed": seed, "method": settings.fitter.method, "options": settings.fitter.options}
    common |= {"engine": settings.engine.name, "runs": settings.fallback.runs}
    common |= {"level": settings.level, "cross_validate": settings.cross_validate}
    described = [identity(model) for model in models]
    jobs = []
    for data in participants:
        own = {"data": digest(data)} | {key: str(value) for key, value in common.items()}
        for model, known in zip(models, described, strict=True):
            size = len(fittable(model, data).names)
            name = (data.participant, model.name)
            jobs.append(
                Job(
                    name,
                    Work(partial(steps, model, data, settings, job_seed(seed, *name))),
                    own | known,
                    group=model.noise + str(model.per_session)
                    if model.descriptive
                    else model.family,
                    cost=size
                    * (4 if model.percept or model.answers else 1)
                    * (20 if model.history else 1),
                )
            )
    return jobs


@dataclass(frozen=True, eq=False)
class Fits:
    """Fits by (participant, model).

    Attributes:
        fits: Every fit, whatever its status.
        screened: What was left out before fitting; see `left_out`.
    """

    fits: dict[tuple[str, str], Fit]
    screened: tuple[LeftOut, ...] = field(default=(), kw_only=True)

    @property
    def left_out(self) -> pd.DataFrame:
        """The participants who guess, and the blocks that got one answer throughout."""
        return pd.DataFrame(self.screened, columns=list(LeftOut._fields))

    @property
    def level(self) -> float:
        """The probability inside every interval."""
        return next(iter(self.fits.values())).level

    @cached_property
    def participants(self) -> list[str]:
        """The participants' labels."""
        return list(dict.fromkeys(participant for participant, _ in self.fits))

    @cached_property
    def models(self) -> list[str]:
        """The models' names."""
        return list(dict.fromkeys(model for _, model in self.fits))

    @cached_property
    def problems(self) -> pd.DataFrame:
        """The fits whose status is not `ok`, with what to do about each."""
        rows = [(*key, f.status, f.message) for key, f in self.fits.items() if f.status != "ok"]
        return pd.DataFrame(rows, columns=["participant", "model", "status", "message"])

    @cached_property
    def dropped(self) -> list[str]:
        """Participants who guess, or have a fit that is not `ok`. Group figures leave them out."""
        unfitted = [row.participant for row in self.screened if not row.block]
        return list(dict.fromkeys([*self.problems["participant"], *unfitted]))

    @cached_property
    def kept(self) -> list[str]:
        """The participants in the group figures."""
        return [label for label in self.participants if label not in self.dropped]

    @cached_property
    def evidence(self) -> pd.DataFrame:
        """A row for each fit. The log evidence is in nats, and is NaN unless the status is `ok`."""
        head = (
            "participant",
            "model",
            "log_evidence",
            "log_evidence_se",
            "evidence_kind",
            "status",
        )
        tail = (
            "message",
            "engine",
            "max_log_likelihood",
            "aic",
            "bic",
            "deviance_ratio",
            "predictive_p",
        )
        table = pd.DataFrame(
            {name: getattr(fit, name) for name in head}
            | {"warnings": "; ".join(fit.warnings), "group": fit.data.group}
            | {name: getattr(fit, name) for name in tail}
            for fit in self.fits.values()
        )
        point = (table["evidence_kind"] == "bic").all()
        return without_blank_labels(table if point else table.drop(columns=["aic", "bic"]))

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row for each parameter of each valid fit."""

        def with_conditions(fit: Fit) -> pd.DataFrame:
            labels = fit.parameters["parameter"]
            own = {
                labelled(k, c): c for k in set(map(name_of, labels)) for c in fit.data.conditions
            }
            return fit.parameters.assign(condition=[own.get(label, "") for label in labels])

        columns = ["participant", "model", "parameter", "estimate", "sd", "lower", "upper"]
        table = self.gather(with_conditions, self.models)
        return without_blank_labels(
            table.reindex(columns=[*columns, "unit", "note", "group", "condition"])
        )

    def gather(
        self,
        part: Callable[[Fit], pd.DataFrame],
        models: Iterable[str],
        participants: Iterable[str] | None = None,
    ) -> pd.DataFrame:
        """One table of each valid fit, stacked under `participant`, `model` and `group`."""
        wanted, people = (
            set(models),
            set(self.participants if participants is None else participants),
        )
        fits = [
            f for (p, m), f in self.fits.items() if m in wanted and p in people and f.status == "ok"
        ]
        parts = [(fit, table) for fit in fits if len(table := part(fit))]
        if not parts:
            return pd.DataFrame()
        labels = [(fit.participant, fit.model, fit.data.group) for fit, _ in parts]
        heads = np.repeat(np.array(labels, object), [len(table) for _, table in parts], axis=0)
        table = pd.concat([table for _, table in parts], ignore_index=True)
        return pd.DataFrame(heads, columns=["participant", "model", "group"], dtype=str).join(table)


def without_blank_labels(table: pd.DataFrame) -> pd.DataFrame:
    """The table without its `group` and `condition` columns, where those hold no label."""
    blank = [name for name in ("group", "condition") if name in table and (table[name] == "").all()]
    return table.drop(columns=blank)
