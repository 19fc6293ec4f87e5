"""Cut a batch into pieces of one size, so that memory is bounded and there is one compilation."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import jax
import numpy as np
from loky import cpu_count

from _multisensory.device import devices, piece_size
from jaxrecal._likelihood.layout import Layout

_LARGEST_PIECE = 4096


def piece_for(layout: Layout, runs: int | None) -> int:
    """Parameter sets per call: a power of two whose work stays in a CPU's cache."""
    packed, rule = layout.packed, layout.model.observer.rule
    numbers = packed.still.soa.size + 5 * packed.shifted.soa.size + 1024
    if rule is not None and runs is not None:
        sets = len(packed.wiring.exposure.get("bias", ()))
        numbers += (
            runs * (250 * sets + len(packed.exposures.adapter)) + 100 * packed.shifted.soa.size
        )
    elif rule is not None and rule.reads_shift and not rule.linear:
        numbers += 18 * rule.panels * len(packed.exposures.adapter)
    size = min(piece_size(4 * numbers, cpu_bytes=2**20), _LARGEST_PIECE)
    return 1 << (size.bit_length() - 1)


@cache
def _threads() -> int:
    """Workers of the job runner are held to one thread through XLA's own variable."""
    return 1 if devices() else int(os.environ.get("PJRT_NPROC", cpu_count()))


def in_pieces(f: Callable[[np.ndarray], Any], rows: np.ndarray, piece: int) -> Any:
    """`f` over the rows, `piece` at a time, as NumPy arrays. The last piece is padded."""
    precise = jax.enable_x64.value

    def one(start: int) -> Any:
        part = rows[start : start + piece]
        if len(part) < piece:
            part = part[np.minimum(np.arange(piece), len(part) - 1)]
        with jax.enable_x64(precise):  # A thread does not inherit the caller's scope.
            return jax.tree.map(np.asarray, f(part))

    starts = range(0, len(rows), piece)
    results = [one(0)]
    if len(starts) > 2 and _threads() > 1:
        with ThreadPoolExecutor(_threads()) as pool:
            results += pool.map(one, starts[1:])
    else:
        results += map(one, starts[1:])
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(rows)], *results)
