"""Exact sampling from a chain, with no rejection.

Until its first emission a trial follows the chain conditioned on not being drawn again
(Doob's h-transform), so the redrawing rule costs nothing however often it would apply.
"""

from abc import abstractmethod
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import threefry2x32_p
from jaxtyping import Array, Bool, Float, Int, Int8, PRNGKeyArray, UInt32

from _multisensory.device import piece_size

from .._symbols import Signals, decode, within
from . import alias
from .chain import Chain


class Trials(NamedTuple):
    """A batch of trials.

    Attributes:
        signals: What each channel showed: -1 (left), 0 or +1 (right), or a `ChannelTask`'s values.
        direction: The target's direction: -1, +1, or 0 if it was absent.
        emitting: Whether the target emitted at each step.
    """

    signals: Signals
    direction: Int8[Array, " trial"]
    emitting: Bool[Array, "trial step"]


class Drawn(eqx.Module):
    """An endless series of trials for each key.

    A trial depends on its number alone, and not on how the series is cut up.
    """

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """(step, channel)."""

    @abstractmethod
    def with_states(
        self, key: PRNGKeyArray, index: Int[Array, " trial"], lengths: Array | None = None
    ) -> tuple[Trials, Int[Array, "trial step"]]:
        """The trials numbered `index`, and their hidden states. Zeros follow the `lengths`."""

    @jax.jit
    def draw(self, key: PRNGKeyArray, index: Int[Array | np.ndarray, " trial"]) -> Trials:
        """The trials numbered `index`."""
        return self.with_states(key, jnp.asarray(index))[0]


class Sampler(Drawn):
    """A chain as alias tables.

    `moves` draws the next state together with the first group's symbol. For each class it has a
    row for the start and for every state, and then the waiting states' rows again for each step.
    For trials of any length, a row follows for a start at each step: a short trial is drawn as
    one that starts late. Unused states fill the tables' width, so that tasks of like size share
    their compiled code.
    """

    prior: UInt32[Array, "1 column"]
    moves: UInt32[Array, "row column"]
    further_groups: tuple[UInt32[Array, "row column"], ...]
    emitting: Bool[Array, " state"]
    origin: Int[Array, " state"]
    first_waiting: Int[Array, ""]
    waiting: int = eqx.field(static=True)
    steps: int = eqx.field(static=True)
    widths: tuple[int, ...] = eqx.field(static=True)
    classes: tuple[int, ...] = eqx.field(static=True)

    @property
    def shape(self) -> tuple[int, int]:
        return self.steps, sum(self.widths)

    def with_states(
        self, key: PRNGKeyArray, index: Int[Array, " trial"], lengths: Array | None = None
    ) -> tuple[Trials, Int[Array, "trial step"]]:
        return _draw(self, key, index, lengths)


def make_sampler(chain: Chain, steps: int, *, any_length: bool) -> Sampler:
    """The tables that draw trials of `steps` steps from `chain`, or of `any_length` up to that.

    They are NumPy arrays.
    """
    unfolded, _ = chain.unfold()
    states, classes = len(chain.emitting), len(chain.prior)
    chance = chain.chance_kept(steps).swapaxes(0, 1)
    first, *further = unfolded.flat_tables
    starts = unfolded.initial[:, None] * chance
    waiting = unfolded.transition[:, None, states:] * chance[:, :, None]
    next_state: Float[np.ndarray, "class row state"] = np.concatenate(
        [
            starts[:, :1],
            unfolded.transition[:, :states],
            waiting.reshape(classes, -1, len(unfolded.emitting)),
            starts[:, : steps * (any_length and chain.redraw)],
        ],
        axis=1,
    )
    # A waiting state with no time left to emit is never entered, so any row will do for it.
    next_state[next_state.sum(axis=-1) == 0] = 1
    joint = next_state[..., None] * first[:, None]
    unused = alias.columns_for(first[0].size) // first.shape[-1] - len(unfolded.emitting)

    def filled(table: Float[np.ndarray, "class row outcome"]) -> UInt32[Any, "row column"]:
        return _alias_table(np.pad(table, ((0, 0), (0, unused), (0, 0)), mode="edge"))

    arrays: dict[str, Any] = {
        "prior": _alias_table(chain.prior),
        "moves": filled(joint.reshape(classes, -1, first[0].size)),
        "further_groups": tuple(map(filled, further)),
        "emitting": np.pad(unfolded.emitting, (0, unused)),
        "origin": np.pad(chain.origin, (0, unused)).astype(np.int16),
        "first_waiting": np.int32(states),
    }
    copies = len(unfolded.emitting) - states
    return Sampler(
        **arrays, waiting=copies, steps=steps, widths=chain.widths, classes=chain.classes
    )


def _alias_table(rows: Float[np.ndarray, "*row outcome"]) -> UInt32[np.ndarray, "row column"]:
    return alias.build(rows.reshape(-1, rows.shape[-1]))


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


def _draw(
    sampler: Sampler, key: PRNGKeyArray, index: Int[Array, " trial"], lengths: Array | None
) -> tuple[Trials, Int[Array, "trial step"]]:
    count = len(index)
    groups, states = len(sampler.widths), len(sampler.emitting)
    symbols = 3 ** sampler.widths[0]
    rows_per_class = len(sampler.moves) // len(sampler.classes)

    bits = _random_bits(key, index, groups * (sampler.steps + 1)).reshape(groups, -1, count)
    label = alias.draw(sampler.prior, jnp.zeros(count, jnp.int32), bits[0, -1])

    def advance(state: Int[Array, " trial"], step: Int[Array, ""]) -> tuple[Array, Array]:
        late = step if lengths is None else step + sampler.steps - lengths
        row = 1 + state + jnp.where(state >= sampler.first_waiting, late * sampler.waiting, 0)
        if lengths is not None and sampler.waiting:
            first_start = 1 + sampler.first_waiting + sampler.steps * sampler.waiting
            row = jnp.where(state < 0, first_start + late, row)
        move = alias.draw(sampler.moves, label * rows_per_class + row, bits[0, step])
        return jax.lax.div(move, jnp.int32(symbols)), move.astype(jnp.uint16)

    start = jnp.full(count, -1, jnp.int32)
    _, moves = jax.lax.scan(advance, start, jnp.arange(sampler.steps, dtype=jnp.int32))
    state = (moves.T // symbols).astype(jnp.int32)
    channels = [decode(moves.T % symbols, sampler.widths[0])]
    for group, table in enumerate(sampler.further_groups, start=1):
        code = alias.draw(table, label[:, None] * states + state, bits[group, :-1].T)
        channels.append(decode(code, sampler.widths[group]))
    signals = jnp.concatenate(channels, axis=-1)
    emitting, hidden = sampler.emitting[state], sampler.origin[state]
    if lengths is not None:
        real = within(lengths, sampler.steps)
        signals, emitting, hidden = signals * real[..., None], emitting & real, hidden * real
    return Trials(signals, jnp.asarray(sampler.classes, jnp.int8)[label], emitting), hidden


@partial(jax.jit, static_argnames=("count", "states"))
def sample_all(
    sampler: Drawn, key: PRNGKeyArray, count: int, lengths: Array | None, *, states: bool
) -> Any:
    """The first `count` trials, or their `states`, written into the result piece by piece."""
    size = min(count, trials_per_piece(*sampler.shape))

    def piece(index: Int[Array, " trial"]) -> Any:
        return sampler.with_states(key, index, None if lengths is None else lengths[index])[states]

    def fill(index: Int[Array, ""], whole: Any) -> Any:
        # The last piece steps back to fit, and writes some trials for a second time.
        first = jnp.minimum(index * size, count - size)
        write = partial(jax.lax.dynamic_update_slice_in_dim, start_index=first, axis=0)
        return jax.tree.map(write, whole, piece(first + jnp.arange(size)))

    shapes = jax.eval_shape(piece, jax.ShapeDtypeStruct((count,), jnp.int32))
    return jax.lax.fori_loop(0, -(-count // size), fill, jax.tree.map(jnp.zeros_like, shapes))
