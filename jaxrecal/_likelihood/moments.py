"""The `moments` engine: the shift's mean and sd after exposure, without sampling.

With `a` the learning rate and `g`, `h` the mean and variance of the update over the noise, as
functions of the shift, each trial does

    mean' = mean + a * (g + g'' var / 2)
    var'  = var * (1 + a g')^2 + a^2 * (h + h'' var / 2)

The recursion is crossed in a few steps of many trials each. A step is exact where `g` is linear,
however many trials it spans, so long exposures cannot make it unstable.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxrecal._likelihood.packed import Exposures, Shifts, of_set
from jaxrecal._likelihood.quadrature import (
    look_up,
    noise_nodes,
    noise_scale,
    panel_edges,
    reach,
    smooth,
)
from jaxrecal._observer.noise import Values
from jaxrecal._observer.rules import Rule


class _Local(NamedTuple):
    """The update's mean and variance at one shift, with derivatives in the shift."""

    g: Array
    g1: Array
    g2: Array
    h: Array
    h2: Array


def _breaks(rule: Rule, p: Values) -> list[Array]:
    return [] if rule.breaks is None else list(rule.breaks(p))


def _from_table(table: Array, adapter: Array, p: Values) -> Callable[[Array], _Local]:
    def local(shift: Array) -> _Local:
        u = look_up(table, adapter + p["bias"] + shift, p)
        # The h'' term is of the order of a^2, against a for the pull toward the mean.
        return _Local(u.value, u.slope, u.curvature, u.square - u.value**2, jnp.zeros_like(shift))

    return local


def _from_quadrature(
    rule: Rule, limit: Array, adapter: Array, p: Values
) -> Callable[[Array], _Local]:
    def moments(shift: Array) -> tuple[Array, Array]:
        offset = p["bias"] + shift
        breaks = [adapter - 4 * p["tau_v"], adapter, adapter + 4 * p["tau_a"]]
        breaks += [point - offset for point in _breaks(rule, p)]
        nodes, weights = noise_nodes(panel_edges(rule, limit, breaks, p), adapter, p)
        u = rule(nodes + offset, shift, p)
        g = jnp.sum(weights * u)
        return g, jnp.sum(weights * u**2) - g**2

    step = noise_scale(p) * (4 if rule.linear else 0.1)

    def parabolas(shift: Array) -> tuple[_Local, Array]:
        g, h = jax.vmap(moments)(shift + step * jnp.array([-1, 0, 1], step.dtype))
        g1, h1 = ((v[2] - v[0]) / (2 * step) for v in (g, h))
        g2, h2 = ((v[2] - 2 * v[1] + v[0]) / step**2 for v in (g, h))
        return _Local(g[1], g1, g2, h[1], h2), h1

    if not rule.linear:
        return lambda shift: parabolas(shift)[0]
    at, h1 = parabolas(jnp.zeros_like(adapter))
    return lambda s: _Local(at.g + at.g1 * s, at.g1, 0 * s, at.h + s * (h1 + s * at.h2 / 2), at.h2)


def _growth(z: Array) -> Array:
    """`(exp(z) - 1) / z`."""
    small = jnp.abs(z) < 0.03
    safe = jnp.where(small, 1, jnp.minimum(z, 20))
    return jnp.where(small, 1 + z * (1 / 2 + z * (1 / 6 + z / 24)), (jnp.exp(safe) - 1) / safe)


def _log_ratio(x: Array) -> Array:
    """`log(1 + x) / x`, by a Pade form that is good to 1e-5 for gains up to 0.2 a trial."""
    x = jnp.clip(x, -0.9, 10)
    return (6 + 3 * x) / (6 + x * (6 + x))


def _integrate(
    local: Callable[[Array], _Local], adapter: Array, trials: Array, steps: int, p: Values
) -> tuple[Array, Array]:
    a, scale = p["learning_rate"], noise_scale(p)

    def step(state: tuple[Array, ...], steps_left: Array) -> tuple[tuple[Array, ...], None]:
        mean, var, remaining, span, rate_before, source_before = state
        u = local(mean)
        gain = a * u.g1

        # The variance finishes the step that the mean has just taken, knowing both its ends.
        rate = gain * (2 + gain) + a**2 * u.h2 / 2
        rate *= _log_ratio(rate)
        source = a**2 * jnp.maximum(u.h, 0)
        z = span * (rate + rate_before) / 2
        recent = 0.5 - z / (2 * jnp.sqrt(36 + z**2))
        added = span * (source_before + recent * (source - source_before)) * _log_ratio(2 * gain)
        var += (var * z + added) * _growth(z)

        # Steps are short where the mean moves fast, so each covers a like share of the way.
        drift = a * (u.g + u.g2 * var / 2)
        haste = (remaining * drift) ** 2 / ((adapter + p["bias"] + mean) ** 2 + scale**2)
        span = remaining / (1 + jnp.maximum(steps_left - 1, 0) * (1 + haste) ** 0.25)
        z = span * gain * _log_ratio(gain)
        move = drift * span * _log_ratio(gain) * _growth(z)
        bend = span * a * u.g2 * move / (2 * jnp.sqrt(9 + z**2))
        mean += move * (1 + bend / jnp.sqrt(1 + bend**2))
        return (mean, var, remaining - span, span, rate, source), None

    zero = jnp.zeros_like(adapter)
    start: tuple[Array, ...] = (zero, zero, trials, zero, zero, zero)
    (mean, var, *_), _ = jax.lax.scan(step, start, jnp.arange(steps, -1, -1, dtype=zero.dtype))
    return mean, var


def shift_moments(
    rule: Rule, exposures: Exposures, values: dict[str, Float[Array, " set"]]
) -> Shifts:
    """The shift's distribution after each exposure."""
    steps = round(12 * (exposures.longest / 250) ** 0.5)
    limits = jax.vmap(reach, (None, 0))(exposures.adapter, values)

    def tabulate(limit: Array, p: Values) -> Array:
        edges = panel_edges(rule, limit, _breaks(rule, p), p)
        return smooth(lambda m: rule(m, 0.0, p), edges, p)

    tables = None if rule.reads_shift else jax.vmap(tabulate)(limits, values)

    def one(adapter: Array, trials: Array, index: Array) -> tuple[Array, Array]:
        p, limit, table = of_set((values, limits, tables), index)
        if table is None:
            local = _from_quadrature(rule, limit, adapter, p)
        else:
            local = _from_table(table, adapter, p)
        return _integrate(local, adapter, trials, steps, p)

    mean, var = jax.vmap(one)(exposures.adapter, exposures.trials, exposures.set)
    return Shifts.from_variance(mean, var)
