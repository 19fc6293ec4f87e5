"""The analyses of Li, Hong, Badde and Landy (2025), and their published figures beside ours."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.describe import Description
from jaxrecal._analyses.recover import Recovery
from jaxrecal._analyses.sweep import sweep_table
from jaxrecal._data.records import DEFAULT_EXPOSURE_TRIALS, RESPONSES
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.pure import answer_probabilities
from jaxrecal._observer.noise import noise_density, noise_quantile
from jaxrecal._observer.percept import causal_percept

WINNER, VARIANT = "causal-specific", "causal-update"
COMPARED = (*catalogue.PAPER_MODELS, "contingent-mirrored")
LEVEL = 0.95
# The paper leaves this participant out. Their answers lie far outside the authors' prior.
OUTLIER = "5"
EXAMPLE_SOA = 100.0

_BAYES_FACTORS = {
    "causal-specific": 43.5,
    "causal-independent": 35.0,
    "contingent-mirrored": 18.1,
    "contingent-independent": 7.2,
    "correction-specific": 3.4,
}
_MEANS_AND_SEMS = {
    "bias": (-1.25, 11.10),
    "tau_a": (68.32, 7.51),
    "tau_v": (80.02, 10.41),
    "criterion": (104.32, 17.32),
    "lapse": (0.031, np.nan),
    "p_common": (0.520, 0.064),
    "learning_rate": (0.006, np.nan),
    "sigma_common": (50.69, 8.16),
    "sigma_separate": (329.67, 45.53),
}
_ASYMMETRIC, _SYMMETRIC, _THEIR_INTERVAL = 8, "10", {"lower": -93, "upper": 6}
_FIGURE_5 = ("p_common", "tau", "tau_a", "tau_v")
_APPENDIX_7 = {"sigma_common": range(20, 101, 20), "bias": range(-100, 101, 50)}
_APPENDIX_7_BASE = {"tau": 60, "p_common": 0.5}


def among_kept(fitted: Comparison, models: Sequence[str]) -> Comparison:
    """These models, without the participants who lack a valid fit of any."""
    return Comparison({(p, m): fitted.fits[p, m] for p in fitted.kept for m in models})


@dataclass(frozen=True, eq=False)
class Reproduction:
    """Every fit that the paper's analyses need.

    Attributes:
        fitted: The `COMPARED` models and the `VARIANT`, for everyone in the study.
        description: The descriptive models, for those of them who are kept.
        models, variant, parameters: The recovery of the paper's six models, of the `WINNER`
            against the `VARIANT`, and of the `WINNER`'s parameters.
    """

    fitted: Comparison
    description: Description
    models: Recovery
    variant: Recovery
    parameters: Recovery

    @cached_property
    def comparison(self) -> Comparison:
        """The `COMPARED` models, for the kept participants."""
        return among_kept(self.fitted, COMPARED)

    @cached_property
    def problems(self) -> pd.DataFrame:
        """The fits that are not `ok`, except where the paper's outlier lies outside the prior."""
        runs = (self.fitted, self.description, self.models, self.variant, self.parameters)
        table = pd.concat([run.problems for run in runs], ignore_index=True)
        return table[(table["participant"] != OUTLIER) | (table["status"] != "outside_prior")]

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """The `mean` and `sem` over participants of each model's parameters."""
        own = self.comparison.parameters.groupby(["model", "parameter"], sort=False)
        return own["estimate"].agg(["mean", "sem"])

    @cached_property
    def published(self) -> pd.DataFrame:
        """Each figure that the paper states, beside ours."""
        factors = self.comparison.log_bayes_factors
        rows: list[tuple[object, ...]] = [
            (f"log Bayes factor of {m}", factors[m].mean(), factors[m].sem(), theirs, np.nan)
            for m, theirs in _BAYES_FACTORS.items()
        ]
        ours = self.estimates.xs(WINNER).reindex(list(_MEANS_AND_SEMS)).to_numpy()
        rows += [
            (f"{name} of {WINNER}", *own, *theirs)
            for (name, theirs), own in zip(_MEANS_AND_SEMS.items(), ours, strict=True)
        ]
        if len(index := self.description.asymmetry):
            count = float(((index["lower"] > 0) | (index["upper"] < 0)).sum())
            rows.append(("asymmetry intervals that exclude 0", count, np.nan, _ASYMMETRIC, np.nan))
        for end, theirs in _THEIR_INTERVAL.items():
            name = f"asymmetry of participant {_SYMMETRIC}, {end} end"
            own_ends = index[end][index["participant"] == _SYMMETRIC]
            rows += [(name, value, np.nan, theirs, np.nan) for value in own_ends]
        columns = ["result", "estimate", "sem", "published", "published_sem"]
        return pd.DataFrame(rows, columns=columns)


def behind_the_best(comparison: Comparison) -> pd.DataFrame:
    """Each log evidence's distance from its participant's best, as (model, participant)."""
    factors = comparison.log_bayes_factors
    return factors.rsub(factors.max(axis=1), axis=0)[list(comparison.ranking["model"])].T


def figure_5() -> pd.DataFrame:
    """The sweeps of the prior of a common cause, and of the taus."""
    return sweep_table(_FIGURE_5, WINNER, None, None, None, DEFAULT_EXPOSURE_TRIALS)


def appendix_7() -> pd.DataFrame:
    """The sweeps of `sigma_common` and the bias, which have base values of their own."""
    parts = [
        sweep_table(name, WINNER, values, _APPENDIX_7_BASE, None, DEFAULT_EXPOSURE_TRIALS)
        for name, values in _APPENDIX_7.items()
    ]
    return pd.concat(parts, ignore_index=True)


def stages(params: Mapping[str, float]) -> pd.DataFrame:
    """From stimulus to answer, for a causal observer: `stage`, `curve`, `time_ms` and `value`.

    The first three stages are densities per ms, for a flash that leads by `EXAMPLE_SOA`. Latencies
    count from the flash's earliest arrival. The last is the answers' chances at each SOA.
    """
    p = {name: np.asarray(params[name], np.float32) for name in _MEANS_AND_SEMS}
    edges = np.arange(-502.0, 503, 4)
    time, centre = edges[1:] - 2, EXAMPLE_SOA + params["bias"]

    def binned(values: np.ndarray) -> np.ndarray:
        return np.histogram(values, edges)[0] / (4 * len(values))

    shares = (np.arange(100_000, dtype=np.float32) + 0.5) / 100_000
    waits = -np.log1p(-shares)
    percepts = causal_percept(centre + noise_quantile(shares, p), p)  # type: ignore[arg-type]
    chances = np.asarray(answer_probabilities(WINNER, p, time)).T
    curves = {
        ("latency", "flash"): binned(p["tau_v"] * waits),
        ("latency", "sound"): binned(centre + p["tau_a"] * waits),
        ("measurement", "measurement"): noise_density(time - centre, p),  # type: ignore[arg-type]
        ("percept", "percept"): binned(np.asarray(percepts)),
    } | {
        ("answer", str(name)): own for name, own in zip(RESPONSES["ternary"], chances, strict=True)
    }
    parts = [
        pd.DataFrame({"stage": stage, "curve": name, "time_ms": time, "value": np.asarray(value)})
        for (stage, name), value in curves.items()
    ]
    return pd.concat(parts, ignore_index=True)
