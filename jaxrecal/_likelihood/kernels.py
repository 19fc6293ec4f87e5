"""The log likelihood in three compiled stages: parameter values, shifts, and answers.

The stages take a batch of parameter vectors. They are compiled apart, so models share what they
have in common, and predictions reuse what a fit has compiled.

After the first stage the batch is the last axis of every array, and parameters reach the other
axes by broadcasting. XLA vectorises a CPU loop along its last axis; `vmap` would leave the short
axes of sessions and nodes there, which is several times slower.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from jaxtyping import Float, Int

from jaxrecal._likelihood.moments import shift_moments
from jaxrecal._likelihood.monte_carlo import Draws, simulated_shifts
from jaxrecal._likelihood.packed import Cells, Exposures, Shifts, in_float32, of_sets
from jaxrecal._observer.noise import Noise, Values
from jaxrecal._observer.responses import Observer, decision_bounds, response_probabilities
from jaxrecal._observer.rules import Rule

_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_BINS = 100


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Wiring:
    """Where each parameter set finds its values, in the free parameters followed by `constants`."""

    constants: Float[Array, " constant"]
    in_tests: Int[Array, "name set"]
    in_exposures: Int[Array, "name set"]
    names: tuple[str, ...] = field(metadata={"static": True})

    def by_name(self, rows: Array) -> dict[str, Array]:
        """An array whose first axis is `names`, as a mapping; empty if it has no sets."""
        return dict(zip(self.names, rows, strict=True)) if rows.size else {}


class Packed(NamedTuple):
    """One participant's data as one model sees them."""

    wiring: Wiring
    still: Cells
    """Blocks with no shift: pre-tests, and every block of a descriptive model."""
    shifted: Cells
    exposures: Exposures


class Assigned(NamedTuple):
    """Each parameter set's values: for answering (with bounds `lo`, `hi`), and for exposure."""

    test: dict[str, Float[Array, "set *batch"]]
    exposure: dict[str, Float[Array, "set *batch"]]


def assign(
    observer: Observer,
    wiring: Wiring,
    free: Float[Array, " free"],
    bounds: tuple[Array, Array] | None = None,
) -> Assigned:
    """Map free parameters to every set's values. Fixed, tied and per-condition ones all go here."""
    pool = jnp.concatenate([free, wiring.constants])
    test, exposure = (wiring.by_name(pool[i]) for i in (wiring.in_tests, wiring.in_exposures))
    lo, hi = bounds or jax.vmap(partial(decision_bounds, observer))(test)
    needed = ("bias", "lapse", "guess", *observer.noise.names)
    return Assigned({name: test[name] for name in needed} | {"lo": lo, "hi": hi}, exposure)


def _blocks(
    noise: Noise, cells: Cells, test: Values, shift: Float[Array, "block node batch"]
) -> Float[Array, "block node batch"]:
    """Each block's relative log likelihood at each shift."""
    p = {name: value[:, None, None, :] for name, value in of_sets(test, cells.set).items()}
    task, soa, counts, scale = (x[..., None, :, None] for x in cells[1:])
    probabilities = response_probabilities(noise, soa + shift[:, :, None], task, p)
    terms = (
        counts[:, i] * jnp.log(jnp.maximum(probability * scale[:, i], 1e-30))
        for i, probability in enumerate(probabilities)
    )
    return jnp.sum(sum(terms), axis=2)


def _binned_blocks(noise: Noise, cells: Cells, test: Values, shifts: Any) -> Float[Array, " block"]:
    """As `_shifted_blocks` for one parameter vector, on the paper's bins around the simulated runs.

    A batch of simulations is short, so the bins take its place on the last axis.
    """
    test, (mean, sd, extremes) = jax.tree.map(lambda x: x[:, None], (test, shifts))
    least, greatest = ((x - mean) / jnp.maximum(sd, 1e-6) for x in extremes)
    z = least + (greatest - least) * np.linspace(-1, 2, _BINS, dtype=mean.dtype)
    at_bins = _blocks(noise, cells, test, (mean + sd * z)[:, None])[:, 0]
    return logsumexp(at_bins - z**2 / 2, axis=1) - logsumexp(-(z**2) / 2, axis=1)


def _shifted_blocks(noise: Noise, cells: Cells, test: Values, shifts: Shifts) -> Array:
    """Each block's `log E[P(block | shift)]` over the normal shift, in units `z` of its sd."""
    mean, sd = shifts.mean[:, None], shifts.sd[:, None]

    def nodes(values: Any) -> np.ndarray:
        return np.asarray(values, mean.dtype)[:, None]

    def log_joint(z: Any) -> Array:
        return _blocks(noise, cells, test, mean + sd * z) - z**2 / 2

    # A parabola through three points finds the integrand, however far out the data put it.
    # Gauss-Hermite nodes are then laid there.
    left, middle, right = jnp.split(log_joint(nodes([-1.5, 0, 1.5])), 3, axis=1)
    precision = jnp.maximum((2 * middle - left - right) / 1.5**2, 0.5)
    z = (right - left) / 3 / precision + nodes(_HERMITE_NODES) * jax.lax.rsqrt(precision)
    log_weights = nodes(np.log(_HERMITE_WEIGHTS / _HERMITE_WEIGHTS.sum()) + _HERMITE_NODES**2 / 2)
    return logsumexp(log_joint(z) + log_weights, axis=1) - jnp.log(precision[:, 0]) / 2


@partial(jax.jit, static_argnums=0)
def batch_assign(observer: Observer, wiring: Wiring, free: Float[Array, "batch free"]) -> Assigned:
    """Stage one."""
    return jax.vmap(partial(assign, observer, wiring), out_axes=-1)(free)


@partial(jax.jit, static_argnums=0)
def batch_shifts(rule: Rule, exposures: Exposures, values: Values, draws: Draws | None) -> Shifts:
    """Stage two: by `moments`, or by `monte-carlo` on `draws`, which the batch shares."""
    if draws is not None:
        return jax.vmap(partial(simulated_shifts, rule, exposures, draws), -1, -1)(dict(values))
    with jax.numpy_rank_promotion("allow"):
        return shift_moments(rule, exposures, values)


@partial(jax.jit, static_argnums=0)
def batch_answers(
    noise: Noise, still: Cells, shifted: Cells, test: Values, shifts: Shifts | None
) -> Float[Array, " batch"]:
    """Stage three: the log likelihood less that of the observed proportions."""
    with jax.numpy_rank_promotion("allow"):
        total = _blocks(noise, still, test, jnp.zeros((1, 1, 1), still.soa.dtype)).sum((0, 1))
        if shifts is None:
            return total
        if shifts.extremes is None:
            return total + _shifted_blocks(noise, shifted, test, shifts).sum(0)
        # The simulation is in float32, so its hundred bins need no more.
        binned = jax.vmap(partial(_binned_blocks, noise, in_float32(shifted)), -1)
        return total + binned(*in_float32((test, shifts))).sum(1)


def relative_log_likelihood(
    observer: Observer, packed: Packed, values: Assigned, draws: Draws | None
) -> Float[Array, " batch"]:
    """Stages two and three. Add the layout's `saturated` for the log likelihood."""
    shifts = None
    if observer.rule is not None and len(packed.exposures.adapter):
        shifts = batch_shifts(observer.rule, packed.exposures, values.exposure, draws)
    return batch_answers(observer.noise, packed.still, packed.shifted, values.test, shifts)
