"""Measurement noise: the measurement is `m = soa + bias + shift + e`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

Values = Mapping[str, Array]
"""An observer's parameters by name. `tau_a` and `tau_v` are equal in an `-independent` model."""


@dataclass(frozen=True)
class Noise:
    """A distribution of the measurement error `e`.

    Attributes:
        names: The parameters that it reads.
        tail: `P(error <= e)` for `e <= 0` and `P(error > e)` above, so both tails stay accurate.
        mean: The expected error.
    """

    names: tuple[str, ...]
    tail: Callable[[Array, Values], Array]
    mean: Callable[[Values], Array]


def reciprocals(p: Values) -> dict[str, Array]:
    """Those of the taus and their sum. A scan adds them to `p`, or XLA divides at each step."""
    if "1/total" in p:
        return dict(p)
    taus = {"tau_a": p["tau_a"], "tau_v": p["tau_v"], "total": p["tau_a"] + p["tau_v"]}
    return {f"1/{name}": 1 / value for name, value in taus.items()}


def decay_rate(e: Array, p: Values) -> Array:
    """One over the tau on this error's side. The density is the tail times that."""
    over = reciprocals(p)
    return jnp.where(e > 0, over["1/tau_a"], over["1/tau_v"])


def _decay(e: Array, p: Values) -> Array:
    over = reciprocals(p)
    return jnp.exp(e * jnp.where(e > 0, -over["1/tau_a"], over["1/tau_v"]))


def noise_density(e: Array, p: Values) -> Array:
    """The density, per ms, of `e = tau_a*E1 - tau_v*E2` with E1 and E2 standard exponentials."""
    return _decay(e, p) * reciprocals(p)["1/total"]


def _exponential_tail(e: Array, p: Values) -> Array:
    return noise_density(e, p) * jnp.where(e > 0, p["tau_a"], p["tau_v"])


def _gaussian_tail(e: Array, p: Values) -> Array:
    return jax.lax.erfc(jnp.where(e > 0, e, -e) / (2**0.5 * p["sigma"])) / 2


def noise_quantile(u: Array, p: Values) -> Array:
    """The double-exponential error at cumulative probability `u` in (0, 1)."""
    total = p["tau_a"] + p["tau_v"]
    early = u * total < p["tau_v"]
    tail = jnp.where(early, u * (total / p["tau_v"]), (1 - u) * (total / p["tau_a"]))
    return jnp.where(early, p["tau_v"], -p["tau_a"]) * jnp.log(tail)


def _exponential_mean(p: Values) -> Array:
    return p["tau_a"] - p["tau_v"]


def _gaussian_mean(p: Values) -> Array:
    return jnp.zeros_like(p["sigma"])


EXPONENTIAL = Noise(("tau_a", "tau_v"), _exponential_tail, _exponential_mean)
GAUSSIAN = Noise(("sigma",), _gaussian_tail, _gaussian_mean)
