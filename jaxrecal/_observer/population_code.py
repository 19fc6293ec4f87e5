"""A population of units tuned to SOA, whose gains fall near the adapter (Roach et al. 2011).

Spike counts are Poisson. The decoder maximises their likelihood, not knowing of the adaptation.
It needs only the total count `n` and the count-weighted mean of the preferred SOAs, which is
nearly normal given `n`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrecal._observer.noise import Values
from jaxrecal._observer.responses import Three

UNITS = 29
_PLACES = np.linspace(-1, 1, UNITS)
_COUNTS = 20


def preferred(p: Values, like: Array) -> Array:
    """Each unit's preferred SOA, along a new axis in front of those of `like`."""
    return p["span"] * _PLACES.astype(like.dtype).reshape(-1, *[1] * like.ndim)


def tuning(soa: Array, x: Array, p: Values) -> Array:
    """The unadapted response of the units that prefer `x`."""
    return jnp.exp((soa - x) ** 2 * (-0.5 / p["width"] ** 2))


def gain(adapter: Array, x: Array, p: Values) -> Array:
    """What is left of those units' response after exposure."""
    return 1 - p["exposed"] * p["depth"] * jnp.exp(-(((adapter - x) / p["reach"]) ** 2) / 2)


def _summed(terms: Callable[[Array], tuple[Array, ...]], nodes: np.ndarray, like: Array) -> Any:
    """The sums of `terms` over the nodes. XLA's own reductions over a first axis are far slower."""

    def add(sums: Any, node: Any) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, sums, terms(node)), None

    nodes = nodes.astype(like.dtype)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(terms, nodes[0]))
    return jax.lax.scan(add, zeros, nodes)[0]


def _poisson(node: Array, mean: Array) -> tuple[Array, Array]:
    """A count from 1 up, and its weight up to a factor.

    The counts are the whole numbers while few matter, and then evenly spaced over the bulk.
    """
    reach = 4.2 * jnp.sqrt(mean)
    first = jnp.maximum(mean - reach, 1)
    n = first - 0.5 + jnp.maximum((mean + reach + 4 - first) / _COUNTS, 1) * node
    stirling = 1 / (12 * n + 2 / (5 * n + 53 / (42 * n)))
    return n, jnp.exp(n * jnp.log(mean / n) + n - mean - stirling) * jax.lax.rsqrt(n)


def answers(p: Values, adapter_soa: Array, soa: Array) -> Three:
    """The chances that the estimate is below `-criterion`, between, and above `criterion`."""
    c, seen = p["criterion"], soa + p["bias"]
    near = jnp.clip(seen, -p["span"], p["span"])  # Moments about this keep their digits.

    def of_unit(place: Array) -> tuple[Array, ...]:
        x = p["span"] * place
        rate = gain(adapter_soa + p["bias"], x, p) * tuning(seen, x, p) + 1e-12
        moments = rate, rate * (x - near), rate * (x - near) ** 2
        return *moments, tuning(0 * c, x, p), (x - c) * tuning(c, x, p)

    total, first, second, at_rest, pull = _summed(of_unit, _PLACES, soa)
    scale = p["spikes"] / p["noise_factor"] ** 2 / at_rest
    mean, variance = near + first / total, jnp.maximum(second / total - (first / total) ** 2, 0)
    spikes, sharpness = scale * total, jax.lax.rsqrt(2 * variance + 1e-6)

    def of_count(node: Array) -> tuple[Array, ...]:
        n, weight = _poisson(node, spikes)
        # The population is symmetric, so the decoder's correction at -c is minus that at c.
        edge, precision = c + scale * pull / n, jnp.sqrt(n) * sharpness
        return weight, *(weight * jax.lax.erfc((edge + x) * precision) for x in (mean, -mean))

    weights, *tails = _summed(of_count, np.arange(_COUNTS) + 0.5, soa)
    below, above = ((jnp.exp(-spikes) - jnp.expm1(-spikes) * x / weights) / 2 for x in tails)
    return below, jnp.maximum(1 - below - above, 0), above
