"""From a stimulus to an answer: decision bounds, psychometric curves, lapses and tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrecal._data.records import TASKS
from jaxrecal._observer.noise import Noise, Values, noise_density
from jaxrecal._observer.variation import State

Percept = Callable[[Array, Values], Array]
Two = tuple[Array, Array]
Three = tuple[Array, Array, Array]
Answers = Callable[[Values, Array, Array], Three]
"""`answers(p, adapter_soa, soa)`: auditory first, simultaneous and visual first, before lapses."""

# Stands for a bound that the percept never reaches. No measurement comes near it.
NEVER = 1e5
_BISECTIONS = 18


def rising_root(f: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The root of a rising elementwise function, by bisection and a last linear interpolation."""

    def halve(state: Array, share: Array) -> tuple[Array, None]:
        start, before, after = state
        middle = start + (high - low) * share
        value = f(middle)
        kept = (jnp.stack([start, before, value]), jnp.stack([middle, value, after]))
        return jnp.where(value[None] > 0, *kept), None

    shares = 0.5 ** np.arange(1, _BISECTIONS + 1, dtype=low.dtype)
    # An end that is never tried keeps a value of zero, which puts the root on it.
    start, before, after = jax.lax.scan(halve, jnp.stack([low, 0 * low, 0 * low]), shares)[0]
    return start + (high - low) * shares[-1] * -before / jnp.maximum(after - before, 1e-30)


def decision_bounds(percept: Percept | None, p: Values) -> tuple[Array, Array]:
    """The measurements `lo < hi` between which the answer is "simultaneous"."""
    criterion = p["criterion"]
    if percept is None:
        return -criterion, criterion
    sides = np.array([-1, 1], criterion.dtype).reshape(2, *[1] * criterion.ndim)

    def gap(log_size: Array) -> Array:
        return sides * percept(sides * jnp.expm1(log_size), p) - criterion

    def tangent(linear: Callable[[Array], Array], y: Array) -> Array:
        return y / jnp.maximum(linear(jnp.ones_like(y)), 1e-7)

    top = jnp.full((2, *criterion.shape), np.log1p(2 * NEVER), criterion.dtype)
    root = jax.lax.custom_root(gap, top, lambda f, x: rising_root(f, 0 * x, x), tangent)
    lo, hi = sides * jnp.minimum(jnp.expm1(root), NEVER)
    return lo, hi


def regions(errors: Two, tails: Two, whole: Any = 1) -> Three:
    """What lies below, between and above two errors, given what lies beyond each and in all."""
    (to_lo, to_hi), (tail_lo, tail_hi) = errors, tails
    below = jnp.where(to_lo > 0, whole - tail_lo, tail_lo)
    above = jnp.where(to_hi > 0, tail_hi, whole - tail_hi)
    between = jnp.where(
        to_lo > 0, tail_lo - tail_hi, jnp.where(to_hi > 0, whole - tail_hi, tail_hi) - tail_lo
    )
    return below, between, above


class Slope(NamedTuple):
    """The derivative of a chance in each part of a block's state, as `size * parts`."""

    size: Any
    parts: State


def slopes_at(errors: Two, densities: Two, p: Values) -> tuple[Slope, Slope]:
    """Those of the first and the last answer, given the error at each bound and its density."""
    return (
        Slope(-densities[0], State(1, -p["lo"], errors[0])),
        Slope(densities[1], State(1, -p["hi"], errors[1])),
    )


@dataclass(frozen=True)
class Bounded:
    """The curve of a noisy measurement that is compared with two bounds, `lo` and `hi`.

    `push` moves the bound on its side outward.
    """

    noise: Noise

    @property
    def names(self) -> tuple[str, ...]:
        """The values that it reads."""
        return ("bias", *self.noise.names, "lo", "hi", "push")

    def errors(
        self, soa: Array, p: Values, state: State | None = None
    ) -> tuple[Array, Array, Values]:
        """The errors that would put the measurement on each bound, and the block's values."""
        origin = p["bias"]
        if state:
            origin, window, noise = origin + state.offset, *map(jnp.exp, state[1:])
            factors = {"lo": window, "hi": window} | dict.fromkeys(self.noise.names, noise)
            p = {**p, **{name: p[name] * factor for name, factor in factors.items()}}
        lo, hi = p["lo"] + jnp.minimum(p["push"], 0), p["hi"] + jnp.maximum(p["push"], 0)
        return lo - origin - soa, hi - origin - soa, p

    def __call__(self, soa: Array, p: Values, state: State | None = None) -> Three:
        to_lo, to_hi, p = self.errors(soa, p, state)
        return regions((to_lo, to_hi), (self.noise.tail(to_lo, p), self.noise.tail(to_hi, p)))

    def slopes(self, soa: Array, p: Values, state: State) -> tuple[Slope, Slope]:
        """Those of the first and the last answer, for exponential noise."""
        to_lo, to_hi, p = self.errors(soa, p, state)
        return slopes_at((to_lo, to_hi), (noise_density(to_lo, p), noise_density(to_hi, p)), p)


@dataclass(frozen=True)
class Given:
    """A curve that is a model's own function of these parameters."""

    answers: Answers
    names: tuple[str, ...]

    def __call__(self, soa: Array, p: Values, state: State | None = None) -> Three:
        offset, log_window, log_noise = state or (0 * p["criterion"],) * 3
        criterion = p["criterion"] * jnp.exp(log_window)
        p = {**p, "criterion": criterion, "noise_factor": jnp.exp(log_noise)}
        soa = jnp.broadcast_arrays(soa + offset, *p.values())[0]
        below, between, above = self.answers(p, p["adapter_soa"], soa)
        return below, between, above

    def slopes(self, soa: Array, p: Values, state: State) -> tuple[Slope, Slope]:
        """Those of the first and the last answer."""

        def along(way: Any) -> Three:
            # `jax.linearize` would store every step of a loop in the answers.
            steps = tuple(jnp.full_like(x, size) for x, size in zip(state, way, strict=True))
            return jax.jvp(lambda *parts: self(soa, p, State(*parts)), tuple(state), steps)[1]

        found = jax.vmap(along)(np.eye(3, dtype=state.offset.dtype))
        below, _, above = (Slope(1, State(*parts)) for parts in found)
        return below, above


Curve = Bounded | Given


def as_columns(answers: Three, task: Any, p: Values) -> Three:
    """The probabilities of a cell's three count columns, in its task and with lapses."""
    below, between, above = answers
    order, simultaneity = task == TASKS.index("order"), task == TASKS.index("simultaneity")
    floor = p["lapse"] * jnp.where(order | simultaneity, 1 / 2, 1 / 3)
    guessed = p["guess"] * between
    first = below + jnp.where(simultaneity, above, jnp.where(order, between - guessed, 0))
    attend = 1 - p["lapse"]
    return (
        floor + attend * first,
        jnp.where(order, 0, floor + attend * between),
        jnp.where(simultaneity, 0, floor + attend * (above + jnp.where(order, guessed, 0))),
    )
