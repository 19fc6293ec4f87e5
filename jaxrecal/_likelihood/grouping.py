"""A participant's blocks in the groups that the kernels take."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxrecal._likelihood.packed import Cells, Slot, block_bucket


def _merged(slots: Sequence[Slot]) -> Slot:
    """Blocks of a steady person with the same curve are one block to the likelihood."""
    blocks = [slot.block for slot in slots]
    if len(blocks) == 1:
        return slots[0]
    cells = np.concatenate([np.stack([b.task, b.soa], axis=1) for b in blocks])
    unique, index = np.unique(cells, axis=0, return_inverse=True)
    counts = np.zeros((len(unique), 3), int)
    np.add.at(counts, index, np.concatenate([b.counts for b in blocks]))
    block = replace(blocks[0], task=unique[:, 0].astype(int), soa=unique[:, 1], counts=counts)
    return slots[0]._replace(block=block)


def by_shift(slots: list[Slot], shifted: np.ndarray) -> tuple[tuple[Cells, ...], np.ndarray]:
    """A steady person's blocks without a shift and with one, and each block's place."""
    alike: dict[tuple[Any, ...], list[int]] = {}
    for i in np.flatnonzero(~shifted).tolist():
        block = slots[i].block
        alike.setdefault((slots[i].set, i if block.phase == "post" else None), []).append(i)
    still = [_merged([slots[i] for i in members]) for members in alike.values()]
    groups = tuple(
        Cells.pack({(i,): slot for i, slot in enumerate(group)}, (block_bucket(len(group)),))
        for group in (still, [slots[i] for i in np.flatnonzero(shifted)])
    )
    places = len(groups[0].set) + np.cumsum(shifted) - 1
    for place, members in enumerate(alike.values()):
        places[members] = place
    return groups, places


def by_session(slots: list[Slot]) -> tuple[tuple[Cells, ...], np.ndarray]:
    """A varying person's blocks as (place in the session, session), and each block's place."""
    sessions: dict[str, list[int]] = {}
    for i, slot in enumerate(slots):
        sessions.setdefault(slot.block.session, []).append(i)
    at = {i: (k, j) for j, own in enumerate(sessions.values()) for k, i in enumerate(own)}
    shape = (max(map(len, sessions.values())), block_bucket(len(sessions)))
    places = np.array([np.ravel_multi_index(at[i], shape) for i in range(len(slots))])
    return (Cells.pack({at[i]: slot for i, slot in enumerate(slots)}, shape),), places
