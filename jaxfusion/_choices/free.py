"""Free weights: what the choices depend on, with no observer and no task."""

from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtri

from _multisensory.checks import checked_level
from _multisensory.errors import InputError
from _multisensory.files import load_arrays, save_arrays

from .._checks import MAX_STEPS, whole
from .data import Answered, answered
from .features import Features, agreements, stretches, usual_lags
from .regression import regress

MAX_WEIGHTS = 1500
_FORMAT: dict[str, Any] = {"kind": "free weights", "version": 1}
_WEAK = 0.04  # The penalty on the bias: an sd of 5.
_SIZES = np.geomspace(0.002, 200, 81)
"""How far a set of weights may move the log odds, in all. Its prior is a half-Cauchy of scale 1."""


@dataclass(frozen=True, eq=False, repr=False)
class FreeWeights:
    """Weights in log odds of a right choice, each with its `sd`, `lower` and `upper`.

    Attributes:
        kernel: The psychophysical kernel: the weight per unit of signal, for each `channel` from
            `first_step` to `last_step`, counted from 1. Trials that differ in length have a kernel
            for each group of lengths, `up_to_steps`.
        pairs: What is added when `first_channel` and, `lag` steps later, `second_channel` point
            the same way.
        pairs_log_bayes_factor: The evidence for any weight on pairs, against none, in nats.
        level: The probability inside the intervals.
    """

    kernel: pd.DataFrame
    pairs: pd.DataFrame
    pairs_log_bayes_factor: float
    level: float

    def __repr__(self) -> str:
        head = f"Log Bayes factor for pairs: {self.pairs_log_bayes_factor:.1f}"
        return "\n".join(
            [*(t.round(3).to_string(index=False) for t in (self.kernel, self.pairs)), head]
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the weights as an `.npz` archive."""
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        tables = {k: found.pop(k).to_records(index=False) for k in ("kernel", "pairs")}
        save_arrays(path, header=found, arrays=tables, **_FORMAT)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote."""
        header, tables = load_arrays(path, **_FORMAT)
        return cls(pd.DataFrame(tables["kernel"]), pd.DataFrame(tables["pairs"]), **header)


def fit_weights(
    data: Any, *, bins: int | None = None, lags: int | None = None, level: float = 0.9
) -> FreeWeights:
    """A logistic regression of one subject's choices on the signals, and then on pairs of them.

    Each set of weights has a normal prior, whose sd the data choose. The intervals allow for the
    uncertainty of that sd.

    Args:
        data: A pair (signals, choices), or `Choices`.
        bins: The most stretches of time that a trial is cut into. The default is 10, or fewer
            with over 16 channels.
        lags: The longest lag within a pair. The default is 3, or 0 with over four channels.
        level: The probability inside the intervals.
    """
    subject = answered(data)
    groups = length_groups(subject.shown.lengths)
    return free_weights(subject, groups, checked_level(level), bins, lags)


def length_groups(lengths: np.ndarray) -> list[int]:
    """The longest trial of each group: every length if there are few, and else four like shares.

    Real subjects give a signal less weight in a longer trial. Only long trials have late steps, so
    one kernel for all would show a preference for early ones that nobody has.
    """
    if len(distinct := np.unique(lengths)) > 6:
        distinct = np.unique(np.quantile(lengths, [0.25, 0.5, 0.75, 1], method="lower"))
    return distinct.tolist()


def free_weights(
    data: Answered,
    groups: list[int],
    level: float,
    bins: int | None = None,
    lags: int | None = None,
) -> FreeWeights:
    """The work of `fit_weights`, on checked data."""
    signals, right = data.shown.signals, data.right.astype(float)
    trials, steps, channels = signals.shape
    bins = whole("bins", min(10, 160 // channels) if bins is None else bins, high=MAX_STEPS)
    lags = whole("lags", usual_lags(channels) if lags is None else lags, low=0, high=MAX_STEPS)
    pair_count = channels**2 * min(lags, steps - 1) + channels * (channels - 1) // 2
    if len(groups) * channels * min(bins, steps) + pair_count > MAX_WEIGHTS:
        raise InputError(f"That is over {MAX_WEIGHTS:,} weights. Use fewer bins or lags.")

    ones, weak, group = (
        np.ones((trials, 1)),
        np.full(1, _WEAK),
        np.searchsorted(groups, data.shown.lengths),
    )
    kernels, drive, columns = {}, np.zeros(trials), []
    for number in np.unique(group):
        own = group == number
        features = stretches(signals[own], bins, groups[number])
        # One scale for each channel, so that a stretch that few trials reach is held like the rest.
        scale = _rms(features.values.reshape(own.sum(), channels, -1), axis=(0, 2))
        found = _fit_set(
            features, scale[features.table["channel"]], ones[own], weak, right[own], level
        )
        kernels[groups[number]], drive[own] = found, found.drive
        columns.append(np.zeros((trials, len(found.table))))
        columns[-1][own] = found.standard
    # Lapses flatten the log odds at both ends, where signals agree the most. These columns take up
    # that bend, which would otherwise pass for a weight on pairs.
    known = np.hstack([ones, np.tanh(drive[:, None] / np.array([2, 5])), *columns])
    penalty = np.concatenate([np.full(3, _WEAK), *(one.penalty for one in kernels.values())])
    features = agreements(data.shown, lags)
    pairs = _fit_set(features, _rms(features.values, axis=0), known, penalty, right, level)
    kernel = pd.concat({k: one.table for k, one in kernels.items()}, names=["up_to_steps"])
    kernel = kernel.reset_index(level=0).reset_index(drop=True)
    return FreeWeights(kernel, pairs.table, pairs.log_bayes_factor, level)


def _rms(values: np.ndarray, axis: Any) -> np.ndarray:
    size = np.sqrt(np.mean(values**2, axis=axis))
    return np.where(size > 0, size, 1)


class _Set(NamedTuple):
    table: pd.DataFrame
    log_bayes_factor: float
    drive: np.ndarray
    standard: np.ndarray
    penalty: np.ndarray


def _fit_set(
    features: Features,
    scale: np.ndarray,
    known: np.ndarray,
    known_penalty: np.ndarray,
    right: np.ndarray,
    level: float,
) -> _Set:
    """Weights that share a prior sd, beside `known` columns whose penalty is given.

    With the likelihood taken as normal around the mode, the evidence and the posterior are closed
    forms for every sd. The mode is found anew for the best sd, until that stays the same.
    """
    standard, count, old = features.values / scale, len(scale), len(known_penalty)
    x, start, tried = np.hstack([known, standard]), None, []
    penalties = max(count, 1) / _SIZES[:, None] ** 2
    log_prior = np.log(_SIZES / (1 + _SIZES**2))
    best = int(log_prior.argmax())
    while best not in tried:
        tried.append(best)
        penalty = np.full(count, penalties[best, 0])
        mode = regress(x, right, np.concatenate([known_penalty, penalty]), start)
        start, curvature = mode.weights, mode.curvature
        pull = mode.gradient + curvature @ mode.weights
        carried = np.linalg.solve(
            curvature[:old, :old] + np.diag(known_penalty), curvature[:old, old:]
        )
        precision, axes = np.linalg.eigh(curvature[old:, old:] - curvature[old:, :old] @ carried)
        pull = (pull[old:] - pull[:old] @ carried) @ axes
        variance = 1 / (np.maximum(precision, 0) + penalties)
        log_posterior = log_prior + np.sum(pull**2 * variance + np.log(penalties * variance), 1) / 2
        best = int(log_posterior.argmax())
    total = logsumexp(log_posterior)
    chance, means = np.exp(log_posterior - total), pull * variance @ axes.T
    mean = chance @ means
    sd = np.sqrt(chance @ (variance @ axes.T**2 + (means - mean) ** 2))
    seen = np.where(features.values.any(0), 1 / scale, np.nan)
    weight, sd, reach = mean * seen, sd * seen, ndtri((1 + level) / 2)
    table = features.table.astype(int).assign(
        weight=weight, sd=sd, lower=weight - reach * sd, upper=weight + reach * sd
    )
    factor = float(total - logsumexp(log_prior))
    return _Set(table, factor, x @ mode.weights, standard, penalty)
