"""The posterior's modes, and the normal approximation at each."""

import numpy as np

from _inference.calls import Steps
from _inference.climb import (
    Batched,
    Summits,
    best_of_lots,
    climb,
    covariance,
    curvature,
    difference_gradients,
)
from _inference.mixture import Mixture
from _inference.problem import Posterior

_CANDIDATES = 32  # for each start
# A mode this many nats below the best is still given to the sampler, as it may be broad.
_WORTH_KEEPING = 12.0


def normal_at(density: Batched, point: np.ndarray, unit: np.ndarray) -> Steps[np.ndarray]:
    """The covariance at a mode. It is measured over about one sd, which smooths over kinks."""
    rough = np.diag((yield from curvature(density, point, 0.03 * unit, diagonal=True)))
    steps = 0.7 / np.sqrt(np.maximum(abs(rough), 4))
    return covariance((yield from curvature(density, point, steps)), widest=1.0)


def find_modes(target: Posterior, rng: np.random.Generator, starts: int = 7) -> Steps[Mixture]:
    """A component for each distinct mode, best first, all with equal shares.

    A short climb finds the posterior's rough shape, and a second one finishes in coordinates in
    which that shape is round. Gradients are finite differences of the batched density, which costs
    a few thousand evaluations: far less than compiling its derivative.
    """
    density = target.log_density

    def climb_in(basis: np.ndarray, points: np.ndarray, iterations: int) -> Steps[Summits]:
        def values(u: np.ndarray) -> Steps[np.ndarray]:
            return density(u @ basis.T)

        first = np.linalg.solve(basis, points.T).T
        found = yield from climb(
            values,
            difference_gradients(values, 0.01),
            first,
            tolerance=0.1,
            iterations=iterations,
            patience=2,
        )
        return found._replace(points=found.points @ basis.T)

    starts = min(starts, 4) if target.size > 16 else starts
    candidates = target.scatter(rng, _CANDIDATES * starts)
    unit = np.minimum(np.subtract(*np.quantile(candidates, [0.75, 0.25], axis=0)), 1)
    chosen = best_of_lots((yield from density(candidates)), starts)
    rough = yield from climb_in(np.diag(unit), candidates[chosen], 10)
    shape = yield from normal_at(density, rough.points[rough.values.argmax()], unit)
    summits = yield from climb_in(5 * np.linalg.cholesky(shape), rough.points, 30 + target.size)
    centres: list[np.ndarray] = []
    scatters: list[np.ndarray] = []
    for index in np.argsort(-summits.values):
        point = summits.points[index]
        if not summits.values[index] > summits.values.max() - _WORTH_KEEPING:
            break
        known = zip(centres, scatters, strict=True)
        if all((point - c) @ np.linalg.solve(s, point - c) > 4 for c, s in known):
            centres.append(point)
            scatters.append((yield from normal_at(density, point, unit)))
    return Mixture(np.ones(len(centres)), np.array(centres), np.array(scatters))
