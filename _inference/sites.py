"""Normal stand-ins for each person's likelihood. They guide the moves, and decide nothing.

Arrays have their people and chains last, so that NumPy's loops are long.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from _inference.calls import Steps, run
from _inference.climb import Batched, best_of_lots, climb, difference_gradients
from _inference.crowd import Crowd, Points, Seen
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
    """The log likelihood is about `pull @ w - w @ precision @ w / 2` at the point `w`, and the
    standard values are about `turn @ w + shift`."""

    precision: Float[np.ndarray, "person parameter parameter"]
    pull: Float[np.ndarray, "person parameter"]
    turn: Float[np.ndarray, "person parameter parameter"]
    shift: Float[np.ndarray, "person parameter"]

    def frame(self, mean: Points, log_sd: Points) -> Frame:
        """Under these priors, by Cholesky's method."""
        people, size = self.pull.shape
        inverse = np.exp(-2 * log_sd).swapaxes(0, 1)
        pairs = np.einsum("npi,npj->nijp", self.turn, self.turn).reshape(people, -1, size)
        total = (pairs @ inverse).reshape(people, size, size, -1) + self.precision[..., None]
        pull = self.turn.mT @ (inverse * (mean.swapaxes(0, 1) - self.shift[..., None]))
        offset = (pull + self.pull[..., None]).swapaxes(0, 1).copy()
        root = np.zeros((size, size, *mean.shape[1:]))
        for j in range(size):
            column = total[:, j:, j].swapaxes(0, 1)
            column = column - np.einsum("ik...,k...->i...", root[j:, :j], root[j, :j])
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
        total = self.precision + self.turn.mT * inverse[:, None] @ self.turn
        left = np.einsum("npi,nip->np", self.turn, np.linalg.solve(total, self.turn.mT))
        return 1 - np.mean((left * inverse)[who], 0)

    def refitted(self, points: Points, seen: Seen, mean: Points, log_sd: Points) -> "Sites":
        """By least squares on points that the chains have held, each under its own prior."""
        found = _linearised(self, points, seen.standard)
        size, w = len(points), points.transpose(1, 2, 0)
        linear = (w @ found.turn.mT + found.shift[:, None]).transpose(2, 0, 1)
        target = seen.log_likelihood + log_normal(seen.standard, mean, log_sd)
        target -= log_normal(linear, mean, log_sd)
        target -= np.sum(w * (self.pull[:, None] - w @ self.precision / 2), -1)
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
        return replace(found, precision=precision, pull=pull)


def _positive(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(0)[..., None, :] @ vectors.mT


def _linearised(sites: Sites, points: Points, standard: Points) -> Sites:
    if np.array_equal(points, standard):
        return sites
    w, z = (x.transpose(1, 2, 0) for x in (points, standard))
    apart = w - w.mean(1, keepdims=True)
    gram = apart.mT @ apart
    ridge = 1e-6 * np.einsum("nii->ni", gram)[..., None] * np.eye(len(points)) + 1e-12 * np.eye(
        len(points)
    )
    turn = np.eye(len(points)) + np.linalg.solve(gram + ridge, apart.mT @ (z - w)).mT
    return replace(sites, turn=turn, shift=z.mean(1) - np.matvec(turn, w.mean(1)))


def first_sites(crowd: Crowd, rng: np.random.Generator) -> tuple[Sites, Points]:
    """Laplace's approximation under a broad prior, and each person's mode as (.., .., 1).

    A mode's log likelihood is minus infinity if no point that was tried has any.
    """
    size, people = len(crowd.scales), len(crowd.problems)

    def density(rows: np.ndarray) -> Steps[np.ndarray]:
        """Of equally many rows for each person."""
        seen = crowd(rows.reshape(people, -1, size).transpose(2, 0, 1))
        return (seen.log_likelihood - np.sum(seen.standard**2, 0) / 2 / _BROAD**2).ravel()
        yield

    candidates = crowd.scatter(rng, _CANDIDATES * _STARTS).transpose(1, 2, 0)
    values = run(density(candidates)).reshape(people, -1)
    starts = np.vstack(
        [x[best_of_lots(own, _STARTS)] for x, own in zip(candidates, values, strict=True)]
    )
    slopes = difference_gradients(density, 0.005)
    summits = run(
        climb(density, slopes, starts, tolerance=0.3, iterations=5 * size, aligned=True, patience=2)
    )
    best = summits.values.reshape(people, -1).argmax(1)
    modes = summits.points.reshape(people, -1, size)[range(people), best]
    spread = np.array(_in_step([normal_at(_ask, mode, np.ones(size)) for mode in modes], density))
    near = modes[..., None] + 0.3 * np.linalg.cholesky(spread) @ rng.normal(size=(size, 3 * size))
    near = near.swapaxes(0, 1)
    identity = np.tile(np.eye(size), (people, 1, 1))
    sites = _linearised(Sites(identity, modes, identity, 0 * modes), near, crowd(near).standard)
    prior = sites.turn.mT @ sites.turn / _BROAD**2
    precision = _positive(np.linalg.inv(spread) - prior)
    pull = np.matvec(precision + prior, modes) + np.matvec(sites.turn.mT, sites.shift) / _BROAD**2
    return replace(sites, precision=precision, pull=pull), modes.T[..., None]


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
