"""Independent spline-trapezoid priors, and the logit map to unbounded space.

`bounds` unpacks into lower, plausible lower, plausible upper and upper: numbers, or arrays with
one entry per parameter. The functions compute in the library of their argument, NumPy or JAX, so a
fit compiles nothing for its prior.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float


def log_density(bounds: Any, x: Any) -> Any:
    """The log prior: flat, and falling as `3z^2 - 2z^3` to zero at the hard bounds."""
    lower, low, high, upper = bounds
    xp = x.__array_namespace__()
    z = xp.minimum(xp.minimum((x - lower) / (low - lower), (upper - x) / (upper - high)), 1)
    safe = xp.where(z > 0, z, 1)
    height = 2 / (upper - lower + high - low)
    return xp.where(z > 0, xp.log(safe**2 * (3 - 2 * safe) * height), -xp.inf)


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


def to_unbounded(bounds: Any, x: Any) -> Any:
    """The logit of the place between the hard bounds."""
    return x.__array_namespace__().log((x - bounds[0]) / (bounds[3] - x))


def _log_sigmoid(z: Any) -> Any:
    xp = z.__array_namespace__()
    return -xp.logaddexp(0, -z)


def from_unbounded(bounds: Any, z: Any) -> Any:
    """The inverse of `to_unbounded`."""
    return bounds[0] + (bounds[3] - bounds[0]) * z.__array_namespace__().exp(_log_sigmoid(z))


def log_jacobian(bounds: Any, z: Any) -> Any:
    """The log derivative of `from_unbounded`."""
    return z.__array_namespace__().log(bounds[3] - bounds[0]) + 2 * _log_sigmoid(z) - z


@dataclass(frozen=True, eq=False)
class Prior:
    """The prior over a problem's free parameters, for rows of NumPy values.

    Attributes:
        names: The parameters' labels.
        bounds: The four bounds of each.
        kin: Parameters with the same entry here start from one value, as a fit nearly has them.
    """

    names: tuple[str, ...]
    bounds: Float[np.ndarray, "parameter 4"]
    kin: tuple[str, ...] = ()

    def log_density(self, x: np.ndarray) -> np.ndarray:
        """The log prior of each row."""
        return log_density(self.bounds.T, x).sum(-1)

    def to_unbounded(self, x: np.ndarray) -> np.ndarray:
        """Each parameter's logit."""
        return to_unbounded(self.bounds.T, x)

    def from_unbounded(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameters, and each one's log Jacobian."""
        return from_unbounded(self.bounds.T, z), log_jacobian(self.bounds.T, z)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Stratified rows from the prior, by its distribution function on a grid."""
        grid = np.linspace(self.bounds[:, 0], self.bounds[:, 3], 1025)
        mass = np.exp(log_density(self.bounds.T, (grid[1:] + grid[:-1]) / 2)).cumsum(0)
        shares = (np.arange(count) + 0.5) / count
        each = zip(mass.T, grid[1:].T, strict=True)
        return rng.permuted([np.interp(shares, m / m[-1], x) for m, x in each], axis=1).T

    def scatter(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Rows to start from: plausible ones, and some from far into the ramps."""
        lower, low, high, upper = self.bounds.T
        _, shared = np.unique(self.kin or self.names, return_inverse=True)
        depth = 0.8 * rng.random((count, 1)) ** 2
        least, greatest = low - depth * (low - lower), high + depth * (upper - high)
        return least + (greatest - least) * rng.random((count, len(shared)))[:, shared]
