"""Fits of several models to several participants, and the tables that gather them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd

from _multisensory.files import digest
from _multisensory.jobs import Job, job_seed
from jaxrecal._data.records import Data
from jaxrecal._fitting.fit import Settings, fittable, run_fit
from jaxrecal._fitting.result import Fit
from jaxrecal._likelihood.model import Model


def fit_jobs(
    participants: Sequence[Data],
    models: Sequence[Model],
    settings: Settings,
    seed: int,
    run: Callable[[Model, Data, Settings, int], Fit] = run_fit,
) -> list[Job]:
    """A job for each participant and model. Whatever cannot be fitted is refused here."""
    common = {"seed": str(seed)} | {k: str(v) for k, v in vars(settings).items()}
    described = [
        {
            "model": digest(m.update, m.percept, m.noise, m.per_session, m.family, dict(m.varying)),
            "prior": digest(m.parameters),
        }
        for m in models
    ]
    jobs = []
    for data in participants:
        own = {"data": digest(data)}
        for model, identity in zip(models, described, strict=True):
            size = len(fittable(model, data).names)
            name = (data.participant, model.name)
            jobs.append(
                Job(
                    name,
                    partial(run, model, data, settings, job_seed(seed, *name)),
                    own | identity | common,
                    group=model.family if model.update else model.noise + str(model.per_session),
                    cost=size * (4 if model.percept else 1),
                )
            )
    return jobs


@dataclass(frozen=True, eq=False)
class Fits:
    """Fits by (participant, model).

    Attributes:
        fits: Every fit, whatever its status.
    """

    fits: dict[tuple[str, str], Fit]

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
        """Participants with a fit that is not `ok`. Group figures leave them out whole."""
        return list(dict.fromkeys(self.problems["participant"]))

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
            inner = [name.partition("[")[2][:-1] for name in fit.parameters["parameter"]]
            return fit.parameters.assign(
                condition=[c if c in fit.data.conditions else "" for c in inner]
            )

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
