"""The `moments` engine: the shift's mean and sd after exposure, without sampling.

With `a` the learning rate and `g`, `h` the mean and variance of the update over the noise, as
functions of the shift, each trial does

    mean' = mean + a * (g + g'' var / 2)
    var'  = var * (1 + a g')^2 + a^2 * (h + h'' var / 2)

The recursion is crossed in a few steps of many trials each. A step is exact where `g` is linear,
however many trials it spans, so long exposures cannot make it unstable.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxrecal._likelihood.packed import Exposures, Shifts, of_sets
from jaxrecal._likelihood.quadrature import (
    leading,
    noise_nodes,
    noise_scale,
    panel_edges,
    reach,
    smoothed,
    tabulate,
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


_Field = Callable[[Array], _Local]


def _of_measurement(rule: Rule, exposures: Exposures, values: Values) -> _Field:
    """For an update of the measurement alone, one table serves every session and every step."""

    def functions(m: Array) -> list[Array]:
        return [u := rule(m, 0.0, values), u**2]

    edges = panel_edges(rule, reach(exposures.adapter, values), _breaks(rule, values), values)
    table, p = tabulate(functions, edges, values), of_sets(values, exposures.set)
    start = exposures.adapter[:, None] + p["bias"]

    def local(shift: Array) -> _Local:
        (g, square), slopes, curvatures = smoothed(table, exposures.set, start + shift, p)
        # The h'' term is of the order of a^2, against a for the pull toward the mean.
        return _Local(g, slopes[0], curvatures[0], square - g**2, jnp.zeros_like(shift))

    return local


def _linear(rule: Rule, exposures: Exposures, values: Values) -> _Field:
    """For `u = offset + gain * shift`, five expectations at the adapter give g and h everywhere."""

    def functions(raw: Array) -> list[Array]:
        offset, gain = jax.jvp(
            lambda s: rule(raw + values["bias"] + s, s, values), (0 * raw,), (1 + 0 * raw,)
        )
        return [offset, gain, offset**2, offset * gain, gain**2]

    p = of_sets(values, exposures.set)
    table = tabulate(
        functions, panel_edges(rule, reach(exposures.adapter, values), [], values), values
    )
    adapter = exposures.adapter[:, None] + 0 * p["bias"]
    g0, g1, *products = smoothed(table, exposures.set, adapter, p).value
    h0, h1, h2 = products[0] - g0**2, 2 * (products[1] - g0 * g1), 2 * (products[2] - g1**2)
    return lambda s: _Local(g0 + g1 * s, g1, jnp.zeros_like(s), h0 + s * (h1 + s * h2 / 2), h2)


def _general(rule: Rule, exposures: Exposures, values: Values) -> _Field:
    """Any other update is integrated afresh at each step, at three nearby shifts."""
    p, adapter = of_sets(values, exposures.set), exposures.adapter[:, None]
    step, limit = 0.1 * noise_scale(p), reach(exposures.adapter, p)

    def local(centre: Array) -> _Local:
        shift = centre + step * leading([-1, 0, 1], centre)
        offset = p["bias"] + shift
        breaks = [adapter - 4 * p["tau_v"], adapter, adapter + 4 * p["tau_a"]]
        breaks += [point - offset for point in _breaks(rule, p)]
        nodes, weights = noise_nodes(panel_edges(rule, limit[None], breaks, p), adapter, p)
        u = rule(nodes + offset, shift, p)
        g = jnp.sum(weights * u, axis=(0, 1))
        h = jnp.sum(weights * u**2, axis=(0, 1)) - g**2
        g2, h2 = ((v[2] - 2 * v[1] + v[0]) / step**2 for v in (g, h))
        return _Local(g[1], (g[2] - g[0]) / (2 * step), g2, h[1], h2)

    return local


def _growth(z: Array) -> Array:
    """`(exp(z) - 1) / z`."""
    small = jnp.abs(z) < 0.03
    safe = jnp.where(small, 1, jnp.minimum(z, 20))
    return jnp.where(small, 1 + z * (1 / 2 + z * (1 / 6 + z / 24)), (jnp.exp(safe) - 1) / safe)


def _log_ratio(x: Array) -> Array:
    """`log(1 + x) / x`, by a Pade form that is good to 1e-5 for gains up to 0.2 a trial."""
    x = jnp.clip(x, -0.9, 10)
    return (6 + 3 * x) / (6 + x * (6 + x))


def shift_moments(
    rule: Rule, exposures: Exposures, values: Mapping[str, Float[Array, "set batch"]]
) -> Shifts:
    """The shift's distribution after each exposure."""
    form = _linear if rule.linear else _general if rule.reads_shift else _of_measurement
    field = form(rule, exposures, values)
    p, adapter = of_sets(values, exposures.set), exposures.adapter[:, None]
    a, scale = p["learning_rate"], noise_scale(p)

    def step(state: tuple[Array, ...], steps_left: Array) -> tuple[tuple[Array, ...], None]:
        mean, var, remaining, span, rate_before, source_before = state
        u = field(mean)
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

    zero = jnp.zeros_like(adapter + a)
    start: tuple[Array, ...] = (zero, zero, zero + exposures.trials[:, None], zero, zero, zero)
    steps = round(12 * (exposures.longest / 250) ** 0.5)
    (mean, var, *_), _ = jax.lax.scan(
        jax.checkpoint(step, prevent_cse=False), start, jnp.arange(steps, -1, -1, dtype=zero.dtype)
    )
    return Shifts.from_variance(mean, var)
