"""A fit's predictions, as tables that need no model to be read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrecal._data.records import RESPONSES, TASKS, Block
from jaxrecal._fitting.psychometric import measures, observed_effects
from jaxrecal._fitting.result import Predictions
from jaxrecal._likelihood.forward import FlatCells, Forward, draw_counts

_DRAWS = 256
_MOST_VALUES = 2_000_000
_GRID = 41
_CURVE_POINTS = 29
_COURSE = np.array([0, 0.1, 0.25, 0.45, 0.7, 1])
_CHECK_BINS = 16


class Summary(NamedTuple):
    """How draws become an estimate and an interval. In a point fit, draw 0 is the optimum."""

    level: float
    point: bool

    def __call__(self, draws: np.ndarray, name: str, prefix: str = "") -> dict[str, np.ndarray]:
        draws = draws.reshape(len(draws), -1)
        lower, upper = np.quantile(draws, [(1 - self.level) / 2, (1 + self.level) / 2], axis=0)
        centre = draws[0] if self.point else draws.mean(0)
        found = {name: centre, f"{prefix}lower": lower, f"{prefix}upper": upper}
        return {key: column.astype(float) for key, column in found.items()}


def block_labels(blocks: Sequence[Block], which: Any, *, phase: bool = False) -> dict[str, Any]:
    """The columns that say which block each row is about."""
    names = {"session": "session", "condition": "condition", "adapter_soa_ms": "adapter_soa"}
    names |= {"phase": "phase"} if phase else {}
    which = np.asarray(which, int)
    # Through a Series, rows share their labels' strings. Copies would be half of a fit's memory.
    return {k: pd.Series([getattr(b, v) for b in blocks]).array[which] for k, v in names.items()}


def effects_table(
    forward: Forward, summary: Summary, pss: np.ndarray | None = None
) -> pd.DataFrame:
    """The effect in each session: from the shift, or from a descriptive model's `pss`."""
    blocks = forward.layout.data.blocks
    posts = [i for i, block in enumerate(blocks) if block.phase == "post"]
    draws = -forward.block_shifts.mean[:, posts] if pss is None else observed_effects(blocks, pss)
    return pd.DataFrame(block_labels(blocks, posts) | summary(draws, "effect_ms"))


def _curve(forward: Forward, summary: Summary, posts: list[int]) -> pd.DataFrame:
    blocks = forward.layout.data.blocks
    kinds = {(blocks[i].condition, blocks[i].exposure_trials): i for i in posts}
    if len(kinds) > 8:  # Exposures of many lengths: the longest stands for them.
        by_length = sorted(posts, key=lambda i: blocks[i].exposure_trials)
        kinds = {(blocks[i].condition, 0): i for i in by_length}
    reach = max(300, *(abs(blocks[i].adapter_soa) for i in posts))
    which = np.repeat(list(kinds.values()), _CURVE_POINTS)
    adapters = np.resize(np.linspace(-reach, reach, _CURVE_POINTS), len(which))
    trials = [blocks[i].exposure_trials for i in which]
    labels = {"condition": [blocks[i].condition for i in which], "exposure_trials": trials}
    effect = summary(-forward.shifts(which, adapters, trials).mean, "effect_ms")
    return pd.DataFrame(labels | {"adapter_soa_ms": adapters} | effect)


def _course(forward: Forward, summary: Summary, posts: list[int]) -> pd.DataFrame:
    blocks = forward.layout.data.blocks
    which = np.repeat(posts, len(_COURSE))
    labels = block_labels(blocks, which)
    trials = np.outer([blocks[i].exposure_trials for i in posts], _COURSE).round().ravel()
    effect = summary(-forward.shifts(which, labels["adapter_soa_ms"], trials).mean, "effect_ms")
    return pd.DataFrame(labels | {"trial": trials.astype(int)} | effect)


def _responses(forward: Forward, summary: Summary, shift: np.ndarray) -> pd.DataFrame:
    blocks = forward.layout.data.blocks
    tested = np.concatenate([block.soa for block in blocks])
    pairs = np.array(
        [(i, task) for i, block in enumerate(blocks) for task in np.unique(block.task)]
    )
    grid = np.linspace(tested.min(), tested.max(), _GRID)
    block, task = np.repeat(pairs, _GRID, axis=0).T
    cells = FlatCells(block, task, np.tile(grid, len(pairs)))
    found = summary(forward.probabilities(cells, shift), "probability")
    answers = np.array(list(RESPONSES.values()), object)[cells.task].ravel()
    real = pd.notna(answers)
    cell = np.repeat(np.arange(len(cells.soa)), 3)[real]
    labels = block_labels(blocks, cells.block[cell], phase=True)
    labels |= {"task": np.array(TASKS, object)[cells.task[cell]], "soa_ms": cells.soa[cell]}
    return pd.DataFrame(
        labels | {"response": answers[real]} | {k: v[real] for k, v in found.items()}
    )


def thinned(forward: Forward) -> Forward:
    """The first few draws: enough for bands, and fewer if there are very many cells."""
    cells = sum(max(len(block.soa), _GRID) for block in forward.layout.data.blocks)
    count = int(np.clip(_MOST_VALUES // cells, 32, _DRAWS))
    return Forward(forward.layout, forward.rows[: 64 if forward.runs else count], forward.runs)


def session_shifts(forward: Forward, rng: np.random.Generator) -> np.ndarray:
    """For each draw, the shifts of a new run of the experiment."""
    mean, sd = forward.block_shifts
    return mean + sd * rng.standard_normal(mean.shape)


def predict(
    everything: Forward, few: Forward, summary: Summary, rng: np.random.Generator
) -> Predictions:
    """A fit's tables, from all its draws where that is cheap and otherwise from `few`."""
    laid = few.layout
    shift = session_shifts(few, rng)
    shift[0] = few.block_shifts.mean[0]
    responses = _responses(few, summary, shift)
    if laid.model.update is None:
        found = measures(everything)
        table = block_labels(laid.data.blocks, range(len(laid.data.blocks)), phase=True)
        for name, draws in found._asdict().items():
            table |= summary(draws, name, name.removesuffix("ms"))
        effects = effects_table(everything, summary, found.pss_ms)
        return Predictions(effects, responses=responses, psychometric=pd.DataFrame(table))
    if not (posts := [i for i, row in enumerate(laid.exposure_rows) if row >= 0]):
        return Predictions(responses=responses)
    return Predictions(
        effects_table(few, summary),
        curve=_curve(few, summary, posts),
        course=_course(few, summary, posts),
        responses=responses,
    )


class PredictiveCheck(NamedTuple):
    """The data's deviance against that of data simulated from the fit.

    Attributes:
        p: The share of simulations that lie at least as far from the model as the data do.
        ratio: The data's mean deviance over the simulations'. It is near 1 for an adequate model.
    """

    p: float
    ratio: float


def predictive_check(forward: Forward, rng: np.random.Generator) -> PredictiveCheck:
    """A posterior predictive check. Neighbouring SOAs are pooled where a block has many."""
    cells = FlatCells.of(forward.layout)
    counts = np.concatenate([block.counts for block in forward.layout.data.blocks])
    trials = counts.sum(1)
    _, first, curve, length = np.unique(
        cells.block * len(TASKS) + cells.task,
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    bins = (
        curve * _CHECK_BINS + (np.arange(len(curve)) - first[curve]) * _CHECK_BINS // length[curve]
    )
    starts = np.unique(bins, return_index=True)[1]
    expected = forward.probabilities(cells, forward.block_shifts.mean) * trials[:, None]
    expected = np.maximum(np.add.reduceat(expected, starts, axis=1), 1e-9)

    def deviance(seen: np.ndarray) -> np.ndarray:
        seen = np.add.reduceat(seen, starts, axis=1)
        return 2 * np.sum(seen * np.log(np.maximum(seen, 1) / expected), axis=(1, 2))

    again = draw_counts(rng, trials, forward.probabilities(cells, session_shifts(forward, rng)))
    real, simulated = deviance(counts[None]), deviance(again)
    return PredictiveCheck(
        float(np.mean(simulated >= real)), float(real.mean() / max(simulated.mean(), 1e-9))
    )
