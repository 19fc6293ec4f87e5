"""The padded arrays that the kernels take. Data are arguments, so they cause no compilation."""

from collections.abc import Mapping, Sequence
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


def in_float32(tree: Tree) -> Tree:
    """The tree with its floats in single precision."""
    return jax.tree.map(lambda x: x.astype(jnp.float32) if x.dtype.kind == "f" else x, tree)


def of_sets(tree: Tree, sets: Array) -> Tree:
    """Arrays of (..., set, batch) as (..., block, batch). A lone set is left to broadcast."""
    return jax.tree.map(lambda x: x if x.shape[-2] == 1 else x[..., sets, :], tree)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stacked:
    """Named values in one array, since XLA compiles and launches a loop for each result."""

    array: Float[Array, "name ..."]
    names: tuple[str, ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, values: Mapping[str, Array], names: Sequence[str]) -> Self:
        """Some of the values, broadcast to one shape."""
        return cls(jnp.stack(jnp.broadcast_arrays(*(values[k] for k in names))), tuple(names))

    def named(self) -> dict[str, Array]:
        """The values by name."""
        return dict(zip(self.names, self.array, strict=True))


class Slot(NamedTuple):
    """A block, with the parameter set that is in force and its row among the exposures."""

    block: Block
    set: int
    exposure: int


class Cells(NamedTuple):
    """Test blocks, along one axis or as (place in the session, session). Padding is all zeros.

    `post` marks post-tests, and `exposed` those with some exposure. `scale` is one over the
    observed proportion. The kernels sum `count * log(P * scale)`, whose terms nearly cancel at a
    fit, so that float32 keeps its digits however many trials there are.
    """

    set: Int[Array, "*block"]
    exposure: Int[Array, "*block"]
    adapter_soa: Float[Array, "*block"]
    post: Float[Array, "*block"]
    exposed: Float[Array, "*block"]
    task: Int[Array, "*block cell"]
    soa: Float[Array, "*block cell"]
    counts: Float[Array, "3 *block cell"]
    scale: Float[Array, "3 *block cell"]

    @classmethod
    def pack(cls, slots: Mapping[tuple[int, ...], Slot], shape: tuple[int, ...]) -> Self:
        """Put each block at its index. The padded size depends on these blocks alone."""
        width = bucket(max((len(slot.block.soa) for slot in slots.values()), default=0), 16)
        if np.prod(shape) * width > _MOST_PADDED_CELLS:
            raise InputError(
                f"{len(slots)} test blocks of up to {width:,} distinct SOAs are too many to hold. "
                "Round the SOAs, to 1 ms for instance."
            )
        indices, heads = np.zeros((*shape, 2), int), np.zeros((*shape, 3))
        task, soa = np.zeros((*shape, width), int), np.zeros((*shape, width))
        counts = np.zeros((*shape, width, 3))
        for at, (block, *links) in slots.items():
            indices[at] = links
            n, post = len(block.soa), block.phase == "post"
            heads[at] = post * np.nan_to_num(block.adapter_soa), post, block.exposure_trials > 0
            task[at][:n], soa[at][:n], counts[at][:n] = block.task, block.soa, block.counts
        scale = np.where(counts > 0, counts.sum(-1, keepdims=True) / np.maximum(counts, 1), 1)
        sets, flags, counts, scale = (
            np.moveaxis(x, -1, 0) for x in (indices, heads, counts, scale)
        )
        arrays: Any = (*sets, *flags, task, soa, counts, scale)
        return cls(*arrays)

    def heads(self) -> dict[str, Array]:
        """What a curve may read about each block, with an axis for the batch."""
        return {name: getattr(self, name)[..., None] for name in ("adapter_soa", "post", "exposed")}

    def log_terms(self, probabilities: Sequence[Array], blocks: tuple[Any, ...] = (...,)) -> Array:
        """Each cell's relative log likelihood. `blocks` indexes the axes in front of the cells'."""
        at = (*blocks, slice(None), None)
        first, second, third = (
            counts[at] * jnp.log(jnp.maximum(probability * scale[at], 1e-30))
            for counts, probability, scale in zip(
                self.counts, probabilities, self.scale, strict=True
            )
        )
        return first + second + third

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
