"""Point fits: `optax` from many starts, and PyBADS. Their evidence is `-BIC/2`."""

import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from _inference.calls import Steps
from _inference.climb import (
    Points,
    best_of_lots,
    climb,
    covariance,
    curvature,
    difference_gradients,
)
from _inference.estimate import SAMPLES, Estimate
from _inference.modes import find_modes
from _inference.problem import Posterior, Problem
from _multisensory.errors import InputError

_LEADERS = 7  # Starts that are followed to the end.
_BADS_LOCK = threading.Lock()


@cache
def _lbfgs() -> tuple[Callable[..., Any], Callable[..., Any]]:
    """optax's first state and next direction, for many starts at once."""
    import optax

    method = optax.scale_by_lbfgs(memory_size=10)

    def update(point: jax.Array, slope: jax.Array, state: Any, forget: jax.Array) -> Any:
        state = jax.tree.map(lambda old: jnp.where(forget, jnp.zeros_like(old), old), state)
        return method.update(-slope, state, point)

    return jax.vmap(method.init), jax.jit(jax.vmap(update))


class Lbfgs:
    """optax's L-BFGS directions, in float64. Sizes are padded, so that few need compiling."""

    def __init__(self, count: int, size: int) -> None:
        self.padding = ((0, -count % 16), (0, -size % 20))
        with jax.enable_x64(True):
            shapes = jax.eval_shape(_lbfgs()[0], np.pad(np.zeros((count, size)), self.padding))
        self.state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)

    def __call__(self, point: Points, slope: Points, forget: np.ndarray) -> Points:
        at, rise = np.pad(point, self.padding), np.pad(slope, self.padding)
        with jax.enable_x64(True):
            fall, self.state = _lbfgs()[1](at, rise, self.state, np.pad(forget, self.padding[0]))
        return -np.asarray(fall)[: len(point), : point.shape[1]]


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

    def __init__(self, problem: Problem, seed: int, use_prior: bool) -> None:
        self.problem, self.seed, self.use_prior = problem, seed, use_prior
        self.evaluations = 0

    def log_likelihood(self, x: np.ndarray) -> Steps[np.ndarray]:
        self.evaluations += len(x)
        return self.problem.log_likelihood(x, self.seed)

    def log_prior(self, x: np.ndarray) -> Any:
        return self.problem.prior.log_density(x) if self.use_prior else 0.0

    def __call__(self, x: np.ndarray) -> Steps[np.ndarray]:
        return (yield from self.log_likelihood(x)) + self.log_prior(x)


def _finish(
    objective: _Objective, best: np.ndarray, rng: np.random.Generator, failure: str
) -> Steps[Estimate]:
    """Add the normal approximation, from the likelihood's curvature just inside the bounds."""
    lower, _, _, upper = objective.problem.prior.bounds.T
    width, step = upper - lower, 0.002
    inside = np.clip((best - lower) / width, 1.5 * step, 1 - 1.5 * step)
    precision = yield from curvature(
        lambda u: objective.log_likelihood(lower + width * u), inside, np.full(len(best), step)
    )
    spread = np.linalg.cholesky(covariance(precision, widest=12**-0.5))
    samples = best + width * (rng.standard_normal((SAMPLES, len(best))) @ spread.T)
    top = float((yield from objective.log_likelihood(best[None]))[0])
    bic = len(best) * np.log(objective.problem.observations) - 2 * top
    samples = np.clip(samples, lower, upper)
    found = Estimate(samples, -bic / 2, np.nan, top, objective.evaluations, best, failure=failure)
    return replace(found, mean_log_likelihood=top - len(best) / 2)


def _best_starts(objective: _Objective, rng: np.random.Generator, count: int) -> Steps[Points]:
    candidates = objective.problem.prior.scatter(rng, 8 * count)
    return candidates[best_of_lots((yield from objective(candidates)), count)]


def _in_own_coordinates(objective: _Objective, rng: np.random.Generator) -> Steps[Points]:
    """Optima found in the model's own coordinates, where a ridge is no obstacle."""
    target = Posterior(objective.problem, objective.problem.coordinates)
    modes = yield from find_modes(target, rng)
    centre, basis = modes.centres[0], 5 * np.linalg.cholesky(modes.scatters[0])

    def values(u: np.ndarray) -> Steps[np.ndarray]:
        at = yield from target(centre + u @ basis.T)
        inside = np.isfinite(at.log_density)
        return np.where(inside, at.log_likelihood + objective.log_prior(at.parameters), -np.inf)

    starts = rng.normal(0, 0.2, (_LEADERS, target.size))
    found = yield from climb(
        values, difference_gradients(values, 0.01), starts, tolerance=1e-3, iterations=100
    )
    objective.evaluations += target.evaluations
    return (yield from target(centre + found.points @ basis.T)).parameters


def fit_by_optax(
    problem: Problem, rng: np.random.Generator, *, starts: int = 16, prior: bool = False
) -> Steps[Estimate]:
    """Maximum likelihood inside the prior's hard bounds, or with `prior` the posterior's mode."""
    objective = _Objective(problem, int(rng.integers(2**31)), prior)
    angles, noisy = Angles(problem.prior.bounds), problem.noise is not None

    def values(points: np.ndarray) -> Steps[np.ndarray]:
        return objective(angles.values(points))

    # Differences cost about as much as a derivative would, and spare its long compilation. In a
    # simulation they also see a likelihood's jumps.
    gradients = difference_gradients(values, 0.003 if noisy else 1e-5)
    search = partial(climb, values, gradients, directions=Lbfgs)
    first = angles.of((yield from _best_starts(objective, rng, starts)))
    points = (yield from search(first, tolerance=1e-2, iterations=100)).points
    if problem.coordinates and not noisy:
        points = np.vstack([points, angles.of((yield from _in_own_coordinates(objective, rng)))])
    leaders = points[np.argsort(-(yield from values(points)))[:_LEADERS]]
    found = yield from search(leaders, tolerance=1e-3 if noisy else 1e-7, iterations=1000)
    best = int(np.nanargmax(found.values))
    failure = "" if found.converged[best] else "The likelihood was still rising after 1,100 steps."
    return (yield from _finish(objective, angles.values(found.points[best]), rng, failure))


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
    problem: Problem,
    rng: np.random.Generator,
    *,
    starts: int = 3,
    prior: bool = False,
) -> Steps[Estimate]:
    """As `fit_by_optax`, by Bayesian adaptive direct search. A simulation gets fresh draws."""
    objective = _Objective(problem, 0, prior)
    lower, low, high, upper = problem.prior.bounds.T
    width = upper - lower
    margin = 1e-6 if prior else 0  # The prior is zero on the bounds themselves.

    def loss(share: np.ndarray) -> float:
        objective.evaluations += 1
        x = lower + width * np.ravel(share)
        return -float(
            problem.log_likelihood_at(x, int(rng.integers(2**31))) + objective.log_prior(x)
        )

    first = yield from _best_starts(objective, rng, starts)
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
                "uncertainty_handling": problem.noise is not None,
            },
        ).optimize()
        for start in first
    ]
    best = min(results, key=lambda result: result["fval"])
    failure = "" if best["success"] else f"BADS did not converge. {best['message']}"
    return (yield from _finish(objective, lower + width * np.ravel(best["x"]), rng, failure))
