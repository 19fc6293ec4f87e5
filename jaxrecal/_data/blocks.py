"""From a table of trials to each participant's blocks."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import lru_cache
from itertools import pairwise

import numpy as np
import pandas as pd
from jaxtyping import Int
from natsort import natsort_keygen, ns

from _multisensory import typed
from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.options import ReadOptions, spell
from jaxrecal._data.records import MAX_BLOCKS, MAX_CELLS, RESPONSES, Block, Data
from jaxrecal._data.sequence import (
    EXPOSURE,
    NO_ANSWER,
    TEST,
    TOP_UP,
    TrialSequence,
    after_top_ups,
    tally,
)
from jaxrecal._data.sessions import Run, settle_lengths, settle_sessions
from jaxrecal._data.timeline import arrange, exposure_lengths, has_order

_RUN_KEYS = [field.name for field in fields(Run)][1:-1]
_natural = lru_cache(4096)(natsort_keygen())
_signed = lru_cache(4096)(natsort_keygen(alg=ns.REAL))
# Which of a cell's three counts each answer of each task adds to.
_COUNT_COLUMN = np.array(
    [
        [allowed.index(answer) if answer in allowed else -1 for answer in words.ANSWERS]
        for allowed in RESPONSES.values()
    ]
)


def _order(run: Run) -> tuple[object, ...]:
    """Natural order, in which adapters such as -200 sort as numbers. Ties go by the text."""
    session = (_signed if run.session.startswith("-") else _natural)(run.session)
    return (
        (_natural(run.participant), run.participant),
        (bool(run.session), session, run.session),
        run.post,
        (_natural(run.condition), run.condition),
    )


def _without_changing_adapters(
    trials: pd.DataFrame, options: ReadOptions, notes: list[str]
) -> pd.DataFrame:
    """Sessions in which one adapter follows another have none of their own: the rows hold them.

    That takes rows of exposure or top-ups, or their number. Sessions that were merged by mistake
    show in pre-tests with several adapters, or in trial numbers that repeat.
    """
    is_test, post = trials["kind"] == TEST, trials["post"].astype(bool)
    if not options.top_ups and is_test.all():
        return trials
    session = trials.groupby(["participant", "session"], sort=False, observed=True).ngroup()

    def anywhere(marked: pd.Series) -> pd.Series:
        return marked.groupby(session).transform("any")

    def several(among: pd.Series) -> pd.Series:
        return trials["adapter_soa"].where(among).groupby(session).transform("nunique") > 1

    numbered = trials[is_test & post].dropna(subset="trial")
    again = numbered.duplicated(["participant", "session", "condition", "trial"])
    changing = several(is_test & post) & ~several(is_test & ~post) & (trials["session"] != "")
    changing &= ~anywhere(again.reindex(trials.index, fill_value=False))
    changing &= anywhere(~is_test) | bool(options.top_ups)
    if not changing.any():
        return trials
    notes.append("The adapter changes within a session, which only trial-by-trial models follow.")
    return trials.assign(adapter_soa=trials["adapter_soa"].mask(changing))


def find_blocks(
    trials: pd.DataFrame, sources: Sequence[str], options: ReadOptions, notes: list[str]
) -> tuple[list[Run], Int[np.ndarray, " row"]]:
    """The study's blocks in their final order, and the block of each row, or -1.

    Rows with no answer make no block, but belong to that of the rows with the same labels.
    """
    trials = _without_changing_adapters(trials, options, notes)
    run_of_row = trials.groupby(_RUN_KEYS, sort=False, dropna=False).ngroup().to_numpy()
    answered = np.flatnonzero(trials["answer"].to_numpy() != NO_ANSWER)
    starts = answered[~pd.Index(run_of_row[answered]).duplicated()]
    firsts = trials.iloc[starts]
    # A block is several runs only where its adapter or exposure length is left out of some rows.
    _refuse_above(4 * MAX_BLOCKS, firsts["participant"].value_counts(), MAX_BLOCKS, "test blocks")
    runs = [
        Run(f"{sources[source]}, row {row}", *values)
        for source, row, *values in firsts[["source", "row", *_RUN_KEYS]].itertuples(index=False)
    ]
    by_participant = defaultdict(list)
    for run in runs:
        by_participant[run.participant].append(run)
    for own in by_participant.values():
        settle_sessions(own, options, notes)
        _settle_group(own)
    _refuse_unknown_sessions(runs, options)

    keys = [(run.participant, run.session, run.post, run.condition) for run in runs]
    blocks = sorted(dict(zip(keys, runs, strict=True)).items(), key=lambda item: _order(item[1]))
    index = {key: i for i, (key, _) in enumerate(blocks)}
    sizes = pd.Series([key[0] for key in index]).value_counts()
    _refuse_above(MAX_BLOCKS, sizes, MAX_BLOCKS, "test blocks")
    block_of_run = np.full(run_of_row.max() + 1, -1)
    block_of_run[run_of_row[starts]] = [index[key] for key in keys]
    return [run for _, run in blocks], block_of_run[run_of_row]


def make_data(
    rows: pd.DataFrame, blocks: Sequence[Run], notes: list[str], top_ups: int = 0
) -> dict[str, Data]:
    """Each participant's data, from rows that carry their `block` and `task`."""
    rows = arrange(rows, blocks)
    settle_lengths(blocks, exposure_lengths(rows, blocks), notes)
    sessions = np.array([run.adapter_soa for run in blocks])
    rows["adapter_soa"] = rows["adapter_soa"].where(
        rows["adapter_soa"].notna(), sessions[rows["block"]]
    )
    if (rows["kind"] != TEST).any():
        rows = _complete_exposures(rows, blocks, notes)
    block, kind, task, answer = (rows[x].to_numpy() for x in ("block", "kind", "task", "answer"))
    trials = TrialSequence(
        rows["position"].to_numpy(),
        kind,
        np.where(kind == TEST, task, -1),
        rows["soa"].to_numpy(),
        np.where(answer == NO_ANSWER, NO_ANSWER, _COUNT_COLUMN[task, answer]),
    )
    cells = tally(trials, block, rows["count"].to_numpy())
    edges, trial_edges = (np.searchsorted(x, range(len(blocks) + 1)) for x in (cells.block, block))
    sizes = pd.Series(np.diff(edges)).groupby([np.array([run.participant for run in blocks])]).sum()
    _refuse_above(MAX_CELLS, sizes, MAX_CELLS, "distinct SOAs, summed over blocks and tasks")

    topped_up = np.bincount(block, kind == TOP_UP) > 0
    sequences = trials.split(trial_edges)
    if top_ups:
        for i in _lacking_top_ups(blocks, topped_up, notes):
            adapters = rows["adapter_soa"].to_numpy()[trial_edges[i] : trial_edges[i + 1]]
            sequences[i], topped_up[i] = after_top_ups(sequences[i], top_ups, adapters), True

    own = defaultdict(list)
    parts = zip(blocks, pairwise(edges), sequences, has_order(rows, cells), topped_up, strict=True)
    for run, (start, stop), sequence, ordered, topped in parts:
        made = Block(
            session=run.session,
            phase="post" if run.post else "pre",
            adapter_soa=float(run.adapter_soa),
            exposure_trials=int(run.exposure_trials),
            condition=run.condition,
            task=cells.task[start:stop],
            soa=cells.soa[start:stop],
            counts=cells.counts[start:stop],
            exposure_assumed=run.exposure_assumed,
            topped_up=bool(topped),
        )
        # The counts come from this very sequence, so the constructor need not tally it again.
        object.__setattr__(made, "sequence", sequence if ordered else None)
        own[run.participant, run.group].append(made)
    return {label: Data(label, tuple(items), group) for (label, group), items in own.items()}


def _lacking_top_ups(blocks: Sequence[Run], have: np.ndarray, notes: list[str]) -> list[int]:
    """The post-tests of sessions that have no top-up rows."""
    if not any(run.post for run in blocks):
        raise InputError(
            "--top-ups (Python: top_ups=) repeats the adapter in each post-test, but there is none."
        )
    given = {(run.participant, run.session) for run, own in zip(blocks, have, strict=True) if own}
    if given:
        notes.append("Where the data have top-up rows, they were used, and not --top-ups.")
    return [i for i, b in enumerate(blocks) if b.post and (b.participant, b.session) not in given]


def _complete_exposures(
    rows: pd.DataFrame, blocks: Sequence[Run], notes: list[str]
) -> pd.DataFrame:
    """Give rows with no SOA their adapter, and drop exposure rows that are not the whole of it."""
    block, kind = rows["block"].to_numpy(), rows["kind"].to_numpy()
    length = np.array([run.exposure_trials for run in blocks])
    if top_ups := int(rows["count"][(kind != TEST) & (kind != EXPOSURE)].sum()):
        notes.append(f"{top_ups:,} rows are top-ups, which do not add to the exposure length.")
    whole = np.bincount(block, kind == EXPOSURE) == length
    soa = np.where((kind != TEST) & rows["soa"].isna(), rows["adapter_soa"], rows["soa"])
    return rows.assign(soa=soa)[(kind != EXPOSURE) | whole[block]]


def _refuse_above(threshold: int, sizes: pd.Series, limit: int, what: str) -> None:
    if sizes.max() > threshold:
        raise InputError(
            f"Participant {sizes.idxmax()!r} has more than the limit of {limit:,} {what}. Check "
            "that the participant, session, adapter and condition columns are the right ones."
        )


def _settle_group(runs: list[Run]) -> None:
    groups = {run.group: run.place for run in runs if run.group}
    if len(groups) > 1:
        (a, first), (b, second) = list(groups.items())[:2]
        raise InputError(
            f"Participant {runs[0].participant!r} is in two groups: {a!r} ({first}) and {b!r} "
            f"({second}). If these are two people, give them different labels. If the label "
            f"varies within a person, use {spell('columns', {'condition': 'group'})}."
        )
    for run in runs:
        run.group = next(iter(groups), "")


def _refuse_unknown_sessions(runs: list[Run], options: ReadOptions) -> None:
    sessions = {run.session for run in runs} - {""}
    # Sessions that only the unselected participants did are no mistake.
    selection = options.participants is not None or options.exclude
    for option in ("adapter_soa", "exposure_trials"):
        given = getattr(options, option)
        if not isinstance(given, Mapping):
            continue
        unknown = given.keys() - sessions
        if unknown and (not selection or sessions - given.keys()):
            raise InputError(
                f"--{option.replace('_', '-')} (Python: {option}=) names the session "
                f"{typed.listing(sorted(unknown))}, but the sessions are "
                f"{typed.listing(sorted(sessions, key=_natural)) or 'only a baseline'}."
            )
