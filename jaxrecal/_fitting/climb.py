"""Many-start L-BFGS, and finite differences, on batched function calls.

optax gives each start's direction under `vmap`. The line search tries a ladder of steps in one
batch, so no start waits for another, and the function is never compiled into the optimiser.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Bool, Float

from jaxrecal._fitting.estimate import NoDensity
from jaxrecal._likelihood.packed import bucket

Points = Float[np.ndarray, "point coordinate"]
Batched = Callable[[Points], np.ndarray]

_LBFGS = optax.scale_by_lbfgs(memory_size=10)
_LADDER = np.array([4, 2, 1, 0.5, 0.2, 0.06, 0.01, 0.001])
_LONGEST_STEP = 1.0


class Summits(NamedTuple):
    """Where each start ended, the value there, and whether it had stopped rising."""

    points: Points
    values: Float[np.ndarray, " point"]
    converged: Bool[np.ndarray, " point"]


@jax.jit
@jax.vmap
def _direction(point: jax.Array, gradient: jax.Array, state: Any, forget: jax.Array) -> Any:
    state = jax.tree.map(lambda old: jnp.where(forget, jnp.zeros_like(old), old), state)
    return _LBFGS.update(-gradient, state, point)


def best_of_lots(values: np.ndarray, count: int) -> np.ndarray:
    """The index of the best value in each of `count` lots: starts that are good, yet unlike."""
    values = np.fmax(values, -np.inf)
    if not np.isfinite(values).any():
        raise NoDensity
    return values.reshape(-1, count).argmax(0) * count + np.arange(count)


def climb(
    values: Batched, gradients: Batched, starts: Points, *, tolerance: float, iterations: int
) -> Summits:
    """Maximise from each start, until three steps running gain less than `tolerance`.

    `values` may be given several points per start, which then lie together in the starts' order.
    """
    count, size = starts.shape
    points, best = starts.copy(), np.fmax(values(starts), -np.inf)
    padding = ((0, bucket(count, 16) - count), (0, bucket(size, 20) - size))  # One compilation.
    shapes = jax.eval_shape(jax.vmap(_LBFGS.init), np.pad(points, padding))
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    stalls, forget = np.zeros(count, int), np.zeros(count, bool)
    for _ in range(iterations):
        slope = np.nan_to_num(gradients(points), posinf=0, neginf=0)
        at, slope = np.pad(points, padding), np.pad(slope, padding)
        downhill, state = _direction(at, slope, state, np.pad(forget, padding[0]))
        step = -np.nan_to_num(np.asarray(downhill, float)[:count, :size], posinf=0, neginf=0)
        step /= np.maximum(abs(step).max(1, keepdims=True) / _LONGEST_STEP, 1)
        # Each fruitless restart looks ten times closer.
        step *= np.where(forget, 0.1**stalls, 1)[:, None]
        trials = points[:, None] + _LADDER[:, None] * step[:, None]
        found = np.fmax(values(trials.reshape(-1, size)), -np.inf).reshape(count, -1)
        rung = (np.arange(count), found.argmax(1))
        better = found[rung] > best
        stalls = np.where(found[rung] > best + tolerance, 0, np.minimum(stalls + 1, 3))
        points[better], best[better] = trials[rung][better], found[rung][better]
        forget = ~better
        if (stalls == 3).all():
            break
    return Summits(points, best, stalls == 3)


def difference_gradients(values: Batched, step: float) -> Batched:
    """Central differences of `values`, in one batch."""

    def gradients(points: Points) -> np.ndarray:
        size = points.shape[1]
        moved = points[:, None, None] + step * np.stack([np.eye(size), -np.eye(size)])
        ahead, behind = values(moved.reshape(-1, size)).reshape(-1, 2, size).swapaxes(0, 1)
        with np.errstate(invalid="ignore"):
            return (ahead - behind) / (2 * step)

    return gradients


def curvature(
    values: Batched, point: np.ndarray, steps: np.ndarray, *, diagonal: bool = False
) -> np.ndarray:
    """Minus the Hessian at `point`, or its diagonal part, by central differences.

    An entry whose stencil leaves the function's support is zero, or on the diagonal one per step.
    """
    i, j = np.triu_indices(0 if diagonal else len(point), 1)
    moves = np.diag(steps)
    moves = np.vstack([moves, moves[i] + moves[j]])
    found = values(np.vstack([point, point + moves, point - moves]))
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
