"""The answers of a person who is the same in every session, integrated over each shift."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from jaxtyping import Float

from jaxrecal._likelihood.packed import Cells, Shifts, Stacked, in_float32
from jaxrecal._observer.responses import Curve, as_columns

_HERMITE_NODES, _HERMITE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)
_BINS = 100


def _blocks(
    curve: Curve, cells: Cells, test: Stacked, shift: Float[Array, "block node batch"]
) -> Float[Array, "block node batch"]:
    """Each block's relative log likelihood at each shift."""
    p = {name: value[:, None, None, :] for name, value in (test.named() | cells.heads()).items()}
    task, soa = cells.task[:, None, :, None], cells.soa[:, None, :, None]
    probabilities = as_columns(curve(soa + shift[:, :, None], p), task, p)
    return cells.log_terms(probabilities, (slice(None), None)).sum(axis=2)


def _binned_blocks(
    curve: Curve, cells: Cells, test: Stacked, shifts: Any
) -> Float[Array, " block"]:
    """As `_shifted_blocks` for one parameter vector, on the paper's bins around the simulated runs.

    A batch of simulations is short, so the bins take its place on the last axis.
    """
    test, (mean, sd, extremes) = jax.tree.map(lambda x: x[..., None], (test, shifts))
    least, greatest = ((x - mean) / jnp.maximum(sd, 1e-6) for x in extremes)
    z = least + (greatest - least) * np.linspace(-1, 2, _BINS, dtype=mean.dtype)
    at_bins = _blocks(curve, cells, test, (mean + sd * z)[:, None])[:, 0]
    return logsumexp(at_bins - z**2 / 2, axis=1) - logsumexp(-(z**2) / 2, axis=1)


def _shifted_blocks(curve: Curve, cells: Cells, test: Stacked, shifts: Shifts) -> Array:
    """Each block's `log E[P(block | shift)]` over the normal shift, in units `z` of its sd."""
    mean, sd = shifts.mean[:, None], shifts.sd[:, None]

    def nodes(values: Any) -> np.ndarray:
        return np.asarray(values, mean.dtype)[:, None]

    def log_joint(z: Any) -> Array:
        return _blocks(curve, cells, test, mean + sd * z) - z**2 / 2

    # A parabola through three points finds the integrand, however far out the data put it.
    # Gauss-Hermite nodes are then laid there.
    left, middle, right = jnp.split(log_joint(nodes([-1.5, 0, 1.5])), 3, axis=1)
    precision = jnp.maximum((2 * middle - left - right) / 1.5**2, 0.5)
    z = (right - left) / 3 / precision + nodes(_HERMITE_NODES) * jax.lax.rsqrt(precision)
    log_weights = nodes(np.log(_HERMITE_WEIGHTS / _HERMITE_WEIGHTS.sum()) + _HERMITE_NODES**2 / 2)
    return logsumexp(log_joint(z) + log_weights, axis=1) - jnp.log(precision[:, 0]) / 2


@partial(jax.jit, static_argnums=0)
def steady_answers(
    curve: Curve, tests: tuple[Cells, ...], values: tuple[Stacked, ...], shifts: Shifts | None
) -> Float[Array, " batch"]:
    """Stage three, for the blocks without a shift and those with one."""
    still, shifted = tests
    with jax.numpy_rank_promotion("allow"):
        total = _blocks(curve, still, values[0], jnp.zeros((1, 1, 1), still.soa.dtype)).sum((0, 1))
        if shifts is None:
            return total
        if shifts.extremes is None:
            return total + _shifted_blocks(curve, shifted, values[1], shifts).sum(0)
        # The simulation is in float32, so its hundred bins need no more.
        binned = jax.vmap(partial(_binned_blocks, curve, in_float32(shifted)), -1)
        return total + binned(*in_float32((values[1], shifts))).sum(1)
