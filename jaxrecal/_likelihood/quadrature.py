"""Expectations over the double-exponential noise, on panels.

A function is taken as quadratic on each panel, through three Gauss-Legendre nodes, and that
quadratic is integrated against the exponentials exactly. Panels therefore need to resolve only the
function, not the noise, and a jump or kink costs nothing when an edge is put on it.

Panels run along the first axis. Parameters broadcast against the last axes, as `kernels` explains.
"""

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxrecal._likelihood.packed import of_sets
from jaxrecal._observer.noise import Values
from jaxrecal._observer.rules import Rule

_NODES = (np.polynomial.legendre.leggauss(3)[0] + 1) / 2
_TO_POWERS = np.linalg.inv(np.vander(_NODES, increasing=True)).tolist()
# Rare far draws can dominate an update's variance; half this reach halves some sds.
_REACH_IN_TAUS = 14


def noise_scale(p: Values) -> Array:
    """The harmonic mean of the taus: a smooth stand-in for the smaller one."""
    return 2 * p["tau_a"] * p["tau_v"] / (p["tau_a"] + p["tau_v"])


def reach(adapters: Array, p: Values) -> Array:
    """How far from zero a measurement can matter during exposure."""
    centre = jnp.max(jnp.abs(adapters)) + jnp.abs(p["bias"])
    return jax.lax.stop_gradient(centre + _REACH_IN_TAUS * jnp.maximum(p["tau_a"], p["tau_v"]))


def leading(values: Any, like: Array) -> np.ndarray:
    """Constants along a new axis in front of those of `like`."""
    return np.asarray(values, like.dtype).reshape(-1, *[1] * like.ndim)


def panel_edges(rule: Rule, limit: Array, breaks: Sequence[Array], p: Values) -> Array:
    """Sorted edges past `-limit` and `limit`, with an edge on every break.

    Panels widen slowly out to 36 of the rule's scales, and one more on each side takes the rest.
    """
    limit, *points = jnp.broadcast_arrays(limit, *breaks)
    for i, j in combinations(range(len(points)), 2):
        points[i], points[j] = jnp.minimum(points[i], points[j]), jnp.maximum(points[i], points[j])
    side = np.append(6 * np.sinh(np.linspace(0, np.arcsinh(4), rule.panels - 1)), [36, 36])
    spread = np.concatenate([-side[:0:-1], side])
    ends = np.concatenate([[-1], np.zeros(len(spread) - 2), [1]])
    below, above = rule.scales(p)

    def delayed(by: int) -> Array:
        margins = (by, len(points) - by)
        multiple = leading(np.pad(spread, margins), limit)
        beyond = leading(np.pad(ends, margins, constant_values=(-1e9, 1e9)), limit)
        return multiple * jnp.where(multiple < 0, below, above) + beyond * limit

    # Merges two sorted lists elementwise, which is far cheaper than a sort.
    edges = delayed(0)
    for count, point in enumerate(points, 1):
        edges = jnp.minimum(edges, jnp.maximum(delayed(count), point))
    return edges


def _power_integrals(z: Array) -> tuple[Array, Array, Array, Array]:
    """`exp(-z)`, and the integrals over [0, 1] of `z * r^k * exp(-z*r)` for k = 0, 1, 2."""
    decay = jnp.exp(-z)
    small = z < 0.1
    inverse = 1 / jnp.where(small, 1, z)
    series = z * (1 / 3 - z * (1 / 4 - z * (1 / 10 - z * (1 / 36 - z * (1 / 168)))))
    # The recurrence between the integrals is stable upward for large z and downward for small.
    first = jnp.where(small, z / 2 * (series + decay), (1 - decay) * inverse - decay)
    zeroth = jnp.where(small, z * (first + decay), 1 - decay)
    return decay, zeroth, first, jnp.where(small, series, 2 * first * inverse - decay)


def noise_nodes(
    edges: Float[Array, "edge ..."], centre: Array, p: Values
) -> tuple[Float[Array, "3 panel ..."], Float[Array, "3 panel ..."]]:
    """Nodes and weights for `E[f(centre + e)]`. One of the edges must be `centre`."""
    late = edges[1:] > centre
    near, far = jnp.where(late, edges[:-1], edges[1:]), jnp.where(late, edges[1:], edges[:-1])
    rate = jnp.where(late, 1 / p["tau_a"], -1 / p["tau_v"])
    _, *integrals = _power_integrals((far - near) * rate)
    share = jnp.where(late, p["tau_a"], p["tau_v"]) * (1 / (p["tau_a"] + p["tau_v"]))
    weights = sum(leading(row, near) * x for row, x in zip(_TO_POWERS, integrals, strict=True))
    return near + (far - near) * leading(_NODES, near), weights * share * jnp.exp(
        (centre - near) * rate
    )


class Table(NamedTuple):
    """Functions on panels: each one's quadratic, and what the panels above and below add.

    The functions lie along one axis, since XLA compiles and launches a loop for every array.
    """

    start: Float[Array, "panel set batch"]
    width: Float[Array, "panel set batch"]
    quadratic: Float[Array, "panel 3 function set batch"]
    above: Float[Array, "panel function set batch"]
    below: Float[Array, "panel function set batch"]


class Smoothed(NamedTuple):
    """`E[f(x + e)]`, and its first two derivatives in x."""

    value: Array
    slope: Array
    curvature: Array


def tabulate(
    f: Callable[[Array], Sequence[Array]], edges: Float[Array, "edge set batch"], p: Values
) -> Table:
    """Prepare the functions that `f` returns, so that `smoothed` can be had at any point."""
    start, width = edges[:-1], edges[1:] - edges[:-1]
    decay_up, *up = _power_integrals(width[:, None] / p["tau_a"])
    decay_down, *down = _power_integrals(width[:, None] / p["tau_v"])
    functions = f(start + width * leading(_NODES, start))
    # A choice by position fuses with its neighbours, where a stack would not.
    position, at_nodes = np.arange(len(functions))[:, None, None], functions[0][:, :, None]
    for i, function in enumerate(functions[1:], 1):
        at_nodes = jnp.where(position == i, function[:, :, None], at_nodes)
    quadratic: Any = sum(
        leading(column, v[0]) * v[:, None]
        for column, v in zip(np.transpose(_TO_POWERS), at_nodes, strict=True)
    )
    c0, c1, c2 = (quadratic[:, i] for i in range(3))
    upward = c0 * up[0] + c1 * up[1] + c2 * up[2]
    downward = (c0 + c1 + c2) * down[0] - (c1 + 2 * c2) * down[1] + c2 * down[2]

    def carry(beyond: Array, panel: tuple[Array, Array]) -> tuple[Array, Array]:
        return panel[0] + panel[1] * beyond, beyond

    nothing = jnp.zeros_like(upward[0])
    _, above = jax.lax.scan(carry, nothing, (upward, decay_up), reverse=True)
    _, below = jax.lax.scan(carry, nothing, (downward, decay_down))
    return Table(start, width, quadratic, above, below)


def _find_rows(table: Table, sets: Array, x: Float[Array, "block batch"]) -> Table:
    """The table's entries for the panel that holds each `x`, as arrays of (..., block, batch)."""
    batch = x.shape[1]
    panel = jnp.sum(of_sets(table.start, sets)[1:] <= x, axis=0, dtype=jnp.int32)

    def rows(column: Array) -> Array:
        first = np.arange(column[0].size, dtype=np.int32).reshape(column.shape[1:])[..., :1, :]
        place = first + (panel * column[0].size + sets[:, None] * batch)
        return column.ravel().at[place].get(mode="promise_in_bounds", wrap_negative_indices=False)

    return jax.tree.map(rows, table)


def smoothed(table: Table, sets: Array, x: Float[Array, "block batch"], p: Values) -> Smoothed:
    """The functions at each block's `x`: exact for the tabulated quadratics."""
    rows = _find_rows(table, sets, x)
    t = jnp.clip((x - rows.start) / jnp.maximum(rows.width, 1e-6), 0, 1)
    tau_a, tau_v = p["tau_a"], p["tau_v"]
    left_up, *up = _power_integrals((1 - t) * rows.width / tau_a)
    left_down, *down = _power_integrals(t * rows.width / tau_v)
    c0, c1, c2 = rows.quadratic
    here, slope = c0 + t * (c1 + t * c2), c1 + 2 * t * c2
    late = here * up[0] + (1 - t) * (slope * up[1] + (1 - t) * c2 * up[2]) + left_up * rows.above
    early = here * down[0] - t * (slope * down[1] - t * c2 * down[2]) + left_down * rows.below
    # Recent XLA stores a quotient, where it would compute a product again for each use.
    late, early, here = (x / (tau_a + tau_v) for x in (late, early, here))
    curvature = (late - here) * (1 / tau_a) + (early - here) * (1 / tau_v)
    return Smoothed(tau_a * late + tau_v * early, late - early, curvature)
