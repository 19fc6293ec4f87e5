"""Normal stand-ins for each person's likelihood. They guide the moves, and decide nothing.

Arrays have their people and chains last, so that NumPy's loops are long.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from _inference.calls import Steps, run
from _inference.climb import Batched, best_of_lots, climb, difference_gradients
from _inference.crowd import Crowd, Points
from _inference.modes import normal_at

_STARTS = 2
_CANDIDATES = 64
_BROAD = 1.1


def log_normal(standard: Points, mean: Points, log_sd: Points) -> np.ndarray:
    """The log density of each person's standard values."""
    terms = ((standard - mean) * np.exp(-log_sd)) ** 2 / 2 + log_sd
    return -terms.sum(0) - len(standard) * np.log(2 * np.pi) / 2


class Frame(NamedTuple):
    """Each person's normal posterior in each chain. Its precision is `root @ root.T`."""

    root: Float[np.ndarray, "parameter parameter person chain"]
    offset: Points
    log_scale: Float[np.ndarray, "person chain"]
    """The log Jacobian of `place`."""

    def whiten(self, points: Points) -> Points:
        """Coordinates in which that posterior is standard normal."""
        return np.einsum("ij...,i...->j...", self.root, points) - self.offset

    def place(self, white: Points) -> Points:
        """The inverse of `whiten`."""
        points = white + self.offset
        for j in reversed(range(len(points))):
            points[j] /= self.root[j, j]
            points[:j] -= self.root[j, :j] * points[j]
        return points


@dataclass(frozen=True, eq=False)
class Sites:
    """The log likelihood is about `pull @ z - z @ precision @ z / 2` at the standard values `z`."""

    precision: Float[np.ndarray, "person parameter parameter"]
    pull: Float[np.ndarray, "person parameter"]

    def frame(self, mean: Points, log_sd: Points) -> Frame:
        """Under these priors, by Cholesky's method."""
        size, inverse = len(mean), np.exp(-2 * log_sd)
        offset = self.pull.T[..., None] + inverse * mean
        root = np.zeros((size, size, *mean.shape[1:]))
        for j in range(size):
            column = self.precision[:, j:, j].T[..., None]
            column = column - np.einsum("ik...,k...->i...", root[j:, :j], root[j, :j])
            column[0] += inverse[j]
            root[j:, j] = column / np.sqrt(np.maximum(column[0], 1e-12))
            root[j, j] = np.maximum(root[j, j], 1e-6)
            offset[j] /= root[j, j]
            offset[j + 1 :] -= root[j + 1 :, j] * offset[j]
        return Frame(root, offset, -np.log(np.diagonal(root)).sum(-1))

    def reliability(
        self, log_sd: Float[np.ndarray, "parameter person"], who: np.ndarray
    ) -> np.ndarray:
        """The share of each parameter's variance between people that `who`'s data explain."""
        inverse = np.exp(-2 * log_sd).T
        total = self.precision + inverse[:, None] * np.eye(len(log_sd))
        left = np.diagonal(np.linalg.inv(total), axis1=1, axis2=2)
        return 1 - np.mean((left * inverse)[who], 0)

    def refitted(self, points: Points, log_likelihood: np.ndarray) -> "Sites":
        """By least squares on points that the chains have held, drawn a little toward these."""
        size, w = len(points), points.transpose(1, 2, 0)
        target = log_likelihood - np.sum(w * (self.pull[:, None] - w @ self.precision / 2), -1)
        i, j = np.triu_indices(size)
        precision, pull = self.precision.copy(), self.pull.copy()
        for n, (own, y) in enumerate(zip(w, target, strict=True)):
            centre, spread = own.mean(0), np.atleast_2d(np.cov(own.T))
            spread += 1e-3 * np.diag(np.diag(spread)) + 1e-10 * np.eye(size)
            whiten = np.linalg.inv(np.linalg.cholesky(spread))
            u = (own - centre) @ whiten.T
            features = np.c_[u, u[:, i] * u[:, j]]
            features -= features.mean(0)
            gram = features.T @ features + 0.02 * len(u) * np.eye(features.shape[1])
            solved = np.linalg.solve(gram, features.T @ (y - y.mean()))
            bend = np.zeros((size, size))
            bend[i, j] = -solved[size:]
            root = np.linalg.inv(whiten)
            slope = root.T @ (pull[n] - precision[n] @ centre) + solved[:size]
            precision[n] = (
                whiten.T @ _positive(root.T @ precision[n] @ root + bend + bend.T) @ whiten
            )
            pull[n] = whiten.T @ slope + precision[n] @ centre
        return Sites(precision, pull)


def _positive(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(0)[..., None, :] @ vectors.mT


def first_sites(
    crowd: Crowd, rng: np.random.Generator, truth: Points | None = None
) -> tuple[Sites, Points]:
    """Laplace's approximation under a broad prior, and each person's mode.

    Simulated people need no search: their modes are a short climb from their `truth`.
    """
    size, people = len(crowd.scales), len(crowd.problems)

    def density(rows: np.ndarray) -> Steps[np.ndarray]:
        """Of equally many rows for each person."""
        points = rows.reshape(people, -1, size).transpose(2, 0, 1)
        return (crowd(points) - np.sum(points**2, 0) / 2 / _BROAD**2).ravel()
        yield

    if truth is None:
        candidates = crowd.scatter(rng, _CANDIDATES * _STARTS).transpose(1, 2, 0)
        values = run(density(candidates)).reshape(people, -1)
        lots = zip(candidates, values, strict=True)
        starts, steps = np.vstack([x[best_of_lots(own, _STARTS)] for x, own in lots]), 5 * size
    else:
        starts, steps = truth[..., 0].T, 3 * size // 2
    slopes = difference_gradients(density, 0.005)
    summits = run(
        climb(density, slopes, starts, tolerance=0.3, iterations=steps, aligned=True, patience=2)
    )
    best = summits.values.reshape(people, -1).argmax(1)
    modes = summits.points.reshape(people, -1, size)[range(people), best]
    spread = np.array(_in_step([normal_at(_ask, mode, np.ones(size)) for mode in modes], density))
    prior = np.eye(size) / _BROAD**2
    precision = _positive(np.linalg.inv(spread) - prior)
    return Sites(precision, np.matvec(precision + prior, modes)), modes.T[..., None]


def _ask(rows: np.ndarray) -> Steps[np.ndarray]:
    return (yield rows)  # type: ignore[misc]


def _in_step(each: list[Steps[np.ndarray]], density: Batched) -> list[np.ndarray]:
    """The results of one piece of work for each person, which all ask for as many rows."""
    answers: list[Any] = [None] * len(each)
    results: list[np.ndarray] = []
    while not results:
        asked = []
        for steps, answer in zip(each, answers, strict=True):
            try:
                asked.append(steps.send(answer))
            except StopIteration as finished:
                results.append(finished.value)
        if asked:
            answers = list(run(density(np.array(asked))).reshape(len(each), -1))
    return results
