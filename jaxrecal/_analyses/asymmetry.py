"""The asymmetry index of the observed effects, and its bootstrap."""

from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array

from _inference.calls import Steps
from _inference.climb import climb
from _inference.point import Angles
from _inference.problem import Likelihood
from _inference.result import Summary
from jaxrecal._data.records import MAX_SOA_MS
from jaxrecal._fitting.psychometric import changes, measures
from jaxrecal._fitting.result import Fit
from jaxrecal._likelihood.forward import FlatCells, Forward, draw_counts
from jaxrecal._likelihood.kernels import Packed
from jaxrecal._likelihood.layout import Layout

RESAMPLES = 1000
# With fewer trials than this in a cell, resampling them would understate their variability.
_FEWEST_PER_CELL = 8
_MOST_COUNTS = 2**19


@partial(jax.jit, static_argnums=0)
def _values(likelihood: Likelihood, packed: Packed, counts: Array, free: Array) -> Array:
    def one(counts: Array, free: Array) -> Array:
        tests = (packed.tests[0]._replace(counts=counts), *packed.tests[1:])
        return likelihood(packed._replace(tests=tests), free, None)

    return jax.vmap(one)(counts, free)


@partial(jax.jit, static_argnums=0)
def _gradients(likelihood: Likelihood, packed: Packed, counts: Array, free: Array) -> Array:
    return jax.grad(lambda x: _values(likelihood, packed, counts, x[:, None]).sum())(free)


def _weights(laid: Layout) -> dict[str, np.ndarray]:
    """For each condition, the weights on the blocks' PSSs that sum to its index."""
    blocks, found = laid.data.blocks, {}
    posts = [block for block in blocks if block.phase == "post"]
    each = changes(blocks, np.eye(len(blocks))).T
    for condition in dict.fromkeys(block.condition for block in blocks):
        effects: dict[float, list[np.ndarray]] = {}
        for block, weights in zip(posts, each, strict=True):
            if block.condition == condition and not np.isnan(weights).any():
                effects.setdefault(block.adapter_soa, []).append(weights)
        paired = [soa for soa in effects if -soa in effects]
        if any(paired):
            found[condition] = np.sum([np.mean(effects[soa], axis=0) for soa in paired], axis=0)
    return found


def _packed_counts(laid: Layout, counts: np.ndarray) -> np.ndarray:
    """Counts of (resample, flat cell, 3), added into the kernels' merged and padded blocks."""
    cells, still = FlatCells.of(laid), laid.packed.tests[0]
    row, column = np.nonzero(np.sum(still.counts, axis=0))

    def key(places: Any, task: Any, soa: Any) -> np.ndarray:
        return (places * 3 + task) * 4 * MAX_SOA_MS + soa

    known = key(row, still.task[row, column], still.soa[row, column])
    place = np.searchsorted(known, key(laid.places[cells.block], cells.task, cells.soa))
    place = np.minimum(place, len(known) - 1)
    found = np.zeros((*still.soa.shape, 3, len(counts)), np.float32)
    np.add.at(found, (row[place], column[place]), counts.transpose(1, 2, 0))
    return found.transpose(3, 2, 0, 1)


def _refit(laid: Layout, counts: np.ndarray, samples: np.ndarray) -> Steps[np.ndarray]:
    """Maximum-likelihood parameters for each resample, all at once, in whitened coordinates."""
    problem, angles = laid.problem(), Angles(laid.prior.bounds)
    cloud, size = angles.of(samples), len(laid.names)
    basis = 5 * np.linalg.cholesky(np.cov(cloud.T) + 1e-8 * np.eye(size))
    resampled = jax.device_put(_packed_counts(laid, counts))

    def place(u: np.ndarray) -> np.ndarray:
        return cloud.mean(0)[None] + u @ basis.T

    def call(kernel: Any, u: np.ndarray, *shape: int) -> Steps[np.ndarray]:
        yield None  # The resamples fill a call by themselves.
        free = problem.padded(angles.values(place(u)), np.float32).reshape(*shape, problem.width)
        with jax.enable_x64(False):
            found = kernel(problem.likelihood, problem.arrays(np.float32), resampled, free)
        return np.asarray(found, float)

    def values(u: np.ndarray) -> Steps[np.ndarray]:
        return (yield from call(_values, u, len(counts), -1)).ravel()

    def gradients(u: np.ndarray) -> Steps[np.ndarray]:
        return (yield from call(_gradients, u, -1))[:, :size] * angles.slope(place(u)) @ basis

    starts = np.zeros((len(counts), size))
    found = yield from climb(
        values, gradients, starts, tolerance=0.01, iterations=100, aligned=True
    )
    return angles.values(place(found.points))


def _bootstrap(laid: Layout, fit: Fit, rng: np.random.Generator) -> Steps[tuple[np.ndarray, str]]:
    """The maximum-likelihood parameters, then those of each resample; and what was resampled.

    Where cells hold few trials, as with adaptive SOAs, resamples are drawn from the fitted curves.
    """
    counts = np.concatenate([block.counts for block in laid.data.blocks])
    trials, samples = counts.sum(1), fit.samples.to_numpy()
    within = np.median(trials) >= _FEWEST_PER_CELL
    chances = counts + 1e-12 * (trials == 0)[:, None]
    if not within:
        fitted = yield from Forward.at(laid, np.array([list(fit.estimate.values())]))
        chances = (yield from fitted.probabilities(FlatCells.of(laid), fitted.states()))[0]
    lots = int(np.ceil((RESAMPLES + 1) * laid.packed.tests[0].counts.size / _MOST_COUNTS))
    lot = int(np.ceil((RESAMPLES + 1) / lots))
    rows: list[np.ndarray] = []
    while len(rows) <= RESAMPLES:
        again = draw_counts(rng, trials, np.broadcast_to(chances, (lot, *counts.shape)))
        if not rows:
            again[0] = counts
        rows.extend((yield from _refit(laid, again, samples)))
    return np.array(rows[: RESAMPLES + 1]), "trials" if within else "fitted curves"


def asymmetry(laid: Layout, fit: Fit, rng: np.random.Generator) -> Steps[pd.DataFrame]:
    """The sum of the effects over the adapters that come in opposite pairs.

    The paper's model gets the paper's bootstrap. Blocks that were fitted alone have their draws.
    """
    if not (weights := _weights(laid)):
        return pd.DataFrame()
    if laid.model.per_session == "all":
        point, rows, kind = fit.evidence_kind == "bic", fit.samples.to_numpy(), "the fit's draws"
        rows = np.vstack([[*fit.estimate.values()], rows]) if point else rows
    else:
        point, (rows, kind) = True, (yield from _bootstrap(laid, fit, rng))
    pss = (yield from measures((yield from Forward.at(laid, rows)))).pss_ms
    found = Summary(fit.level, point)(pss @ np.array(list(weights.values())).T, "asymmetry_ms")
    return pd.DataFrame({"condition": list(weights)} | found | {"resampled": kind})
