"""The order in which a session's rows were run, and which test each exposure row comes before.

A timeline is a session's pre-test, or its exposure, top-ups and post-test.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from jaxrecal._data.sequence import EXPOSURE, NO_ANSWER, TEST, TOP_UP, Cells
from jaxrecal._data.sessions import Run

Index = Int[np.ndarray, " row"]


def place_exposures(rows: pd.DataFrame, blocks: Sequence[Run]) -> Index:
    """Each row's block, with exposure and top-up rows put in a post-test of their session, or -1.

    Labels that fit several sessions go with the next such post-test row of their file.
    """
    block, source = rows["block"].to_numpy().copy(), rows["source"].to_numpy()
    is_test = rows["kind"].to_numpy() == TEST
    if is_test.all():
        return block
    block[~is_test] = -1
    members = pd.Series(block).groupby(block).indices
    posts = defaultdict(list)
    for index, run in enumerate(blocks):
        if run.post:
            posts[run.participant].append(index)
    others = np.flatnonzero(~is_test)
    keys = ["participant", "session", "condition", "adapter_soa", "phase_is_session"]
    labels = rows.iloc[others][keys]
    groups = labels.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
    for own in pd.Series(groups).groupby(groups).indices.values():
        participant, session, condition, adapter, phase_is_session = labels.iloc[own[0]]
        fits = [
            i
            for i in posts[participant]
            if (phase_is_session or session in ("", blocks[i].session))
            and not abs(blocks[i].adapter_soa - adapter) > 0
        ]
        fits = [i for i in fits if blocks[i].condition == condition] or fits
        here = others[own]
        if len({blocks[i].session for i in fits}) == 1:
            block[here] = fits[0]
        elif fits:
            tests = np.sort(np.concatenate([members[i] for i in fits]))
            following = tests[np.searchsorted(tests, here).clip(max=len(tests) - 1)]
            found = (following > here) & (source[following] == source[here])
            block[here[found]] = block[following[found]]
    return block


def arrange(rows: pd.DataFrame, blocks: Sequence[Run]) -> pd.DataFrame:
    """The rows by block and in the order run, with their `position` in the timeline.

    `numbered` marks those that their trial numbers put in order.
    """
    timelines = pd.factorize(pd.Series([(b.participant, b.session, b.post) for b in blocks]))[0]
    block, number = rows["block"].to_numpy(), rows["trial"].to_numpy()
    line, is_test = timelines[block], rows["kind"].to_numpy() == TEST
    order, numbered = np.argsort(line, kind="stable"), np.zeros(len(rows), bool)
    # Numbers may start afresh in each condition, or after the exposure, or run all the way through.
    scopes = [(block, is_test), (line, is_test), (line, np.ones_like(is_test))]
    for group, among in scopes[: 2 if is_test.all() else 3] if np.isfinite(number).any() else ():
        slots = np.flatnonzero(among[order])
        slots = slots[np.argsort(group[order[slots]], kind="stable")]
        order[slots], unique = _by_number(order[slots], group, number)
        numbered[order[slots[unique]]] = True
    line = line[order]
    rows = rows.assign(numbered=numbered, timeline=timelines[block]).iloc[order]
    if not is_test.all():
        rows = _split_exposures(rows)
    rows = rows.assign(position=np.arange(len(line)) - np.searchsorted(line, line))
    return rows.iloc[np.argsort(rows["block"].to_numpy(), kind="stable")]


def _by_number(
    rows: Index, group: Index, number: Float[np.ndarray, " row"]
) -> tuple[Index, Bool[np.ndarray, " row"]]:
    """Sort the rows of each group in which every row has a number of its own, and mark them."""
    own, alike = group[rows], np.diff(group[rows]) == 0
    rising = (np.diff(number[rows]) > 0)[alike].all()
    ranked = rows if rising else rows[np.lexsort((number[rows], own))]
    unique = ~np.isin(own, own[1:][alike & ~(np.diff(number[ranked]) > 0)])
    return np.where(unique, ranked, rows), unique


def _split_exposures(rows: pd.DataFrame) -> pd.DataFrame:
    """Tell each exposure phase from top-ups, and hand both to the test trial that follows them."""
    kind, block, soa, numbered, counted = (
        rows[name].to_numpy().copy() for name in ("kind", "block", "soa", "numbered", "counted")
    )
    order, stored, lost = np.arange(len(rows)), rows.index.to_numpy(), np.zeros(len(rows), bool)
    for own in rows.groupby("timeline").indices.values():
        tests, others = own[kind[own] == TEST], own[kind[own] != TEST]
        if not len(others):
            continue
        gaps = np.diff(tests) - 1
        # Where the file is not in the order of the trials, a row's place in it says nothing.
        if numbered[tests].all():
            mixed = not numbered[others].all() and _jumbled(stored[tests], block[tests])
        else:
            steps = np.diff(soa[tests])
            in_order_of_soa = (steps >= 0).all() or (steps <= 0).all()
            mixed = counted[tests].any() or in_order_of_soa or _scattered(tests[0] - own[0], gaps)
        if mixed or others[0] > tests[-1]:
            lost[own] = (kind[own] == TOP_UP).any()
            order[own] = np.concatenate([others, tests])
        else:
            # As many as come before every other test trial are the first one's top-ups.
            usual = gaps.min() if len(gaps) and (kind[own] != TOP_UP).all() else 0
            kind[others[others >= tests[0] - usual]] = TOP_UP
        run = order[own]
        places = np.flatnonzero(kind[run] == TEST)
        following = np.searchsorted(places, np.arange(len(run))).clip(max=len(places) - 1)
        block[run] = block[run[places[following]]]
    return rows.assign(kind=kind, block=block, counted=counted | lost).iloc[order]


def _scattered(first: int, gaps: Index) -> bool:
    """Whether exposure rows lie among the tests as in a shuffled file, with no phase in front.

    Top-ups come before every test trial, or in runs of one length.
    """
    if not gaps.any() or gaps.all():
        return False
    uneven = len(np.unique(gaps)) > 2 or first < gaps.max()
    return bool(uneven and first <= 2 * gaps.max())


def _jumbled(stored: Index, block: Index) -> bool:
    """Whether the rows of any block had to be moved."""
    return any((np.diff(stored[block == i]) < 0).any() for i in np.unique(block))


def has_order(rows: pd.DataFrame, cells: Cells) -> Bool[np.ndarray, " block"]:
    """Which blocks' arranged rows show an order: not counts, nor rows that are plainly sorted."""
    given = rows["answer"].to_numpy() != NO_ANSWER
    block, answer = cells.block[cells.of_trial], rows["answer"].to_numpy()[given]
    inside = np.diff(block) == 0

    def per_block(steps: np.ndarray) -> np.ndarray:
        return np.bincount(block[1:], steps & inside, block[-1] + 1)

    step, distinct = np.diff(cells.of_trial), np.bincount(cells.block)
    monotone = (per_block(step > 0) == 0) | (per_block(step < 0) == 0)
    kinds = np.bincount(cells.block, (cells.counts > 0).sum(1))
    grouped = (per_block(step != 0) < distinct) | (
        per_block((step != 0) | (np.diff(answer) != 0)) < kinds
    )
    plainly_sorted = monotone | (grouped & (np.bincount(block) >= 2 * distinct))
    numbered = np.bincount(block, ~rows["numbered"].to_numpy()[given]) == 0
    return (np.bincount(rows["block"], rows["counted"]) == 0) & (numbered | ~plainly_sorted)


def exposure_lengths(rows: pd.DataFrame, blocks: Sequence[Run]) -> dict[tuple[str, str], int]:
    """The number of exposure trials in the rows, by participant and session."""
    lengths: dict[tuple[str, str], int] = defaultdict(int)
    counts = np.bincount(rows["block"], rows["count"] * (rows["kind"] == EXPOSURE))
    for index in np.flatnonzero(counts).tolist():
        lengths[blocks[index].participant, blocks[index].session] += int(counts[index])
    return dict(lengths)
