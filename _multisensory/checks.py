"""Checks of the numbers that users give to either package."""

import reprlib
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from _multisensory.errors import InputError


def checked_numbers(
    name: str, values: Any, low: float, high: float, *, whole: bool = False
) -> np.ndarray:
    """One or more numbers within limits, as a one-dimensional array."""
    with suppress(TypeError, ValueError):
        array = np.atleast_1d(np.asarray(values, float))
        fits = (array >= low) & (array <= high) & ((array == np.round(array)) | (not whole))
        if array.ndim == 1 and array.size and fits.all():
            return array
    kind = "whole numbers" if whole else "numbers"
    raise InputError(f"{name} takes {kind} from {low:g} to {high:g}, not {reprlib.repr(values)}.")


def checked_seed(seed: int) -> int:
    """The seed, if it is one."""
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise InputError(f"A seed is a whole number from 0 to 2**32 - 1, not {seed!r}.")
    return int(seed)


def checked_level(level: float) -> float:
    """The probability inside an interval, if it is one."""
    if not (isinstance(level, Real) and 0.01 <= float(level) <= 0.999):
        raise InputError(f"level takes a number from 0.01 to 0.999, such as 0.9, not {level!r}.")
    return float(level)
