"""What a model predicts for a participant's blocks, for many parameter sets at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int

from _multisensory.lanes import Call
from jaxrecal._likelihood.batches import in_pieces, in_shared_calls, piece_for
from jaxrecal._likelihood.evaluate import ShiftDistribution, widen
from jaxrecal._likelihood.kernels import (
    Assigned,
    batch_assign,
    batch_shifts,
    relative_log_likelihood,
)
from jaxrecal._likelihood.layout import Layout
from jaxrecal._likelihood.packed import Exposures, padded
from jaxrecal._observer.noise import Noise
from jaxrecal._observer.responses import response_probabilities

_CELLS_PER_CALL = 2**16


@partial(jax.jit, static_argnums=0)
def _probabilities(noise: Noise, soa: Any, task: Any, p: Any) -> Any:
    return response_probabilities(noise, soa, task, p)


@dataclass(frozen=True)
class FlatCells:
    """Cells from any of a participant's blocks, in one list."""

    block: Int[np.ndarray, " cell"]
    task: Int[np.ndarray, " cell"]
    soa: Float[np.ndarray, " cell"]

    @classmethod
    def of(cls, layout: Layout) -> "FlatCells":
        """The cells that were tested, block after block."""
        blocks = layout.data.blocks
        return cls(
            np.repeat(np.arange(len(blocks)), [len(block.soa) for block in blocks]),
            np.concatenate([block.task for block in blocks]),
            np.concatenate([block.soa for block in blocks]),
        )


@dataclass(frozen=True)
class Forward:
    """A layout at rows of free parameters, in float32, with the kernels that a fit has compiled."""

    layout: Layout
    rows: Float[np.ndarray, "draw parameter"]
    runs: int | None = None

    def _batched(self, call: Callable[[np.ndarray], Call], rows: Any, runs: int | None) -> Any:
        with jax.enable_x64(False):
            return in_shared_calls(call, rows, piece_for(self.layout, runs), axis=-1)

    @cached_property
    def values(self) -> Assigned:
        """Every parameter set's values, as arrays of (draw, set)."""
        laid = self.layout

        def call(free: np.ndarray) -> Call:
            return Call(
                batch_assign,
                (laid.model.observer.in_tests,),
                (laid.arrays(np.float32).wiring, free),
            )

        return self._batched(call, widen(laid, self.rows, np.float32), None)

    def shifts(self, blocks: Any, adapters: Any, trials: Any) -> ShiftDistribution:
        """The shifts, as (draw, exposure), had these post-tests followed these exposures."""
        laid = self.layout
        own = laid.packed.exposures
        sets = np.asarray(own.set, np.int32)[np.take(laid.exposure_rows, blocks)]
        columns = (sets, np.asarray(adapters, np.float32), np.asarray(trials, np.float32))
        size, noise = len(own.set), laid.draws(self.runs, 0)

        def call(exposures: Any, draws: np.ndarray) -> Call:
            values = {name: value[draws].T for name, value in self.values.exposure.items()}
            return Call(batch_shifts, (laid.model.observer.rule,), (exposures, values, noise))

        found = []
        for start in range(0, len(sets), size):
            part: Any = [padded(column[start : start + size], size) for column in columns]
            exposures = Exposures(part[0], part[1], part[2], own.longest)
            shifts = self._batched(partial(call, exposures), np.arange(len(self.rows)), self.runs)
            found.append((shifts.mean, shifts.sd))
        return ShiftDistribution(*(np.hstack(x)[:, : len(sets)] for x in zip(*found, strict=True)))

    @cached_property
    def block_shifts(self) -> ShiftDistribution:
        """The shift in every block, as (draw, block). It is zero without an exposure."""
        blocks = self.layout.data.blocks
        mean, sd = np.zeros((2, len(self.rows), len(blocks)))
        if exposed := [i for i, row in enumerate(self.layout.exposure_rows) if row >= 0]:
            adapters = [blocks[i].adapter_soa for i in exposed]
            trials = [blocks[i].exposure_trials for i in exposed]
            mean[:, exposed], sd[:, exposed] = self.shifts(exposed, adapters, trials)
        return ShiftDistribution(mean, sd)

    def log_likelihood(self, seed: int = 0) -> Float[np.ndarray, " draw"]:
        """The log likelihood of each row."""
        laid = self.layout

        def call(draws: np.ndarray) -> Call:
            values = jax.tree.map(lambda value: value[draws].T, self.values)
            packed, noise = laid.arrays(np.float32), laid.draws(self.runs, seed)
            return Call(relative_log_likelihood, (laid.model.observer,), (packed, values, noise))

        relative = self._batched(call, np.arange(len(self.rows)), self.runs)
        return relative.astype(float) + laid.saturated

    def probabilities(
        self, cells: FlatCells, shift: Float[np.ndarray, "draw block"]
    ) -> Float[np.ndarray, "draw cell 3"]:
        """The probability of each count column of each cell."""
        sets, test = np.take(self.layout.test_sets, cells.block), self.values.test
        shape = (len(self.rows), len(sets))
        inputs = (
            (cells.soa + shift[:, cells.block]).astype(np.float32),
            np.broadcast_to(cells.task.astype(np.int32), shape),
            {name: value[:, sets] for name, value in test.items()},
        )
        flat = jax.tree.map(np.ravel, inputs)
        noise = self.layout.model.observer.noise

        def f(index: np.ndarray) -> Any:
            return _probabilities(noise, *jax.tree.map(lambda x: x[index], flat))

        with jax.enable_x64(False):
            found = in_pieces(f, np.arange(np.prod(shape)), _CELLS_PER_CALL)
        return np.maximum(np.stack(found, axis=-1).reshape(*shape, 3), 0)


def draw_counts(
    rng: np.random.Generator, trials: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """Multinomial answers. Two binomials, so that an answer that a task lacks is never drawn."""
    first, second, third = np.moveaxis(probabilities.astype(float), -1, 0)
    one = rng.binomial(trials, first / (first + second + third))
    rest = second + third
    two = rng.binomial(
        trials - one, np.divide(second, rest, out=np.ones_like(rest), where=rest > 0)
    )
    return np.stack([one, two, trials - one - two], axis=-1)
