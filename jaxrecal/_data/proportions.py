"""The share of each answer at each SOA, for looking at data before any fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxrecal._data.records import RESPONSES

MAX_POINTS = 25
BINS = 13


def proportions(table: pd.DataFrame, *, by: Sequence[str]) -> pd.DataFrame:
    """The columns `by`, `soa_ms`, `response`, `proportion` and `trials`, from a canonical table.

    `by` includes `task`. Where a group has more than `MAX_POINTS` SOAs they are pooled in `BINS`
    bins of about equal numbers of trials, and `soa_ms` is the mean in the bin.
    """
    table = table.assign(count=table.get("count", 1), task=table.get("task", "ternary"))
    records = []
    for key, own in table[table["count"] > 0].groupby(list(by), sort=False, dropna=False):
        labels = dict(zip(by, key, strict=True))
        soa, count = own["soa_ms"].to_numpy(dtype=float), own["count"].to_numpy()
        levels, point = np.unique(soa, return_inverse=True)
        if len(levels) > MAX_POINTS:
            weight = np.bincount(point, count)
            bins = (BINS * (weight.cumsum() - weight / 2) / weight.sum()).astype(int)
            point = np.unique(bins, return_inverse=True)[1][point]
        trials = np.bincount(point, count)
        centres = np.bincount(point, count * soa) / trials
        for response in filter(None, RESPONSES[str(labels["task"])]):
            share = np.bincount(point, count * (own["response"] == response).to_numpy()) / trials
            records += [
                {**labels, "soa_ms": x, "response": response, "proportion": p, "trials": int(n)}
                for x, p, n in zip(centres, share, trials, strict=True)
            ]
    return pd.DataFrame(records)
