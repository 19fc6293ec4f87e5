"""The forward algorithm in logarithms: slower, but for any likelihoods, lags and lengths.

A channel with lag d tells of the hidden step s at time s + d. So by time t the steps up to
t - max(d) have been seen in full, and are filtered once. The few since then are filtered again
for each belief, from the channels that have shown them.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.nn import logsumexp
from jaxtyping import Array, Bool, Float, Int

from .._symbols import IMPOSSIBLE, Signals, log_chance
from .._tasks.channels import Channel
from .forward import FUSED_STATES

_Belief = Float[Array, "class state trial"]


class Hidden(NamedTuple):
    """A chain, and P(the trial is kept | class, state) with 0, 1, ... steps still to come."""

    prior: Float[Array, " class"]
    initial: Float[Array, "class state"]
    transition: Float[Array, "class state state"]
    chance_kept: Float[Array, "remaining class state"]


class Source(NamedTuple):
    """Some channels' lag, and their log likelihood as a function of the time."""

    lag: int
    at: Callable[[Int[Array, ""]], _Belief]


def channel_sources(
    channels: Sequence[Channel],
    drive: Int[Array, "class state"],
    signals: Signals,
    missing: Bool[Array, "trial step channel"] | None,
) -> list[Source]:
    """A source for each channel of a `ChannelTask`."""
    values = signals.T.astype(jnp.float32)
    absent = None if missing is None else missing.T

    def at(index: int, time: Array) -> _Belief:
        each = channels[index].log_likelihood(values[index, time])
        return (each if absent is None else jnp.where(absent[index, time][None], 0, each))[
            drive + 1
        ]

    return [Source(channel.lag, partial(at, index)) for index, channel in enumerate(channels)]


def table_sources(
    tables: Sequence[Float[Array, "class state *symbol"]],
    signals: Signals,
    missing: Bool[Array, "trial step channel"] | None,
) -> list[Source]:
    """A source for each group of channels. A missing value is a fourth symbol: any of the three."""
    digits = signals + 1 if missing is None else jnp.where(missing, 3, signals + 1)
    channels, sources = iter(digits.T.astype(jnp.int32)), []

    def at(table: Array, codes: Array, time: Array) -> _Belief:
        return table.at[..., codes[time]].get(mode="promise_in_bounds")

    for table in tables:
        codes = jnp.zeros((), jnp.int32)
        for axis in range(2, table.ndim):
            table = jnp.concatenate([table, table.sum(axis, keepdims=True)], axis)
            codes = 4 * codes + next(channels)
        logs = log_chance(table.reshape(*table.shape[:2], -1))
        sources.append(Source(0, partial(at, logs, codes)))
    return sources


def filtered(
    hidden: Hidden,
    sources: Sequence[Source],
    steps: int,
    lengths: Int[Array, " trial"],
    every_step: bool,
) -> Float[Array, "trial step class"]:
    """log P(class | signals so far), up to a constant, after each of `steps` steps or the last."""
    prior, initial, transition, kept = map(log_chance, hidden)
    delay = max(source.lag for source in sources)
    kept = jnp.moveaxis(kept, 0, -1)
    weight = prior[:, None] - logsumexp(initial[..., None] + kept[..., lengths - 1], axis=1)

    def seeing(belief: _Belief, step: Array, now: Array) -> _Belief:
        for lag, at in sources:
            shown = (step >= 0) & (step + lag <= now) & (step + lag < lengths)
            belief += jnp.where(shown[None, None], at(jnp.clip(step + lag, 0, steps - 1)), 0)
        return jnp.maximum(belief.astype(jnp.float32), IMPOSSIBLE)

    def after(belief: _Belief, step: Array, now: Array) -> _Belief:
        belief = _centred(seeing(belief, step, now))
        moves = (step >= 0) & (step < lengths - 1)
        return jnp.where(moves[None, None], _moved(belief, transition), belief)

    def logits(belief: _Belief, now: Array) -> Float[Array, "trial class"]:
        recent = now - delay + jnp.arange(delay)
        belief, _ = jax.lax.scan(lambda b, step: (after(b, step, now), None), belief, recent)
        ahead = kept[..., jnp.maximum(lengths - 1 - now, 0)]
        joint = logsumexp(seeing(belief, now, now) + ahead, axis=1) + weight
        nothing = joint.max(axis=0, keepdims=True) < IMPOSSIBLE / 2
        return jnp.where(nothing, prior[:, None], joint).T

    def advance(belief: _Belief, now: Array) -> tuple[_Belief, Array | None]:
        return after(belief, now - delay, now), logits(belief, now) if every_step else None

    start = jnp.broadcast_to(initial[..., None], (*initial.shape, len(lengths)))
    times = jnp.arange(steps if every_step else steps - 1)
    end, each = jax.lax.scan(advance, start.astype(jnp.float32), times)
    return logits(end, jnp.int32(steps - 1))[:, None] if each is None else each.swapaxes(0, 1)


def _centred(belief: _Belief) -> _Belief:
    """Keeps the logarithms small, and so exact, unless the signals are impossible."""
    top = jax.lax.stop_gradient(belief.max(axis=(0, 1), keepdims=True))
    return belief - jnp.where(top < IMPOSSIBLE / 2, 0, top)


def _moved(belief: _Belief, transition: Float[Array, "class state state"]) -> _Belief:
    transition = transition.astype(jnp.float32)
    if transition.shape[1] > FUSED_STATES:
        return logsumexp(belief[:, :, None] + transition[..., None], axis=1)
    terms = [belief[:, s, None] + transition[:, s, :, None] for s in range(transition.shape[1])]
    top = jax.lax.stop_gradient(reduce(jnp.maximum, terms))
    return top + jnp.log(sum(jnp.exp(term - top) for term in terms))
