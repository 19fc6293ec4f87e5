"""A population of units tuned to SOA, whose gains fall near the adapter (Roach et al. 2011).

Spike counts are Poisson. The decoder maximises their likelihood, not knowing of the adaptation.
It needs only the total count `n` and the count-weighted mean of the preferred SOAs, which is
nearly normal given `n`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrecal._observer.noise import Values
from jaxrecal._observer.responses import Three

UNITS = 29
_COUNTS = 20


def _in_front(values: np.ndarray, like: Array) -> np.ndarray:
    return values.astype(like.dtype).reshape(-1, *[1] * like.ndim)


def preferred(p: Values, like: Array) -> Array:
    """Each unit's preferred SOA, along a new axis in front of those of `like`."""
    return p["span"] * _in_front(np.linspace(-1, 1, UNITS), like)


def tuning(soa: Array, x: Array, p: Values) -> Array:
    """The unadapted response of the units that prefer `x`."""
    return jnp.exp((soa - x) ** 2 * (-0.5 / p["width"] ** 2))


def gain(adapter: Array, x: Array, p: Values) -> Array:
    """What is left of those units' response after exposure."""
    return 1 - p["exposed"] * p["depth"] * jnp.exp(-(((adapter - x) / p["reach"]) ** 2) / 2)


def _counts(mean: Array) -> tuple[Array, Array]:
    """Nodes and weights for a sum over the Poisson counts from 1 up.

    They are the whole numbers while few matter, and then evenly spaced over the bulk.
    """
    reach = 4.2 * jnp.sqrt(mean)
    first = jnp.maximum(mean - reach, 1)
    stride = jnp.maximum((mean + reach + 4 - first) / _COUNTS, 1)
    n = first - 0.5 + stride * _in_front(np.arange(_COUNTS) + 0.5, mean)
    stirling = 1 / (12 * n + 2 / (5 * n + 53 / (42 * n)))
    weights = jnp.exp(n * jnp.log(mean / n) + n - mean - stirling) * jax.lax.rsqrt(n)
    return n, weights * (-jnp.expm1(-mean) / weights.sum(0))


def answers(p: Values, adapter_soa: Array, soa: Array) -> Three:
    """The chances that the estimate is below `-criterion`, between, and above `criterion`."""
    x, c = preferred(p, soa), p["criterion"]
    scale = p["spikes"] / p["noise_factor"] ** 2 / tuning(0 * c, x, p).sum(0)
    rates = gain(adapter_soa + p["bias"], x, p) * tuning(soa + p["bias"], x, p) + 1e-12
    total = rates.sum(0)
    mean = jnp.sum(rates * x, axis=0) / total
    variance = jnp.sum(rates * (x - mean) ** 2, axis=0) / total
    n, weights = _counts(scale * total)
    # The population is symmetric, so the decoder's correction at -c is minus that at c.
    edge = c + scale * jnp.sum((x - c) * tuning(c, x, p), axis=0) / n
    precision, silent = jnp.sqrt(n / (2 * variance + 1e-6)), jnp.exp(-scale * total) / 2
    below, above = (
        silent + jnp.sum(weights * jax.lax.erfc((edge + side * mean) * precision), axis=0) / 2
        for side in (1, -1)
    )
    return below, jnp.maximum(1 - below - above, 0), above
