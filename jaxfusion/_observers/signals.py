"""Checks of a user's signals: an error on the host, and a mask where they are traced."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool
from numpy.typing import ArrayLike

from _multisensory.errors import InputError

from .._symbols import Signals

_VALUES_AT_ONCE = 2**24


def checked_signals(signals: ArrayLike) -> Any:
    """`signals` as an array, if they are numbers of shape (trial, step, channel)."""
    try:
        array = signals if isinstance(signals, jax.core.Tracer) else np.asarray(signals)
    except ValueError as error:
        raise InputError("All trials in `signals` must have the same shape.") from error
    if array.ndim != 3 or 0 in array.shape:
        raise InputError(
            f"`signals` must have shape (trial, step, channel), not {array.shape}. "
            "For one trial, pass signals[None]."
        )
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.integer, jnp.floating)):
        raise InputError(f"`signals` must hold real numbers, not {array.dtype} values.")
    return array


def kernel_type(signals: np.ndarray, *, real: bool) -> type:
    """int8 if the signals are all symbols, or else float32 if `real` values are allowed."""
    wrong = _first_failing(_is_symbol, signals)
    if wrong is None:
        return np.int8
    if not real:
        raise InputError(
            f"`signals` may hold only -1 (left), 0 and +1 (right), but {wrong} occurs. "
            "Recode them, or use an RNN or a Module, which take real values."
        )
    if (wrong := _first_failing(_fits_float32, signals)) is not None:
        raise InputError(
            f"`signals` must be finite in float32, but {wrong} occurs. "
            "Replace such values, or leave their trials out."
        )
    return np.float32


def screened(signals: Array, *, real: bool) -> tuple[Signals, Bool[Array, " trial"]]:
    """Traced signals with zeros for the values that are not allowed, and the trials with none."""
    values = signals.astype(jnp.float32 if real else jnp.int8)
    allowed = jnp.isfinite(values) if real else _is_symbol(signals)
    return jnp.where(allowed, values, 0), allowed.all(axis=(1, 2))


def _is_symbol(values: Any) -> Any:
    return (values == 0) | (abs(values) == 1)


def _fits_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.isfinite(values.astype(np.float32))


def _first_failing(test: Callable[[np.ndarray], np.ndarray], signals: np.ndarray) -> Any:
    for part in np.array_split(signals, 1 + signals.size // _VALUES_AT_ONCE):
        if not (passed := test(part)).all():
            return part[~passed][0]
    return None
