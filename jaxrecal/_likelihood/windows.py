"""A causal model by its window: the middle of its decision bounds, and half their distance.

Those are what the answers measure, and what `bias` and `criterion` are in every other model. The
causal model's own depend steeply on three parameters that few designs measure. A population that
was normal in them would say something about those three through nothing but the people's windows,
and its posterior is too twisted to sample.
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
from jaxrecal._likelihood.kernels import Assigned, Likelihood, batch_assign
from jaxrecal._likelihood.layout import Layout
from jaxrecal._likelihood.parameters import name_of
from jaxrecal._observer.observer import Observer

_RENAMED = {"bias": "window_bias", "criterion": "half_window"}
_UNIT = 100.0  # ms, as in the model's own coordinates


def has_window(laid: Layout) -> bool:
    """Whether a causal percept meets one free bias and one free criterion."""
    own = [label for label in laid.names if name_of(label) in _RENAMED]
    return laid.problem().coordinates is not None and own == list(_RENAMED)


def names_of(laid: Layout) -> tuple[str, ...]:
    """The free parameters, by the window if there is one."""
    return tuple(_RENAMED.get(x, x) for x in laid.names) if has_window(laid) else laid.names


def with_pair(rows: Any, at: Sequence[Any], first: Any, second: Any) -> Any:
    """The rows with two columns replaced, in their own library: NumPy or JAX."""
    xp, column = rows.__array_namespace__(), np.arange(rows.shape[1])[None]
    rows = xp.where(column == at[0], first[:, None], rows)
    return xp.where(column == at[1], second[:, None], rows)


@partial(jax.jit, static_argnums=0)
def _placed(observer: Observer, data: Any, rows: Array) -> tuple[Array, Assigned]:
    """The model's parameters as (free, batch), and each block's values."""
    packed, places = data
    at = places.positions
    own = with_pair(rows, at, rows[:, at[0]] / _UNIT, jnp.log(rows[:, at[1]] / _UNIT))
    free, _, values = place(observer, packed, places, own)
    return free, values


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


def from_window(laid: Layout, rows: Float[np.ndarray, "draw free"]) -> np.ndarray:
    """From rows of `names_of` to the model's own parameters."""
    if not has_window(laid):
        return rows
    problem = by_window(laid, laid.problem())
    data, wide = in_precision(problem.data, np.float32), problem.padded(rows, np.float32)
    with jax.enable_x64(False):
        free, _ = _placed(laid.model.observer.in_tests, data, wide)
    at = [*map(laid.names.index, _RENAMED)]
    return with_pair(rows, at, *np.asarray(free)[at])


def to_window(laid: Layout, rows: Float[np.ndarray, "draw free"]) -> np.ndarray:
    """The inverse. A bound that the percept never reaches is taken to lie at one second."""
    if not has_window(laid):
        return rows
    problem = laid.problem()
    with jax.enable_x64(False):
        wide = problem.padded(rows, np.float32)
        tests = batch_assign(laid.model.observer.in_tests, problem.arrays(np.float32), wide).tests
    lo, hi = (laid.by_block((t.named()[k] for t in tests), (len(rows),))[0] for k in ("lo", "hi"))
    lo, hi = np.clip([lo, hi], -1000, 1000)
    at = [*map(laid.names.index, _RENAMED)]
    return with_pair(rows, at, rows[:, at[0]] - (lo + hi) / 2, (hi - lo) / 2)
