"""The result of every fitter, and its file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from _inference.estimate import Estimate
from _inference.prior import Prior, standard_deviation
from _inference.record import Record, as_arviz
from _multisensory.errors import InputError
from _multisensory.versions import current_versions

PLAINLY = 4.0  # standard deviations
PRIOR_COLUMNS = ("prior_lower", "plausible_lower", "plausible_upper", "prior_upper")
_SENTENCES = {
    "lower": "{names} presses on its lower bound",
    "upper": "{names} presses on its upper bound",
    "open": "not identified by these data: {names}",
    "simulated": "moments is not accurate for this rule and prior, so monte-carlo was used",
    "misfit": "misfit: {value:.2f} times the expected deviance",
    "unexplained": "the choices depend on {names} in a way that this observer lacks "
    "(p = {value:.1g})",
    "reversed": "the choices go against the signals: check which answer is coded as right",
}
_NOTES = {"lower": "at lower bound", "upper": "at upper bound", "open": "not identified"}


class Caution(NamedTuple):
    """What is worth knowing about a valid fit. `kind` is a key of the table of sentences."""

    kind: str
    names: tuple[str, ...] = ()
    value: float = 0.0

    def __str__(self) -> str:
        return _SENTENCES[self.kind].format(names=", ".join(self.names), value=self.value)


class Summary(NamedTuple):
    """How draws become an estimate and an interval. In a point fit, draw 0 is the optimum."""

    level: float
    point: bool

    def __call__(self, draws: np.ndarray, name: str, prefix: str = "") -> dict[str, np.ndarray]:
        draws = draws.reshape(len(draws), -1)
        # NumPy sorts a contiguous axis with vector instructions, and partitions it without.
        ordered = np.sort(np.ascontiguousarray(draws.T))
        places = np.array([1 - self.level, 1 + self.level]) / 2 * (len(draws) - 1)
        left, right = (ordered[:, end(places).astype(int)] for end in (np.floor, np.ceil))
        lower, upper = (left + (right - left) * (places % 1)).T
        centre = draws[0] if self.point else draws.mean(0)
        found = {name: centre, f"{prefix}lower": lower, f"{prefix}upper": upper}
        return {key: column.astype(float) for key, column in found.items()}


def _cautions(
    prior: Prior, estimate: np.ndarray, sd: np.ndarray, known_open: Sequence[str]
) -> list[Caution]:
    """A parameter presses on a bound if it is within 4 sds of it, in the outer half of the ramp.

    It is left open if its sd is over 80% of the prior's.
    """
    lower, low, high, upper = prior.bounds.T
    slack = 1e-6 * (upper - lower)
    below = estimate - lower <= np.minimum((low - lower) / 2, PLAINLY * sd) + slack
    above = upper - estimate <= np.minimum((upper - high) / 2, PLAINLY * sd) + slack
    found = [
        Caution("upper" if above[i] else "lower", (prior.names[i],))
        for i in np.flatnonzero(below | above)
    ]
    wide = sd > 0.8 * standard_deviation(prior.bounds)
    open_ = tuple(
        n for n, is_wide in zip(prior.names, wide, strict=True) if is_wide or n in known_open
    )
    return found + [Caution("open", open_)] * bool(open_)


@dataclass(frozen=True, eq=False, kw_only=True)
class Result(Record):
    """One problem, fitted. It is plain data, and holds no code."""

    KIND: ClassVar[str] = "fit"
    FORMAT: ClassVar[int] = 2

    method: str
    evidence_kind: str
    seed: int
    level: float
    status: str
    message: str = ""
    cautions: tuple[Caution, ...] = ()
    log_evidence: float = np.nan
    log_evidence_se: float = np.nan
    max_log_likelihood: float = np.nan
    mean_log_likelihood: float = np.nan
    evaluations: int = 0
    observations: int = 0
    version: str = field(default_factory=lambda: current_versions()["multisensory-jax"])
    parameters: pd.DataFrame = field(default_factory=pd.DataFrame)
    samples: pd.DataFrame = field(default_factory=pd.DataFrame)

    @classmethod
    def of(
        cls,
        estimate: Estimate,
        prior: Prior,
        *,
        level: float,
        known_open: Sequence[str] = (),
        units: Sequence[str] | str = "",
        **others: Any,
    ) -> Self:
        """The record of an estimate. `known_open` are parameters that the design cannot show."""
        table = Summary(level, estimate.optimum is not None)(estimate.rows, "estimate")
        sd = estimate.samples.std(0)
        cautions = _cautions(prior, table["estimate"], sd, known_open)
        notes = {name: _NOTES[caution.kind] for caution in cautions for name in caution.names}
        result = cls(
            status="ok",
            level=level,
            cautions=tuple(cautions),
            log_evidence=estimate.log_evidence,
            log_evidence_se=estimate.log_evidence_se,
            max_log_likelihood=estimate.max_log_likelihood,
            mean_log_likelihood=estimate.mean_log_likelihood,
            evaluations=estimate.evaluations,
            parameters=pd.DataFrame(
                {"parameter": prior.names, **table, "sd": sd}
                | {"note": [notes.get(name, "") for name in prior.names], "unit": units}
                | dict(zip(PRIOR_COLUMNS, prior.bounds.T, strict=True))
            ),
            samples=pd.DataFrame(estimate.samples, columns=list(prior.names)),
            **others,
        )
        return result.invalid("not_converged", estimate.failure) if estimate.failure else result

    def invalid(self, status: str, message: str) -> Self:
        """This result with another status than `ok`, and so with no evidence."""
        return replace(
            self, status=status, message=message, log_evidence=np.nan, log_evidence_se=np.nan
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        """The `cautions` as sentences."""
        return tuple(map(str, self.cautions))

    @property
    def estimate(self) -> dict[str, float]:
        """The posterior means, or a point fit's optimum, by name."""
        table = self.summary()
        return dict(zip(table["parameter"], table["estimate"], strict=True))

    @property
    def aic(self) -> float:
        """Akaike's criterion; NaN unless this is a valid point fit."""
        return self.bic + len(self.parameters) * (2 - float(np.log(max(self.observations, 1))))

    @property
    def bic(self) -> float:
        """The Bayesian information criterion; NaN unless this is a valid point fit."""
        return -2 * self.log_evidence if self.evidence_kind == "bic" else np.nan

    def summary(self) -> pd.DataFrame:
        """The estimates and intervals, with a note on any that is not to be taken at its word."""
        table = self.parameters.reindex(
            columns=["parameter", "estimate", "sd", "lower", "upper", "note"]
        )
        return table if self.status == "ok" else table.assign(note=self.status)

    def __repr__(self) -> str:
        error = "" if np.isnan(self.log_evidence_se) else f" ± {self.log_evidence_se:.2f}"
        evidence = f"log evidence {self.log_evidence:.2f}{error} ({self.evidence_kind})"
        table = self.summary().to_string(index=False, float_format="{:.4g}".format)
        head = f"by {self.method}: {self.status}"
        return "\n".join([head, self.message or evidence, *self.warnings, table])

    def to_arviz(self) -> Any:
        """The samples as one chain of an ArviZ object."""
        if self.status != "ok" or self.evidence_kind == "bic":
            raise InputError("Only a valid fit by sampling or vbmc has posterior samples.")
        return as_arviz({str(name): draws.to_numpy()[None] for name, draws in self.samples.items()})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote."""
        found = super().load(path)
        return replace(found, cautions=tuple(Caution(k, tuple(n), v) for k, n, v in found.cautions))
