"""Cut a batch into pieces of one size, so that memory is bounded and there is one compilation."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from _multisensory.device import accelerated, piece_size
from _multisensory.lanes import LANES, Call, in_lanes
from _multisensory.threads import thread_map
from jaxrecal._likelihood.layout import Layout

_LARGEST_PIECE = 256
# A piece shares its simulated noise, so the sampler needs many pieces to measure its error.
_LARGEST_SIMULATED = 64


def piece_for(layout: Layout, runs: int | None) -> int:
    """Parameter sets per piece: a power of two that fits a CPU's cache, or one lane of a GPU."""
    packed, rule = layout.packed, layout.model.observer.rule
    numbers = packed.still.soa.size + 5 * packed.shifted.soa.size + 1024
    if rule is not None and runs is not None:
        sets = packed.wiring.in_exposures.shape[1]
        numbers += (
            runs * (250 * sets + len(packed.exposures.adapter)) + 100 * packed.shifted.soa.size
        )
    elif rule is not None and rule.reads_shift and not rule.linear:
        numbers += 18 * rule.panels * len(packed.exposures.adapter)
    fitting = piece_size(4 * numbers * (LANES if accelerated() else 1), cpu_bytes=2**20)
    size = min(fitting, _LARGEST_SIMULATED if runs else _LARGEST_PIECE)
    return 1 << (size.bit_length() - 1)


def in_pieces(f: Callable[[np.ndarray], Any], rows: np.ndarray, piece: int, axis: int = 0) -> Any:
    """`f` over the rows, `piece` at a time, as NumPy arrays that are joined along `axis`."""
    spread = thread_map if len(rows) > 2 * piece else map
    results = spread(lambda part: jax.tree.map(np.asarray, f(part)), _pieces(rows, piece))
    return _joined(results, len(rows), axis)


def in_shared_calls(
    call: Callable[[np.ndarray], Call], rows: np.ndarray, piece: int, axis: int = 0
) -> Any:
    """As `in_pieces`. On a GPU the pieces share calls, with each other and with other fits'."""
    if not accelerated():
        return in_pieces(lambda part: call(part).run(), rows, piece, axis)
    return _joined(in_lanes(map(call, _pieces(rows, piece))), len(rows), axis)


def _pieces(rows: np.ndarray, piece: int) -> Iterator[np.ndarray]:
    """The last piece is filled up with repeats."""
    for start in range(0, len(rows), piece):
        part = rows[start : start + piece]
        yield part if len(part) == piece else part[np.minimum(np.arange(piece), len(part) - 1)]


def _joined(results: Iterable[Any], count: int, axis: int) -> Any:
    """The pieces' results, with the rows along the first axis."""
    return jax.tree.map(
        lambda *parts: np.concatenate(parts, axis).swapaxes(0, axis)[:count], *results
    )
