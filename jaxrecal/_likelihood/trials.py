"""The answers of a trial-by-trial model, with each block's state integrated out.

This is the method of `sessions`, and its result where no state moves. The counts alone give each
block's curve, shift and all. A first scan starts there, and takes the shift's mean off the offset
as it goes. One step then leads to the states at which a second scan gives the likelihood. The
derivatives hold the course of the slow and the fast state fixed.
"""

from functools import partial
from operator import add
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxrecal._likelihood.course import Course, columnwise
from jaxrecal._likelihood.lanes import Lanes
from jaxrecal._likelihood.outline import Outline
from jaxrecal._likelihood.packed import Cells, Shifts, Stacked
from jaxrecal._likelihood.particles import Runs, filtered
from jaxrecal._likelihood.sessions import damped, laplace, likeliest, solve
from jaxrecal._observer.history import CURVE
from jaxrecal._observer.rules import Rule
from jaxrecal._observer.variation import VARIATION, Spread, State, spread

_ANY_SHIFT = 150.0  # ms: the sd that the counts' post-tests are allowed


def _with_variation(test: Stacked) -> Stacked:
    p = dict.fromkeys(VARIATION, 0 * test.array[0]) | test.named()
    return Stacked.of(p, list(p))


@partial(jax.jit, static_argnums=0)
def _plainly(rule: Rule | None, lanes: Lanes, test: Stacked, exposure: Stacked) -> Array:
    """With nothing to integrate out."""
    with jax.numpy_rank_promotion("allow"):
        course = Course.of(rule, lanes, test, exposure)
        start = course.through(course.at_rest, columnwise(lanes.lead), False)
        zero = 0 * course.p["bias"]
        return course.scored(start, State(zero, zero, zero)).sum((0, 1, 2))


@partial(jax.jit, static_argnums=0)
def _integrated(
    rule: Rule | None, lanes: Lanes, cells: Cells, test: Stacked, exposure: Stacked, first: Array
) -> tuple[Array, Array, Array]:
    """The log likelihood; the last states; and the log likelihood if they were known."""
    with jax.numpy_rank_promotion("allow"):
        course = Course.of(rule, lanes, test, exposure)
        start = course.through(course.at_rest, columnwise(lanes.lead), True)
        sds = spread(_with_variation(test).named() | cells.heads(), 0 * first[0])
        trials = jnp.maximum(lanes.trials, 1)[..., None]

        def step(given: tuple[Array, Array], centred: Array) -> tuple[Any, Any]:
            departure, before = given
            state = State(*map(add, sds.mean, departure))
            sums = lanes.to_blocks(course.scored(start, lanes.of_blocks(state), centred))
            *local, centre, variance, value = sums
            shift_sd = Shifts.from_variance(centre, variance / trials**2).sd
            at = [departure[0] - centre / trials, *departure[1:]]
            local = damped(local, centred)
            departure, squares, *rest = solve(jnp.stack([*local, *at]), sds, shift_sd)
            still = Spread(sds.mean, *[State(*0 * first)] * 2)
            known = solve(jnp.stack([*local, *0 * first]), still, shift_sd)[2:]
            found = laplace(value, before, *rest), jnp.stack(state), laplace(value, 0, *known)
            return (departure, squares), found

        passes: Any = np.array([1, 0], first.dtype)
        total, state, known = jax.lax.scan(step, (first, 0 * first[0, 0]), passes)[1]
        return total[-1].sum(0), state[-1], known[-1].sum(0)


@partial(jax.jit, static_argnums=(0, 1))
def _by_particles(
    rule: Rule,
    particles: int,
    lanes: Lanes,
    key: Array,
    test: Stacked,
    exposure: Stacked,
    state: Array,
) -> Array:
    def one(given: Any) -> Array:
        test, exposure, state = jax.tree.map(lambda x: x[..., None], given)
        return filtered(
            Runs.of(rule, lanes, test.named(), exposure.named(), State(*state)), particles, key
        )

    with jax.numpy_rank_promotion("allow"):
        return jax.lax.map(
            one, jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), (test, exposure, state))
        )


def answers_in_order(
    rule: Rule | None,
    lanes: Lanes,
    cells: Cells,
    outline: Outline,
    values: tuple[Stacked, Stacked],
    particles: tuple[int, Array] | None,
) -> Float[Array, " batch"]:
    """Stages two and three, from the tests' and the exposures' values.

    With a number of particles and a key, the filter gives the likelihood in the most probable
    states, and the engines share the integral around them.
    """
    test, exposure = values
    varies, shape = "sd_day" in test.names, test.array.shape[1:]
    if particles and not varies:
        return _by_particles(rule, particles[0], lanes, particles[1], *values, 0 * test.array[:3])
    if not (varies or lanes.slow):
        return _plainly(rule, lanes, *values)
    free: Any = np.full(
        (len(cells.exposure.ravel()), shape[-1]), _ANY_SHIFT * (rule is not None), test.array.dtype
    )
    first = likeliest(CURVE, cells, outline, _for_counts(test), Shifts(0 * free, free))
    total, state, known = _integrated(rule, lanes, cells, test, exposure, first)
    if particles is None:
        return total
    return total - known + _by_particles(rule, particles[0], lanes, particles[1], *values, state)


@jax.jit
def _for_counts(test: Stacked) -> Stacked:
    """The values as a block model has them, so that its compiled code serves."""
    return Stacked.of(_with_variation(test).named(), (*CURVE.names, "lapse", "guess", *VARIATION))
