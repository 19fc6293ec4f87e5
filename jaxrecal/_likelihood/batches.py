"""Cut a batch into pieces of one size, so that memory is bounded and there is one compilation."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from _multisensory.device import piece_size
from _multisensory.threads import thread_map
from jaxrecal._likelihood.layout import Layout

_LARGEST_PIECE = 4096
# A piece shares its simulated noise, so the sampler needs many pieces to measure its error.
_LARGEST_SIMULATED = 64


def piece_for(layout: Layout, runs: int | None) -> int:
    """Parameter sets per call: a power of two whose work stays in a CPU's cache."""
    packed, rule = layout.packed, layout.model.observer.rule
    numbers = packed.still.soa.size + 5 * packed.shifted.soa.size + 1024
    if rule is not None and runs is not None:
        sets = packed.wiring.in_exposures.shape[1]
        numbers += (
            runs * (250 * sets + len(packed.exposures.adapter)) + 100 * packed.shifted.soa.size
        )
    elif rule is not None and rule.reads_shift and not rule.linear:
        numbers += 18 * rule.panels * len(packed.exposures.adapter)
    size = min(
        piece_size(4 * numbers, cpu_bytes=2**20), _LARGEST_SIMULATED if runs else _LARGEST_PIECE
    )
    return 1 << (size.bit_length() - 1)


def in_pieces(f: Callable[[np.ndarray], Any], rows: np.ndarray, piece: int) -> Any:
    """`f` over the rows, `piece` at a time, as NumPy arrays. The last piece is padded."""

    def one(start: int) -> Any:
        part = rows[start : start + piece]
        if len(part) < piece:
            part = part[np.minimum(np.arange(piece), len(part) - 1)]
        return jax.tree.map(np.asarray, f(part))

    starts = range(0, len(rows), piece)
    results = (thread_map if len(starts) > 2 else map)(one, starts)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(rows)], *results)
