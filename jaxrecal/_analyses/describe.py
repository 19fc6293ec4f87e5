"""Descriptive fits: what happened, with no model of why."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from _inference.calls import Steps
from _multisensory.errors import InputError
from jaxrecal._analyses.asymmetry import asymmetry
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.curves import group_mean
from jaxrecal._analyses.fits import Fits, without_blank_labels
from jaxrecal._analyses.history import History
from jaxrecal._data.records import Data
from jaxrecal._fitting.fit import Settings, fitting
from jaxrecal._fitting.result import Fit
from jaxrecal._likelihood.catalogue import BY_BLOCK_MODELS, DESCRIPTIVE_MODELS
from jaxrecal._likelihood.layout import layout
from jaxrecal._likelihood.model import Model

PAPERS_MEASURE = "exponential-bias-shift"
MEASURED = "each block's own curve"
_MEASURES = ("pss", "jnd", "window")


def descriptive_models(participants: Sequence[Data], paper: bool, noise: str | None) -> list[str]:
    """One for each noise; or the paper's, without `criterion-shift` where adapters are unknown."""
    if noise is not None and (paper or noise not in BY_BLOCK_MODELS):
        raise InputError(f"The noise is {' or '.join(BY_BLOCK_MODELS)}, and --paper takes none.")
    if not paper:
        return [name for own, name in BY_BLOCK_MODELS.items() if noise in (None, own)]
    adapters = [b.adapter_soa for data in participants for b in data.blocks if b.phase == "post"]
    known = bool(adapters) and not np.isnan(adapters).any()
    return [name for name in DESCRIPTIVE_MODELS if known or "bias" in name]


def describing(model: Model, data: Data, settings: Settings, seed: int) -> Steps[Fit]:
    """A descriptive fit, with the asymmetry index if it is one that measures effects."""
    fit = yield from fitting(model, data, settings, seed)
    if fit.status != "ok" or not (model.per_session == "all" or model.name == PAPERS_MEASURE):
        return fit
    index = yield from asymmetry(layout(model, data), fit, np.random.default_rng([seed, 1]))
    return replace(fit, predictions=replace(fit.predictions, asymmetry=index))


@dataclass(frozen=True, eq=False, repr=False)
class Description(Comparison):
    """The descriptive models' comparison, and what they measure."""

    kernels: History = field(default_factory=lambda: History({}), kw_only=True)

    @cached_property
    def problems(self) -> pd.DataFrame:
        """The fits whose status is not `ok`, with what to do about each."""
        return Fits(self.fits | self.kernels.fits).problems

    @property
    def history(self) -> pd.DataFrame:
        """The effects of earlier stimuli and of the last answer, in ms, if they were asked for."""
        return self.kernels.table

    @cached_property
    def group_history(self) -> pd.DataFrame:
        """Their typical values in each group, or the plain mean of fewer than three people."""
        typical = self.pooled("typical").rename(columns={"parameter": "term", "cell": "group"})
        typical = typical[typical["model"].str.startswith("history-")]
        if typical.empty:
            own = self.history[self.history["participant"].isin(self.kept)]
            return group_mean(
                own.dropna(subset="estimate"), ["phase", "term"], "estimate", self.level
            )
        table = typical.assign(phase=typical["model"].str.removeprefix("history-"))
        return without_blank_labels(table[["phase", "term", "group", "estimate", "lower", "upper"]])

    @cached_property
    def measured(self) -> Fits:
        """The fit that each participant is measured by: the noise that fits them better.

        In the published set-up it is `exponential-bias-shift`.
        """
        if PAPERS_MEASURE in self.models:
            return Fits({key: fit for key, fit in self.fits.items() if key[1] == PAPERS_MEASURE})
        chosen = {}
        for label in self.participants:
            own = [self.fits[label, model] for model in self.models]
            best = max(own, key=lambda fit: fit.log_evidence if fit.status == "ok" else -np.inf)
            noise = best.model.partition("-")[0]
            tables = replace(
                best.predictions, psychometric=best.predictions.psychometric.assign(noise=noise)
            )
            chosen[label, MEASURED] = replace(best, model=MEASURED, predictions=tables)
        return Fits(chosen)

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The observed effect in each session: the change in the PSS, in ms."""
        columns = ["session", "adapter_soa_ms", "effect_ms", "lower", "upper"]
        return self._table(lambda fit: fit.predictions.effects, columns)

    @cached_property
    def psychometric(self) -> pd.DataFrame:
        """The PSS, JND and window of simultaneity in each test, with their intervals."""
        measures = [f"{m}_{end}" for m in _MEASURES for end in ("ms", "lower", "upper")]
        columns = ["session", "phase", *measures, "adapter_soa_ms"]
        columns += ["noise"] * (PAPERS_MEASURE not in self.models)
        return self._table(lambda fit: fit.predictions.psychometric, columns)

    @cached_property
    def asymmetry(self) -> pd.DataFrame:
        """The sum of the effects over opposite adapters, with its interval."""
        columns = ["asymmetry_ms", "lower", "upper", "resampled"]
        return self._table(lambda fit: fit.predictions.asymmetry, columns)

    def _table(self, part: Callable[[Fit], pd.DataFrame], columns: list[str]) -> pd.DataFrame:
        table = self.measured.gather(part, self.measured.models)
        return without_blank_labels(
            table.reindex(columns=["participant", *columns, "group", "condition"])
        )
