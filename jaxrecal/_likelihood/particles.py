"""Runs through the stimuli with the noise drawn: the simulator, and the `monte-carlo` engine.

The engine is a particle filter. Each particle is weighted by its chance of the answer given, and
then draws a measurement that agrees with that answer.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import logsumexp
from jaxtyping import Float, Int

from jaxrecal._likelihood.course import columnwise, for_fast, masked
from jaxrecal._likelihood.lanes import Lanes, Stimuli, in_first_lanes, in_force
from jaxrecal._likelihood.monte_carlo import uniforms
from jaxrecal._observer.history import CURVE, Answered, Memory, in_state
from jaxrecal._observer.noise import Values, noise_quantile
from jaxrecal._observer.responses import as_columns, regions
from jaxrecal._observer.rules import Rule
from jaxrecal._observer.variation import State

_RESAMPLE_EVERY = 8


@dataclass(frozen=True)
class Runs:
    """One parameter set on a participant's lanes. Values are (member, lane, 1).

    Attributes:
        test: The values of the tests, in the blocks' states.
        exposure: Those that the rule reads, and that unanswered stimuli are measured with.
    """

    rule: Rule | None
    lanes: Lanes
    test: dict[str, Array]
    exposure: dict[str, Array]

    @classmethod
    def of(
        cls, rule: Rule | None, lanes: Lanes, test: Values, exposure: Values, state: State
    ) -> Self:
        """From values and states of (place, session, 1), and the exposure's of (set, 1)."""
        test, state = lanes.of_blocks((test, state))
        test = in_state(test, state)
        if rule is None:
            return cls(rule, lanes, test, {})
        own = {name: x[lanes.sets] for name, x in exposure.items()}
        return cls(rule, lanes, test | {"learning_rate": own["learning_rate"]}, own)

    def _learned(
        self, memory: Memory, values: Any, stimulus: Stimuli, m: Array, shift: Array, learns: bool
    ) -> Memory:
        if self.rule is None:
            return memory
        p, read = values
        slow = self.rule(m, shift, read) if learns else None
        fast = self.rule(m, shift, for_fast(read)) if "fast_rate" in p else None
        return memory.learned(slow, fast, p, stimulus.exposing)

    def through(self, memory: Memory, stimuli: Stimuli, key: Array, learns: bool) -> Memory:
        """After some unanswered stimuli."""

        def step(values: Any, memory: Memory, stimulus: Stimuli, key: Array) -> Memory:
            values, shift = in_force(values, stimulus.member), memory.slow + memory.fast
            e = noise_quantile(uniforms(key, shift.shape).astype(shift.dtype), values[1])
            m = stimulus.soa + values[1]["bias"] + shift + e
            return masked(
                stimulus.shown, self._learned(memory, values, stimulus, m, shift, learns), memory
            )

        keys = jax.random.split(key, len(stimuli.soa))
        return in_first_lanes(step, (self.test, self.exposure), memory, stimuli, keys)

    def start(self, runs: int, key: Array) -> Memory:
        """At the first test trial."""
        zero = jnp.zeros((self.lanes.sets.shape[1], runs), self.test["bias"].dtype)
        rest = Memory(zero, zero, zero, zero[:, :1], zero[:, :1])
        return self.through(rest, columnwise(self.lanes.lead), key, self.lanes.slow)

    def step(
        self, memory: Memory, between: Stimuli, trial: Stimuli, key: Array, *, simulate: bool
    ) -> tuple[Memory, Answered]:
        """Up to and through a test trial, whose answer is drawn or else the one that was given."""
        for_between, for_answer, for_error = jax.random.split(key, 3)
        memory = self.through(memory, between, for_between, self.lanes.relearns)
        shift, p = memory.in_test(in_force(self.test, trial.member))
        soa, answer = trial.soa + shift + p["block offset"], trial.answer
        if simulate:
            first, second, third = as_columns(CURVE(soa, p), trial.task, p)
            u = uniforms(for_answer, shift.shape) * (first + second + third)
            answer = jnp.where(u < first, 0, jnp.where((u < first + second) | (third <= 0), 1, 2))
        seen = Answered.at(soa, trial.task, answer, p)
        # One draw picks a region by its share of the answer, and a place inside that region.
        u = uniforms(for_error, shift.shape) * seen.chance
        quantile: Any = 0
        for joint, size in zip(seen.jointly(), regions(seen.errors, seen.tails), strict=True):
            quantile += size * jnp.clip(u / jnp.maximum(joint, 1e-30), 0, 1)
            u -= joint
        m = trial.soa + p["bias"] + shift + noise_quantile(jnp.clip(quantile, 1e-7, 1 - 1e-7), p)
        after = self._learned(
            memory, (p, in_force(self.exposure, trial.member)), trial, m, shift, self.lanes.relearns
        ).answered(seen, p)
        return masked(trial.shown, after.kept(1 - trial.ends), memory), seen

    def steps(self, key: Array) -> tuple[Stimuli, Stimuli, Array]:
        """What a scan over `step` takes."""
        tests = self.lanes.tests
        return (
            columnwise(self.lanes.between),
            columnwise(tests),
            jax.random.split(key, len(tests.soa)),
        )


def _resampled(memory: Memory, log_weights: Array, key: Array) -> tuple[Memory, Array]:
    """Systematic resampling. Every particle then has the mean weight."""
    lanes, runs = log_weights.shape
    total = logsumexp(log_weights, axis=1, keepdims=True)
    edges = runs * jnp.cumsum(jnp.exp(log_weights - total), axis=1) + uniforms(key, (lanes, 1))
    passed = jax.vmap(partial(jnp.bincount, length=runs))(edges.astype(jnp.int32))
    chosen = jnp.minimum(jnp.cumsum(passed, axis=1), runs - 1)
    slow, fast, drifted = (jnp.take_along_axis(x, chosen, axis=1) for x in memory[:3])
    return memory._replace(slow=slow, fast=fast, drifted=drifted), jnp.broadcast_to(
        total - float(np.log(runs)), (lanes, runs)
    )


def filtered(runs: Runs, particles: int, key: Array) -> Float[Array, ""]:
    """An estimate of the relative log likelihood, whose exponential is unbiased."""

    def step(state: tuple[Memory, Array], given: Any) -> tuple[tuple[Memory, Array], None]:
        (between, trial, key), due = given
        memory, seen = runs.step(state[0], between, trial, key, simulate=False)
        log_weights = state[1] + trial.scored * jnp.log(
            jnp.maximum(seen.chance * trial.scale, 1e-30)
        )
        other = jax.random.fold_in(key, 3)
        return jax.lax.cond(due, _resampled, lambda *x: x[:2], memory, log_weights, other), None

    first, later = jax.random.split(key)
    memory = runs.start(particles, first)
    due = np.arange(1, len(runs.lanes.tests.soa) + 1) % _RESAMPLE_EVERY == 0
    (_, log_weights), _ = jax.lax.scan(step, (memory, 0 * memory.slow), (runs.steps(later), due))
    return jnp.sum(logsumexp(log_weights, axis=1) - float(np.log(particles)))


@partial(jax.jit, static_argnums=0)
def simulated_answers(
    rule: Rule | None, lanes: Lanes, test: Values, exposure: Values, state: State, key: Array
) -> Int[Array, "step lane"]:
    """One run's answers. The arguments are those of `Runs.of`."""

    def step(memory: Memory, given: Any) -> tuple[Memory, Array]:
        memory, seen = runs.step(memory, *given, simulate=True)
        return memory, jnp.where(jnp.isfinite(memory.slow + memory.fast), seen.answer, -1)[:, 0]

    with jax.numpy_rank_promotion("allow"):
        runs = Runs.of(rule, lanes, test, exposure, state)
        first, later = jax.random.split(key)
        return jax.lax.scan(step, runs.start(1, first), runs.steps(later))[1]
