"""The effect curve as one parameter varies: as in the paper's Figure 5, and Appendix 8."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from _inference.calls import run
from _multisensory.checks import checked_numbers
from _multisensory.errors import InputError
from jaxrecal._analyses.configure import targets
from jaxrecal._data.records import Design
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.evaluate import design_layout, shift_distribution
from jaxrecal._likelihood.forward import Forward
from jaxrecal._likelihood.model import Model
from jaxrecal._observer import population_code

_BASE = {"bias": 0, "tau": 80, "tau_a": 80, "tau_v": 80, "criterion": 77.23, "lapse": 0.018}
_FAMILY_BASES = {
    "causal": {
        "p_common": 0.7,
        "learning_rate": 0.0052,
        "sigma_common": 51.9,
        "sigma_separate": 261.39,
    },
    "population-code": {"span": 500, "width": 220.6, "depth": 0.41, "reach": 122.6, "spikes": 10},
}
_RANGES = {
    "p_common": (0, 1),
    "tau": (40, 90),
    "tau_a": (40, 80),
    "tau_v": (40, 80),
    "sigma_common": (10, 100),
    "bias": (-100, 100),
    "depth": (0.21, 0.61),
    "reach": (62.6, 302.6),
    "width": (140.6, 300.6),
    "widening": (0, 200),
}


def _moved(model: Model, name: str) -> list[str]:
    """The parameters that a name moves. The model refuses one that it lacks."""
    return targets(model, name) or [model.parameter(name).name]


def base_values(model: Model, base: Mapping[str, float] | None) -> dict[str, float]:
    """The paper's values, or the middle of the plausible range, with the user's laid over them."""
    paper = _BASE | _FAMILY_BASES.get(model.family, {})
    start: dict[str, Any] = {
        k: paper.get(k, np.mean(model.parameter(k).typical()[1:3])) for k in model.given(()).names
    }
    return start | {each: x for name, x in (base or {}).items() for each in _moved(model, name)}


def _effects(model: Model, params: Mapping[str, Any], adapters: list[float], trials: int) -> Any:
    """The effect's mean and sd, as (value, adapter)."""
    if model.update:
        mean, sd = shift_distribution(model, params, adapters, trials)
        return -mean, sd
    laid = design_layout(
        model.given(params), Design([0], [0], exposure_trials=trials, pretest="none")
    )
    forward = run(Forward.at(laid, laid.matrix(params)))
    effects = run(forward.effects([0] * len(adapters), adapters, [trials] * len(adapters)))
    return effects.astype(float), np.zeros(effects.shape)


def decoding_table(values: Mapping[str, float], adapters: Sequence[float]) -> pd.DataFrame:
    """The population code's adapted tuning curves, and the bias of its decoder's estimate."""
    soa, parts = np.linspace(-700, 700, 141), []
    with jax.enable_x64(True), jax.numpy_rank_promotion("allow"):
        p = {name: jnp.asarray(value, float) for name, value in {**values, "exposed": 1}.items()}
        candidates = jnp.linspace(-1500, 1500, 6001)
        x = population_code.preferred(p, candidates)
        expected = jnp.maximum(population_code.tuning(candidates, x, p), 1e-300)
        for adapter in adapters:
            rates = population_code.gain(adapter + p["bias"], x, p) * population_code.tuning(
                p["bias"] + soa, x, p
            )
            estimate = candidates[jnp.argmax(rates.T @ jnp.log(expected) - expected.sum(0), axis=1)]
            units = {f"unit {i}": own for i, own in enumerate(np.asarray(rates), 1)}
            head = {"adapter_soa_ms": adapter, "soa_ms": soa, "bias_ms": np.asarray(estimate) - soa}
            parts.append(pd.DataFrame(head | units))
    return pd.concat(parts, ignore_index=True)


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
    if model.descriptive or model.varying:
        raise InputError(f"This takes a process model without conditions, not {model.name}.")
    start = base_values(model, base)
    if vary is None:
        vary = [k for k in _RANGES if k in model.names or (k == "tau" and "tau_a" in model.names)]
    names = [vary] if isinstance(vary, str) else list(vary)
    if values is not None and len(names) != 1:
        raise InputError("Values are for one parameter: name it with --vary (vary= in Python).")
    adapters = np.linspace(-700, 700, 57).tolist() if adapter_soas is None else list(adapter_soas)
    parts = []
    for name in names:
        span = _RANGES.get(name) or model.parameter(_moved(model, name)[0]).typical()[::3]
        levels = (
            np.linspace(span[0], span[1], 6 if name in ("tau", "p_common") else 5)
            if values is None
            else values
        )
        levels = checked_numbers("values", levels, -np.inf, np.inf)
        params = start | dict.fromkeys(_moved(model, name), levels)
        effect, sd = _effects(model, params, adapters, exposure_trials)
        columns = {
            "value": np.repeat(levels, len(adapters)),
            "adapter_soa_ms": np.tile(adapters, len(levels)),
        }
        parts.append(
            pd.DataFrame(
                {"parameter": name} | columns | {"effect_ms": effect.ravel(), "sd_ms": sd.ravel()}
            )
        )
    return pd.concat(parts, ignore_index=True)
