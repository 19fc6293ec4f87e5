"""Independent spline-trapezoid priors, and the logit map to unbounded space. Pure JAX.

`bounds` unpacks into lower, plausible lower, plausible upper and upper: numbers, or arrays with
one entry per parameter.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float


def log_density(bounds: Any, x: Array) -> Array:
    """The log prior: flat, and falling as `3z^2 - 2z^3` to zero at the hard bounds."""
    lower, low, high, upper = bounds
    z = jnp.minimum(jnp.minimum((x - lower) / (low - lower), (upper - x) / (upper - high)), 1)
    safe = jnp.where(z > 0, z, 1)
    height = 2 / (upper - lower + high - low)
    return jnp.where(z > 0, jnp.log(safe**2 * (3 - 2 * safe) * height), -jnp.inf)


@partial(jax.jit, static_argnums=2)
def sample(
    rows: Float[Array, "parameter 4"], key: Array, size: int
) -> Float[Array, "size parameter"]:
    """Exact draws.

    A ramp or the plateau is chosen by its area. The depth into a ramp is a uniform share of a
    Beta(3, 2) variate, which is the third in order of four uniforms.
    """
    lower, low, high, upper = rows.T[:, None, :]
    part, place, *four = jax.random.uniform(key, (6, size, len(rows)), rows.dtype)
    depth = jnp.sort(jnp.stack(four), axis=0)[2] * place
    part *= upper - lower + high - low
    ramps = [part < low - lower, part < low - lower + upper - high]
    choices = [low - depth * (low - lower), high + depth * (upper - high)]
    return jnp.select(ramps, choices, low + place * (high - low))


def standard_deviation(rows: np.ndarray) -> np.ndarray:
    """Each prior's sd. A ramp of width 1 has area 1/2, and moments 3/20 and 1/15 about its top."""
    lower, low, high, upper = (rows - rows[:, 1:2]).T
    rise, fall = low - lower, upper - high
    area = high + (rise + fall) / 2
    first = high**2 / 2 + fall * (high / 2 + 0.15 * fall) - 0.15 * rise**2
    second = high**3 / 3 + fall * (high**2 / 2 + 0.3 * high * fall + fall**2 / 15) + rise**3 / 15
    return np.sqrt(second / area - (first / area) ** 2)


def to_unbounded(bounds: Any, x: Array) -> Array:
    """The logit of the place between the hard bounds."""
    return jnp.log((x - bounds[0]) / (bounds[3] - x))


def from_unbounded(bounds: Any, z: Array) -> Array:
    """The inverse of `to_unbounded`."""
    return bounds[0] + (bounds[3] - bounds[0]) * jax.nn.sigmoid(z)


def log_jacobian(bounds: Any, z: Array) -> Array:
    """The log derivative of `from_unbounded`."""
    return jnp.log(bounds[3] - bounds[0]) + 2 * jax.nn.log_sigmoid(z) - z
