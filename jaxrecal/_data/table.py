"""Data as the canonical table."""

from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from _multisensory.errors import InputError
from jaxrecal._data.records import RESPONSES, TASKS, Block, Data
from jaxrecal._data.sequence import KINDS, NO_ANSWER, TEST

_ANSWERS = np.array(list(RESPONSES.values()), dtype=object)


def to_table(
    data: Data | Iterable[Data] | Mapping[str, Data],
    *,
    counts: bool = False,
    unanswered: bool = False,
) -> pd.DataFrame:
    """The canonical table, which `read_trials` reads back to the same data.

    Args:
        data: One participant's data, several participants', or a study.
        counts: One row per cell and given answer, with a `count`, in place of one per trial.
        unanswered: Add a row for each exposure trial, top-up and missed trial that is known.

    Trials are in the order run where that is known, and otherwise sorted. The columns `group` and
    `condition` are there only if they hold a label, and an assumed exposure length is left empty.
    """
    if isinstance(data, Mapping):
        data = data.values()
    pairs = [(d, block) for d in ([data] if isinstance(data, Data) else data) for block in d.blocks]
    if not pairs:
        raise InputError("There are no data to put in a table.")
    heads = pd.DataFrame(
        {
            "participant": person.participant,
            "group": person.group,
            "session": block.session,
            "adapter_soa_ms": float(block.adapter_soa),
            "exposure_trials": np.nan if block.exposure_assumed else block.exposure_trials,
            "phase": block.phase,
            "condition": block.condition,
        }
        for person, block in pairs
    )
    heads = heads.drop(
        columns=[name for name in ("group", "condition") if (heads[name] == "").all()]
    )
    parts = [_rows(block, counts, unanswered) for _, block in pairs]
    position, kind, task, soa, answer, count = map(np.concatenate, zip(*parts, strict=True))
    owner = np.repeat(np.arange(len(pairs)), [len(part[0]) for part in parts])
    # Conditions that were interleaved are so again: their blocks are neighbours in one timeline.
    lines = [(id(d), b.session, b.phase, -1 if b.sequence else i) for i, (d, b) in enumerate(pairs)]
    line = np.cumsum([False, *(a != b for a, b in pairwise(lines))])
    rows = np.arange(len(owner))
    if not counts:
        rows = np.lexsort((position, line[owner]))
        rows = np.repeat(rows, count[rows])
    table = heads.iloc[owner[rows]].reset_index(drop=True)
    kind, task, answer = kind[rows], task[rows], answer[rows]
    if (kind != TEST).any():
        table["phase"] = table["phase"].where(kind == TEST, np.array(KINDS)[kind])
    table["task"] = np.array([*TASKS, ""], dtype=object)[task]
    table["soa_ms"] = soa[rows].astype(float)
    table["response"] = np.where(answer == NO_ANSWER, "", _ANSWERS[task, answer])
    return table.assign(count=count) if counts else table


def _rows(block: Block, counts: bool, unanswered: bool) -> tuple[np.ndarray, ...]:
    """The position, kind, task, SOA, answer and number of trials of each of a block's rows."""
    if counts or (trials := block.sequence) is None:
        cell, answer = np.nonzero(block.counts)
        kind, count = np.full(len(cell), TEST), block.counts[cell, answer].astype(np.int64)
        return np.arange(len(cell)), kind, block.task[cell], block.soa[cell], answer, count
    kept = (trials.answer != NO_ANSWER) | unanswered
    columns = (trials.position, trials.kind, trials.task, trials.soa, trials.answer)
    return *(column[kept] for column in columns), np.ones(kept.sum(), np.int64)
