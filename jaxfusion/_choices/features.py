"""What free weights weigh: signals in stretches of time, and pairs of signals that agree."""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Real

from .data import Shown


class Features(NamedTuple):
    """Each trial's values, and a table with a row that describes each feature."""

    values: Float[np.ndarray, "trial feature"]
    table: pd.DataFrame


def stretches(signals: Real[np.ndarray, "trial step channel"], bins: int, steps: int) -> Features:
    """Each channel's sum over each of up to `bins` stretches of `steps`, counted from 1."""
    channels = signals.shape[2]
    edges = np.linspace(0, steps, min(bins, steps) + 1).round().astype(int)
    sums = [
        np.einsum("ns->n", signals[:, first:last, channel], dtype=np.float32)
        for channel in range(channels)
        for first, last in pairwise(edges)
    ]
    table = {
        "channel": np.repeat(np.arange(channels), len(edges) - 1),
        "first_step": np.tile(edges[:-1] + 1, channels),
        "last_step": np.tile(edges[1:], channels),
    }
    return Features(np.array(sums, float).T, pd.DataFrame(table))


def usual_lags(channels: int) -> int:
    """The longest lag of a pair. Many channels make enough pairs within one step."""
    return 3 if channels <= 4 else 0


def agreements(shown: Shown, lags: int, leak: float = 0.0) -> Features:
    """`(a|b| + |a|b) / 2` summed over steps, for each two channels at each lag.

    That is `+|ab|` if both point right, `-|ab|` if both point left, and otherwise 0. The plain
    product would not do, as it is the same for right and left. Each size has its channel's mean
    taken off, so that no part of a pair can stand in for a single signal.
    """
    trials, steps, channels = shown.signals.shape
    present = shown.present.transpose(2, 0, 1)
    value = shown.signals.transpose(2, 0, 1).astype(np.float32, order="C")
    size = abs(value)
    for own, seen in zip(size, present, strict=True):
        own -= seen * np.float32(own.sum(dtype=float) / max(np.count_nonzero(seen), 1))
    age = np.maximum(shown.lengths[:, None] - 1 - np.arange(steps), 0)
    value *= ((1 - leak) ** np.arange(steps) / 2).astype(np.float32)[age]
    pairs = [
        (lag, a, b)
        for lag, a, b in product(range(min(lags + 1, steps)), range(channels), range(channels))
        if lag or a < b
    ]
    sums = np.zeros((trials, len(pairs)))
    for column, (lag, a, b) in enumerate(pairs):
        early, late = np.s_[a, :, : steps - lag], np.s_[b, :, lag:]
        sums[:, column] = np.vecdot(value[early], size[late]) + np.vecdot(size[early], value[late])
    return Features(sums, pd.DataFrame(pairs, columns=["lag", "first_channel", "second_channel"]))
