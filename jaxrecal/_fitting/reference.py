"""Descriptive fits that others build on: block by block, and quick ones to set beside a model."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from _inference.calls import Steps
from _inference.estimate import Estimate
from _inference.modes import find_modes
from _inference.problem import Posterior, Problem
from jaxrecal._data.records import Data
from jaxrecal._fitting.psychometric import measures
from jaxrecal._likelihood.catalogue import BUILT_IN
from jaxrecal._likelihood.forward import Forward
from jaxrecal._likelihood.layout import Layout, layout

# With room to find that data lie outside even the wide priors.
_SHARED = BUILT_IN["exponential-bias-shift"].with_priors(
    bias=(-3000, -100, 100, 3000), criterion=(0, 30, 250, 3000), lapse=(0.0001, 0.01, 0.05, 0.95)
)
_BY_BLOCK = BUILT_IN["exponential-by-block"]
_DRAWS = 512
_KEPT = 128
_local = threading.local()


def block_by_block(
    laid: Layout,
    fitter: Callable[[Problem, np.random.Generator], Steps[Estimate]],
    rng: np.random.Generator,
) -> Steps[Estimate]:
    """Fit a model whose blocks share no parameter, one block at a time."""
    parts: list[Estimate] = []
    names: list[str] = []
    for block in laid.data.blocks:
        own = layout(laid.model, replace(laid.data, blocks=(block,)))
        parts.append((yield from fitter(own.problem(), rng)))
        names += own.names
    order = [names.index(name) for name in laid.names]
    rows = np.hstack([part.rows for part in parts])[:, order]
    point = parts[0].optimum is not None
    return Estimate(
        rows[point:],
        sum(part.log_evidence for part in parts),
        float(np.linalg.norm([part.log_evidence_se for part in parts])),
        sum(part.max_log_likelihood for part in parts),
        sum(part.evaluations for part in parts),
        rows[0] if point else None,
        failure=next((part.failure for part in parts if part.failure), ""),
        mean_log_likelihood=sum(part.mean_log_likelihood for part in parts),
    )


def _around_the_mode(problem: Problem, rng: np.random.Generator) -> Steps[Estimate]:
    mode = yield from find_modes(Posterior(problem), rng, starts=3)
    z = rng.multivariate_normal(mode.centres[0], mode.scatters[0], _DRAWS - 1, method="cholesky")
    rows, _ = problem.prior.from_unbounded(np.vstack([mode.centres[:1], z]))
    return Estimate(rows[1:], np.nan, np.nan, np.nan, 0, rows[0])


def _once(make: Callable[[Data], Steps[Any]], data: Data) -> Steps[Any]:
    """What `make` gives, worked out by the first of a participant's fits while the others wait."""
    kept: OrderedDict[Any, Any] = vars(_local).setdefault("kept", OrderedDict())
    key = (
        make,
        *(
            (b.session, b.phase, b.condition, b.task.tobytes(), b.soa.tobytes(), b.counts.tobytes())
            for b in data.blocks
        ),
    )
    while key in kept and kept[key] is None:
        yield None
    if key not in kept:
        kept[key] = None
        try:
            kept[key] = yield from make(data)
        finally:
            if kept.get(key) is None:
                kept.pop(key, None)
    found = kept[key]
    if len(kept) > _KEPT:
        kept.popitem(last=False)
    return found


def _shared_curve(data: Data) -> Steps[Forward]:
    laid = layout(_SHARED, data)
    estimate = yield from _around_the_mode(laid.problem(), np.random.default_rng(0))
    return (yield from Forward.at(laid, estimate.rows))


def shared_curve(data: Data) -> Steps[Forward]:
    """The mode of a wide `exponential-bias-shift`, and draws from its normal approximation."""
    return _once(_shared_curve, data)


def _own_pss(data: Data) -> Steps[np.ndarray]:
    laid = layout(_BY_BLOCK, data)
    estimate = yield from block_by_block(laid, _around_the_mode, np.random.default_rng(0))
    return (yield from measures((yield from Forward.at(laid, estimate.rows)))).pss_ms


def observed_pss(data: Data, *, by_block: bool) -> Steps[np.ndarray]:
    """Each block's PSS up to a constant, as (draw, block), with the mode first."""
    if by_block:
        return (yield from _once(_own_pss, data))
    return -(yield from shared_curve(data)).test["bias"].astype(float)
