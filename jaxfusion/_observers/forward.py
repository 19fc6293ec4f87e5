"""The forward algorithm in float32, by single steps or by leaps of several."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

# Up to this many states a sum of products, which XLA fuses, beats a matrix product.
FUSED_STATES = 16
# A leap holds a trial's states and their total in one short vector. With few states, single steps,
# whose vectors run over the trials, are faster.
_LANES = 16
_LEAPING_STATES = range(6, _LANES)
_LEAP_PATTERNS = 1024
_LEAP_HEADROOM = 2.0**100


class Forward(NamedTuple):
    """alpha * 2**exponent is P(signals so far, state | class), up to a factor for each trial."""

    alpha: Float[Array, "class state trial"]
    exponent: Int[Array, "class trial"]


def step(
    past: Forward,
    transition: Float[Array, "class state state"],
    likelihood: Float[Array, "class state trial"],
) -> Forward:
    """The forward variable one step later."""
    alpha, states = past.alpha, range(transition.shape[1])
    if len(states) <= FUSED_STATES:
        total = sum(alpha[:, s] for s in states)
        ahead = sum(transition[:, s, :, None] * alpha[:, s, None] for s in states)
    else:
        total = alpha.sum(axis=1)
        ahead = jnp.einsum("csn,cst->cnt", transition, alpha)
    scale, exponent = _rescaling(jnp.asarray(total))
    return Forward(ahead * scale[:, None] * likelihood, past.exponent + exponent)


def leap_length(
    transition: Float[np.ndarray, "class state state"],
    table: Float[np.ndarray, "class state symbol"],
) -> int:
    """The most steps whose products fit in the cache and in float32's range. 1 means no leaps."""
    _, states, symbols = table.shape
    if states not in _LEAPING_STATES:
        return 1
    moves = transition[..., None].astype(np.float64) * table[:, None]
    least = moves.min(where=moves > 0, initial=1)
    length = 2
    while (symbols + 1) ** length <= _LEAP_PATTERNS and least**length * _LEAP_HEADROOM >= 1:
        length += 1
    return length - 1


def leap(
    past: Forward,
    transition: Float[Array, "class state state"],
    table: Float[Array, "class state symbol"],
    codes: Int[Array, "trial step"],
    length: int,
) -> Forward:
    """The forward variable after all of `codes`, by one product for every `length` steps."""
    _, states, symbols = table.shape
    products = _products(transition, table, length)

    def numbered(part: Int[Array, "trial step"]) -> Int[Array, "leap trial"]:
        filled = jnp.pad(part, ((0, 0), (0, -part.shape[1] % length)), constant_values=symbols)
        digits = filled.reshape(len(part), filled.shape[1] // length, length)
        return jnp.transpose(sum(digits[..., i] * (symbols + 1) ** i for i in range(length)))

    # Filling up the end by itself saves a copy of all the codes.
    whole, rest = jnp.split(codes, [codes.shape[1] // length * length], axis=1)
    patterns = jnp.concatenate([numbered(whole), numbered(rest)])

    def advance(now: tuple[Array, Array], pattern: Array) -> tuple[tuple[Array, Array], None]:
        scale, exponent = _rescaling(now[0][..., -1])
        ahead = sum(
            (now[0][..., s] * scale)[..., None]
            * products[s].at[pattern].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for s in range(states)
        )
        return (jnp.asarray(ahead), now[1] + exponent), None

    start = _with_total(past.alpha.transpose(2, 0, 1)), past.exponent.T
    (alpha, exponent), _ = jax.lax.scan(advance, start, patterns)
    scale, last = _rescaling(alpha[..., -1])
    return Forward((alpha[..., :states] * scale[..., None]).transpose(1, 2, 0), (exponent + last).T)


def _products(
    transition: Float[Array, "class state state"],
    table: Float[Array, "class state symbol"],
    length: int,
) -> Float[Array, "state pattern class lane"]:
    """P(pattern, last state | state before, class) for each pattern, its first step the last digit.

    One more symbol, which changes nothing, fills up a trial's last pattern. The headroom lifts
    every entry above 0 to 1 or more, so a leap underflows no sooner than single steps would.
    """
    classes, states, _ = table.shape
    still = jnp.broadcast_to(jnp.eye(states, dtype=table.dtype), (1, classes, states, states))
    moves = jnp.concatenate([transition[None] * table.transpose(2, 0, 1)[:, :, None], still])
    products = _with_total(moves * _LEAP_HEADROOM).transpose(2, 0, 1, 3)
    for _ in range(length - 1):
        longer = jnp.einsum("acsm,mpcn->spacn", moves, products, precision="highest")
        products = longer.reshape(states, -1, classes, _LANES)
    return products


def _with_total(values: Float[Array, "*batch state"]) -> Float[Array, "*batch lane"]:
    """`values`, with their total in each spare lane."""
    spare = jnp.repeat(values.sum(axis=-1, keepdims=True), _LANES - values.shape[-1], axis=-1)
    return jnp.concatenate([values, spare], axis=-1)


def _rescaling(
    total: Float[Array, "*batch"],
) -> tuple[Float[Array, "*batch"], Int[Array, "*batch"]]:
    """2**-e and e, where e is `total`'s exponent. Scaling so is exact, and needs no logarithm."""
    biased = jax.lax.bitcast_convert_type(total.astype(jnp.float32), jnp.int32) >> 23
    return jax.lax.bitcast_convert_type((254 - biased) << 23, jnp.float32), biased - 127
