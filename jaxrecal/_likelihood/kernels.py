"""The log likelihood in three compiled stages: parameter values, shifts, and answers.

The stages take a batch of parameter vectors. They are compiled apart, so models share what they
have in common, and predictions reuse what a fit has compiled.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from jax.typing import ArrayLike
from jaxtyping import Float, Int

from jaxrecal._likelihood.moments import shift_moments
from jaxrecal._likelihood.monte_carlo import simulated_shifts
from jaxrecal._likelihood.packed import Cells, Exposures, Shifts, of_set
from jaxrecal._observer.noise import Noise, Values
from jaxrecal._observer.responses import Observer, decision_bounds, response_probabilities
from jaxrecal._observer.rules import Rule

_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_BINS = 100


class Wiring(NamedTuple):
    """Where each parameter set finds its values, in the free parameters followed by `constants`."""

    constants: Float[Array, " constant"]
    test: dict[str, Int[Array, " set"]]
    exposure: dict[str, Int[Array, " set"]]


class Packed(NamedTuple):
    """One participant's data as one model sees them."""

    wiring: Wiring
    still: Cells
    """Blocks with no shift: pre-tests, and every block of a descriptive model."""
    shifted: Cells
    exposures: Exposures


class Assigned(NamedTuple):
    """Each parameter set's values: for answering (with bounds `lo`, `hi`), and for exposure."""

    test: dict[str, Float[Array, " set"]]
    exposure: dict[str, Float[Array, " set"]]


def assign(
    observer: Observer,
    wiring: Wiring,
    free: Float[Array, " free"],
    bounds: tuple[Array, Array] | None = None,
) -> Assigned:
    """Map free parameters to every set's values. Fixed, tied and per-condition ones all go here."""
    pool = jnp.concatenate([free, wiring.constants])
    test, exposure = jax.tree.map(lambda index: pool[index], (wiring.test, wiring.exposure))
    lo, hi = bounds or jax.vmap(partial(decision_bounds, observer))(test)
    needed = ("bias", "lapse", "guess", *observer.noise.names)
    return Assigned({name: test[name] for name in needed} | {"lo": lo, "hi": hi}, exposure)


def _block(noise: Noise, cells: Cells, p: Values, shift: Array) -> Array:
    probabilities = response_probabilities(noise, cells.soa + shift, cells.task, p)
    terms = (
        cells.counts[i] * jnp.log(jnp.maximum(probability * cells.scale[i], 1e-30))
        for i, probability in enumerate(probabilities)
    )
    return jnp.sum(sum(terms))


def _shifted_block(noise: Noise, cells: Cells, p: Values, shifts: Shifts) -> Array:
    """`log E[P(block | shift)]` over the normal shift, in units `z` of its sd."""
    dtype = shifts.mean.dtype
    at = jax.vmap(lambda z: _block(noise, cells, p, shifts.mean + shifts.sd * z))
    if shifts.extremes is not None:
        least, greatest = (
            (x - shifts.mean) / jnp.maximum(shifts.sd, 1e-6) for x in shifts.extremes
        )
        z = least + (greatest - least) * jnp.linspace(-1, 2, _BINS, dtype=dtype)
        return logsumexp(at(z) - z**2 / 2) - logsumexp(-(z**2) / 2)
    # A parabola through three points finds the integrand, however far out the data put it.
    # Gauss-Hermite nodes are then laid there.
    left, middle, right = at(jnp.array([-1.5, 0, 1.5], dtype))
    precision = jnp.maximum(1 + (2 * middle - left - right) / 1.5**2, 0.5)
    z = (right - left) / 3 / precision + _HERMITE_NODES.astype(dtype) * jax.lax.rsqrt(precision)
    log_weights = np.log(_HERMITE_WEIGHTS / _HERMITE_WEIGHTS.sum()) + _HERMITE_NODES**2 / 2
    return logsumexp(at(z) - z**2 / 2 + log_weights.astype(dtype)) - jnp.log(precision) / 2


def answers(
    noise: Noise, still: Cells, shifted: Cells, test: Values, shifts: Shifts | None
) -> Array:
    """The log likelihood less that of the observed proportions, for one parameter vector."""
    zero = jnp.zeros((), still.soa.dtype)
    total = jax.vmap(lambda c: _block(noise, c, of_set(test, c.set), zero))(still).sum()
    if shifts is None:
        return total
    terms = jax.vmap(lambda c, s: _shifted_block(noise, c, of_set(test, c.set), s))(shifted, shifts)
    return total + terms.sum()


@partial(jax.jit, static_argnums=0)
def batch_assign(observer: Observer, wiring: Wiring, free: Float[Array, "batch free"]) -> Assigned:
    """Stage one, for a batch."""
    return jax.vmap(partial(assign, observer, wiring))(free)


@partial(jax.jit, static_argnums=(0, 1))
def batch_shifts(
    rule: Rule, runs: int | None, exposures: Exposures, values: Values, key: ArrayLike | None
) -> Shifts:
    """Stage two, for a batch: by `moments`, or with `runs` by `monte-carlo` on shared draws.

    `key` may be a plain seed, which spares the host a call to make a key.
    """
    if runs is None or key is None:
        return jax.vmap(partial(shift_moments, rule, exposures))(dict(values))
    key = jnp.asarray(key)
    if key.shape == () and key.dtype == np.uint32:
        key = jax.random.key(key)
    return jax.vmap(lambda v: simulated_shifts(rule, runs, exposures, v, key))(dict(values))


@partial(jax.jit, static_argnums=0)
def batch_answers(
    noise: Noise, still: Cells, shifted: Cells, test: Values, shifts: Shifts | None
) -> Float[Array, " batch"]:
    """Stage three, for a batch."""
    return jax.vmap(partial(answers, noise, still, shifted))(test, shifts)


def relative_log_likelihood(
    observer: Observer, runs: int | None, packed: Packed, values: Assigned, key: ArrayLike | None
) -> Float[Array, " batch"]:
    """Stages two and three. Add the layout's `saturated` for the log likelihood."""
    shifts = None
    if observer.rule is not None and len(packed.exposures.adapter):
        shifts = batch_shifts(observer.rule, runs, packed.exposures, values.exposure, key)
    return batch_answers(observer.noise, packed.still, packed.shifted, values.test, shifts)
