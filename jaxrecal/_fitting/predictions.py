"""A fit's predictions, as tables that need no model to be read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from _inference.calls import Steps
from _inference.estimate import Estimate
from _inference.result import Summary
from jaxrecal._data.records import RESPONSES, TASKS, Block
from jaxrecal._fitting import states
from jaxrecal._fitting.psychometric import changes, measures
from jaxrecal._fitting.reference import observed_pss
from jaxrecal._fitting.result import Predictions
from jaxrecal._likelihood.engines import Engine
from jaxrecal._likelihood.forward import COURSES_AT_ONCE, FlatCells, Forward
from jaxrecal._likelihood.layout import Layout
from jaxrecal._observer.variation import State

_DRAWS = 256
_MOST_VALUES = 2_000_000
_GRID = 41
_CURVE_POINTS = 29
_COURSE = np.array([0, 0.1, 0.25, 0.45, 0.7, 1])


def block_labels(blocks: Sequence[Block], which: Any, *, phase: bool = False) -> dict[str, Any]:
    """The columns that say which block each row is about."""
    names = {"session": "session", "condition": "condition", "adapter_soa_ms": "adapter_soa"}
    names |= {"phase": "phase"} if phase else {}
    which = np.asarray(which, int)
    # Through a Series, rows share their labels' strings. Copies would be half of a fit's memory.
    return {k: pd.Series([getattr(b, v) for b in blocks]).array[which] for k, v in names.items()}


def _changes_table(blocks: Sequence[Block], summary: Summary, pss: np.ndarray) -> pd.DataFrame:
    posts = [i for i, block in enumerate(blocks) if block.phase == "post"]
    return pd.DataFrame(block_labels(blocks, posts) | summary(changes(blocks, pss), "effect_ms"))


def _effect_tables(forward: Forward, summary: Summary) -> Steps[dict[str, pd.DataFrame]]:
    """A process model's effects: in each session, against the adapter, and through an exposure."""
    blocks = forward.layout.data.blocks
    posts = [i for i, block in enumerate(blocks) if block.phase == "post"]
    if not posts:
        return {}
    adapters = np.nan_to_num([block.adapter_soa for block in blocks])
    lengths = np.array([block.exposure_trials for block in blocks])
    kinds = {(blocks[i].condition, lengths[i]): i for i in posts}
    if len(kinds) > 8:  # Exposures of many lengths: the longest stands for them.
        kinds = {(blocks[i].condition, 0): i for i in sorted(posts, key=lengths.__getitem__)}
    reach = max(300, abs(adapters[posts]).max())
    curve = np.repeat(list(kinds.values()), _CURVE_POINTS)
    grid = np.resize(np.linspace(-reach, reach, _CURVE_POINTS), len(curve))
    course = np.repeat(posts, len(_COURSE) * forward.layout.has_shift)
    trials = (lengths[course] * np.resize(_COURSE, len(course))).round().astype(int)
    draws = yield from forward.effects(
        np.r_[posts, curve, course],
        np.r_[adapters[posts], grid, adapters[course]],
        np.r_[lengths[posts], lengths[curve], trials],
    )
    conditions = [blocks[i].condition for i in curve]
    labels = {
        "effects": block_labels(blocks, posts),
        "curve": {
            "condition": conditions,
            "exposure_trials": lengths[curve],
            "adapter_soa_ms": grid,
        },
        "course": block_labels(blocks, course) | {"trial": trials},
    }
    parts = np.split(draws, np.cumsum([len(posts), len(curve)]), axis=1)
    return {
        name: pd.DataFrame(labels[name] | summary(part, "effect_ms"))
        for name, part in zip(labels, parts, strict=True)
        if part.size
    }


def _course_tables(forward: Forward, summary: Summary) -> Steps[dict[str, pd.DataFrame]]:
    """A trial-by-trial model's states, and its effects after the adapters that were used."""
    blocks, course = forward.layout.data.blocks, (yield from forward.course(slice(None)))
    shown, stimuli, effects = states.through_a_session(forward.layout, course)
    labels = block_labels(blocks, shown, phase=True) | stimuli
    tables = {
        "states": pd.concat(
            [
                pd.DataFrame(labels | {"state": k} | summary(x, "effect_ms"))
                for k, x in effects.items()
            ],
            ignore_index=True,
        ),
        "rapid": pd.DataFrame(
            {"measure": name} | {k: x.item() for k, x in summary(draws, "estimate").items()}
            for name, draws in states.sizes(forward.layout, course).items()
        ),
    }
    if not (posts := [i for i, block in enumerate(blocks) if block.phase == "post"]):
        return tables
    found = changes(blocks, -forward.shift.mean)
    found = np.where(np.isnan(found), -forward.shift.mean[:, posts], found)
    each = pd.DataFrame(block_labels(blocks, posts) | summary(found, "effect_ms"))
    lengths = [blocks[i].exposure_trials for i in posts]
    by = ["condition", "exposure_trials", "adapter_soa_ms"]
    curve = each.assign(exposure_trials=lengths).groupby(by, as_index=False).mean(numeric_only=True)
    return tables | {"effects": each, "curve": curve}


def _responses(forward: Forward, summary: Summary, state: State) -> Steps[pd.DataFrame]:
    blocks = forward.layout.data.blocks
    tested = np.concatenate([block.soa for block in blocks])
    pairs = np.array(
        [(i, task) for i, block in enumerate(blocks) for task in np.unique(block.task)]
    )
    grid = np.linspace(tested.min(), tested.max(), _GRID)
    block, task = np.repeat(pairs, _GRID, axis=0).T
    cells = FlatCells(block, task, np.tile(grid, len(pairs)))
    found = summary((yield from forward.probabilities(cells, state)), "probability")
    answers = np.array(list(RESPONSES.values()), object)[cells.task].ravel()
    real = pd.notna(answers)
    cell = np.repeat(np.arange(len(cells.soa)), 3)[real]
    labels = block_labels(blocks, cells.block[cell], phase=True)
    labels |= {"task": np.array(TASKS, object)[cells.task[cell]], "soa_ms": cells.soa[cell]}
    return pd.DataFrame(
        labels | {"response": answers[real]} | {k: v[real] for k, v in found.items()}
    )


def thinned(laid: Layout, estimate: Estimate, engine: Engine) -> Steps[Forward]:
    """The first few draws: enough for bands, and fewer if there are very many cells."""
    cells = sum(max(len(block.soa), _GRID) for block in laid.data.blocks)
    count = 64 if engine.runs else int(np.clip(_MOST_VALUES // cells, 32, _DRAWS))
    count = min(count, COURSES_AT_ONCE) if laid.model.history and laid.has_shift else count
    placed = None if estimate.placed is None else estimate.placed[:count]
    return Forward.at(laid, estimate.rows[:count], engine, placed)


def predict(
    few: Forward, estimate: Estimate, summary: Summary, rng: np.random.Generator
) -> Steps[Predictions]:
    """A fit's tables, from all its draws where that is cheap and otherwise from `few`."""
    laid, blocks = few.layout, few.layout.data.blocks
    first = np.arange(len(few.rows))[:, None] == 0
    state = State(
        *(np.where(first, a, b) for a, b in zip(few.states(), few.states(rng), strict=True))
    )
    responses = yield from _responses(few, summary, state)
    if not laid.model.descriptive:
        in_order = laid.model.history and laid.has_shift
        tables = yield from (_course_tables if in_order else _effect_tables)(few, summary)
        if "effects" in tables:
            pss = yield from observed_pss(laid.data, by_block=laid.model.observer.varies)
            tables["observed"] = _changes_table(blocks, Summary(summary.level, True), pss)
        return Predictions(responses=responses, **tables)
    found = yield from measures((yield from Forward.at(laid, estimate.rows)))
    table = block_labels(blocks, range(len(blocks)), phase=True)
    for name, draws in found._asdict().items():
        table |= summary(draws, name, name.removesuffix("ms"))
    effects = _changes_table(blocks, summary, found.pss_ms)
    return Predictions(effects, responses=responses, psychometric=pd.DataFrame(table))
