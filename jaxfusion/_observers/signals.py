"""Checks of a user's signals: an error on the host, and a mask where they are traced."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int
from numpy.typing import ArrayLike

from _multisensory.errors import InputError

from .._checks import MAX_STEPS, is_traced, trial_lengths
from .._symbols import Signals, is_symbol, within

_VALUES_AT_ONCE = 2**24


class Gaps(NamedTuple):
    """What is not there. The signals hold zeros in its place.

    Attributes:
        missing: The values that were not shown, if any.
        lengths: Each trial's steps, if they differ or the signals are padded.
    """

    missing: Bool[Array, "trial step channel"] | None
    lengths: Int[Array, " trial"] | None


NO_GAPS = Gaps(None, None)


def with_gaps(signals: Any, missing: Any, lengths: Any) -> tuple[Any, Gaps]:
    """A user's signals, with zeros for whatever is `missing`, masked or past the `lengths`."""
    masked = np.ma.getmaskarray(signals) if np.ma.is_masked(signals) else None
    array = checked_signals(signals if masked is None else signals.data)
    xp: Any = jnp if is_traced((array, missing, lengths)) else np
    if missing is not None:
        missing = xp.asarray(missing)
        sizes = zip(missing.shape[::-1], array.shape[::-1], strict=False)
        # Two axes could be (trial, step) or (step, channel), so neither is guessed.
        if (
            missing.dtype != bool
            or missing.ndim not in (1, 3)
            or any(a not in (1, b) for a, b in sizes)
        ):
            raise InputError(
                f"`missing` must be True or False for each channel, or broadcast to {array.shape} "
                f"with all three axes. It holds {missing.dtype} and has shape {missing.shape}."
            )
        missing = xp.broadcast_to(missing, array.shape)
    if masked is not None:
        missing = masked if missing is None else missing | masked
    if missing is not None:
        array = xp.where(missing, 0, array)
    if lengths is not None:
        lengths = trial_lengths(lengths, len(array), high=max(array.shape[1], MAX_STEPS))
        if is_traced(lengths) or lengths.min() < array.shape[1]:
            array = xp.where(within(lengths, array.shape[1])[..., None], array, 0)
    return array, Gaps(missing, lengths)


def checked_signals(signals: ArrayLike) -> Any:
    """`signals` as an array, if they are numbers of shape (trial, step, channel)."""
    if np.ma.is_masked(signals):
        raise InputError("These `signals` cannot have masked values. Fill them, or leave them out.")
    try:
        array = signals if isinstance(signals, jax.core.Tracer) else np.asarray(signals)
    except ValueError as error:
        raise InputError(
            "All trials in `signals` must have the same shape. For an observer to judge trials of "
            "different lengths, pad them and give `lengths`."
        ) from error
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
    wrong = _first_failing(is_symbol, signals)
    if wrong is None:
        return np.int8
    if not real:
        raise InputError(
            f"`signals` may hold only -1 (left), 0 and +1 (right), but {wrong} occurs. "
            "Recode them, mark them as `missing`, or use a network, which takes real values."
        )
    if (wrong := _first_failing(_fits_float32, signals)) is not None:
        raise InputError(
            f"`signals` must be finite in float32, but {wrong} occurs. "
            "Replace such values, mark them as `missing`, or leave their trials out."
        )
    return np.float32


def screened(signals: Array, *, real: bool) -> tuple[Signals, Bool[Array, " trial"]]:
    """Traced signals with zeros for the values that are not allowed, and the trials with none."""
    values = signals.astype(jnp.float32 if real else jnp.int8)
    allowed = jnp.isfinite(values) if real else is_symbol(signals)
    return jnp.where(allowed, values, 0), allowed.all(axis=(1, 2))


def _fits_float32(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.isfinite(values.astype(np.float32))


def _first_failing(test: Callable[[np.ndarray], np.ndarray], signals: np.ndarray) -> Any:
    for part in np.array_split(signals, 1 + signals.size // _VALUES_AT_ONCE):
        if not (passed := test(part)).all():
            return part[~passed][0]
    return None
