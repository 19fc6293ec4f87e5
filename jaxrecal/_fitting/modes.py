"""The posterior's modes, and the normal approximation at each."""

import numpy as np

from jaxrecal._fitting.climb import (
    Batched,
    Summits,
    best_of_lots,
    climb,
    covariance,
    curvature,
    difference_gradients,
)
from jaxrecal._fitting.mixture import Mixture
from jaxrecal._fitting.target import Target

_CANDIDATES = 32  # for each start
# A mode this many nats below the best is still given to the sampler, as it may be broad.
_WORTH_KEEPING = 12.0


def _normal_at(density: Batched, point: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """The covariance at a mode. It is measured over about one sd, which smooths over kinks."""
    rough = np.diag(curvature(density, point, 0.03 * unit, diagonal=True))
    steps = 0.7 / np.sqrt(np.maximum(abs(rough), 4))
    return covariance(curvature(density, point, steps), widest=1.0)


def find_modes(target: Target, rng: np.random.Generator) -> Mixture:
    """A component for each distinct mode, best first, all with equal shares.

    A short climb finds the posterior's rough shape, and a second one finishes in coordinates in
    which that shape is round. Gradients are finite differences of the batched density, which costs
    a few thousand evaluations: far less than compiling its derivative.
    """

    def density(z: np.ndarray) -> np.ndarray:
        return target(z).log_density

    def climb_in(basis: np.ndarray, points: np.ndarray, iterations: int) -> Summits:
        def values(u: np.ndarray) -> np.ndarray:
            return density(u @ basis.T)

        first = np.linalg.solve(basis, points.T).T
        found = climb(
            values, difference_gradients(values, 0.01), first, tolerance=0.1, iterations=iterations
        )
        return found._replace(points=found.points @ basis.T)

    # As many starts as one call can hold the gradients of.
    starts = int(np.clip(target.piece // (2 * target.size), 4 if target.size > 12 else 7, 10))
    candidates = target.scatter(rng, _CANDIDATES * starts)
    unit = np.minimum(np.subtract(*np.quantile(candidates, [0.75, 0.25], axis=0)), 1)
    rough = climb_in(np.diag(unit), candidates[best_of_lots(density(candidates), starts)], 10)
    shape = _normal_at(density, rough.points[rough.values.argmax()], unit)
    summits = climb_in(5 * np.linalg.cholesky(shape), rough.points, 30 + target.size)
    centres: list[np.ndarray] = []
    scatters: list[np.ndarray] = []
    for index in np.argsort(-summits.values):
        point = summits.points[index]
        if not summits.values[index] > summits.values.max() - _WORTH_KEEPING:
            break
        known = zip(centres, scatters, strict=True)
        if all((point - c) @ np.linalg.solve(s, point - c) > 4 for c, s in known):
            centres.append(point)
            scatters.append(_normal_at(density, point, unit))
    return Mixture(np.ones(len(centres)), np.array(centres), np.array(scatters))
