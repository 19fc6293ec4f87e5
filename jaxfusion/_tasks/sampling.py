"""Exact sampling from a chain, with no rejection.

Until its first emission a trial follows the chain conditioned on not being drawn again
(Doob's h-transform), so the redrawing rule costs nothing however often it would apply.
"""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry2x32_p
from jaxtyping import Array, Bool, Float, Int, Int8, PRNGKeyArray, UInt32

from _multisensory.device import piece_size

from .._symbols import Signals, decode
from . import alias
from .chain import Chain


class Trials(NamedTuple):
    """A batch of trials.

    Attributes:
        signals: What each channel showed: -1 (left), 0 or +1 (right).
        direction: The target's direction: -1, +1, or 0 if it was absent.
        emitting: Whether the target emitted at each step.
    """

    signals: Signals
    direction: Int8[Array, " trial"]
    emitting: Bool[Array, "trial step"]


class Sampler(eqx.Module):
    """A chain as alias tables.

    `moves` draws the next state together with the first group's symbol. For each class it has a
    row for the start and for every state, and then the waiting states' rows again for each step.
    Unused states fill the tables' width, so that tasks of like size share their compiled code.
    """

    prior: UInt32[Array, "1 column"]
    moves: UInt32[Array, "row column"]
    further_groups: tuple[UInt32[Array, "row column"], ...]
    emitting: Bool[Array, " state"]
    first_waiting: Int[Array, ""]
    waiting: int = eqx.field(static=True)
    steps: int = eqx.field(static=True)
    widths: tuple[int, ...] = eqx.field(static=True)
    classes: tuple[int, ...] = eqx.field(static=True)

    def draw(self, key: PRNGKeyArray, index: Int[Array | np.ndarray, " trial"]) -> Trials:
        """The trials numbered `index` in the endless series that `key` names.

        A trial depends on its number alone, and not on how the series is cut up.
        """
        return _draw(self, key, index)


def make_sampler(chain: Chain, steps: int) -> Sampler:
    """The tables that draw trials of `steps` steps from `chain`."""
    unfolded, _ = chain.unfold()
    states, classes = len(chain.emitting), len(chain.prior)
    chance = chain.chance_kept(steps)
    first, *further = unfolded.flat_tables
    waiting = unfolded.transition[:, None, states:] * chance.swapaxes(0, 1)[:, :, None]
    next_state: Float[np.ndarray, "class row state"] = np.concatenate(
        [
            (unfolded.initial * chance[0])[:, None],
            unfolded.transition[:, :states],
            waiting.reshape(classes, -1, len(unfolded.emitting)),
        ],
        axis=1,
    )
    # A waiting state with no time left to emit is never entered, so any row will do for it.
    next_state[next_state.sum(axis=-1) == 0] = 1
    joint = next_state[..., None] * first[:, None]
    unused = alias.columns_for(first[0].size) // first.shape[-1] - len(unfolded.emitting)

    def filled(table: Float[np.ndarray, "class row outcome"]) -> UInt32[Array, "row column"]:
        return _alias_table(np.pad(table, ((0, 0), (0, unused), (0, 0)), mode="edge"))

    # The task keeps its sampler, and may first ask for it inside a caller's jit.
    with jax.ensure_compile_time_eval():
        return Sampler(
            prior=_alias_table(chain.prior),
            moves=filled(joint.reshape(classes, -1, first[0].size)),
            further_groups=tuple(map(filled, further)),
            emitting=jax.device_put(np.pad(unfolded.emitting, (0, unused))),
            first_waiting=jax.device_put(np.int32(states)),
            waiting=len(unfolded.emitting) - states,
            steps=steps,
            widths=chain.widths,
            classes=chain.classes,
        )


def _alias_table(rows: Float[np.ndarray, "*row outcome"]) -> UInt32[Array, "row column"]:
    return jax.device_put(alias.build(rows.reshape(-1, rows.shape[-1])))


def trials_per_piece(steps: int, channels: int) -> int:
    """How many trials to draw at once, so that the work stays in the cache on a CPU."""
    return piece_size(8 * steps * channels, cpu_bytes=8_000_000)


def _random_bits(
    key: PRNGKeyArray, index: Int[Array, " trial"], words: int
) -> UInt32[Array, "word trial"]:
    """The Threefry hash of (trial, word). `jax.random.bits` would keep only half of each hash."""
    counters = jnp.meshgrid(index.astype(jnp.uint32), jnp.arange(-(-words // 2), dtype=jnp.uint32))
    halves = threefry2x32_p.bind(*jax.random.bits(key, (2,), jnp.uint32), *counters)
    return jnp.concatenate(halves)[:words]


@jax.jit
def _draw(sampler: Sampler, key: PRNGKeyArray, index: Int[Array, " trial"]) -> Trials:
    count = len(index)
    groups, states = len(sampler.widths), len(sampler.emitting)
    symbols = 3 ** sampler.widths[0]
    rows_per_class = len(sampler.moves) // len(sampler.classes)

    bits = _random_bits(key, index, groups * (sampler.steps + 1)).reshape(groups, -1, count)
    label = alias.draw(sampler.prior, jnp.zeros(count, jnp.int32), bits[0, -1])

    def advance(state: Int[Array, " trial"], step: Int[Array, ""]) -> tuple[Array, Array]:
        row = 1 + state + jnp.where(state >= sampler.first_waiting, step * sampler.waiting, 0)
        move = alias.draw(sampler.moves, label * rows_per_class + row, bits[0, step])
        return jax.lax.div(move, jnp.int32(symbols)), move.astype(jnp.uint16)

    start = jnp.full(count, -1, jnp.int32)
    _, moves = jax.lax.scan(advance, start, jnp.arange(sampler.steps, dtype=jnp.int32))
    state = (moves.T // symbols).astype(jnp.int32)
    channels = [decode(moves.T % symbols, sampler.widths[0])]
    for group, table in enumerate(sampler.further_groups, start=1):
        code = alias.draw(table, label[:, None] * states + state, bits[group, :-1].T)
        channels.append(decode(code, sampler.widths[group]))
    return Trials(
        signals=jnp.concatenate(channels, axis=-1),
        direction=jnp.asarray(sampler.classes, jnp.int8)[label],
        emitting=sampler.emitting[state],
    )


@partial(jax.jit, static_argnames="count")
def sample_all(sampler: Sampler, key: PRNGKeyArray, count: int) -> Trials:
    """The first `count` trials, written into the result piece by piece."""
    size = min(count, trials_per_piece(sampler.steps, sum(sampler.widths)))
    shapes = jax.eval_shape(_draw, sampler, key, jax.ShapeDtypeStruct((count,), jnp.int32))

    def fill(index: Int[Array, ""], trials: Trials) -> Trials:
        # The last piece steps back to fit, and writes some trials for a second time.
        first = jnp.minimum(index * size, count - size)
        write = partial(jax.lax.dynamic_update_slice_in_dim, start_index=first, axis=0)
        return jax.tree.map(write, trials, sampler.draw(key, first + jnp.arange(size)))

    return jax.lax.fori_loop(0, -(-count // size), fill, jax.tree.map(jnp.zeros_like, shapes))
