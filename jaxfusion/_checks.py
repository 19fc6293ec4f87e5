"""Checks of input that the host makes once, so that kernels can trust their arguments."""

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from _multisensory.errors import InputError

MAX_STEPS = 100_000
MAX_CHANNELS = 32
MAX_TRIALS = 1_000_000_000
MAX_SEED = 2**32 - 1


def whole(name: str, value: object, *, low: int = 1, high: int) -> int:
    """`value` as an int, if it is a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")
    return int(value)


def probability(name: str, value: object) -> float:
    """`value` as a float, if it is one number from 0 to 1."""
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return float(value)


def probabilities(name: str, values: ArrayLike | Sequence[float]) -> Float[np.ndarray, "..."]:
    """`values` as a float64 array, if every one lies from 0 to 1."""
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
