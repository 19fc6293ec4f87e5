"""Checks of input that the host makes once, so that kernels can trust their arguments."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from _multisensory.errors import InputError

MAX_STEPS = 100_000
MAX_CHANNELS = 32
MAX_TRIALS = 1_000_000_000


def is_traced(values: Any) -> bool:
    """Whether any of `values` has no number yet, as under `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def _refuse_traced(name: str, values: Any) -> None:
    if is_traced(values):
        raise InputError(
            f"{name} cannot be traced. Of a task's settings only p_correct, p_incorrect, p_noise "
            "and a channel's numbers can, so pass this one as a static value."
        )


def nan_outside(values: Any, low: float, high: float) -> Any:
    """Traced values cannot be refused. A product passes the NaN on to gradients too."""
    return values * jnp.where((values >= low) & (values <= high), 1, jnp.nan)


def scalar(name: str, value: Any, *, low: float, high: float) -> Any:
    """`value` as an array, if it is one number from `low` to `high`. It may be traced."""
    if is_traced(value) and jnp.ndim(value) == 0:
        return nan_outside(value, low, high)
    number = isinstance(value, Real | np.ndarray | jax.Array) and getattr(value, "ndim", 0) == 0
    if not number or not low <= float(value) <= high:
        raise InputError(f"{name} must be one number from {low:g} to {high:g}, not {value!r}.")
    return np.asarray(value, np.float64)


def whole(name: str, value: object, *, low: int = 1, high: int) -> int:
    """`value` as an int, if it is a whole number from `low` to `high`."""
    _refuse_traced(name, value)
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def trial_lengths(lengths: Any, trials: int, *, high: int) -> Any:
    """`lengths` as a whole number of steps for each trial. Traced values are not checked."""
    array = jnp.asarray(lengths) if is_traced(lengths) else np.asarray(lengths)
    if array.shape not in ((), (trials,)):
        raise InputError(f"`lengths` must be one number, or one for each of {trials:,} trials.")
    if not jnp.issubdtype(array.dtype, jnp.integer):
        raise InputError(f"`lengths` must be whole numbers of steps, not {array.dtype} values.")
    if isinstance(array, np.ndarray):
        for extreme in (array.min(), array.max()):
            whole("A trial's length", int(extreme), high=high)
    return array.astype(np.int32) + np.zeros(trials, np.int32)


def probability(name: str, value: object) -> float:
    """`value` as a float, if it is one number from 0 to 1."""
    _refuse_traced(name, value)
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def probabilities(name: str, values: ArrayLike | Sequence[float]) -> Float[np.ndarray, "..."]:
    """`values` as a float64 array, if every one lies from 0 to 1."""
    _refuse_traced(name, values)
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only: {error}") from error
    wrong = ~((array >= 0) & (array <= 1))
    if wrong.any():
        raise InputError(f"{name} must lie from 0 to 1, but holds {array[wrong][0]:g}.")
    return array


def distribution(name: str, values: ArrayLike, *, axes: int = 1) -> Float[np.ndarray, "..."]:
    """`values` as a float64 array, if its last `axes` axes hold probabilities that add up to 1."""
    array = probabilities(name, values)
    if array.ndim < axes:
        raise InputError(f"{name} must be an array of probabilities, not {values!r}.")
    totals = array.sum(axis=tuple(range(-axes, 0)), keepdims=True)
    wrong = np.abs(totals - 1) > 1e-6
    if wrong.any():
        raise InputError(
            f"The probabilities in {name} add up to {totals[wrong][0]:.7g}; they must add up to 1."
        )
    return array / totals
