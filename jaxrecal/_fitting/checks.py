"""Data against what a fit predicts: all of them, and each session with the fit made without it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from _inference.calls import Steps
from _inference.estimate import Estimate
from _inference.fitters import Fitter
from _inference.result import Summary
from jaxrecal._data.records import TASKS
from jaxrecal._fitting.psychometric import baselines_of
from jaxrecal._likelihood.engines import Engine
from jaxrecal._likelihood.forward import FlatCells, Forward, draw_counts
from jaxrecal._likelihood.layout import Layout
from jaxrecal._likelihood.outline import centre_and_width, spans_of
from jaxrecal._observer.variation import State

_BINS = 16
_REWEIGHTED = 1024  # draws
_FEWEST_EFFECTIVE = 100
_REPLICATES = 400
_MOVES = 4


def _deviance(cells: FlatCells, expected: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """From counts to their deviance. Neighbouring SOAs are pooled where a block has many."""
    _, first, curve, length = np.unique(
        cells.block * len(TASKS) + cells.task,
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    bins = curve * _BINS + (np.arange(len(curve)) - first[curve]) * _BINS // length[curve]
    starts = np.unique(bins, return_index=True)[1]
    expected = np.maximum(np.add.reduceat(expected, starts, axis=1), 1e-9)

    def deviance(seen: np.ndarray) -> np.ndarray:
        seen = np.add.reduceat(seen, starts, axis=1)
        return 2 * np.sum(seen * np.log(np.maximum(seen, 1) / expected), axis=(1, 2))

    return deviance


def predictive_check(forward: Forward, rng: np.random.Generator) -> Steps[tuple[float, float]]:
    """The data's deviance against that of data simulated from the fit.

    Returns:
        The share of simulations that lie at least as far from the model as the data do; and the
        data's mean deviance over the simulations', which is near 1 for an adequate model.
    """
    cells = FlatCells.of(forward.layout)
    counts = np.concatenate([block.counts for block in forward.layout.data.blocks])
    trials = counts.sum(1)
    usual = yield from forward.probabilities(cells, forward.states())
    again = draw_counts(rng, trials, (yield from forward.probabilities(cells, forward.states(rng))))
    deviance = _deviance(cells, usual * trials[:, None])
    real, simulated = deviance(counts[None]), deviance(again)
    return float(np.mean(simulated >= real)), float(real.mean() / max(simulated.mean(), 1e-9))


def _outlines(laid: Layout, cells: FlatCells, shares: np.ndarray) -> np.ndarray:
    """The centre and width of each curve, as (2, draw, block). Blocks with no cells have ones."""
    found = np.ones((2, len(shares), len(laid.data.blocks)))
    for i in np.unique(cells.block):
        block = laid.data.blocks[i]
        spans, task = spans_of(block.task, block.soa, block.counts.sum(1))
        own, simultaneity = shares[:, cells.block == i].T, task == "simultaneity"
        found[..., i] = centre_and_width(own, spans[:, None], block.soa[:, None], simultaneity)
        found[0, :, i] += 0 if simultaneity else np.average(block.soa, weights=spans + 1e-9)
    return found


def _shape_deviance(forward: Forward, cells: FlatCells, counts: np.ndarray) -> Steps[np.ndarray]:
    """The deviance from the model's curve, once it is moved to each block's centre and width."""
    trials, laid = counts[0].sum(1)[:, None], forward.layout
    seen = _outlines(laid, cells, counts / np.maximum(trials, 1))
    usual = replace(
        forward, test={k: np.median(x, 0, keepdims=True) for k, x in forward.test.items()}
    )
    state = State(*np.zeros((3, *seen[0].shape)))
    for _ in range(_MOVES):
        chances = yield from usual.probabilities(cells, state)
        centre, width = _outlines(laid, cells, chances)
        wider = state.log_window + np.log(seen[1] / width)
        state = State(state.offset + centre - seen[0], wider.clip(-4, 4), state.log_noise)
    return _deviance(cells, chances * trials)(counts)


def _statistics(forward: Forward, session: str, rng: np.random.Generator) -> Steps[list[Any]]:
    """Rows of a measure, a post-test and its values: in the real session, then in replicates."""
    laid, blocks = forward.layout, forward.layout.data.blocks
    own = [i for i, block in enumerate(blocks) if block.session == session]
    baselines = {i: baselines_of(blocks, blocks[i]) for i in own if blocks[i].phase == "post"}
    used = sorted(set(own).union(*baselines.values()))
    cells, real = FlatCells.of(laid, used), np.vstack([blocks[i].counts for i in used])
    chances = yield from forward.probabilities(cells, forward.states(rng))
    counts = np.concatenate([real[None], draw_counts(rng, real.sum(1), chances)])
    outlines, found = _outlines(laid, cells, counts / np.maximum(real.sum(1)[:, None], 1)), []
    for i in filter(baselines.get, baselines):
        effect, window = outlines[..., i] - outlines[..., baselines[i]].mean(-1)
        found += [("effect", i, effect), *[("window", i, window)] * bool(window.any())]
    within = counts[:, np.isin(cells.block, own)]
    deviance = yield from _shape_deviance(forward, FlatCells.of(laid, own), within)
    return [*found, ("deviance", next(iter(baselines)), deviance)]


def held_out(
    laid: Layout,
    engine: Engine,
    estimate: Estimate,
    fitter: Fitter,
    level: float,
    rng: np.random.Generator,
) -> Steps[pd.DataFrame]:
    """Each session that has a post-test, against the posterior from the other sessions.

    That posterior is the fit's draws reweighted, if enough of them then count, or else a new fit.
    A session's `score` is its log predictive probability; in a point fit, at the optimum.
    """
    blocks, draws, rows = laid.data.blocks, estimate.samples[:_REWEIGHTED], []
    posterior = estimate.optimum is None
    whole = yield from laid.problem(engine).log_likelihood(draws, 0, np.float32)
    for session in dict.fromkeys(b.session for b in blocks if b.phase == "post"):
        rest = laid.without(session).problem(engine)
        log_weights = (yield from rest.log_likelihood(draws, 0, np.float32)) - whole
        total = np.logaddexp.reduce(log_weights)
        weights, score = np.exp(log_weights - total), np.log(len(draws)) - total
        if posterior and 1 / np.sum(weights**2) >= _FEWEST_EFFECTIVE:
            chosen = rng.choice(draws, _REPLICATES, p=weights / weights.sum())
        else:
            again = yield from fitter(rest, rng)
            chosen, score = again.samples[:_REPLICATES], estimate.log_evidence - again.log_evidence
            if not posterior:
                top = yield from laid.problem(engine).log_likelihood(again.rows[:1])
                score = top[0] - again.max_log_likelihood
            score = np.nan if again.failure else score
        forward = yield from Forward.at(laid, chosen, engine)
        for measure, i, values in (yield from _statistics(forward, session, rng)):
            interval = Summary(level, False)(values[1:], "predicted")
            rows.append(
                {"session": session, "condition": blocks[i].condition}
                | {"adapter_soa_ms": blocks[i].adapter_soa, "score": score}
                | {"measure": measure, "observed": values[0]}
                | {k: np.nan if np.isnan(score) else v.item() for k, v in interval.items()}
            )
    return pd.DataFrame(rows)
