"""The log likelihood in three compiled stages: parameter values, shifts, and answers.

The stages take a batch of parameter vectors. They are compiled apart, so models share what they
have in common, and predictions reuse what a fit has compiled.

The batch is the last axis of every array, and parameters reach the other axes by broadcasting. XLA
vectorises a CPU loop along its last axis; `vmap` would leave the short axes of sessions and nodes
there, which is several times slower.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from jaxrecal._likelihood.engines import Engine
from jaxrecal._likelihood.lanes import Lanes
from jaxrecal._likelihood.moments import shift_moments
from jaxrecal._likelihood.monte_carlo import Draws, simulated_shifts
from jaxrecal._likelihood.outline import Outline
from jaxrecal._likelihood.packed import Cells, Exposures, Shifts, Stacked
from jaxrecal._likelihood.sessions import varying_answers
from jaxrecal._likelihood.steady import steady_answers
from jaxrecal._likelihood.trials import answers_in_order
from jaxrecal._observer.observer import Observer
from jaxrecal._observer.responses import Given, decision_bounds
from jaxrecal._observer.rules import Rule


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Wiring:
    """Where each parameter set finds its values, in `constants` followed by the free parameters.

    Fixed, tied, per-condition and per-session parameters are all just such indices.
    """

    constants: Float[Array, " constant"]
    in_tests: Int[Array, "name set"]
    in_exposures: Int[Array, "name set"]
    names: tuple[str, ...] = field(metadata={"static": True})

    def values(self, free: Float[Array, "free batch"]) -> tuple[Stacked, Stacked]:
        """Each set's values, in the tests and in the exposures."""
        constants = jnp.broadcast_to(self.constants[:, None], (len(self.constants), free.shape[1]))
        pool = jnp.concatenate([constants, free])
        test, exposure = (Stacked(pool[i], self.names) for i in (self.in_tests, self.in_exposures))
        return test, exposure


class Packed(NamedTuple):
    """One participant's data as one model sees them.

    A steady person's `tests` are two groups: without a shift and with one. A varying person's are
    one, laid out by session, and have an `outline`. So are those of a trial-by-trial model, which
    has `lanes` too.
    """

    wiring: Wiring
    tests: tuple[Cells, ...]
    exposures: Exposures
    outline: Outline | None
    lanes: Lanes | None = None


class Assigned(NamedTuple):
    """The values that each group of tests is answered with, by block, and each exposure set's."""

    tests: tuple[Stacked, ...]
    exposure: Stacked


def assign(
    observer: Observer,
    packed: Packed,
    free: Float[Array, "free batch"],
    bounds: tuple[Array, Array] | None = None,
) -> Assigned:
    """Map free parameters to every block's values. `bounds` are the decision bounds, if known."""
    test, exposure = packed.wiring.values(free)
    with jax.numpy_rank_promotion("allow"):
        bounds = bounds or decision_bounds(observer.percept, test.named())
        by_set = Stacked(jnp.vstack([test.array, jnp.stack(bounds)]), (*test.names, "lo", "hi"))

        def by_block(cells: Cells) -> Stacked:
            p = Stacked(by_set.array[:, cells.set], by_set.names).named()
            return Stacked.of(p | {"push": observer.pushed(p | cells.heads())}, observer.names)

        return Assigned(tuple(map(by_block, packed.tests)), exposure)


@partial(jax.jit, static_argnums=0)
def batch_assign(observer: Observer, packed: Packed, rows: Float[Array, "batch free"]) -> Assigned:
    """Stage one."""
    return assign(observer, packed, rows.T)


@partial(jax.jit, static_argnums=0)
def batch_shifts(rule: Rule, exposures: Exposures, values: Stacked, draws: Draws | None) -> Shifts:
    """Stage two: by `moments`, or by `monte-carlo` on `draws`, which the batch shares."""
    if draws is not None:
        return jax.vmap(partial(simulated_shifts, rule, exposures, draws), -1, -1)(values.named())
    with jax.numpy_rank_promotion("allow"):
        return shift_moments(rule, exposures, values.named())


@dataclass(frozen=True)
class Likelihood:
    """An observer's log likelihood, less that of the observed proportions."""

    observer: Observer

    def __call__(
        self,
        packed: Packed,
        rows: Float[Array, "batch free"] | Assigned,
        draws: Draws | None,
    ) -> Float[Array, " batch"]:
        curve, rule, shifts = self.observer.curve, self.observer.rule, None
        values: Assigned = (
            rows
            if isinstance(rows, Assigned)
            else batch_assign(self.observer.in_tests, packed, rows)
        )
        tests, exposure = values
        if packed.lanes and packed.outline:
            particles = draws and (draws.runs(packed.exposures), draws.key)
            own = (packed.lanes, packed.tests[0], packed.outline, (tests[0], exposure))
            return answers_in_order(rule, *own, particles)
        if rule and len(packed.exposures.set):
            shifts = batch_shifts(rule, packed.exposures, exposure, draws)
        if packed.outline is None:
            return steady_answers(curve, packed.tests, tests, shifts)
        return varying_answers(curve, packed.tests[0], packed.outline, tests[0], shifts)


def numbers_per_row(observer: Observer, packed: Packed, engine: Engine) -> int:
    """Roughly how many numbers one parameter vector keeps live, which sets the size of a piece."""
    rule, exposures = observer.rule, len(packed.exposures.set)
    if packed.lanes:
        return (
            2**20
            if engine.runs
            else max(8 * packed.tests[0].soa.size, 1024 + 128 * packed.lanes.sets.size)
        )
    first, last = packed.tests[0].soa.size, packed.tests[-1].soa.size
    numbers = 8 * first if packed.outline else first + 5 * last
    numbers = 1024 + numbers * (16 if isinstance(observer.curve, Given) else 1)
    if engine.runs:
        sets = packed.wiring.in_exposures.shape[1]
        return numbers + engine.runs * (250 * sets + exposures) + 100 * last
    general = rule and rule.reads_shift and not rule.linear
    return numbers + (18 * rule.panels * exposures if rule and general else 0)
