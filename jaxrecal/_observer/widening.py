"""Adaptation that shifts nothing, and moves one decision bound outward.

Each function gives that move, in ms: negative for the lower bound and positive for the upper.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxrecal._observer.noise import Values

Push = Callable[[Array, Values], Array]
"""`push(expected, p)`, where `expected` is the adapter's expected measurement."""


def not_at_all(expected: Array, _: Values) -> Array:
    """The null model."""
    return jnp.zeros_like(expected)


def toward_the_adapter(expected: Array, p: Values) -> Array:
    """The bound on the adapter's side moves, by `widening` if the adapter is `reach` away."""
    distance = expected / p["reach"]
    return p["exposed"] * p["widening"] * distance * jnp.exp(1 - jnp.abs(distance))


def if_beyond(expected: Array, p: Values) -> Array:
    """A bound moves by `widening` if the adapter lies beyond it."""
    return jnp.where(jnp.abs(expected) > p["criterion"], jnp.sign(expected) * p["widening"], 0)
