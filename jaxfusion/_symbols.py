"""The alphabet of the signals, and the numbering of joint symbols and patterns."""

from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Int8, Real

LEFT_RIGHT = (-1, 1)
LEFT_NONE_RIGHT = (-1, 0, 1)
IMPOSSIBLE = -1e30
"""Stands for log 0, which would make gradients NaN."""

Signals: TypeAlias = Real[Array, "trial step channel"]
"""Symbols as int8, or for a network any values as float32."""


def is_symbol(values: Any) -> Any:
    """Which values are -1, 0 or +1."""
    return (values == 0) | (abs(values) == 1)


def within(lengths: Int[Any, " trial"], steps: int) -> Bool[Any, "trial step"]:
    """Which steps belong to their trial, and are not padding."""
    return lengths[:, None] > np.arange(steps)[None]


def log_chance(chance: Float[Array, "..."]) -> Float[Array, "..."]:
    """The logarithm, with `IMPOSSIBLE` for that of 0."""
    return jnp.where(chance == 0, IMPOSSIBLE, jnp.log(jnp.where(chance == 0, 1, chance)))


def encode(signals: Int8[Array, "*batch channel"]) -> Int[Array, "*batch"]:
    """The number of each joint symbol: its channels as digits in base 3, the first one leading."""
    code = jnp.zeros(signals.shape[:-1], jnp.int32)
    for channel in range(signals.shape[-1]):
        code = 3 * code + signals[..., channel] + 1
    return code


def decode(code: Int[Array, "*batch"], channels: int) -> Int8[Array, "*batch channel"]:
    """Each channel's symbol in the joint symbols numbered `code`."""
    symbols = jnp.asarray(all_patterns(1, channels)[:, 0])
    return symbols.at[code].get(mode="promise_in_bounds", wrap_negative_indices=False)


def all_patterns(window: int, channels: int) -> Int8[np.ndarray, "pattern step channel"]:
    """Every pattern of `window` joint symbols, in the order of their numbers."""
    digits = np.indices((3,) * (window * channels), dtype=np.int8) - 1
    return digits.reshape(window * channels, -1).T.reshape(-1, window, channels)
