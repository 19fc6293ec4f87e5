"""The result of every fitter, and its file."""

from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from _multisensory.errors import InputError
from _multisensory.files import load_arrays, save_arrays
from jaxrecal._data.records import Block, Data

_KIND, _VERSION = "jaxrecal fit", 1
_CELLS = ("task", "soa", "counts")


@dataclass(frozen=True)
class Predictions:
    """Tables with an estimate and its interval (`lower`, `upper`). Some may be empty.

    Attributes:
        effects: The recalibration effect in each session, `effect_ms`: minus the shift, or in a
            descriptive model the change in the point of subjective simultaneity.
        observed: The same from the wide descriptive fit, to set beside a process model's.
        curve: A process model's effect against the adapter.
        course: Its effect against the number of exposure trials, in each session.
        responses: The psychometric functions of each block.
        psychometric: A descriptive model's `pss_ms`, `jnd_ms` and `window_ms` in each block.
        asymmetry: The asymmetry index with its bootstrap interval, which `describe` adds.
    """

    effects: pd.DataFrame = field(default_factory=pd.DataFrame)
    observed: pd.DataFrame = field(default_factory=pd.DataFrame)
    curve: pd.DataFrame = field(default_factory=pd.DataFrame)
    course: pd.DataFrame = field(default_factory=pd.DataFrame)
    responses: pd.DataFrame = field(default_factory=pd.DataFrame)
    psychometric: pd.DataFrame = field(default_factory=pd.DataFrame)
    asymmetry: pd.DataFrame = field(default_factory=pd.DataFrame)


@dataclass(frozen=True, eq=False)
class Fit:
    """One model fitted to one participant. It is plain data, and holds no code.

    Attributes:
        data: What was fitted.
        model: The model's name.
        family: The model's family.
        method: The fitter.
        engine: The likelihood engine that gave the result.
        seed: The seed that gives it again.
        status: `ok`, `not_converged`, `outside_prior` or `failed`.
        message: What is wrong and what to do, unless the status is `ok`.
        warnings: What is worth knowing about a valid fit.
        log_evidence: The log marginal likelihood in nats; NaN unless the status is `ok`.
        log_evidence_se: Its standard error; NaN for `bic`.
        evidence_kind: `estimate`, `elbo` (a lower bound) or `bic` (the approximation `-BIC/2`).
        max_log_likelihood: The log likelihood at the optimum, or the highest among the samples.
        evaluations: The number of likelihood evaluations.
        level: The probability inside every interval.
        parameters: For each free parameter, its estimate, interval, notes and prior.
        fixed: The fixed parameters' values.
        samples: Posterior draws; in a point fit, draws from the normal approximation.
        predictive_p: The posterior predictive p-value of the deviance.
        deviance_ratio: The data's deviance over that of data simulated from the fit.
        predictions: Effects, curves and psychometric functions, with their bands.
    """

    data: Data
    model: str
    family: str
    method: str
    engine: str
    seed: int
    evidence_kind: str
    level: float
    status: str
    message: str = ""
    warnings: tuple[str, ...] = ()
    log_evidence: float = np.nan
    log_evidence_se: float = np.nan
    max_log_likelihood: float = np.nan
    evaluations: int = 0
    predictive_p: float = np.nan
    deviance_ratio: float = np.nan
    fixed: dict[str, float] = field(default_factory=dict)
    parameters: pd.DataFrame = field(default_factory=pd.DataFrame)
    samples: pd.DataFrame = field(default_factory=pd.DataFrame)
    predictions: Predictions = field(default_factory=Predictions)

    @property
    def participant(self) -> str:
        """The participant's label."""
        return self.data.participant

    @property
    def estimate(self) -> dict[str, float]:
        """The posterior means, or a point fit's optimum, as `log_likelihood` takes them."""
        table = self.summary()
        return dict(zip(table["parameter"], table["estimate"], strict=True))

    @property
    def aic(self) -> float:
        """Akaike's criterion; NaN unless this is a valid point fit."""
        return self.bic + len(self.parameters) * (2 - float(np.log(max(self.data.trials, 1))))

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
        head = f"{self.model}, participant {self.participant}, by {self.method}: {self.status}"
        error = "" if np.isnan(self.log_evidence_se) else f" ± {self.log_evidence_se:.2f}"
        evidence = f"log evidence {self.log_evidence:.2f}{error} ({self.evidence_kind})"
        table = self.summary().to_string(index=False, float_format="{:.4g}".format)
        return "\n".join([head, self.message or evidence, *self.warnings, table])

    def to_arviz(self) -> Any:
        """The samples as one chain of an ArviZ object."""
        import arviz

        if self.status != "ok" or self.evidence_kind == "bic":
            raise InputError("Only a valid fit by sampling or vbmc has posterior samples.")
        posterior = {name: draws.to_numpy()[None] for name, draws in self.samples.items()}
        nested = int(arviz.__version__.split(".")[0]) >= 1
        return arviz.from_dict({"posterior": posterior} if nested else posterior)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit, atomically, as an `.npz` archive that `load_fit` reads."""
        header = {f.name: getattr(self, f.name) for f in fields(self)}
        tables = vars(header.pop("predictions")) | {
            k: header.pop(k) for k in ("parameters", "samples")
        }
        data = header.pop("data")
        arrays = {name: np.concatenate([getattr(b, name) for b in data.blocks]) for name in _CELLS}
        heads = [{k: v for k, v in vars(b).items() if k not in _CELLS} for b in data.blocks]
        sizes = [len(block.soa) for block in data.blocks]
        header["data"] = {
            "participant": data.participant,
            "group": data.group,
            "blocks": heads,
            "sizes": sizes,
        }
        header["tables"] = {}
        for name, table in tables.items():
            header["tables"][name], arrays[name] = _to_matrix(table)
        save_arrays(path, kind=_KIND, version=_VERSION, header=header, arrays=arrays)


def _to_matrix(table: pd.DataFrame) -> tuple[dict[str, Any], np.ndarray]:
    """A table as numbers, and for each column its number type or the texts that it indexes."""
    kinds: dict[str, Any] = {}
    matrix = np.zeros(table.shape[::-1])
    for i, (name, column) in enumerate(table.items()):
        if column.dtype.kind in "fiu":
            kinds[str(name)], matrix[i] = str(column.dtype), column
        else:
            matrix[i], texts = column.factorize()
            kinds[str(name)] = texts.tolist()
    return kinds, matrix


def _from_matrix(kinds: dict[str, Any], matrix: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: row.astype(kind)
            if isinstance(kind, str)
            else pd.array(kind, "str")[row.astype(int)]
            for (name, kind), row in zip(kinds.items(), matrix, strict=True)
        }
    )


def load_fit(path: str | PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` or a command wrote. The model's code is not needed."""
    header, arrays = load_arrays(path, kind=_KIND, version=_VERSION)
    tables = {
        name: _from_matrix(kinds, arrays[name]) for name, kinds in header.pop("tables").items()
    }
    saved = header.pop("data")
    cells = zip(
        *(np.split(arrays[name], np.cumsum(saved["sizes"])[:-1]) for name in _CELLS), strict=True
    )
    blocks = tuple(
        Block(**head, **dict(zip(_CELLS, own, strict=True)))
        for head, own in zip(saved["blocks"], cells, strict=True)
    )
    return Fit(
        Data(saved["participant"], blocks, saved["group"]),
        parameters=tables.pop("parameters"),
        samples=tables.pop("samples"),
        predictions=Predictions(**tables),
        warnings=tuple(header.pop("warnings")),
        **header,
    )
