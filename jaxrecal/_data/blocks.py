"""From a table of trials to each participant's blocks of counts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import fields

import numpy as np
import pandas as pd
from jaxtyping import Int
from natsort import natsort_keygen, ns

from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.options import ReadOptions, spell
from jaxrecal._data.records import MAX_BLOCKS, MAX_CELLS, RESPONSES, Block, Data
from jaxrecal._data.sessions import Run, settle_sessions

_RUN_KEYS = [field.name for field in fields(Run)][1:]
_natural = natsort_keygen()
_signed = natsort_keygen(alg=ns.REAL)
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


def find_blocks(
    trials: pd.DataFrame, sources: Sequence[str], options: ReadOptions, notes: list[str]
) -> tuple[list[Run], Int[np.ndarray, " row"]]:
    """The study's blocks in their final order, and the block of each row."""
    run_of_row = trials.groupby(_RUN_KEYS, sort=False, dropna=False).ngroup().to_numpy()
    firsts = trials.iloc[np.unique(run_of_row, return_index=True)[1]]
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
    return [run for _, run in blocks], np.array([index[key] for key in keys])[run_of_row]


def count_cells(trials: pd.DataFrame, blocks: Sequence[Run]) -> dict[str, Data]:
    """Each participant's data, from trials that carry their `block` and `task`."""
    grouped = trials.groupby(["block", "task", "soa"])
    cell = grouped.ngroup().to_numpy()
    first = np.unique(cell, return_index=True)[1]
    block, task, soa = (trials[name].to_numpy()[first] for name in ("block", "task", "soa"))
    counts = np.zeros((len(first), 3), dtype=np.int64)
    column = _COUNT_COLUMN[trials["task"], trials["answer"]]
    np.add.at(counts, (cell, column), trials["count"].to_numpy(dtype=np.int64))
    edges = np.searchsorted(block, np.arange(len(blocks) + 1))
    sizes = pd.Series(np.diff(edges)).groupby([np.array([run.participant for run in blocks])]).sum()
    _refuse_above(MAX_CELLS, sizes, MAX_CELLS, "distinct SOAs, summed over blocks and tasks")

    own = defaultdict(list)
    for run, start, stop in zip(blocks, edges[:-1], edges[1:], strict=True):
        own[run.participant, run.group].append(
            Block(
                session=run.session,
                phase="post" if run.post else "pre",
                adapter_soa=float(run.adapter_soa),
                exposure_trials=int(run.exposure_trials),
                condition=run.condition,
                task=task[start:stop],
                soa=soa[start:stop],
                counts=counts[start:stop],
            )
        )
    return {label: Data(label, tuple(items), group) for (label, group), items in own.items()}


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
                f"{words.listing(sorted(unknown))}, but the sessions are "
                f"{words.listing(sorted(sessions, key=_natural)) or 'only a baseline'}."
            )
