"""Penalised logistic regression on a few hundred features, by Newton's method."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from .._errors import TrainingError

_ROWS = 4096
_STEPS = 200


class Quadratic(NamedTuple):
    """The log likelihood at `weights`, with its gradient and minus its Hessian."""

    weights: Float[np.ndarray, " feature"]
    value: float
    gradient: Float[np.ndarray, " feature"]
    curvature: Float[np.ndarray, "feature feature"]


def _expand(features: np.ndarray, right: np.ndarray, weights: np.ndarray) -> Quadratic:
    value, gradient, curvature = 0.0, np.zeros(len(weights)), np.zeros(2 * weights.shape)
    for first in range(0, len(right), _ROWS):
        x, y = features[first : first + _ROWS].astype(float), right[first : first + _ROWS]
        drive = x @ weights
        p = expit(drive)
        value += np.sum(y * drive - np.logaddexp(0, drive))
        gradient += (y - p) @ x
        x *= np.sqrt(p * (1 - p))[:, None]
        curvature += x.T @ x
    return Quadratic(weights, value, gradient, curvature)


def regress(
    features: Float[np.ndarray, "trial feature"],
    right: Float[np.ndarray, " trial"],
    penalty: Float[np.ndarray, " feature"],
    start: Float[np.ndarray, " feature"] | None = None,
) -> Quadratic:
    """The maximum of the log likelihood less `SUM penalty * weight^2 / 2`.

    `right` may hold probabilities in place of choices.
    """

    def height(point: Quadratic) -> float:
        return point.value - penalty @ point.weights**2 / 2

    best = _expand(features, right, np.zeros(len(penalty)) if start is None else start)
    share = 1.0
    for _ in range(_STEPS):
        slope = best.gradient - penalty * best.weights
        step = np.linalg.solve(best.curvature + np.diag(penalty), slope)
        # The squared distance that is left, in standard errors.
        if slope @ step < 1e-4:
            return best
        tried = _expand(features, right, best.weights + share * step)
        best, share = (tried, 1.0) if height(tried) > height(best) else (best, share / 3)
    raise TrainingError("The logistic regression did not converge.")
