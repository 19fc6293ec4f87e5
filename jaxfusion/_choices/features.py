"""What free weights weigh: signals in stretches of time, and pairs of signals that agree."""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Real


class Features(NamedTuple):
    """Each trial's values, and a table with a row that describes each feature."""

    values: Float[np.ndarray, "trial feature"]
    table: pd.DataFrame


def stretches(signals: Real[np.ndarray, "trial step channel"], bins: int) -> Features:
    """Each channel's sum over each of up to `bins` stretches. Steps are counted from 1."""
    _, steps, channels = signals.shape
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


def agreements(
    signals: Real[np.ndarray, "trial step channel"],
    lags: int,
    weights: Float[np.ndarray, " step"] | None = None,
) -> Features:
    """`(a|b| + |a|b) / 2` summed over steps, for each two channels at each lag.

    That is `+|ab|` if both point right, `-|ab|` if both point left, and otherwise 0. The plain
    product would not do, as it is the same for right and left.
    """
    trials, steps, channels = signals.shape
    weights = (np.ones(steps) if weights is None else weights).astype(np.float32) / 2
    value = np.ascontiguousarray(np.moveaxis(signals, 2, 0))
    size = abs(value)
    pairs = [
        (lag, a, b)
        for lag, a, b in product(range(min(lags + 1, steps)), range(channels), range(channels))
        if lag or a < b
    ]
    sums = np.zeros((trials, len(pairs)))
    for column, (lag, a, b) in enumerate(pairs):
        early, late = np.s_[a, :, : steps - lag], np.s_[b, :, lag:]
        both = value[early] * size[late] + size[early] * value[late]
        sums[:, column] = np.einsum("ns,s->n", both, weights[: steps - lag])
    return Features(sums, pd.DataFrame(pairs, columns=["lag", "first_channel", "second_channel"]))
