"""Walker's alias method, packed so that one look-up turns 32 random bits into one outcome.

SciPy and JAX offer no batched form, and a task with redrawing needs a table for every step.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, UInt32

_CELLS_AT_ONCE = 2**20


def columns_for(outcomes: int) -> int:
    """The width of a table: the next power of two, so that the top bits choose a column."""
    return max(2, 1 << (outcomes - 1).bit_length())


def build(rows: Float[np.ndarray, "row outcome"]) -> UInt32[np.ndarray, "row column"]:
    """An alias table for each row. Probabilities hold to 2**-32, and zeros stay zero."""
    parts = np.array_split(rows, min(len(rows), 1 + rows.size // _CELLS_AT_ONCE))
    return np.concatenate([_build_rows(part) for part in parts])


def _build_rows(rows: Float[np.ndarray, "row outcome"]) -> UInt32[np.ndarray, "row column"]:
    columns = columns_for(rows.shape[1])
    capacity = 2**32 // columns
    running = np.cumsum(np.pad(rows, ((0, 0), (0, columns - rows.shape[1]))), axis=1)
    edges = np.rint(running / running[:, -1:] * 2**32).astype(np.int64)
    mass = np.diff(edges, axis=1, prepend=0)
    order = np.argsort(mass, axis=1, kind="stable")
    row = np.arange(len(rows))
    small, large = np.zeros_like(row), np.full_like(row, columns - 1)
    # A cell holds its threshold above its alias. A column that is its own alias is full.
    cells = np.tile(np.arange(columns), (len(rows), 1))
    for _ in range(columns - 1):
        spent = mass[row, order[row, large]] < capacity
        taker = order[row, np.where(spent, large, small)]
        small, large = small + ~spent, large - spent
        giver = order[row, large]
        own = mass[row, taker]
        cells[row, taker] = np.where(own < capacity, own * columns + giver, taker)
        mass[row, giver] -= capacity - own
    return cells.astype(np.uint32)


def draw(
    table: UInt32[Array, "row column"], row: Int[Array, "*batch"], bits: UInt32[Array, "*batch"]
) -> Int[Array, "*batch"]:
    """The outcome that `bits` select from the distribution in `row`."""
    columns = table.shape[1]
    width = columns.bit_length() - 1
    column = (bits >> (32 - width)).astype(jnp.int32)
    cell = (
        jnp.ravel(table)
        .at[row * columns + column]
        .get(mode="promise_in_bounds", wrap_negative_indices=False)
    )
    own = (bits & (2**32 // columns - 1)) < (cell >> width)
    return jnp.where(own, column, (cell & (columns - 1)).astype(jnp.int32))
