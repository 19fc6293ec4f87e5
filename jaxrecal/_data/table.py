"""Data as the canonical table."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from _multisensory.errors import InputError
from jaxrecal._data.records import RESPONSES, TASKS, Data

_ANSWERS = np.array(list(RESPONSES.values()), dtype=object)


def to_table(
    data: Data | Iterable[Data] | Mapping[str, Data], *, counts: bool = False
) -> pd.DataFrame:
    """The canonical table, which `read_trials` reads back to the same data.

    Args:
        data: One participant's data, several participants', or a study.
        counts: One row per cell and given answer, with a `count`, in place of one per trial.

    The columns `group` and `condition` are there only if they hold a label.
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
            "exposure_trials": block.exposure_trials,
            "phase": block.phase,
            "condition": block.condition,
        }
        for person, block in pairs
    )
    heads = heads.drop(
        columns=[name for name in ("group", "condition") if (heads[name] == "").all()]
    )
    task, soa, tally = (
        np.concatenate([getattr(block, name) for _, block in pairs])
        for name in ("task", "soa", "counts")
    )
    owner = np.repeat(np.arange(len(pairs)), [len(block.soa) for _, block in pairs])
    cell, column = np.nonzero(tally)
    count = tally[cell, column].astype(np.int64)
    if not counts:
        cell, column = np.repeat(cell, count), np.repeat(column, count)
    table = heads.iloc[owner[cell]].reset_index(drop=True)
    table["task"] = np.array(TASKS, dtype=object)[task[cell]]
    table["soa_ms"] = soa[cell].astype(float)
    table["response"] = _ANSWERS[task[cell], column]
    return table.assign(count=count) if counts else table
