"""A causal model with half the distance between its decision bounds in place of its criterion.

That half-window is what the answers measure, and what `criterion` is in every other model. The
causal criterion is its percept, which depends steeply on three parameters that few designs measure.
A population that was normal in the criterion would say something about those through nothing but
the people's windows, and its posterior is too twisted to sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from _inference.problem import Problem, in_precision
from jaxrecal._likelihood.coordinates import place
from jaxrecal._likelihood.kernels import Assigned, Likelihood, assign, batch_assign
from jaxrecal._likelihood.layout import Layout
from jaxrecal._observer.observer import Observer

HALF_WINDOW = "half_window"
_UNIT = 100.0  # ms, as in the model's own coordinates


def has_window(laid: Layout) -> bool:
    """Whether a causal percept meets a free bias, and one free criterion."""
    criteria = [name for name in laid.names if name.startswith("criterion")]
    return laid.problem().coordinates is not None and criteria == ["criterion"]


def names_of(laid: Layout) -> tuple[str, ...]:
    """The free parameters, with the half-window if there is one."""
    return tuple(HALF_WINDOW if x == "criterion" and has_window(laid) else x for x in laid.names)


@partial(jax.jit, static_argnums=0)
def _placed(observer: Observer, data: Any, rows: Array) -> tuple[Array, Assigned]:
    """The model's parameters as (free, batch), and each block's values."""
    packed, places = data
    column, (at_bias, at_half, *_) = np.arange(rows.shape[1])[None], places.positions
    half = rows[:, at_half]
    own = jnp.where(column == at_half, jnp.log(half / _UNIT)[:, None], rows)
    # With a coordinate of zero, the bias that comes back is the middle of the bounds.
    free, *_ = place(observer, packed, places, jnp.where(column == at_bias, 0, own))
    bounds = (free[at_bias] - half)[None], (free[at_bias] + half)[None]
    free = jnp.where(at_bias == column.T, rows.T, free)
    one_set = packed.wiring.in_tests.shape[1] == 1
    return free, assign(observer, packed, free, bounds if one_set else None)


@dataclass(frozen=True)
class _ByWindow:
    inner: Likelihood

    def __call__(self, data: Any, rows: Array, draws: Any) -> Array:
        return self.inner(data[0], _placed(self.inner.observer.in_tests, data, rows)[1], draws)


def by_window(laid: Layout, problem: Problem) -> Problem:
    """One of the layout's problems, in the parameters `names_of`."""
    if not has_window(laid):
        return problem
    own: Any = problem.coordinates
    places = own.arrays._replace(positions=np.where(np.arange(4) < 2, own.arrays.positions, -1))
    return replace(
        problem,
        likelihood=_ByWindow(Likelihood(laid.model.observer)),
        data=(problem.data, places),
        prior=replace(problem.prior, names=names_of(laid)),
        coordinates=None,
    )


def _replaced(laid: Layout, rows: np.ndarray, values: Sequence[float]) -> np.ndarray:
    return np.where(np.equal(laid.names, "criterion"), np.asarray(values)[:, None], rows)


def with_criterion(laid: Layout, rows: Float[np.ndarray, "draw free"]) -> np.ndarray:
    """From rows of `names_of` to the model's own parameters."""
    if not has_window(laid):
        return rows
    problem = by_window(laid, laid.problem())
    data, wide = in_precision(problem.data, np.float32), problem.padded(rows, np.float32)
    with jax.enable_x64(False):
        free, _ = _placed(laid.model.observer.in_tests, data, wide)
    return _replaced(laid, rows, np.asarray(free)[laid.names.index("criterion")])


def with_window(laid: Layout, rows: Float[np.ndarray, "draw free"]) -> np.ndarray:
    """The inverse. A window that never closes is taken to be two seconds wide."""
    if not has_window(laid):
        return rows
    problem = laid.problem()
    with jax.enable_x64(False):
        wide = problem.padded(rows, np.float32)
        tests = batch_assign(laid.model.observer.in_tests, problem.arrays(np.float32), wide).tests
    lo, hi = (laid.by_block((t.named()[k] for t in tests), (len(rows),))[0] for k in ("lo", "hi"))
    return _replaced(laid, rows, np.minimum((hi - lo) / 2, 1000))
