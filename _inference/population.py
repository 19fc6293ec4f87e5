"""A fitted population, as tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from _inference.chains import CHAINS
from _inference.hierarchy import Hierarchy
from _inference.pooling import Pooled
from _inference.predictors import Predictors
from _inference.record import Record, as_arviz
from _inference.scales import Scale
from _multisensory.errors import InputError
from _multisensory.versions import current_versions

ENDS = ["estimate", "lower", "upper"]
_RATIO = ["ratio", "ratio_lower", "ratio_upper"]
COLUMNS = {
    "coefficients": ["parameter", "term", *ENDS, "scale"],
    "spreads": ["parameter", "group", *ENDS, "scale"],
    "typical": ["parameter", "cell", *ENDS, "unit"],
    "differences": [
        *("parameter", "predictor", "level", "versus", "within"),
        *("difference", "lower", "upper", "unit", *_RATIO),
    ],
    "parameters": ["participant", "parameter", "estimate", "sd", "lower", "upper", "unit"],
}


def _empty(name: str) -> Callable[[], pd.DataFrame]:
    return lambda: pd.DataFrame(columns=COLUMNS[name])


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Population(Record):
    """A hierarchical model, fitted. Its tables are empty unless its status is `ok`.

    Estimates of the population are posterior medians, with central intervals.

    Attributes:
        model: The model's name.
        predictors: The formula.
        status: `ok`, `not_converged` or `failed`.
        message: What is wrong; or in a valid fit, any terms that the data confound.
        level: The probability inside every interval.
        seed: The seed that gives it again.
        version: The version of this package that made it.
        log_evidence: The log marginal likelihood of everyone's data, in nats.
        log_evidence_se: Its standard error.
        effective_draws: The fewest of any mean or sd.
        coefficients: `parameter, term, estimate, lower, upper`: effects on the mean, on the
            parameter's `scale`, which is linear, log or logit.
        spreads: Each group's sd between people, on that scale.
        typical: The median person's value in each `cell` of the categories, in its own units.
        differences: `level` less `versus` of each `predictor`, in the parameter's own units and as
            a `ratio`. For a covariate it is one unit above its mean. Predictors that interact with
            it are held at `within`, and the others are averaged over.
        parameters: Each person's pooled estimates.
        samples: The draws of the coefficients and sds, chain after chain.
    """

    KIND: ClassVar[str] = "population"
    FORMAT: ClassVar[int] = 2

    model: str
    predictors: str
    status: str
    message: str = ""
    level: float
    seed: int
    version: str = field(default_factory=lambda: current_versions()["multisensory-jax"])
    log_evidence: float = np.nan
    log_evidence_se: float = np.nan
    effective_draws: float = np.nan
    coefficients: pd.DataFrame = field(default_factory=_empty("coefficients"))
    spreads: pd.DataFrame = field(default_factory=_empty("spreads"))
    typical: pd.DataFrame = field(default_factory=_empty("typical"))
    differences: pd.DataFrame = field(default_factory=_empty("differences"))
    parameters: pd.DataFrame = field(default_factory=_empty("parameters"))
    samples: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def of(
        cls,
        found: Pooled,
        hierarchy: Hierarchy,
        design: Predictors,
        scales: Mapping[str, Scale],
        spreads: Sequence[str],
        **head: Any,
    ) -> Self:
        """The tables of a posterior. `spreads` names the sds."""
        head["effective_draws"] = found.effective
        if not found.stable:
            each = dict(zip(scales, hierarchy.effective(found.trace), strict=True))
            return cls(status="not_converged", message=found.failure(each), **head)
        if design.confounded:
            head["message"] = (
                f"These data cannot tell {', '.join(design.confounded)} from the other terms, "
                "whose coefficients include that. Differences that depend on it are left out."
            )
        points = found.trace.swapaxes(0, 1).reshape(-1, found.trace.shape[-1])
        means, log_sds = (x.swapaxes(0, 1) for x in hierarchy.split(points))
        shares = [0.5, (1 - head["level"]) / 2, (1 + head["level"]) / 2]
        cells, contrasts = list(design.cells()), list(design.contrasts())
        rows: dict[str, list[Any]] = {name: [] for name in COLUMNS}
        samples = {}
        for (name, scale), mean, log_sd in zip(scales.items(), means, log_sds, strict=True):
            slopes = scale.step * mean @ hierarchy.to_terms.T
            slopes[:, 0] += scale.centre
            for table, labels, draws in (
                ("coefficients", design.names, slopes),
                ("spreads", spreads, scale.step * np.exp(log_sd)),
            ):
                for label, own in zip(labels, draws.T, strict=True):
                    rows[table].append((name, label, *np.quantile(own, shares), scale.kind))
                    term = label if table == "coefficients" else f"sd {label}".strip()
                    samples[f"{name}: {term}"] = own
            for label, row in cells:
                ends = np.quantile(scale.unlink(slopes @ row), shares)
                rows["typical"].append((name, label, *ends, scale.unit))
            for *labels, pair in contrasts:
                first, second = scale.unlink(pair @ slopes.T)
                ratio = np.full(3, np.nan) if scale.kind == "linear" else first / second
                difference = np.quantile(first - second, shares)
                rows["differences"].append(
                    (name, *labels, *difference, scale.unit, *np.quantile(ratio, shares))
                )
        head |= {name: pd.DataFrame(rows[name], columns=own) for name, own in COLUMNS.items()}
        return cls(
            status="ok",
            log_evidence=found.log_evidence,
            log_evidence_se=found.log_evidence_se,
            samples=pd.DataFrame(samples),
            **head,
        )

    @classmethod
    def failed(cls, model: str, message: str) -> Self:
        """One that could not be fitted."""
        return cls(model=model, predictors="", status="failed", message=message, level=0, seed=0)

    def to_arviz(self) -> Any:
        """The coefficients' and sds' chains as an ArviZ object."""
        if self.status != "ok":
            raise InputError(f"Only a valid fit has posterior samples. {self.message}")
        return as_arviz({str(k): x.to_numpy().reshape(CHAINS, -1) for k, x in self.samples.items()})

    def __repr__(self) -> str:
        head = f"{self.model} ~ {self.predictors or 1}: {self.status}"
        if self.status != "ok":
            return f"{head}\n{self.message}"
        evidence = f"log evidence {self.log_evidence:.2f} ± {self.log_evidence_se:.2f}"
        table = self.coefficients.to_string(index=False, float_format="{:.4g}".format)
        return "\n".join([head, evidence, table])
