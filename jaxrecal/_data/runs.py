"""A participant's stimuli as they ran on without a break, with the exposures written out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from _multisensory.errors import InputError
from jaxrecal._data.records import MAX_STIMULI, Block, Data
from jaxrecal._data.sequence import EXPOSURE, NO_ANSWER, TEST, TOP_UP

# This many more adapters than usually come between two test trials are a new exposure phase.
_SHORTEST_EXPOSURE = 20


class Stretch(NamedTuple):
    """A session's pre-test, or its exposure and post-test: one entry for each stimulus.

    Attributes:
        block: The index of its block among the participant's.
        row: Its place in that block's sequence; -1 in an exposure of which the data have no rows.
        ends: Whether a break follows it, before the trials of another condition.
    """

    block: Int[np.ndarray, " stimulus"]
    row: Int[np.ndarray, " stimulus"]
    kind: Int[np.ndarray, " stimulus"]
    task: Int[np.ndarray, " stimulus"]
    soa: Float[np.ndarray, " stimulus"]
    answer: Int[np.ndarray, " stimulus"]
    ends: Bool[np.ndarray, " stimulus"]


def _stretch(blocks: Sequence[Block], members: list[int]) -> Stretch:
    parts = [
        (np.full(len(own), i), np.arange(len(own)), own.kind, own.task, own.soa, own.answer, at)
        for i in members
        if (own := blocks[i].sequence) is not None
        for at in [own.position]
    ]
    *columns, position = map(np.concatenate, zip(*parts, strict=True))
    columns = [x[np.argsort(position, kind="stable")] for x in columns]
    block, _, kind, _, soa, _ = columns
    first = blocks[block[0]]
    if first.exposure_trials and not (kind == EXPOSURE).any():
        changing = np.isnan(first.adapter_soa) and kind[0] == TOP_UP
        adapter = soa[0] if changing else first.adapter_soa
        implied = (block[0], -1, EXPOSURE, -1, adapter, NO_ANSWER)
        columns = [
            np.r_[np.full(first.exposure_trials, value), x]
            for value, x in zip(implied, columns, strict=True)
        ]
    block, _, kind, *_ = columns
    tests = np.flatnonzero(kind == TEST)
    gaps = np.diff(tests) - 1
    usual = int(np.median(gaps)) if len(gaps) else 0
    for i in np.flatnonzero(gaps >= usual + _SHORTEST_EXPOSURE):
        kind[tests[i] + 1 : tests[i + 1] - usual] = EXPOSURE
    changes, ends = np.diff(block[tests]) != 0, np.zeros(len(block), bool)
    ends[tests[:-1]] = changes & (changes.sum() < len(members))
    return Stretch(*columns, ends)  # type: ignore[call-arg]


def stretches(data: Data, model: str) -> list[Stretch]:
    """Those with a post-test first. Data in no known order are refused in the name of `model`."""
    together: dict[tuple[str, str], list[int]] = {}
    for i, block in sorted(enumerate(data.blocks), key=lambda pair: pair[1].phase != "post"):
        if block.sequence is None:
            raise InputError(
                f"{model} follows the trials in their order, which block {block.label} of "
                f"participant {data.participant} does not show: its rows are counts, or are sorted "
                "by SOA or answer. Give one row for each trial, as they were run or with a trial "
                "column." + " --paper fits such data without their top-ups." * data.topped_up
            )
        together.setdefault((block.session, block.phase), []).append(i)
    size = sum(len(block.sequence or ()) + block.exposure_trials for block in data.blocks)
    if size > MAX_STIMULI:
        raise InputError(
            f"{model} follows at most {MAX_STIMULI:,} stimuli, exposures included, and participant "
            f"{data.participant} has {size:,}."
        )
    return [_stretch(data.blocks, members) for members in together.values()]
