"""The padded arrays that the kernels take. Data are arguments, so they cause no compilation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from _multisensory.errors import InputError
from jaxrecal._data.records import Block

Tree = TypeVar("Tree")
_MOST_PADDED_CELLS = 2**20


def bucket(size: int, smallest: int) -> int:
    """The first of 1, 2, 4, 8, 10, 12, 14, 16, 20, 24... times `smallest` to hold `size`."""
    multiple = max(1, -(-size // smallest))
    bits = (multiple - 1).bit_length()
    step = 1 << (bits if multiple <= 8 else bits - 3)
    return smallest * step * -(-multiple // step)


def block_bucket(size: int) -> int:
    """The padded number of blocks or parameter sets. One is common, and needs no indexing."""
    return size if size <= 1 else bucket(size, 5)


def padded(values: Any, size: int) -> np.ndarray:
    """`values` with zeros appended along the first axis up to `size`."""
    values = np.asarray(values)
    return np.pad(values, [(0, size - len(values))] + [(0, 0)] * (values.ndim - 1))


def as_precision(tree: Tree, dtype: Any, put: Callable[[Any], Any] = jax.device_put) -> Tree:
    """A tree of NumPy arrays on the device, with its floats in `dtype`."""
    return put(jax.tree.map(lambda x: x.astype(dtype if x.dtype.kind == "f" else np.int32), tree))


def in_float32(tree: Tree) -> Tree:
    """The tree with its floats in single precision."""
    return jax.tree.map(lambda x: x.astype(jnp.float32) if x.dtype.kind == "f" else x, tree)


def of_sets(tree: Tree, sets: Array) -> Tree:
    """Arrays of (..., set, batch) as (..., block, batch). A lone set is left to broadcast."""
    return jax.tree.map(lambda x: x if x.shape[-2] == 1 else x[..., sets, :], tree)


class Cells(NamedTuple):
    """Test blocks. `set` is the parameter set in force, and padding has no counts.

    `scale` is one over the observed proportion. The kernels sum `count * log(P * scale)`, whose
    terms nearly cancel at a fit, so that float32 keeps its digits however many trials there are.
    """

    set: Int[Array, " block"]
    task: Int[Array, "block cell"]
    soa: Float[Array, "block cell"]
    counts: Float[Array, "block 3 cell"]
    scale: Float[Array, "block 3 cell"]

    @classmethod
    def pack(cls, blocks: Sequence[Block], sets: Sequence[int]) -> Self:
        """Pad blocks to a size that depends on these blocks alone."""
        rows = block_bucket(len(blocks))
        width = bucket(max((len(block.soa) for block in blocks), default=0), 16)
        if rows * width > _MOST_PADDED_CELLS:
            raise InputError(
                f"{len(blocks)} test blocks of up to {width:,} distinct SOAs are too many to hold. "
                "Round the SOAs, to 1 ms for instance."
            )
        task, soa = np.zeros((rows, width), int), np.zeros((rows, width))
        counts = np.zeros((rows, 3, width))
        for i, block in enumerate(blocks):
            n = len(block.soa)
            task[i, :n], soa[i, :n], counts[i, :, :n] = block.task, block.soa, block.counts.T
        scale = np.where(counts > 0, counts.sum(1, keepdims=True) / np.maximum(counts, 1), 1)
        arrays: Any = (padded(np.array(sets, int), rows), task, soa, counts, scale)
        return cls(*arrays)

    def saturated(self) -> float:
        """The log likelihood of the observed proportions themselves."""
        return -float(np.sum(np.asarray(self.counts) * np.log(np.asarray(self.scale))))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Exposures:
    """Exposure phases. `longest` is a size bucket that holds every one's number of trials."""

    set: Int[Array, " block"]
    adapter: Float[Array, " block"]
    trials: Float[Array, " block"]
    longest: int = field(metadata={"static": True})

    @classmethod
    def pack(cls, adapters: Any, trials: Any, sets: Any) -> Self:
        """Pad with exposures of no trials."""
        rows = block_bucket(len(adapters))
        columns = (np.asarray(sets, int), np.asarray(adapters, float), np.asarray(trials, float))
        index, adapter, count = (padded(column, rows) for column in columns)
        arrays: Any = (index, adapter, count, bucket(int(count.max(initial=0)), 250))
        return cls(*arrays)


class Shifts(NamedTuple):
    """The shift after each exposure. `monte-carlo` adds its least and greatest run."""

    mean: Float[Array, "block *batch"]
    sd: Float[Array, "block *batch"]
    extremes: tuple[Array, Array] | None = None

    @classmethod
    def from_variance(
        cls, mean: Array, var: Array, extremes: tuple[Array, Array] | None = None
    ) -> Self:
        """Take the square root so that a vanishing variance has a finite gradient."""
        vanishing = var < 1e-12
        return cls(mean, jnp.where(vanishing, 0, jnp.sqrt(jnp.where(vanishing, 1, var))), extremes)
