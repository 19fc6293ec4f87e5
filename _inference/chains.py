"""Hamiltonian Monte Carlo on a batch of chains, their effective size, and bridge sampling.

The chains step together on the host, so that only the density is compiled, and they adapt as one:
a few steps of sixteen chains say as much about the posterior's shape as a long run of one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy  # Its submodules load on first use, and most runs need none of these.
from jaxtyping import Float
from scipy.special import expit, log_expit, logsumexp

CHAINS = 16
_ACCEPTANCE = 0.78
_MOST_LEAPS = 10

Points = Float[np.ndarray, "chain coordinate"]
Trace = Float[np.ndarray, "draw chain coordinate"]
Density = Callable[[Points], tuple[np.ndarray, Points]]
"""From each chain's point to the log density and its gradient."""


@dataclass
class Chains:
    """Where the chains are, and what they have learnt: `root @ root.T` is the posterior's shape."""

    points: Points
    root: Float[np.ndarray, "coordinate coordinate"]
    step: float = 0.5

    def run(
        self, density: Density, rng: np.random.Generator, count: int, *, adapt: bool = False
    ) -> tuple[Trace, np.ndarray]:
        """The next points and their log densities. Those of a run that adapts are not exact."""
        value, slope = density(self.points)
        trace, values, slopes = [], [], []
        for _ in range(count):
            leaps = min(int(np.ceil(rng.uniform(1.2, 2.1) / self.step)), _MOST_LEAPS)
            # A chain in a narrow place gets out with one of the shorter steps.
            step = self.step * rng.uniform(0.55, 1.25, (len(value), 1))
            momentum = rng.standard_normal(self.points.shape)
            energy = np.sum(momentum**2, 1) / 2 - value
            point, new_slope = self.points, slope
            with np.errstate(invalid="ignore", over="ignore"):
                for _ in range(leaps):
                    momentum = momentum + step / 2 * (new_slope @ self.root)
                    point = point + step * (momentum @ self.root.T)
                    new, new_slope = density(point)
                    momentum = momentum + step / 2 * (new_slope @ self.root)
                gain = energy - np.sum(momentum**2, 1) / 2 + new
            chance = np.where(np.isfinite(gain), np.exp(gain.clip(max=0)), 0)
            moved = rng.random(len(value)) < chance
            self.points = np.where(moved[:, None], point, self.points)
            value, slope = np.where(moved, new, value), np.where(moved[:, None], new_slope, slope)
            if adapt:
                self.step = min(self.step * np.exp(0.8 * (chance.mean() - _ACCEPTANCE)), 1.2)
            trace.append(self.points)
            values.append(value)
            slopes.append(slope)
        if adapt:
            self._reshape(np.vstack(trace[count // 3 :]), np.vstack(slopes[count // 3 :]))
            # Log densities spread by sqrt(size / 2), so a chain this far behind is stuck.
            behind = value < np.median(value) - 5 * np.sqrt(self.points.shape[1] / 2) - 3
            self.points[behind] = rng.choice(self.points[~behind], behind.sum())
        return np.array(trace), np.array(values)

    def _reshape(self, points: np.ndarray, slopes: np.ndarray) -> None:
        """The geometric mean of the points' covariance and the inverse of their gradients'.

        For a normal density that is exact wherever the points lie (Seyboldt et al., nutpie).
        """
        size = len(self.root)
        white, pull = np.linalg.solve(self.root, points.T), self.root.T @ slopes.T
        ridge = 0.2 * size / len(points) * np.eye(size)
        spread, stiffness = (np.atleast_2d(np.cov(x)) + ridge for x in (white, pull))
        half = np.linalg.cholesky(stiffness)
        values, vectors = np.linalg.eigh(half.T @ spread @ half)
        self.root = self.root @ np.linalg.solve(half.T, vectors * values.clip(1e-12) ** 0.25)


def effective_size(trace: Trace) -> Float[np.ndarray, " coordinate"]:
    """By Geyer's monotone sequence over split chains, so it is small if the chains disagree."""
    count = len(trace) // 2
    halves = np.concatenate([trace[:count], trace[-count:]], axis=1)
    power = abs(np.fft.rfft(halves - halves.mean(0), 2 * count, axis=0)) ** 2
    lagged = np.fft.irfft(power, axis=0)[:count].mean(1) / count
    variance = lagged[0] + halves.mean(0).var(0, ddof=1)
    correlation = 1 - (lagged[0] * count / (count - 1) - lagged) / variance.clip(1e-300)
    correlation[0] = 1
    pairs = correlation[: count // 2 * 2].reshape(count // 2, 2, -1).sum(1)
    time = 2 * np.minimum.accumulate(pairs).clip(0).sum(0) - 1
    return count * halves.shape[1] / time.clip(0.5)


def log_normaliser(
    density: Callable[[Points], np.ndarray],
    trace: Trace,
    chosen: np.ndarray,
    values: Float[np.ndarray, "chosen chain"],
    rng: np.random.Generator,
) -> tuple[float, float]:
    """The log of a density's integral and its error, by Meng and Wong's bridge.

    `values` is the log density at the `chosen` draws. Each half of the chains is set against as
    many draws of a Student-t that the other half has shaped.
    """
    size, halves = trace.shape[2], np.split(np.arange(CHAINS), 2)
    bridges = []
    for shaping in halves[::-1]:
        points, effective = trace[:, shaping].reshape(-1, size), effective_size(trace[:, shaping])
        correlation = np.atleast_2d(np.corrcoef(points.T))
        # Correlations that the chains' own noise could have made are shrunk.
        noise = 1 / np.maximum.outer(effective, effective)
        correlation *= correlation**2 / (correlation**2 + 2 * noise)
        scales, vectors = np.linalg.eigh(correlation)
        root = points.std(0)[:, None] * vectors * np.sqrt(scales.clip(0.01))
        bridges.append(scipy.stats.multivariate_t(points.mean(0), root @ root.T, df=30))

    def log_bridge(x: Points) -> np.ndarray:
        return np.concatenate(
            [one.logpdf(x[half]) for one, half in zip(bridges, halves, strict=True)]
        )

    fresh = [np.vstack([one.rvs(CHAINS // 2, rng) for one in bridges]) for _ in chosen]
    inner = values - np.array([log_bridge(x) for x in trace[chosen]])
    outer = np.array([np.fmax(density(x), -np.inf) - log_bridge(x) for x in fresh])

    def imbalance(level: float) -> float:
        return logsumexp(log_expit(outer - level)) - logsumexp(log_expit(level - inner))

    if not np.isfinite(outer).any():
        return np.nan, np.nan
    level = scipy.optimize.brentq(
        imbalance, min(inner.min(), outer.max()) - 20, max(inner.max(), outer.max()) + 20
    )
    # Chains are independent, so their own means give the error. With no overlap it is far larger.
    there, here = expit(outer - level), expit(level - inner).mean(0)
    variance = (
        there.var() / there.mean() ** 2 / there.size + here.var(ddof=1) / here.mean() ** 2 / CHAINS
    )
    return float(level), float(np.sqrt(max(variance, 1 / there.sum() - 2 / there.size)))
