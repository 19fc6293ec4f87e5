"""The effect curve as one parameter varies: the paper's Figure 5 and Appendix 7."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from _multisensory.errors import InputError
from jaxrecal._data.records import checked_numbers
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.evaluate import shift_distribution
from jaxrecal._likelihood.model import Model

_BASE = {"bias": 0, "tau": 80, "tau_a": 80, "tau_v": 80, "criterion": 77.23, "lapse": 0.018}
_CAUSAL_BASE = {
    "p_common": 0.7,
    "learning_rate": 0.0052,
    "sigma_common": 51.9,
    "sigma_separate": 261.39,
}
_RANGES = {
    "p_common": (0, 1),
    "tau": (40, 90),
    "tau_a": (40, 80),
    "tau_v": (40, 80),
    "sigma_common": (10, 100),
    "bias": (-100, 100),
}


def sweep_table(
    vary: str | Sequence[str] | None,
    model: Model | str,
    values: Sequence[float] | None,
    base: Mapping[str, float] | None,
    adapter_soas: Sequence[float] | None,
    exposure_trials: int,
) -> pd.DataFrame:
    """See `sweep`."""
    model = catalogue.model(model)
    paper = _BASE | (_CAUSAL_BASE if model.family == "causal" else {})
    start = {
        name: paper.get(name, np.mean(model.parameter(name).bounds[1:3])) for name in model.names
    }
    if vary is None:
        vary = [name for name in _RANGES if name in model.names or name == "tau"]
    names = [vary] if isinstance(vary, str) else list(vary)
    if values is not None and len(names) != 1:
        raise InputError("Values are for one parameter: name it with --vary (vary= in Python).")
    adapters = np.linspace(-700, 700, 57).tolist() if adapter_soas is None else list(adapter_soas)

    def both(name: str) -> list[str]:
        tied = name == "tau" and model.noise == "specific"
        return ["tau_a", "tau_v"] if tied else [model.parameter(name).name]

    start |= {each: value for name, value in (base or {}).items() for each in both(name)}
    parts = []
    for name in names:
        span = _RANGES.get(name) or model.parameter(both(name)[0]).bounds[::3]
        levels = (
            np.linspace(span[0], span[1], 6 if name in ("tau", "p_common") else 5)
            if values is None
            else values
        )
        levels = checked_numbers("values", levels, -np.inf, np.inf)
        params = start | dict.fromkeys(both(name), levels)
        mean, sd = shift_distribution(model, params, adapters, exposure_trials)
        columns = {
            "value": np.repeat(levels, len(adapters)),
            "adapter_soa_ms": np.tile(adapters, len(levels)),
        }
        parts.append(
            pd.DataFrame(
                {"parameter": name} | columns | {"effect_ms": -mean.ravel(), "sd_ms": sd.ravel()}
            )
        )
    return pd.concat(parts, ignore_index=True)
