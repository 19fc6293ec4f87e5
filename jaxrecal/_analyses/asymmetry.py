"""The asymmetry index of the observed effects, and its bootstrap."""

from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from jaxrecal._data.records import MAX_SOA_MS
from jaxrecal._fitting.climb import climb
from jaxrecal._fitting.point import Angles
from jaxrecal._fitting.predictions import Summary
from jaxrecal._fitting.psychometric import baseline_of
from jaxrecal._fitting.result import Fit
from jaxrecal._likelihood.evaluate import widen
from jaxrecal._likelihood.forward import FlatCells, Forward, draw_counts
from jaxrecal._likelihood.kernels import Packed, batch_answers, batch_assign
from jaxrecal._likelihood.layout import Layout
from jaxrecal._observer.responses import Observer

RESAMPLES = 1000
# With fewer trials than this in a cell, resampling them would understate their variability.
_FEWEST_PER_CELL = 8
_MOST_COUNTS = 2**19


def _log_likelihoods(observer: Observer, packed: Packed, counts: Array, free: Array) -> Array:
    test = batch_assign(observer, packed.wiring, free).test
    return batch_answers(
        observer.noise, packed.still._replace(counts=counts), packed.shifted, test, None
    )


@partial(jax.jit, static_argnums=0)
def _values(observer: Observer, packed: Packed, counts: Array, free: Array) -> Array:
    return jax.vmap(partial(_log_likelihoods, observer, packed))(counts, free)


@partial(jax.jit, static_argnums=0)
def _gradients(observer: Observer, packed: Packed, counts: Array, free: Array) -> Array:
    return jax.grad(lambda x: _values(observer, packed, counts, x[:, None]).sum())(free)


def _weights(laid: Layout) -> dict[str, np.ndarray]:
    """For each condition, the weights on the free parameters that sum to its index."""
    blocks, found = laid.data.blocks, {}
    bias = [np.array(laid.names) == laid.test_sources[s]["bias"] for s in laid.test_sets]
    for condition in dict.fromkeys(block.condition for block in blocks):
        effects: dict[float, list[np.ndarray]] = {}
        for i, block in enumerate(blocks):
            pre = baseline_of(blocks, block)
            if block.phase == "post" and block.condition == condition and pre is not None:
                effects.setdefault(block.adapter_soa, []).append(bias[pre].astype(float) - bias[i])
        paired = [soa for soa in effects if -soa in effects]
        if any(paired):
            found[condition] = np.sum([np.mean(effects[soa], axis=0) for soa in paired], axis=0)
    return found


def _packed_counts(laid: Layout, counts: np.ndarray) -> np.ndarray:
    """Counts of (resample, flat cell, 3), added into the kernels' merged and padded blocks."""
    cells, still = FlatCells.of(laid), laid.packed.still
    row, column = np.nonzero(np.sum(still.counts, axis=1))

    def key(sets: Any, task: Any, soa: Any) -> np.ndarray:
        return (sets * 3 + task) * 4 * MAX_SOA_MS + soa

    known = key(still.set[row], still.task[row, column], still.soa[row, column])
    place = np.searchsorted(known, key(np.take(laid.test_sets, cells.block), cells.task, cells.soa))
    place = np.minimum(place, len(known) - 1)
    found = np.zeros((*still.soa.shape, 3, len(counts)), np.float32)
    np.add.at(found, (row[place], column[place]), counts.transpose(1, 2, 0))
    return found.transpose(3, 0, 2, 1)


def _refit(laid: Layout, counts: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Maximum-likelihood parameters for each resample, all at once, in whitened coordinates."""
    angles = Angles(laid.model.prior_bounds(laid.names))
    cloud, size = angles.of(samples), len(laid.names)
    basis = 5 * np.linalg.cholesky(np.cov(cloud.T) + 1e-8 * np.eye(size))
    arguments = (
        laid.model.observer,
        laid.arrays(np.float32),
        jax.device_put(_packed_counts(laid, counts)),
    )

    def place(u: np.ndarray) -> np.ndarray:
        return cloud.mean(0)[None] + u @ basis.T

    def free(u: np.ndarray) -> np.ndarray:
        return widen(laid, angles.values(place(u)), np.float32)

    def values(u: np.ndarray) -> np.ndarray:
        return np.asarray(
            _values(*arguments, free(u).reshape(len(counts), -1, laid.width)), float
        ).ravel()

    def gradients(u: np.ndarray) -> np.ndarray:
        return (
            np.asarray(_gradients(*arguments, free(u)))[:, :size] * angles.slope(place(u)) @ basis
        )

    found = climb(values, gradients, np.zeros((len(counts), size)), tolerance=0.01, iterations=100)
    return angles.values(place(found.points))


def asymmetry(laid: Layout, fit: Fit, rng: np.random.Generator) -> pd.DataFrame:
    """The sum of the maximum-likelihood effects over the adapters that come in opposite pairs.

    The interval is from resampling the trials within each cell. Where cells hold few trials, as
    with adaptive SOAs, the resamples are drawn from the fitted curves.
    """
    if not (weights := _weights(laid)):
        return pd.DataFrame()
    counts = np.concatenate([block.counts for block in laid.data.blocks])
    trials, samples = counts.sum(1), fit.samples.to_numpy()
    within = np.median(trials) >= _FEWEST_PER_CELL
    chances = counts + 1e-12 * (trials == 0)[:, None]
    if not within:
        fitted = Forward(laid, np.array([list(fit.estimate.values())]))
        chances = fitted.probabilities(FlatCells.of(laid), fitted.block_shifts.mean)[0]
    lots = int(np.ceil((RESAMPLES + 1) * laid.packed.still.counts.size / _MOST_COUNTS))
    lot = int(np.ceil((RESAMPLES + 1) / lots))
    rows: list[np.ndarray] = []
    with jax.enable_x64(False):
        while len(rows) <= RESAMPLES:
            again = draw_counts(rng, trials, np.broadcast_to(chances, (lot, *counts.shape)))
            if not rows:
                again[0] = counts
            rows.extend(_refit(laid, again, samples))
    index = np.array(rows[: RESAMPLES + 1]) @ np.array(list(weights.values())).T
    found = Summary(fit.level, True)(index, "asymmetry_ms")
    kind = "trials" if within else "fitted curves"
    return pd.DataFrame({"condition": list(weights)} | found | {"resampled": kind})
