"""The causal-inference percept, in closed form."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrecal._observer.noise import Values

# Beyond this log odds the weight is 0 or 1 to rounding, and float32 gradients would overflow.
_MAX_LOG_ODDS = 35.0


def _exact_erfcx(y: float) -> float:
    """In plain Python, which spares every process the import of SciPy."""
    if y < 20:
        return math.exp(y * y) * math.erfc(y)
    series = sum(math.prod(range(1, 2 * k, 2)) / (-2 * y * y) ** k for k in range(8))
    return series / (y * math.sqrt(math.pi))


# erfcx(y) = exp(y^2) erfc(y) is a polynomial in x = 6/(3 + y) - 1, times (x + 1)/2. Unlike the
# library's erfc it needs no exponential and no branch, which is most of the percept's cost.
_ERFCX = np.polynomial.chebyshev.cheb2poly(
    np.polynomial.chebyshev.chebinterpolate(
        np.vectorize(lambda x: _exact_erfcx(6 / (x + 1) - 3) * 2 / (x + 1)), 13
    )
)


def _horner(coefficients: np.ndarray, x: Array) -> Array:
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1].tolist():
        total = total * x + coefficient
    return total


@jax.custom_jvp
def _polynomial(x: Array) -> Array:
    return _horner(_ERFCX, x)


# Differentiating Horner's scheme would keep each of its partial sums.
_polynomial.defjvps(lambda dx, _, x: dx * _horner(np.polynomial.polynomial.polyder(_ERFCX), x))


@jax.jit
def _erfcx(y: Array) -> Array:
    """The scaled complementary error function for `y >= 0`, to about 1e-9 relative."""
    t = 3 / (3 + y)
    return _polynomial(2 * t - 1) * t


def _one_cause(m: Array, sigma: Array, p: Values) -> tuple[Array, Array, Array]:
    """The posterior mode under a N(0, sigma^2) prior, and the evidence as `exp(log) * factor`.

    The exponent is the joint density's at the mode, so no large terms cancel. A factor common to
    both priors is left out.
    """
    positive = m > 0
    size = jnp.where(positive, m, -m) * (1 / sigma)
    near = jnp.where(positive, sigma / p["tau_a"], sigma / p["tau_v"])
    far = jnp.where(positive, sigma / p["tau_v"], sigma / p["tau_a"])
    saturated = size > near
    excess = jnp.where(saturated, size - near, 0)
    mode = jnp.where(saturated, jnp.where(positive, near, -near) * sigma, m)
    exponent = -(jnp.where(saturated, near, size) ** 2) / 2 - excess * near
    own = _erfcx(jnp.where(saturated, excess, near - size) * 0.5**0.5)
    other = _erfcx((far + size) * 0.5**0.5)
    factor = jnp.where(saturated, 2 + jnp.exp(-(excess**2) / 2) * (other - own), own + other)
    return mode, exponent, factor


def _infer(m: Array, p: Values) -> tuple[Array, Array]:
    common, log_common, factor_common = _one_cause(m, p["sigma_common"], p)
    separate, log_separate, factor_separate = _one_cause(m, p["sigma_separate"], p)
    log_odds = jnp.clip(log_common - log_separate, -_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    one = p["p_common"] * factor_common * jnp.exp(log_odds)
    weight = one / (one + (1 - p["p_common"]) * factor_separate)
    return weight, separate + weight * (common - separate)


def common_cause_probability(m: Array, p: Values) -> Array:
    """`w(m)`: the posterior probability that the flash and the sound have one cause."""
    return _infer(m, p)[0]


def causal_percept(m: Array, p: Values) -> Array:
    """The perceived SOA: `w * mode_common + (1 - w) * mode_separate`. It rises with `m`."""
    return _infer(m, p)[1]


def percept_kinks(p: Values) -> list[Array]:
    """The measurements at which a posterior mode saturates."""
    variances = (p["sigma_common"] ** 2, p["sigma_separate"] ** 2)
    return [v / tau for v in variances for tau in (p["tau_a"], -p["tau_v"])]
