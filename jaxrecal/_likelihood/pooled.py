"""The parameters in which a model is pooled over people: those that the answers measure.

A causal model is pooled by its window; see `windows`. A post-test's PSS varies with the sd
`sd_total = hypot(sd_day, sd_effect)`, and with one pre-test for all sessions nothing else is
measured. A population that was normal in the two would lie along an L-shaped ridge, which chains
do not get round. With `sd_ratio = sd_effect / sd_day` that ridge is straight.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from _inference.problem import Likelihood, Problem
from jaxrecal._likelihood import windows
from jaxrecal._likelihood.layout import Layout
from jaxrecal._likelihood.parameters import Parameter

_SDS = ("sd_day", "sd_effect")
Rows = Float[np.ndarray, "draw free"]


def _places(laid: Layout) -> tuple[int, ...]:
    """Of the two sds, if each is free and holds for all conditions."""
    return tuple(map(laid.names.index, _SDS)) if set(_SDS) <= set(laid.names) else ()


def _total_and_ratio(laid: Layout) -> tuple[Parameter, Parameter]:
    day, effect = (laid.model.parameter(name).bounds for name in _SDS)
    low, high = effect[1] / day[2], effect[2] / day[1]
    return (
        Parameter("sd_total", tuple(np.hypot(day, effect)), unit="ms", domain=(0, 10_000)),
        Parameter("sd_ratio", (0, low, high, 2 * high), domain=(0, np.inf)),
    )


def pooled_parameters(laid: Layout) -> dict[str, Parameter]:
    """In the order of the layout's own."""
    rows = list(zip(windows.names_of(laid), map(laid.model.parameter, laid.names), strict=True))
    if at := _places(laid):
        rows[at[0]], rows[at[1]] = ((own.name, own) for own in _total_and_ratio(laid))
    return dict(rows)


def _split(rows: Any, at: tuple[int, ...]) -> Any:
    """With the two sds in place of their total and ratio."""
    total, ratio = rows[:, at[0]], rows[:, at[1]]
    day = total / (1 + ratio**2) ** 0.5
    return windows.with_pair(rows, at, day, day * ratio)


@dataclass(frozen=True)
class _ByTotal:
    inner: Likelihood
    at: tuple[int, ...]

    def __call__(self, data: Any, rows: Array, draws: Any) -> Array:
        return self.inner(data, _split(jnp.asarray(rows), self.at), draws)


def pooled_problem(laid: Layout, problem: Problem) -> Problem:
    """One of the layout's problems, in `pooled_parameters`."""
    problem = windows.by_window(laid, problem)
    if not (at := _places(laid)):
        return problem
    bounds = problem.prior.bounds.copy()
    bounds[list(at)] = [own.bounds for own in _total_and_ratio(laid)]
    prior = replace(problem.prior, names=tuple(pooled_parameters(laid)), bounds=bounds)
    return replace(problem, likelihood=_ByTotal(problem.likelihood, at), prior=prior)


def from_pooled(laid: Layout, rows: Rows) -> Rows:
    """To the model's own parameters."""
    return windows.from_window(laid, _split(rows, at) if (at := _places(laid)) else rows)


def to_pooled(laid: Layout, rows: Rows) -> Rows:
    """The inverse. An sd of zero is taken to be 0.1 ms."""
    rows = windows.to_window(laid, rows)
    if not (at := _places(laid)):
        return rows
    day, effect = rows[:, at].T.clip(0.1)
    return windows.with_pair(rows, at, np.hypot(day, effect), effect / day)
