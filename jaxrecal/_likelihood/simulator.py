"""Whole data sets from a model, in pure JAX, for the caller's `jit` and `vmap`."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import Int

from jaxrecal._data.records import TASKS, Data, Design
from jaxrecal._data.sequence import NO_ANSWER
from jaxrecal._likelihood.evaluate import Params, design_layout
from jaxrecal._likelihood.forward import FlatCells
from jaxrecal._likelihood.kernels import Assigned, Packed
from jaxrecal._likelihood.layout import Layout, layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.monte_carlo import one_run_each
from jaxrecal._likelihood.particles import simulated_answers
from jaxrecal._likelihood.pure import block_values
from jaxrecal._observer.responses import as_columns
from jaxrecal._observer.variation import State, spread

# Up to this many trials in a cell, drawing each is faster than a binomial's rejection loop.
_FEW_TRIALS = 64


def drawn_answers(
    laid: Layout, packed: Packed, values: Assigned, state: State, key: Array
) -> Array:
    """A trial-by-trial model's answers, block after block, given a state for each block.

    An answer is -1 if the shift has diverged.
    """
    assert laid.seats
    state = State(*(laid.to_packed(part)[..., None] for part in state))
    own = (packed.lanes, values.tests[0].named(), values.exposure.named(), state, key)
    seat, lane = laid.answered
    return simulated_answers(laid.model.observer.rule, *own)[laid.seats.step(seat), lane]


def _multinomial(key: Array, trials: np.ndarray, chances: Any) -> Int[Array, "cell 3"]:
    first, second, third = chances
    if trials.max() > _FEW_TRIALS:
        one, two = jax.random.split(key)
        low = jax.random.binomial(one, trials, first / (first + second + third))
        share = jnp.where(third > 0, third / jnp.maximum(second + third, 1e-30), 0)
        high = jax.random.binomial(two, trials - low, share)
        low, high = low.astype(jnp.int32), high.astype(jnp.int32)
    else:
        edges = (first, jnp.where(second > 0, 1 - third, first))

        def trial(t: Array, counts: tuple[Array, Array]) -> tuple[Array, Array]:
            u, run = jax.random.uniform(jax.random.fold_in(key, t), first.shape), t < trials
            return counts[0] + (run & (u < edges[0])), counts[1] + (run & (u >= edges[1]))

        zeros = jnp.zeros(first.shape, jnp.int8)
        low, high = jax.lax.fori_loop(0, int(trials.max()), trial, (zeros, zeros))
    return jnp.stack([low, trials.astype(np.int32) - low - high, high], axis=1)


@dataclass(frozen=True, eq=False)
class Simulator:
    """`simulate(params, key)` gives one data set, as counts of (cell, 3). See `make_simulator`."""

    model: Model
    design: Data

    @property
    def cells(self) -> pd.DataFrame:
        """What each row of the counts is."""
        blocks, cells = self.design.blocks, FlatCells.of(layout(self.model, self.design))
        trials = self._trials
        if self.model.history:
            own = [(i, b.sequence) for i, b in enumerate(blocks) if b.sequence]
            parts = [
                np.stack([i + 0 * x.soa, x.task, x.soa])[:, x.answer != NO_ANSWER] for i, x in own
            ]
            block, task, soa = np.hstack(parts)
            cells, trials = (
                FlatCells(block.astype(int), task.astype(int), soa),
                np.ones(len(soa), int),
            )
        names = ("session", "phase", "condition", "adapter_soa", "exposure_trials")
        heads = pd.DataFrame({name: [getattr(b, name) for b in blocks] for name in names})
        table = heads.rename(columns={"adapter_soa": "adapter_soa_ms"}).iloc[cells.block]
        tail = {"task": np.take(TASKS, cells.task), "soa_ms": cells.soa, "trials": trials}
        return table.reset_index(drop=True).assign(**tail)

    @property
    def _trials(self) -> np.ndarray:
        return np.concatenate([block.counts.sum(1) for block in self.design.blocks])

    def __call__(self, params: Params, key: Array) -> Int[Array, "cell 3"]:
        laid = layout(self.model.given(params.keys()), self.design)
        observer, cells = laid.model.observer, FlatCells.of(laid)
        packed, found, p = block_values(laid, params)
        for_exposure, for_states, for_answers = jax.random.split(key, 3)
        shift = 0 * p["post"]
        if observer.rule and laid.has_shift and not observer.history:
            values = {name: value[:, 0] for name, value in found.exposure.named().items()}
            shifts = one_run_each(
                observer.rule, packed.exposures, values, laid.streams, for_exposure
            )
            shift = p["post"] * shifts[laid.exposure_rows]
        session, own = jax.random.normal(for_states, (2, 3, len(shift)), shift.dtype)
        state = spread(p, shift).at(session[:, laid.sessions], own)
        if observer.history:
            answers = drawn_answers(laid, packed, found, state, for_answers)
            return (answers[:, None] == np.arange(3)[None]).astype(jnp.int32)
        p, state = jax.tree.map(lambda x: x[cells.block], (p, state))
        with jax.numpy_rank_promotion("allow"):
            chances = observer.curve(jnp.asarray(cells.soa, float), p, state)
        return _multinomial(for_answers, self._trials, as_columns(chances, cells.task, p))


def make_simulator(model: Model | str, design: Design | None = None) -> Simulator:
    """A pure JAX `simulate(params, key)` for one participant in a design, by default the paper's.

    It gives counts of (cell, 3): auditory first, simultaneous and visual first. In a simultaneity
    task the first column is "asynchronous". `simulate.cells` is a table that names the rows. Each
    exposure is run trial by trial, and a parameter of the variation is zero if it is left out.
    For a trial-by-trial model each row is one trial, in the order run within its block.
    """
    laid = design_layout(model, design)
    return Simulator(laid.model, laid.data)
