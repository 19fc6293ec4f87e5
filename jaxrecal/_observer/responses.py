"""From a measurement to an answer: decision bounds and response probabilities."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrecal._data.records import TASKS
from jaxrecal._observer.noise import Noise, Values
from jaxrecal._observer.rules import Rule

Percept = Callable[[Array, Values], Array]

# Stands for a bound that the percept never reaches. No measurement comes near it.
NEVER = 1e5
_BISECTIONS = 18


@dataclass(frozen=True)
class Observer:
    """The part of a model that is compiled: everything but its parameters' values and priors.

    Attributes:
        noise: The measurement noise.
        rule: The update during exposure; `None` in a descriptive model.
        percept: What is compared with the criterion; `None` for the measurement itself.
        widens: The bound beyond which the adapter is expected moves outward by `widening`.
    """

    noise: Noise
    rule: Rule | None
    percept: Percept | None
    widens: bool

    @property
    def in_tests(self) -> "Observer":
        """Without the rule, so that models that answer alike share what is compiled for that."""
        return replace(self, rule=None)


def rising_root(f: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The root of a rising elementwise function, by bisection and a last linear interpolation."""

    def halve(i: Array, start: Array) -> Array:
        middle = start + (high - low) * jnp.exp2(-i.astype(start.dtype))
        return jnp.where(f(middle) > 0, start, middle)

    start = jax.lax.fori_loop(np.int32(1), np.int32(_BISECTIONS + 1), halve, low)
    width = (high - low) / 2**_BISECTIONS
    before, after = jax.vmap(lambda side: f(start + side * width))(np.arange(2, dtype=low.dtype))
    return start + width * jnp.clip(-before / jnp.maximum(after - before, 1e-30), 0, 1)


def _percept_bounds(percept: Percept, p: Values) -> tuple[Array, Array]:
    sides = jnp.array([-1, 1], p["criterion"].dtype)
    top = jnp.full_like(sides, jnp.log1p(2 * NEVER))

    def gap(log_size: Array) -> Array:
        return sides * percept(sides * jnp.expm1(log_size), p) - p["criterion"]

    def tangent(linear: Callable[[Array], Array], y: Array) -> Array:
        return y / jnp.maximum(linear(jnp.ones_like(y)), 1e-7)

    root = jax.lax.custom_root(gap, top, lambda f, x: rising_root(f, 0 * x, x), tangent)
    lo, hi = sides * jnp.minimum(jnp.expm1(root), NEVER)
    return lo, hi


def decision_bounds(observer: Observer, p: Values) -> tuple[Array, Array]:
    """The measurements `lo < hi` between which the answer is "simultaneous"."""
    if observer.percept is not None:
        return _percept_bounds(observer.percept, p)
    lo, hi = -p["criterion"], p["criterion"]
    if observer.widens:
        expected = p["adapter_soa"] + p["bias"] + observer.noise.mean(p)
        lo -= jnp.where(expected < lo, p["widening"], 0)
        hi += jnp.where(expected > hi, p["widening"], 0)
    return lo, hi


def response_probabilities(
    noise: Noise, soa: Array, task: Array, p: Values
) -> tuple[Array, Array, Array]:
    """The probabilities of a cell's three count columns, at an SOA that includes any shift.

    `p` holds the noise's parameters, `bias`, `lapse`, `guess` and the bounds `lo` and `hi`.
    """
    to_lo, to_hi = p["lo"] - p["bias"] - soa, p["hi"] - p["bias"] - soa
    tail_lo, tail_hi = noise.tail(to_lo, p), noise.tail(to_hi, p)
    below = jnp.where(to_lo > 0, 1 - tail_lo, tail_lo)
    above = jnp.where(to_hi > 0, tail_hi, 1 - tail_hi)
    between = jnp.where(
        to_lo > 0, tail_lo - tail_hi, jnp.where(to_hi > 0, 1 - tail_hi, tail_hi) - tail_lo
    )
    order, simultaneity = task == TASKS.index("order"), task == TASKS.index("simultaneity")
    floor = p["lapse"] * jnp.where(order | simultaneity, 1 / 2, 1 / 3)
    guessed = jnp.where(order, between, 0)
    first = below + jnp.where(simultaneity, above, (1 - p["guess"]) * guessed)
    attend = 1 - p["lapse"]
    return (
        floor + attend * first,
        jnp.where(order, 0, floor + attend * between),
        jnp.where(simultaneity, 0, floor + attend * (above + p["guess"] * guessed)),
    )
