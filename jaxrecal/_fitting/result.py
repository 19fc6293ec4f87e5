"""A fit of one model to one participant."""

import re
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from _inference.result import Caution, Result
from jaxrecal._data.records import Block, Data
from jaxrecal._data.sequence import TrialSequence

_CELLS = ("task", "soa", "counts")
_HEADS = (
    "session",
    "phase",
    "adapter_soa",
    "exposure_trials",
    "condition",
    "exposure_assumed",
    "topped_up",
)
_TRIALS = tuple(f.name for f in fields(TrialSequence))


@dataclass(frozen=True)
class Predictions:
    """Tables with an estimate and its interval (`lower`, `upper`). Some may be empty.

    Attributes:
        effects: The recalibration effect in each session, `effect_ms`: minus the shift, or in a
            descriptive model the change in the point of subjective simultaneity.
        observed: The same from a descriptive fit, to set beside a process model's.
        curve: A process model's effect against the adapter.
        course: Its effect against the number of exposure trials, in each session.
        responses: The psychometric functions of each block.
        psychometric: A descriptive model's `pss_ms`, `jnd_ms` and `window_ms` in each block.
        asymmetry: The asymmetry index with its interval, which `describe` adds.
        held_out: Each session against a fit to the others, if that was asked for.
        states: A trial-by-trial model's `slow` and `fast` effect through a session.
        rapid: How large its fast effect is: after one trial, and as a share of the adapters'.
    """

    effects: pd.DataFrame = field(default_factory=pd.DataFrame)
    observed: pd.DataFrame = field(default_factory=pd.DataFrame)
    curve: pd.DataFrame = field(default_factory=pd.DataFrame)
    course: pd.DataFrame = field(default_factory=pd.DataFrame)
    responses: pd.DataFrame = field(default_factory=pd.DataFrame)
    psychometric: pd.DataFrame = field(default_factory=pd.DataFrame)
    asymmetry: pd.DataFrame = field(default_factory=pd.DataFrame)
    held_out: pd.DataFrame = field(default_factory=pd.DataFrame)
    states: pd.DataFrame = field(default_factory=pd.DataFrame)
    rapid: pd.DataFrame = field(default_factory=pd.DataFrame)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Fit(Result):
    """One model fitted to one participant. It is plain data, and holds no code.

    Attributes:
        data: What was fitted.
        model: The model's name.
        family: The model's family.
        parts: Those of a trial-by-trial model: any of `fast`, `leak` and `habits`.
        method: The fitter.
        engine: The likelihood engine that gave the result.
        seed: The seed that gives it again.
        status: `ok`, `not_converged`, `outside_prior` or `failed`.
        message: What is wrong and what to do, unless the status is `ok`.
        cautions: What is worth knowing about a valid fit, as records. `warnings` has them in words.
        version: The version of this package that made it.
        observations: The number of test trials.
        log_evidence: The log marginal likelihood in nats; NaN unless the status is `ok`.
        log_evidence_se: Its standard error; NaN for `bic`.
        evidence_kind: `estimate`, `elbo` (a lower bound) or `bic` (the approximation `-BIC/2`).
        max_log_likelihood: The log likelihood at the optimum, or the highest among the samples.
        mean_log_likelihood: Its posterior mean; in a point fit, by the normal approximation.
        evaluations: The number of likelihood evaluations.
        level: The probability inside every interval.
        parameters: For each free parameter, its estimate, interval, notes and prior.
        fixed: The fixed parameters' values.
        samples: Posterior draws; in a point fit, draws from the normal approximation.
        predictive_p: The posterior predictive p-value of the deviance.
        deviance_ratio: The data's deviance over that of data simulated from the fit.
        predictions: Effects, curves and psychometric functions, with their bands.
    """

    KIND: ClassVar[str] = "jaxrecal fit"

    data: Data
    model: str
    family: str
    engine: str
    parts: list[str] = field(default_factory=list)
    predictive_p: float = np.nan
    deviance_ratio: float = np.nan
    fixed: dict[str, float] = field(default_factory=dict)
    predictions: Predictions = field(default_factory=Predictions)

    @property
    def participant(self) -> str:
        """The participant's label."""
        return self.data.participant

    def __repr__(self) -> str:
        return f"{self.model}, participant {self.participant}, {super().__repr__()}"

    def _flat(self) -> dict[str, Any]:
        flat, blocks = super()._flat(), self.data.blocks
        flat |= vars(flat.pop("predictions"))
        flat |= {name: np.concatenate([getattr(b, name) for b in blocks]) for name in _CELLS}
        flat["data"] = {
            "participant": self.participant,
            "group": self.data.group,
            "blocks": [{name: getattr(block, name) for name in _HEADS} for block in blocks],
            "sizes": [len(block.soa) for block in blocks],
            "trials": [len(block.sequence or ()) for block in blocks],
        }
        if sequences := [block.sequence for block in blocks if block.sequence]:
            flat |= {f"trial_{k}": np.concatenate([vars(x)[k] for x in sequences]) for k in _TRIALS}
        return flat

    @classmethod
    def _from_flat(cls, flat: dict[str, Any]) -> dict[str, Any]:
        saved = flat["data"]
        cells = (np.split(flat[name], np.cumsum(saved["sizes"])[:-1]) for name in _CELLS)
        trials = TrialSequence(*(flat.get(f"trial_{name}", ()) for name in _TRIALS))
        sequences = trials.split(np.cumsum([0, *saved.get("trials", [0] * len(saved["sizes"]))]))
        blocks = tuple(
            Block(**head, **dict(zip(_CELLS, own, strict=True)), sequence=sequence or None)
            for head, sequence, *own in zip(saved["blocks"], sequences, *cells, strict=True)
        )
        data = Data(saved["participant"], blocks, saved["group"])
        tables = {f.name: flat[f.name] for f in fields(Predictions) if f.name in flat}
        if "warnings" in flat:
            flat |= _from_format_1(flat, data)
        newer = {"parts": [], "mean_log_likelihood": np.nan}
        return newer | flat | {"data": data, "predictions": Predictions(**tables)}


def exposure_note(data: Data) -> str:
    """What to say beside a learning rate, which is only as right as the number of trials."""
    length = next((block.exposure_trials for block in data.blocks if block.exposure_assumed), None)
    return "" if length is None else f"assumes {length} exposure trials"


def _from_format_1(flat: dict[str, Any], data: Data) -> dict[str, Any]:
    """That format, which only version 0.1.0 wrote, held its cautions as sentences."""
    table = flat["parameters"].reindex(columns=["parameter", "note"])
    cautions = []
    for sentence in flat["warnings"]:
        if pressed := re.fullmatch(r"(.*) presses on its (lower|upper) bound", sentence, re.DOTALL):
            cautions.append(Caution(pressed[2], (pressed[1],)))
        elif sentence.startswith("not identified"):
            cautions.append(
                Caution("open", tuple(table["parameter"][table["note"] == "not identified"]))
            )
        elif sentence.startswith("misfit"):
            cautions.append(Caution("misfit", value=flat["deviance_ratio"]))
        else:
            cautions.append(Caution("simulated"))
    return {"cautions": cautions, "version": "0.1.0", "observations": data.trials}


def load_fit(path: str | PathLike[str]) -> Fit:
    """Read a fit that `Fit.save` or a command wrote. The model's code is not needed."""
    return Fit.load(path)
