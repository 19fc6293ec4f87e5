"""How closely one observer can imitate the choices of another."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from jaxtyping import Float
from scipy.optimize import least_squares
from scipy.special import rel_entr

from .likelihood import Predicted, predict
from .parameters import NAMES, parameter_table


def separation(
    right: Float[np.ndarray, " trial"],
    evidence: Float[np.ndarray, "trial age"],
    start: Mapping[str, float],
) -> float:
    """The least mean divergence, in nats, from these chances of right to a rival with `evidence`.

    The search is least squares in `arcsin(sqrt(p))`, which is that divergence to second order.
    """
    steps = evidence.shape[1]
    table, target = parameter_table(steps), np.arcsin(np.sqrt(right))
    bounds = np.array([table[name].to_scale(table[name].prior) for name in NAMES])[:, ::3].T

    @lru_cache(maxsize=1)
    def at(*x: float) -> Predicted:
        return predict(evidence, {k: table[k].from_scale(v) for k, v in zip(NAMES, x, strict=True)})

    def slopes(x: np.ndarray) -> np.ndarray:
        found = at(*x)
        by_scale = found.by_parameter * np.array([1, 1, 1, np.cosh(x[3]) / steps])
        return by_scale / (2 * np.sqrt(found.right * (1 - found.right)))[:, None]

    first = np.clip([table[name].to_scale(start[name]) for name in NAMES], *bounds)
    best = least_squares(
        lambda x: np.arcsin(np.sqrt(at(*x).right)) - target, first, slopes, bounds, ftol=1e-4
    )
    copy = at(*best.x).right
    return max(float(np.mean(rel_entr(right, copy) + rel_entr(1 - right, 1 - copy))), 0.0)
