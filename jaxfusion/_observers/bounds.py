"""Decisions at a bound: the sequential probability ratio test, on any observer's belief."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Int8

from _multisensory.errors import InputError

from .._checks import is_traced
from .._symbols import within


class Decisions(NamedTuple):
    """What an observer answered at a bound, and when.

    Attributes:
        choice: -1, +1, or 0 if the target may be absent.
        steps: The reaction time: the number of steps seen, from 1.
        reached: Whether the bound was reached before the signals ran out.
    """

    choice: Int8[np.ndarray, " trial"]
    steps: Int[np.ndarray, " trial"]
    reached: Bool[np.ndarray, " trial"]


def checked_bounds(bounds: Iterable[Any], steps: int) -> Float[Array, "bound step"]:
    """Each bound at each step."""
    wanted = f"A bound must be log odds from 0 up: one number, or one for each of {steps:,} steps."
    try:
        rows = [
            jnp.broadcast_to(b, steps) if is_traced(b) else np.broadcast_to(np.float32(b), steps)
            for b in bounds
        ]
    except (TypeError, ValueError) as error:
        raise InputError(wanted) from error
    if not rows or not all(is_traced(row) or (row >= 0).all() for row in rows):
        raise InputError(wanted)
    return jnp.stack(rows)


def first_passage(
    logits: Float[Array, "trial step class"],
    bounds: Float[Array, "bound step"],
    lengths: Int[Array, " trial"] | None,
) -> tuple[Int[Array, "trial bound"], Bool[Array, "trial bound"]]:
    """The steps until the best class leads the next by each bound, and whether it ever does."""
    trials, steps, classes = logits.shape
    first, last = logits[..., 0], logits[..., -1]
    best, second = jnp.maximum(first, last), jnp.minimum(first, last)
    if classes == 3:
        best, second = jnp.maximum(best, logits[..., 1]), jnp.clip(logits[..., 1], second, best)
    ends = jnp.full(trials, steps) if lengths is None else jnp.minimum(lengths, steps)
    lead = jnp.where(within(ends, steps), best - second, -1)

    def passage(bound: Float[Array, " step"]) -> Int[Array, " trial"]:
        return jnp.where(lead >= bound[None], 1 + jnp.arange(steps)[None], steps + 1).min(axis=1)

    taken = jax.lax.map(passage, bounds).T
    return jnp.minimum(taken, ends[:, None]), taken <= steps
