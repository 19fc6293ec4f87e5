"""Many-start quasi-Newton ascent, and finite differences, on batched function calls.

The line search tries a ladder of steps in one batch, so no start waits for another, and the
function is never compiled into the optimiser.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from _inference.calls import Steps
from _inference.estimate import NoDensity

Points = Float[np.ndarray, "point coordinate"]
Batched = Callable[[Points], Steps[np.ndarray]]
Direction = Callable[[Points, Points, np.ndarray], Points]
"""From each start's point and gradient, and whether to forget its past, to its next step."""

_LADDER = np.array([4, 2, 1, 0.5, 0.2, 0.06, 0.01, 0.001])
_LONGEST_STEP = 1.0


class Summits(NamedTuple):
    """Where each start ended, the value there, and whether it had stopped rising."""

    points: Points
    values: Float[np.ndarray, " point"]
    converged: Bool[np.ndarray, " point"]


class Bfgs:
    """BFGS directions in NumPy. The default fitter is spared importing and compiling optax's."""

    def __init__(self, count: int, size: int) -> None:
        self.inverse, self.blank = np.zeros((count, size, size)), np.ones(count, bool)
        self.point, self.slope = np.zeros((2, count, size))
        self.started = False

    def __call__(self, point: Points, slope: Points, forget: np.ndarray) -> Points:
        s, y, eye = point - self.point, self.slope - slope, np.eye(point.shape[1])
        bend = np.sum(s * y, axis=1)
        learn = (bend > 1e-12) & ~forget & self.started
        s, y, bend = s[learn, :, None], y[learn, None], bend[learn, None, None]
        first = eye * bend / np.sum(y**2, axis=2, keepdims=True)
        old = np.where(self.blank[learn, None, None], first, self.inverse[learn])
        turn = eye - s * y / bend
        self.inverse[learn] = turn @ old @ turn.mT + s * s.mT / bend
        self.blank = (self.blank | forget) & ~learn
        self.point, self.slope, self.started = point.copy(), slope, True
        steepest = slope / np.maximum(np.linalg.norm(slope, axis=1, keepdims=True), 1)
        return np.where(self.blank[:, None], steepest, np.matvec(self.inverse, slope))


def best_of_lots(values: np.ndarray, count: int) -> np.ndarray:
    """The index of the best value in each of `count` lots: starts that are good, yet unlike."""
    values = np.fmax(values, -np.inf)
    if not np.isfinite(values).any():
        raise NoDensity
    return values.reshape(-1, count).argmax(0) * count + np.arange(count)


def climb(
    values: Batched,
    gradients: Batched,
    starts: Points,
    *,
    tolerance: float,
    iterations: int,
    directions: Callable[[int, int], Direction] = Bfgs,
    aligned: bool = False,
    patience: int = 3,
) -> Steps[Summits]:
    """Maximise from each start, until `patience` steps running gain less than `tolerance`.

    If `aligned`, every call holds equally many points of each start, in the starts' order.
    Otherwise a start that has stopped is left out.
    """
    count, size = starts.shape
    points, best = starts.copy(), np.fmax((yield from values(starts)), -np.inf)
    direction = directions(count, size)
    stalls, forget = np.zeros(count, int), np.zeros(count, bool)
    for _ in range(iterations):
        live, slope = np.flatnonzero((stalls < patience) | aligned), np.zeros_like(points)
        slope[live] = np.nan_to_num((yield from gradients(points[live])), posinf=0, neginf=0)
        step = np.nan_to_num(direction(points, slope, forget), posinf=0, neginf=0)
        step /= np.maximum(abs(step).max(1, keepdims=True) / _LONGEST_STEP, 1)
        # Each fruitless restart looks ten times closer.
        step *= np.where(forget, 0.1**stalls, 1)[:, None]
        trials = points[:, None] + _LADDER[:, None] * step[:, None]
        found = np.full((count, len(_LADDER)), -np.inf)
        tried = yield from values(trials[live].reshape(-1, size))
        found[live] = np.fmax(tried, -np.inf).reshape(len(live), -1)
        rung = (np.arange(count), found.argmax(1))
        better = found[rung] > best
        stalls = np.where(found[rung] > best + tolerance, 0, np.minimum(stalls + 1, patience))
        points[better], best[better] = trials[rung][better], found[rung][better]
        forget = ~better
        if (stalls == patience).all():
            break
    return Summits(points, best, stalls == patience)


def difference_gradients(values: Batched, step: float) -> Batched:
    """Central differences of `values`, in one batch."""

    def gradients(points: Points) -> Steps[np.ndarray]:
        size = points.shape[1]
        moved = points[:, None, None] + step * np.stack([np.eye(size), -np.eye(size)])
        found = yield from values(moved.reshape(-1, size))
        ahead, behind = found.reshape(-1, 2, size).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            return (ahead - behind) / (2 * step)

    return gradients


def curvature(
    values: Batched, point: np.ndarray, steps: np.ndarray, *, diagonal: bool = False
) -> Steps[np.ndarray]:
    """Minus the Hessian at `point`, or its diagonal part, by central differences.

    An entry whose stencil leaves the function's support is zero, or on the diagonal one per step.
    """
    i, j = np.triu_indices(0 if diagonal else len(point), 1)
    moves = np.diag(steps)
    moves = np.vstack([moves, moves[i] + moves[j]])
    found = yield from values(np.vstack([point, point + moves, point - moves]))
    with np.errstate(invalid="ignore"):
        fall = 2 * found[0] - found[1:].reshape(2, -1).sum(0)
        own = fall[: len(point)]
        matrix = np.diag(np.where(np.isfinite(own), own, 1))
        cross = (fall[len(point) :] - own[i] - own[j]) / 2
    matrix[i, j] = matrix[j, i] = np.where(np.isfinite(cross), cross, 0)
    return matrix / np.outer(steps, steps)


def covariance(precision: np.ndarray, *, widest: float) -> np.ndarray:
    """The inverse of a curvature, with no sd above `widest` and any wrong signs turned."""
    eigenvalues, vectors = np.linalg.eigh(precision)
    return (vectors / np.maximum(abs(eigenvalues), widest**-2)) @ vectors.T
