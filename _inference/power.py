"""How often a population's interval for the difference of two groups' means excludes zero."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import ndtri, softmax

from _inference.crowd import Crowd, Points
from _inference.hierarchy import CONTRAST_SD, SPREAD_SD
from _inference.proposals import log_student, student_draws
from _inference.sites import first_sites, log_normal

STUDIES = 2000
_LOTS = 16
_DRAWS = 1024
_MEANS = 81
_SDS = 20


class Arm(NamedTuple):
    """A group's true means and sds, in standard values."""

    mean: Float[np.ndarray, " parameter"]
    sd: Float[np.ndarray, " parameter"]


class Pool(NamedTuple):
    """Simulated people of one group.

    Attributes:
        table: Each one's log likelihood at each mean and sd of the `_grid`.
        scores: Two independent estimates of its gradient in all the means, at the truth.
    """

    table: Float[np.ndarray, "person mean sd"]
    scores: Float[np.ndarray, "person 2 parameter"]


def _grid(arms: Sequence[Arm], at: int) -> tuple[np.ndarray, np.ndarray]:
    """Means that are close together near the truth and cover the prior; and sds."""
    middle, sd = (arms[0].mean[at] + arms[1].mean[at]) / 2, arms[0].sd[at]
    near = max(sd, abs(arms[0].mean[at] - middle)) / 2
    reach = np.arcsinh((4 + abs(middle)) / near)
    means = middle + near * np.sinh(np.linspace(-reach, reach, _MEANS))
    return means, np.geomspace(sd / 6, max(4 * SPREAD_SD, 2 * sd), _SDS)


def likelihoods(
    crowd: Crowd, truth: Points, arms: Sequence[Arm], arm: Arm, at: int, rng: np.random.Generator
) -> Pool:
    """By importance sampling under the truth, but for a wide prior on the parameter `at`."""
    size, people = len(arm.mean), len(crowd.problems)
    wide = np.where(np.arange(size) == at, np.hypot(1, arm.sd), arm.sd)
    mean, true, broad = (x[:, None, None] for x in (arm.mean, np.log(arm.sd), np.log(wide)))
    sites, _ = first_sites(crowd, rng, truth)
    frame = sites.frame(*(x.repeat(people, 1) for x in (mean, broad)))
    white = 1.1 * student_draws(rng, (size, people, _DRAWS))
    points = frame.place(white)
    log_weights = crowd(points) - log_student(white / 1.1)
    log_weights += log_normal(points, mean, true)

    halves = softmax(log_weights.reshape(people, 2, -1), axis=-1)
    pulls = (points - mean).reshape(size, people, 2, -1) * halves
    scores = pulls.sum(-1).transpose(1, 2, 0) / arm.sd**2
    own = points[at : at + 1]
    weights = softmax(log_weights - log_normal(own, mean[at], true[at][None]), axis=-1)
    means, sds = _grid(arms, at)
    table = np.zeros((people, _MEANS, _SDS), np.float32)
    for n, (z, weight) in enumerate(zip(own[0], weights, strict=True)):
        squares = np.float32(np.subtract.outer(means, z) ** 2 / -2)
        for j, sd in enumerate(sds.tolist()):
            table[n, :, j] = np.exp(np.maximum(squares / sd**2, -60)) @ np.float32(weight / sd)
    return Pool(np.log(table), scores)


def _z_scores(
    tables: Sequence[np.ndarray],
    shares: Sequence[np.ndarray],
    grid: tuple[np.ndarray, np.ndarray],
    size: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """For some studies, the normal quantile of the chance that the second mean is the greater."""
    means, sds = grid
    each = []
    for table, share in zip(tables, shares, strict=True):
        counts = rng.multinomial(size, share, STUDIES // _LOTS).astype(np.float32)
        total = np.tensordot(counts, table, 1)
        total = np.exp(np.maximum(total - total.max((1, 2), keepdims=True), -60), dtype=float)
        each.append(total @ (sds * np.exp(-((sds / SPREAD_SD) ** 2) / 2)) * np.gradient(means))
    first, second = means[:, None], means[None]
    prior = np.exp(-(((first + second) / 2) ** 2 + ((second - first) / 2 / CONTRAST_SD) ** 2) / 2)
    above, whole = (
        np.sum(each[0] @ kernel * each[1], 1)
        for kernel in (prior * (1 + np.sign(second - first)) / 2, prior)
    )
    return ndtri(np.clip(above / whole, 1e-9, 1 - 1e-9))


def _balanced(pool: Pool, at: int, shares: np.ndarray) -> np.ndarray:
    """Shares under which the pool's mean score is zero, as that of its population is."""
    score = pool.scores[:, :, at].mean(1)
    apart = score - shares @ score
    tilted = shares * np.exp(-(shares @ score) * apart / (shares @ apart**2 + 1e-12))
    return tilted / tilted.sum()


def rejection_rates(
    pools: Sequence[Pool],
    arms: Sequence[Arm],
    at: int,
    size: int,
    level: float,
    rng: np.random.Generator,
) -> tuple[float, float, float, float]:
    """For groups of this size: the power and its error, and the false positives and theirs.

    Each lot of studies comes from a bootstrap of the pools, so the errors include the pools' own.
    """
    scores = np.concatenate([pool.scores for pool in pools])
    values, vectors = np.linalg.eigh((s := scores[:, 0].T @ scores[:, 1]) + s.T)
    information = size / 2 * vectors * values.clip(0) @ vectors.T / (2 * len(scores))
    precision = information + np.eye(len(values)) / (2 * CONTRAST_SD) ** 2
    kept = (np.linalg.inv(precision)[at, at] * precision[at, at]) ** -0.5
    way, bound = np.sign(arms[1].mean[at] - arms[0].mean[at]), ndtri((1 + level) / 2)
    grid, rates = _grid(arms, at), np.zeros((2, _LOTS))
    for lot in range(_LOTS):
        shares = [_balanced(p, at, rng.dirichlet(np.ones(len(p.table)))) for p in pools]
        z = way * _z_scores([pool.table for pool in pools], shares, grid, size, rng)
        null = _z_scores([pools[0].table] * 2, [shares[0]] * 2, grid, size, rng)
        rates[:, lot] = np.mean(z - (1 - kept) * z.mean() > bound), np.mean(abs(null) > bound)
    mean = rates.mean(1)
    of_studies = mean * (1 - mean) / STUDIES
    of_pools = np.maximum(rates.var(1, ddof=1) - _LOTS * of_studies, 0)
    error = np.sqrt(of_pools + of_studies)
    return mean[0], error[0], mean[1], error[1]
