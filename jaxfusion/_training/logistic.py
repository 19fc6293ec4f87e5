"""Logistic regression as scikit-learn defines it with C = 1, on standardised counts.

The counts of overlapping patterns are nearly collinear, so plain L-BFGS needs hundreds of passes.
In coordinates whitened by the Hessian of a sample of the trials it needs about ten.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.linalg import solve_triangular
from scipy.optimize import OptimizeResult, minimize

from .._errors import TrainingError
from .._observers.base import View
from .._observers.counts import CountObserver, Patterns
from .data import ArrayData, Data
from .design import Design, Piece

SAMPLE_ROWS = 8_000
ROUNDS = 30
AMPLE_TRIALS = 30
"""With this many trials for each weight, noise in the weights costs under 0.02 nats a trial."""

_Parameters = Float[np.ndarray, "output pattern+1"]
"""The weights on the standardised counts, and then the intercept."""


class _Point(NamedTuple):
    parameters: _Parameters
    loss: float
    gradient: _Parameters
    curvature: float


def fit_counts(data: Data, view: View, patterns: Patterns) -> CountObserver:
    """The count observer that minimises cross-entropy + penalty * |weights|^2 / 2.

    The penalty is 1, unless a user's trials are so few that it would predict worse than chance.
    """
    with jax.enable_x64(True):
        few = isinstance(data, ArrayData) and data.trials < AMPLE_TRIALS * patterns.size
        penalty = _penalty_for(data, view, patterns) if few else 1.0  # type: ignore[arg-type]
        return _fit(Design(data, view, patterns), view, patterns, data.shape[0], penalty)


def _penalty_for(data: ArrayData, view: View, patterns: Patterns) -> float:
    """1 if that predicts a held-out quarter of each class better than chance; else the best."""
    label = np.searchsorted(view.classes, data.direction)
    held = np.concatenate([np.flatnonzero(label == i)[1::4] for i in range(len(view.classes))])
    if not len(held):
        return 1.0
    rest = np.delete(np.arange(data.trials), held)
    design = Design(
        replace(data, signals=data.signals[rest], direction=data.direction[rest]), view, patterns
    )

    def score(penalty: float) -> float:
        observer = _fit(design, view, patterns, data.shape[0], penalty)
        with jax.enable_x64(False):
            belief = observer.class_probabilities(data.signals[held])
        return np.log(belief[np.arange(len(held)), label[held]].clip(1e-30)).mean()

    penalty, best = 1.0, score(1.0)
    if best > np.log(np.bincount(label)[label[held]] / data.trials).mean():
        return penalty
    while penalty < 1e7 and (found := score(4 * penalty)) > best:
        penalty, best = 4 * penalty, found
    return penalty


def _fit(
    design: Design, view: View, patterns: Patterns, steps: int, penalty: float
) -> CountObserver:
    # Counts on a smaller scale need larger weights, which a penalty of 1 then holds back more.
    design = copy(design)
    design.scale = design.scale * penalty**0.5
    start = np.zeros((1 if len(view.classes) == 2 else 3, patterns.size + 1))
    solution = (_solve_dense if design.dense else _solve_sparse)(design, start)
    weights = solution[:, :-1] / design.scale
    return CountObserver(
        view=view,
        patterns=patterns,
        weights=jnp.asarray(weights.astype(np.float32)),
        intercept=jnp.asarray((solution[:, -1] - weights @ design.mean).astype(np.float32)),
        steps=steps,
    )


def _evaluate(design: Design, parameters: _Parameters, among: list[Piece] | None = None) -> _Point:
    weights = parameters[:, :-1]
    fit = design.fit(weights, parameters[:, -1], among)
    gradient = np.column_stack([fit.d_weights + weights, fit.d_intercept])
    return _Point(parameters, fit.loss + np.sum(weights**2) / 2, gradient, float(fit.curvature))


def _solve_dense(design: Design, start: _Parameters) -> _Parameters:
    sample = design.held[: -(-SAMPLE_ROWS // len(design.held[0].label))]
    share = sum(np.count_nonzero(np.asarray(p.label) >= 0) for p in sample) / design.trials
    # A few plain steps on the sample find about the right curvature for the Hessian.
    on_sample = partial(_evaluate, design, among=sample)
    rough, _ = _descend(on_sample, on_sample(start), None, tolerance=0, iterations=3)
    point = _evaluate(design, rough.parameters)
    # In whitened coordinates the gradient's length is the distance left, in standard errors.
    tolerance = max(0.005, 1e-4 * design.trials**0.5)
    for _ in range(ROUNDS):
        weights, intercept = point.parameters[:, :-1], point.parameters[:, -1]
        hessian = design.hessian(weights, intercept, sample) / share
        # The small multiple of the diagonal covers the rounding of float32 products.
        hessian[np.diag_indices_from(hessian)] += 1 + 1e-5 * np.diag(hessian)
        root = np.linalg.cholesky(hessian)
        assumed = point.curvature
        point, distance = _descend(partial(_evaluate, design), point, root, tolerance, 25)
        if distance <= tolerance and point.curvature > assumed / 3:
            return point.parameters
    raise TrainingError("The logistic regression did not converge. Try more training trials.")


def _solve_sparse(design: Design, start: _Parameters) -> _Parameters:
    """With too many patterns for a Hessian. The penalty bounds the error by the gradient."""
    point = _evaluate(design, start)
    for _ in range(ROUNDS):
        tolerance = 0.005 * np.linalg.norm(point.parameters[:, :-1]).item()
        point, distance = _descend(partial(_evaluate, design), point, None, tolerance, 200)
        if distance <= 0.008 * np.linalg.norm(point.parameters[:, :-1]):
            return point.parameters
    raise TrainingError("The logistic regression did not converge. Try a shorter window.")


def _descend(
    evaluate: Callable[[_Parameters], _Point],
    start: _Point,
    root: Float[np.ndarray, "parameter parameter"] | None,
    tolerance: float,
    iterations: int,
) -> tuple[_Point, float]:
    """L-BFGS whitened by the Cholesky factor `root`: the end, and its gradient's length."""

    def whiten(values: _Parameters, trans: str = "N") -> _Parameters:
        if root is None:
            return values
        return solve_triangular(root, values.T, trans=trans, lower=True, check_finite=False).T

    def distance(point: _Point) -> float:
        return np.linalg.norm(whiten(point.gradient)).item()

    unit = distance(start)
    if unit <= tolerance:
        return start, unit
    # SciPy's first step has length 1. In these units that is the Newton step.
    unit = unit if root is not None else 1.0
    latest = accepted = start

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal latest
        move = unit * whiten(step.reshape(start.parameters.shape), "T")
        latest = evaluate(start.parameters + move) if step.any() else start
        return (latest.loss - start.loss) / unit**2, whiten(latest.gradient).ravel() / unit

    def accept(intermediate_result: OptimizeResult) -> None:
        nonlocal accepted
        accepted = latest
        if distance(accepted) <= tolerance:
            raise StopIteration

    options = {"maxiter": iterations, "ftol": 0, "gtol": 0, "maxcor": 25}
    origin = np.zeros(start.parameters.size)
    minimize(objective, origin, jac=True, method="L-BFGS-B", callback=accept, options=options)
    return accepted, distance(accepted)
