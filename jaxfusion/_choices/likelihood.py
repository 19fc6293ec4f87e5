"""The chance of a choice.

    z = SUM_t (1 - leak)^(T - t) e_t
    P(right) = lapse/2 + (1 - lapse) * sigmoid(gain * z + bias)

Every curve of decay is a mixture of a few fixed curves: 27 serve for 500 steps, to six digits.
So a trial is summed once with each of those, and the likelihood's cost hardly grows with its steps.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from scipy.special import expit

from _inference.calls import rows_per_piece
from _inference.problem import Problem

from .parameters import NAMES, RATES, Parameters, rate_of


@lru_cache(maxsize=8)
def decay_basis(steps: int) -> Float[np.ndarray, "age curve"]:
    """Orthonormal curves that span `(1 - leak)^age` for every leak within the limits."""
    scaled = np.linspace(np.arcsinh(RATES[0]), np.arcsinh(RATES[1] * steps), 120)
    curves = np.exp(-np.outer(np.arange(steps), rate_of(scaled, steps)))
    basis, sizes, _ = np.linalg.svd(curves / np.linalg.norm(curves, axis=0), full_matrices=False)
    return basis[:, sizes > 3e-7]


class Arrays(NamedTuple):
    """A subject's data as the kernel takes them.

    Attributes:
        sums: Each trial's evidence under each curve, and then a 1 for the bias; times -1 where
            the choice was left. Trials that only fill up the array have zeros, and add nothing.
        place, fixed: `free @ place + fixed` is all four parameters, on their scales.
    """

    sums: Float[Array, "curve+1 trial"]
    basis: Float[Array, "age curve"]
    place: Float[Array, "4 4"]
    fixed: Float[Array, " 4"]


@jax.jit
@jax.default_matmul_precision("highest")
def log_likelihood(data: Arrays, rows: Float[Array, "batch 4"], _: None) -> Float[Array, " batch"]:
    """Relative to that of tossing a coin, which keeps the sum small."""
    log_gain, bias, lapse, leak = (rows @ data.place + data.fixed[None]).T[..., None]
    steps = len(data.basis)
    decay = jnp.exp(log_gain - rate_of(leak, steps) * jnp.arange(steps)[None])
    drive = jnp.hstack([decay @ data.basis, bias]) @ data.sums
    return jnp.log(lapse + 2 * (1 - lapse) / (1 + jnp.exp(-jnp.maximum(drive, -80)))).sum(axis=1)


def make_problem(
    evidence: Float[np.ndarray, "trial age"], right: Bool[np.ndarray, " trial"], given: Parameters
) -> Problem:
    """The posterior of the free parameters. Subjects with about as many trials share its code."""
    trials, steps = evidence.shape
    basis, unit = decay_basis(steps), max(256, 1 << max(trials.bit_length() - 3, 0))
    sums = np.zeros((basis.shape[1] + 1, trials + -trials % unit))
    sums[:-1, :trials], sums[-1, :trials] = (evidence @ basis.astype(np.float32)).T, 1
    sums[:, :trials] *= np.where(right, 1, -1)
    place = np.zeros((4, 4))
    place[np.arange(len(given.free)), [NAMES.index(name) for name in given.free]] = 1
    return Problem(
        log_likelihood,
        Arrays._make((sums, basis, place, given.scaled(given.fixed))),
        given.prior,
        trials,
        constant=-trials * np.log(2),
        width=4,
        piece=rows_per_piece(sums.shape[1]),
    )


class Predicted(NamedTuple):
    """`gain * z + bias`, P(right), and P's derivatives by the drive and the scaled parameters."""

    drive: Float[np.ndarray, " trial"]
    right: Float[np.ndarray, " trial"]
    by_drive: Float[np.ndarray, " trial"]
    by_parameter: Float[np.ndarray, "trial 4"]


def predict(evidence: Float[np.ndarray, "trial age"], values: Mapping[str, float]) -> Predicted:
    """The model at one set of values, on the host. The leak's derivative is by its rate."""
    gain, bias, lapse, leak = (values[name] for name in NAMES)
    age = np.arange(evidence.shape[1])
    decay = gain * (1 - leak) ** age
    weighed, aged = (evidence @ np.stack([decay, age * decay], 1).astype(evidence.dtype)).T
    drive = weighed.astype(float) + bias
    sure = expit(drive)
    by_drive = (1 - lapse) * sure * (1 - sure)
    slopes = np.column_stack([by_drive * weighed, by_drive, 0.5 - sure, -by_drive * aged])
    return Predicted(
        drive, np.clip(lapse / 2 + (1 - lapse) * sure, 1e-12, 1 - 1e-12), by_drive, slopes
    )
