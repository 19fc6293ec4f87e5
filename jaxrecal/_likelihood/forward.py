"""What a model predicts for a participant's blocks, for many parameter sets at once."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from _inference.calls import Ask, Steps, rows_per_piece
from _inference.problem import in_precision
from _multisensory.device import accelerated
from jaxrecal._likelihood.coordinates import place
from jaxrecal._likelihood.course import mean_states
from jaxrecal._likelihood.engines import MOMENTS, Engine
from jaxrecal._likelihood.evaluate import ShiftDistribution
from jaxrecal._likelihood.kernels import Assigned, Likelihood, Packed, batch_assign, batch_shifts
from jaxrecal._likelihood.layout import Layout
from jaxrecal._likelihood.packed import Exposures, Stacked, bucket, padded
from jaxrecal._observer.observer import Observer
from jaxrecal._observer.responses import Curve, Given, as_columns
from jaxrecal._observer.variation import VARIATION, State, spread

COURSES_AT_ONCE = 64
# No parameter can have these names.
_OF_CELL = tuple(f"cell {name}" for name in ("soa", "task", *State._fields))


@dataclass(frozen=True)
class FlatCells:
    """Cells from any of a participant's blocks, in one list."""

    block: Int[np.ndarray, " cell"]
    task: Int[np.ndarray, " cell"]
    soa: Float[np.ndarray, " cell"]

    @classmethod
    def of(cls, layout: Layout, which: Any = None) -> Self:
        """The cells that were tested, block after block, in all blocks or in `which`."""
        which = range(len(layout.data.blocks)) if which is None else which
        blocks = [layout.data.blocks[i] for i in which]
        return cls(
            np.repeat(which, [len(block.soa) for block in blocks]),
            np.concatenate([block.task for block in blocks]),
            np.concatenate([block.soa for block in blocks]),
        )


def _assigned(likelihood: Likelihood, packed: Packed, rows: Array, _: None) -> Assigned:
    return batch_assign(likelihood.observer.in_tests, packed, rows)


def _placed(likelihood: Likelihood, packed: Packed, places: Any, rows: Array, _: None) -> Assigned:
    return place(likelihood.observer.in_tests, packed, places, rows)[2]


@partial(jax.jit, static_argnums=0)
def _probabilities(curve: Curve, values: Stacked) -> Any:
    p = values.named()
    soa, task, *state = (p.pop(name) for name in _OF_CELL)
    with jax.numpy_rank_promotion("allow"):
        return as_columns(curve(soa, p, State(*state)), task, p)


@partial(jax.jit, static_argnums=0)
def _effect(observer: Observer, values: Stacked) -> Array:
    with jax.numpy_rank_promotion("allow"):
        return observer.effect(values.named())


def elementwise(
    kernel: Any, static: Any, values: dict[str, np.ndarray], piece: int = 4096
) -> Steps[Any]:
    """`kernel(static, Stacked)` over arrays that broadcast to one shape, in float32."""
    shape = np.broadcast_shapes(*(value.shape for value in values.values()))
    count = -(-int(np.prod(shape)) // piece)
    flat = np.empty((len(values), count * piece), np.float32)
    for row, value in zip(flat, values.values(), strict=True):
        row[: np.prod(shape)].reshape(shape)[...] = value
        row[np.prod(shape) :] = row[0]
    pieces = flat.reshape(len(values), count, piece)

    def arguments(index: np.ndarray) -> tuple[Stacked]:
        return (Stacked(pieces[:, index[0] // piece], tuple(values)),)  # type: ignore[arg-type]

    found = yield Ask(kernel, (static,), arguments, np.arange(np.prod(shape)), piece)
    return jax.tree.map(lambda x: x.reshape(*x.shape[:-1], *shape), found)


@dataclass(frozen=True)
class Forward:
    """A layout at rows of free parameters, in float32, with the kernels that a fit has compiled.

    Attributes:
        test: The values that each block is answered with.
        values: The same as the kernels take them, and each exposure set's.
        shift: The shift in every block. It is zero without an exposure.
    """

    layout: Layout
    rows: Float[np.ndarray, "draw parameter"]
    engine: Engine
    test: dict[str, Float[np.ndarray, "draw block"]]
    values: Assigned
    shift: ShiftDistribution

    @classmethod
    def at(
        cls,
        laid: Layout,
        rows: np.ndarray,
        engine: Engine | None = MOMENTS,
        placed: np.ndarray | None = None,
    ) -> Steps[Self]:
        """`placed` is the same rows in the model's own coordinates, if the fit was made in them.

        With no engine, the shifts are left at zero.
        """
        problem, blocks = laid.problem(), laid.data.blocks
        if placed is None or problem.coordinates is None:
            found = yield problem.ask(_assigned, rows, dtype=np.float32)
        else:
            found = yield problem.ask(_placed, placed, problem.coordinates.arrays, dtype=np.float32)
        test = dict.fromkeys(VARIATION, np.zeros((1, len(blocks))))
        for i, name in enumerate(found.tests[0].names):
            test[name] = laid.by_block((group.array[i] for group in found.tests), (len(rows),)).T
        for name in ("adapter_soa", "post", "exposed"):
            test[name] = laid.by_block(getattr(cells, name) for cells in laid.packed.tests)[None]
        mean, sd = np.zeros((2, len(rows), len(blocks)))
        result = cls(laid, rows, engine or MOMENTS, test, found, ShiftDistribution(mean, sd))
        if engine and laid.has_shift and laid.model.history:
            yield from result._average_course()
        elif engine and laid.has_shift:
            after = np.flatnonzero(laid.exposure_rows >= 0)
            exposures = [(blocks[i].adapter_soa, blocks[i].exposure_trials) for i in after]
            mean[:, after], sd[:, after] = yield from result._shifts(
                after, *np.transpose(exposures)
            )
        return result

    def course(self, draws: slice) -> Steps[Float[np.ndarray, "3 seat lane draw"]]:
        """A trial-by-trial model's `mean_states`."""
        laid, chosen = self.layout, np.arange(len(self.rows))[draws]
        lanes, values = (
            laid.problem().arrays(np.float32).lanes,
            (*self.values.tests, self.values.exposure),
        )

        def arguments(index: np.ndarray) -> tuple[Any, ...]:
            return lanes, *jax.tree.map(lambda x: x[..., index], values)

        rule = laid.model.observer.rule
        return (yield Ask(mean_states, (rule,), arguments, chosen, COURSES_AT_ONCE))

    def _average_course(self) -> Steps[None]:
        """To a block's counts, the states' mean is its shift, and their movement is more noise."""
        laid = self.layout
        sizes = np.array([block.counts.sum() for block in laid.data.blocks])
        for start in range(0, len(self.rows), COURSES_AT_ONCE):
            draws = slice(start, start + COURSES_AT_ONCE)
            slow, fast, unknown = (yield from self.course(draws))[:, *laid.answered].astype(float)
            mean, square, variance = (
                np.add.reduceat(x, sizes.cumsum() - sizes).T / sizes
                for x in (slow + fast, (slow + fast) ** 2, unknown)
            )
            self.shift.mean[draws], self.shift.sd[draws] = mean, np.sqrt(variance)
            taus = self.test["tau_a"][draws], self.test["tau_v"][draws]
            blur = np.sqrt(1 + (square - mean**2) / (taus[0] ** 2 + taus[1] ** 2))
            for tau in taus:
                tau *= blur

    def _shifts(self, blocks: Any, adapters: Any, trials: Any) -> Steps[ShiftDistribution]:
        """On a CPU, exposures go in lots of the participant's own number, as the fit compiled."""
        laid, draws = self.layout, len(self.rows)
        own, piece = laid.packed.exposures, laid.problem(self.engine).piece
        size = bucket(len(blocks), len(own.set)) if accelerated() else len(own.set)
        height = draws + -draws % piece
        columns = (
            own.set[laid.exposure_rows[blocks]],
            1.0 * np.asarray(adapters),
            1.0 * np.asarray(trials),
        )
        lots = [padded(x, len(x) + -len(x) % size).reshape(-1, size) for x in columns]

        def arguments(index: np.ndarray) -> tuple[Any, ...]:
            lot, draw = index[0] // height, np.minimum(index % height, draws - 1)
            exposures = Exposures(lots[0][lot], lots[1][lot], lots[2][lot], own.longest)
            values = jax.tree.map(lambda x: x[..., draw], self.values.exposure)
            return in_precision(exposures, np.float32), values, self.engine.draws(size, 0)

        rows = np.arange(len(lots[0]) * height)
        found = yield Ask(batch_shifts, (laid.model.observer.rule,), arguments, rows, piece)
        by_draw = (x.reshape(size, -1, height).T.reshape(height, -1) for x in found[:2])
        return ShiftDistribution(*(x[:draws, : len(blocks)] for x in by_draw))

    def effects(self, blocks: Any, adapters: Any, trials: Any) -> Steps[np.ndarray]:
        """The effects, as (draw, exposure), had these post-tests followed these exposures."""
        laid = self.layout
        if laid.has_shift:
            return -(yield from self._shifts(blocks, adapters, trials)).mean
        wiring = laid.packed.wiring
        pool = np.hstack([np.tile(wiring.constants, (len(self.rows), 1)), self.rows])
        sets = laid.by_block(cells.set for cells in laid.packed.tests)
        values = {
            k: pool[:, i]
            for k, i in zip(wiring.names, wiring.in_tests[:, sets[blocks]], strict=True)
        }
        values |= {"adapter_soa": np.asarray(adapters), "exposed": np.asarray(trials) > 0}
        return (yield from elementwise(_effect, laid.model.observer, values))

    def states(self, rng: np.random.Generator | None = None, shift: Any = None) -> State:
        """Each draw's blocks in a new run of the experiment, or without `rng` at their mean.

        `shift` is what the exposures left, if they were simulated.
        """
        mean, sd = self.shift
        shape, sessions = mean.shape, self.layout.sessions
        if rng is None:
            return spread(self.test, mean).mean
        if not self.layout.model.observer.varies:
            shift = mean + sd * rng.standard_normal(shape) if shift is None else shift
            return spread(self.test, shift).mean
        *session, exposure = rng.standard_normal((4, *shape))[..., sessions]
        shift = mean + sd * exposure if shift is None else shift
        return spread(self.test, shift).at(session, rng.standard_normal((3, *shape)))

    def probabilities(
        self, cells: FlatCells, state: State
    ) -> Steps[Float[np.ndarray, "draw cell 3"]]:
        """The probability of each count column of each cell."""
        curve = self.layout.model.observer.curve
        given = isinstance(curve, Given)
        names = (*curve.names, "lapse", "guess", *("adapter_soa", "exposed") * given)
        own = (cells.soa, cells.task, *(part[:, cells.block] for part in state))
        values = {name: self.test[name][:, cells.block] for name in names}
        values |= dict(zip(_OF_CELL, own, strict=True))
        piece = rows_per_piece(64 if given else 8, most=2**17)
        found = yield from elementwise(_probabilities, curve, values, piece)
        return np.maximum(np.stack(found, axis=-1), 0)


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
