"""Point fits: `optax` from many starts, and PyBADS. Their evidence is `-BIC/2`."""

import logging
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from _multisensory.errors import InputError
from jaxrecal._fitting.climb import (
    Summits,
    best_of_lots,
    climb,
    covariance,
    curvature,
    difference_gradients,
)
from jaxrecal._fitting.estimate import SAMPLES, Estimate
from jaxrecal._fitting.modes import find_modes
from jaxrecal._fitting.target import Target, has_bound_coordinates
from jaxrecal._likelihood import prior
from jaxrecal._likelihood.batches import in_pieces
from jaxrecal._likelihood.evaluate import log_likelihood_rows
from jaxrecal._likelihood.layout import Layout

_LEADERS = 7  # Starts that are followed to the end.
_BADS_LOCK = threading.Lock()
_log_prior = jax.jit(jax.vmap(lambda bounds, x: prior.log_density(bounds, x).sum(), (None, 0)))


class Angles:
    """Coordinates `x = lower + width * (1 + sin(angle)) / 2` for maximising inside bounds.

    Unlike a logit they reach a bound at a finite angle, so an optimum there is an ordinary one.
    """

    def __init__(self, bounds: np.ndarray) -> None:
        self.lower, self.width = bounds[:, 0], bounds[:, 3] - bounds[:, 0]

    def values(self, angles: np.ndarray) -> np.ndarray:
        """The parameters at these angles."""
        return self.lower + self.width * (1 + np.sin(angles)) / 2

    def of(self, values: np.ndarray) -> np.ndarray:
        """The angles of these parameters."""
        return np.arcsin(np.clip(2 * (values - self.lower) / self.width - 1, -1, 1))

    def slope(self, angles: np.ndarray) -> np.ndarray:
        """The derivative of `values`."""
        return self.width * np.cos(angles) / 2


class _Objective:
    """The log likelihood, with the log prior for a MAP fit, in float64. Counts its evaluations."""

    def __init__(self, layout: Layout, runs: int | None, seed: int, use_prior: bool) -> None:
        self.layout, self.runs, self.seed, self.use_prior = layout, runs, seed, use_prior
        self.bounds = layout.model.prior_bounds(layout.names)
        self.evaluations = 0

    def log_likelihood(self, x: np.ndarray) -> Any:
        self.evaluations += x.size // x.shape[-1]
        return log_likelihood_rows(self.layout, x, self.runs, self.seed)

    def log_prior(self, x: np.ndarray) -> np.ndarray:
        if not self.use_prior:
            return np.zeros(len(x))
        with jax.enable_x64(True):
            return in_pieces(partial(_log_prior, self.bounds.T), x, 256)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.log_likelihood(x) + self.log_prior(x)


def _finish(
    objective: _Objective, best: np.ndarray, rng: np.random.Generator, failure: str
) -> Estimate:
    """Add the normal approximation, from the likelihood's curvature just inside the bounds."""
    lower, upper = objective.bounds[:, 0], objective.bounds[:, 3]
    width, step = upper - lower, 0.002
    inside = np.clip((best - lower) / width, 1.5 * step, 1 - 1.5 * step)
    precision = curvature(
        lambda u: objective.log_likelihood(lower + width * u), inside, np.full(len(best), step)
    )
    spread = np.linalg.cholesky(covariance(precision, widest=12**-0.5))
    samples = best + width * (rng.standard_normal((SAMPLES, len(best))) @ spread.T)
    top = float(objective.log_likelihood(best[None])[0])
    bic = len(best) * np.log(objective.layout.data.trials) - 2 * top
    return Estimate(
        np.clip(samples, lower, upper), -bic / 2, np.nan, top, objective.evaluations, best, failure
    )


def _best_starts(objective: _Objective, rng: np.random.Generator, count: int) -> np.ndarray:
    candidates = objective.layout.scatter(rng, 8 * count)
    return candidates[best_of_lots(objective(candidates), count)]


def _ridge_tops(objective: _Objective, rng: np.random.Generator) -> np.ndarray:
    """Optima found in bound coordinates, where a causal ridge is no obstacle."""
    target = Target(objective.layout, by_bounds=True)
    modes = find_modes(target, rng)
    centre, basis = modes.centres[0], 5 * np.linalg.cholesky(modes.scatters[0])

    def values(u: np.ndarray) -> np.ndarray:
        at = target(centre + u @ basis.T)
        inside = np.isfinite(at.log_density)
        return np.where(inside, at.log_likelihood + objective.log_prior(at.parameters), -np.inf)

    starts = rng.normal(0, 0.2, (_LEADERS, target.size))
    found = climb(
        values, difference_gradients(values, 0.01), starts, tolerance=1e-3, iterations=100
    )
    objective.evaluations += target.evaluations
    return target(centre + found.points @ basis.T).parameters


def fit_by_optax(
    layout: Layout,
    runs: int | None,
    rng: np.random.Generator,
    *,
    starts: int = 16,
    prior: bool = False,
) -> Estimate:
    """Maximum likelihood inside the prior's hard bounds, or with `prior` the posterior's mode."""
    objective = _Objective(layout, runs, int(rng.integers(2**31)), prior)
    angles = Angles(objective.bounds)

    def values(points: np.ndarray) -> np.ndarray:
        return objective(angles.values(points))

    # Differences cost about as much as a derivative would, and spare its long compilation. In a
    # simulation they also see a rule's jumps.
    gradients = difference_gradients(values, 0.003 if runs else 1e-5)
    search: Callable[..., Summits] = partial(climb, values, gradients)
    with jax.enable_x64(True):
        first = angles.of(_best_starts(objective, rng, starts))
        found = search(first, tolerance=1e-2, iterations=100)
        points = found.points
        if runs is None and has_bound_coordinates(layout):
            points = np.vstack([points, angles.of(_ridge_tops(objective, rng))])
        leaders = points[np.argsort(-values(points))[:_LEADERS]]
        found = search(leaders, tolerance=1e-3 if runs else 1e-7, iterations=1000)
    best = int(np.nanargmax(found.values))
    failure = "" if found.converged[best] else "The likelihood was still rising after 1,100 steps."
    return _finish(objective, angles.values(found.points[best]), rng, failure)


def require_bads() -> Any:
    """PyBADS's optimiser, which is an optional extra."""
    try:
        from pybads import BADS
    except ImportError:
        raise InputError("The method bads needs PyBADS: pip install pybads.") from None
    return BADS


def _new_bads(*arguments: Any, **options: Any) -> Any:
    """PyBADS's constructor keeps the dimension in a global, and sets up a bare root logger."""
    placeholder = logging.NullHandler()
    with _BADS_LOCK:
        logging.root.addHandler(placeholder)
        try:
            return require_bads()(*arguments, **options)
        finally:
            logging.root.removeHandler(placeholder)


def fit_by_bads(
    layout: Layout,
    runs: int | None,
    rng: np.random.Generator,
    *,
    starts: int = 3,
    prior: bool = False,
) -> Estimate:
    """As `fit_by_optax`, by Bayesian adaptive direct search. `monte-carlo` gets fresh draws."""
    objective = _Objective(layout, runs, 0, prior)
    lower, low, high, upper = objective.bounds.T
    width = upper - lower
    margin = 1e-6 if prior else 0  # The prior is zero on the bounds themselves.

    def loss(share: np.ndarray) -> float:
        objective.seed = int(rng.integers(2**31))
        x = lower + width * np.ravel(share)
        return -float(objective.log_likelihood(x) + objective.log_prior(x[None])[0])

    results = [
        _new_bads(
            loss,
            (start - lower) / width,
            np.full(len(width), margin, float),
            np.full(len(width), 1 - margin, float),
            np.minimum((low - lower) / width, 0.1).clip(0.01),
            np.maximum((high - lower) / width, 0.9).clip(max=0.99),
            options={
                "display": "off",
                "random_seed": int(rng.integers(2**31)),
                "uncertainty_handling": runs is not None,
            },
        ).optimize()
        for start in _best_starts(objective, rng, starts)
    ]
    best = min(results, key=lambda result: result["fval"])
    failure = "" if best["success"] else f"BADS did not converge. {best['message']}"
    return _finish(objective, lower + width * np.ravel(best["x"]), rng, failure)
