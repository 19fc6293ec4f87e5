"""Expectations over the double-exponential noise, on panels.

A function is taken as quadratic on each panel, through three Gauss-Legendre nodes, and that
quadratic is integrated against the exponentials exactly. Panels therefore need to resolve only the
function, not the noise, and a jump or kink costs nothing when an edge is put on it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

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


def panel_edges(rule: Rule, limit: Array, breaks: Sequence[Array], p: Values) -> Array:
    """Sorted edges past `-limit` and `limit`, with an edge on every break.

    Panels widen slowly out to 36 of the rule's scales, and one more on each side takes the rest.
    """
    spread = np.append(6 * np.sinh(np.linspace(0, np.arcsinh(4), rule.panels - 1)), 36)
    spread = np.concatenate([-spread[[-1]], -spread[:0:-1], spread, spread[[-1]]]).astype(
        limit.dtype
    )
    ends = np.zeros_like(spread)
    ends[[0, -1]] = -1, 1
    edges = spread * jnp.where(spread < 0, *rule.scales(p)) + ends * limit
    for point in breaks:
        below, above = jnp.append(edges[0], edges), jnp.append(edges, edges[-1])
        edges = jnp.where(point < below, below, jnp.where(point < above, point, above))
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
    edges: Float[Array, " edge"], centre: Array, p: Values
) -> tuple[Float[Array, "3 panel"], Float[Array, "3 panel"]]:
    """Nodes and weights for `E[f(centre + e)]`. One of the edges must be `centre`."""
    late = edges[1:] > centre
    near, far = jnp.where(late, edges[:-1], edges[1:]), jnp.where(late, edges[1:], edges[:-1])
    tau = jnp.where(late, p["tau_a"], -p["tau_v"])
    _, *integrals = _power_integrals((far - near) / tau)
    mass = jnp.abs(tau) / (p["tau_a"] + p["tau_v"]) * jnp.exp((centre - near) / tau)
    weights = [mass * sum(_TO_POWERS[k][i] * integrals[k] for k in range(3)) for i in range(3)]
    return jnp.stack([near + (far - near) * r for r in _NODES.tolist()]), jnp.stack(weights)


class Smoothed(NamedTuple):
    """`E[f(x + e)]` with its first two derivatives in x, and `E[f(x + e)^2]`."""

    value: Array
    slope: Array
    curvature: Array
    square: Array


def smooth(
    f: Callable[[Array], Array], edges: Float[Array, " edge"], p: Values
) -> Float[Array, "panel 12"]:
    """Tabulate `f` and `f^2` for `look_up`.

    A row holds the panel's start and width and, for each of the two, its quadratic and what all
    the panels above and below contribute at this panel's edges.
    """
    start, width = edges[:-1], jnp.diff(edges)
    values = f(start[None] + width[None] * _NODES.astype(edges.dtype)[:, None])
    _, *up = _power_integrals(width / p["tau_a"])
    _, *down = _power_integrals(width / p["tau_v"])
    other, own = np.indices((start.size, start.size))
    gap = jnp.where(
        other > own,
        (edges[None, 1:] - start[:, None]) * (1 / p["tau_a"]),
        (edges[1:, None] - start[None, :]) * (1 / p["tau_v"]),
    )
    carried = jnp.exp(jnp.where(other == own, 0, gap))
    columns = [start, width]
    for v in (values, values**2):
        c0, c1, c2 = (a * v[0] + b * v[1] + c * v[2] for a, b, c in _TO_POWERS)
        upward = c0 * up[0] + c1 * up[1] + c2 * up[2]
        downward = (c0 + c1 + c2) * down[0] - (c1 + 2 * c2) * down[1] + c2 * down[2]
        above = jnp.sum(jnp.where(other > own, carried * upward[:, None], 0), axis=0)
        below = jnp.sum(jnp.where(other < own, carried * downward[:, None], 0), axis=0)
        columns += [c0, c1, c2, above, below]
    return jnp.stack(columns, axis=1)


def look_up(table: Float[Array, "panel 12"], x: Array, p: Values) -> Smoothed:
    """The smoothed function at the scalar `x`: exact for the tabulated quadratics."""
    panel = jnp.sum(table[1:, 0] <= x, dtype=jnp.int32)
    start, width, *row = table.at[panel].get(mode="promise_in_bounds")
    t = jnp.clip((x - start) / jnp.maximum(width, 1e-6), 0, 1)
    tau_a, tau_v = p["tau_a"], p["tau_v"]
    left_up, *up = _power_integrals((1 - t) * width / tau_a)
    left_down, *down = _power_integrals(t * width / tau_v)

    def one_sided(c0: Array, c1: Array, c2: Array, above: Array, below: Array) -> tuple[Array, ...]:
        here, slope = c0 + t * (c1 + t * c2), c1 + 2 * t * c2
        late = here * up[0] + (1 - t) * (slope * up[1] + (1 - t) * c2 * up[2]) + left_up * above
        early = here * down[0] - t * (slope * down[1] - t * c2 * down[2]) + left_down * below
        return here, late, early

    here, late, early = one_sided(*row[:5])
    _, late_square, early_square = one_sided(*row[5:])
    share = 1 / (tau_a + tau_v)
    return Smoothed(
        (tau_a * late + tau_v * early) * share,
        (late - early) * share,
        ((late - here) / tau_a + (early - here) / tau_v) * share,
        (tau_a * late_square + tau_v * early_square) * share,
    )
