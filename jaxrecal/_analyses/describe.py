"""Descriptive fits: what happened, with no model of why."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from jaxrecal._analyses.asymmetry import asymmetry
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.fits import without_blank_labels
from jaxrecal._data.records import Data
from jaxrecal._fitting.fit import Settings, run_fit
from jaxrecal._fitting.result import Fit
from jaxrecal._likelihood.catalogue import DESCRIPTIVE_MODELS
from jaxrecal._likelihood.layout import layout
from jaxrecal._likelihood.model import Model

OBSERVED = "exponential-bias-shift"


def descriptive_models(participants: Sequence[Data]) -> list[str]:
    """All four, or the two `bias-shift` ones where adapters are unknown or nothing follows them."""
    adapters = [b.adapter_soa for data in participants for b in data.blocks if b.phase == "post"]
    known = bool(adapters) and not np.isnan(adapters).any()
    return [name for name in DESCRIPTIVE_MODELS if known or "bias" in name]


def describe_fit(model: Model, data: Data, settings: Settings, seed: int) -> Fit:
    """A descriptive fit, with the asymmetry index if it is the one that gives observed effects."""
    fit = run_fit(model, data, settings, seed)
    if model.name != OBSERVED or fit.status != "ok":
        return fit
    index = asymmetry(layout(model, data), fit, np.random.default_rng([seed, 1]))
    return replace(fit, predictions=replace(fit.predictions, asymmetry=index))


@dataclass(frozen=True, eq=False, repr=False)
class Description(Comparison):
    """The descriptive models' comparison, and what `exponential-bias-shift` measures."""

    @cached_property
    def effects(self) -> pd.DataFrame:
        """The observed effect in each session: the change in the PSS, in ms."""
        columns = ["session", "adapter_soa_ms", "effect_ms", "lower", "upper"]
        return self._measured(lambda fit: fit.predictions.effects, columns)

    @cached_property
    def psychometric(self) -> pd.DataFrame:
        """The PSS, JND and window of simultaneity in each test, with their intervals."""
        measures = [
            f"{m}_{end}" for m in ("pss", "jnd", "window") for end in ("ms", "lower", "upper")
        ]
        columns = ["session", "phase", *measures, "adapter_soa_ms"]
        return self._measured(lambda fit: fit.predictions.psychometric, columns)

    @cached_property
    def asymmetry(self) -> pd.DataFrame:
        """The sum of the effects over opposite adapters, with its bootstrap interval."""
        columns = ["asymmetry_ms", "lower", "upper", "resampled"]
        return self._measured(lambda fit: fit.predictions.asymmetry, columns)

    def _measured(self, part: Callable[[Fit], pd.DataFrame], columns: list[str]) -> pd.DataFrame:
        table = self.gather(part, [OBSERVED])
        return without_blank_labels(
            table.reindex(columns=["participant", *columns, "group", "condition"])
        )
