"""Observers ranked by the evidence of the choices, for one subject or many."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from _inference.selection import DECISIVE, ranked
from _multisensory.files import write_table
from _multisensory.job import Outcome

from .._choices.fit import ChoiceFit
from .._choices.free import FreeWeights
from .._choices.observers import GUESSER

TABLES = ("ranking", "subjects", "evidence", "parameters", "kernel", "pairs")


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
