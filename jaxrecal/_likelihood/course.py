"""The states' mean course through the stimuli, and the answers along it: the `moments` engine.

The measurement is hidden, so each state takes the update's mean, given the stimulus, the shift so
far and the answer if there is one. The noise that gathers in the slow state is followed too, as
the variance of its average over a block.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxrecal._likelihood.expected import Expected, Update
from jaxrecal._likelihood.lanes import Lanes, Stimuli, in_first_lanes, in_force
from jaxrecal._likelihood.packed import Stacked
from jaxrecal._likelihood.sessions import information
from jaxrecal._observer.history import Answered, Memory, in_state
from jaxrecal._observer.noise import Values
from jaxrecal._observer.responses import regions, slopes_at
from jaxrecal._observer.rules import Rule
from jaxrecal._observer.variation import State


def for_fast(values: Values) -> dict[str, Array]:
    """The values that the rule reads for the fast state."""
    return {
        **values,
        **({"p_common": values["fast_p_common"]} if "fast_p_common" in values else {}),
    }


def masked(shown: Array, new: Any, old: Any) -> Any:
    """`new` where there is a stimulus."""
    return jax.tree.map(lambda a, b: b if a is b else jnp.where(shown > 0, a, b), new, old)


def columnwise(stimuli: Stimuli) -> Stimuli:
    """With an axis for the batch."""
    return jax.tree.map(lambda x: x[..., None], stimuli)


class Mean(NamedTuple):
    """The mean states, the slow one's variance, and its covariance with its sum so far."""

    memory: Memory
    variance: Array
    covariance: Array


class _Running(NamedTuple):
    """`centre` is the mean shift so far, and `exposed` how much of an offset the drift leaves."""

    mean: Mean
    centre: Array
    exposed: Array
    sums: list[Array]


@dataclass(frozen=True)
class Course:
    """A batch of parameter sets on a participant's lanes.

    Attributes:
        p: The values of each (member, lane), with the exposure's bias as `origin`, its `set`, and
            the place of its tests' own tables, `table`.
        slow: The slow state's updates, if it has any; `fast` likewise.
    """

    lanes: Lanes
    p: dict[str, Array]
    slow: Expected | None
    fast: Expected | None

    @classmethod
    def of(cls, rule: Rule | None, lanes: Lanes, test: Stacked, exposure: Stacked) -> Self:
        """From the values of stage one."""
        p, values = lanes.of_blocks(test.named()), exposure.named()
        if rule is None:
            return cls(lanes, p, None, None)
        p |= {"learning_rate": values["learning_rate"][lanes.sets]}
        p |= {"origin": values["bias"][lanes.sets], "set": lanes.sets[..., None]}
        each = np.arange(lanes.sets.size, dtype=np.int32).reshape(*lanes.sets.shape, 1)
        p["table"] = jnp.asarray(each) if "sd_noise" in p else p["set"]
        slow = fast = Expected.of(rule, values, lanes.reach)
        if "fast_p_common" in values:
            fast = Expected.of(rule, for_fast(values), lanes.reach)
        return cls(lanes, p, slow if lanes.slow else None, fast if "fast_rate" in p else None)

    def _in_tests(
        self, values: Values, origin: Array
    ) -> tuple[dict[int, Expected], dict[int, Any]]:
        """By the `id` of each state's tables: those for the tests' noise, and their bounds."""
        users = {id(x): x for x in (self.fast, self.slow if self.lanes.relearns else None) if x}
        if "sd_noise" in values:
            users = {key: x.with_noise(self.lanes.sets.ravel(), values) for key, x in users.items()}
        return users, {
            key: [x.at_bound(values["table"], values[k] - origin) for k in ("lo", "hi")]
            for key, x in users.items()
        }

    def _after(
        self,
        mean: Mean,
        stimulus: Stimuli,
        p: Values,
        update: Callable[[Expected], Update],
        learns: bool,
    ) -> Mean:
        slow, variance, covariance = None, mean.variance, mean.covariance
        if self.slow and learns:
            slow, slope, noise = update(self.slow)
            rate = stimulus.exposing * p["learning_rate"]
            kept = jnp.exp(jnp.minimum(rate * slope - stimulus.exposing * p.get("leak", 0), 0))
            variance, covariance = variance * kept * kept + rate**2 * noise, covariance * kept
        fast = update(self.fast).mean if self.fast else None
        memory = masked(
            stimulus.shown, mean.memory.learned(slow, fast, p, stimulus.exposing), mean.memory
        )
        return Mean(memory, variance, covariance)

    def unanswered(self, learns: bool, values: Values, mean: Mean, stimulus: Stimuli) -> Mean:
        """After a stimulus whose answer, if there is one, is not looked at."""
        p, shift = in_force(values, stimulus.member), mean.memory.slow + mean.memory.fast
        return self._after(
            mean, stimulus, p, lambda x: x.overall(p["set"], stimulus.soa, shift), learns
        )

    def through(self, mean: Mean, stimuli: Stimuli, learns: bool) -> Mean:
        """After some unanswered stimuli."""
        if not (self.fast or (self.slow and learns)):
            return mean
        return in_first_lanes(partial(self.unanswered, learns), self.p, mean, stimuli)

    @property
    def at_rest(self) -> Mean:
        """Before any stimulus."""
        zero = jnp.zeros_like(self.p["bias"][0])
        return Mean(Memory(zero, zero, zero, zero[:, :1], zero[:, :1]), zero, zero)

    def scored(
        self, start: Mean, state: State, centred: Any = None
    ) -> Float[Array, "sum member lane batch"]:
        """Each block's relative log likelihood, in a given state.

        With `centred`, the sums before it are the Fisher information and the score in the state,
        the running mean of the shift that was taken off the offset (if `centred` is 1), and the
        variance of the slow state's sum.
        """
        lanes, values = self.lanes, in_state(self.p, state)
        moved = 0 if centred is None else centred * (start.memory.slow + start.memory.fast)
        tables, bounds = self._in_tests(values, state.offset - moved + self.p.get("origin", 0))
        members = np.arange(len(lanes.sets), dtype=np.int32)[:, None, None]

        def step(running: _Running, stimuli: tuple[Stimuli, Stimuli]) -> tuple[_Running, None]:
            (between, trial), (mean, centre, exposed, sums) = stimuli, running
            mean = self.through(mean, between, lanes.relearns)
            own, edges = in_force((values, bounds), trial.member)
            shift, p = mean.memory.in_test(own)
            offset = p["block offset"]
            if centred is not None:
                centre += centred * trial.recency * (mean.memory.slow + mean.memory.fast - centre)
                offset -= centre
            seen = Answered.at(trial.soa + shift + offset, trial.task, trial.answer, p)
            terms = [jnp.log(jnp.maximum(seen.chance * trial.scale, 1e-30))]
            if centred is not None:
                local, exposed = _local(trial, seen, p, exposed)
                terms = [*local, centre, 2 * mean.covariance + mean.variance, *terms]
                mean = mean._replace(covariance=mean.covariance + trial.shown * mean.variance)

            def update(expected: Expected) -> Update:
                soa, table = trial.soa + p["bias"] - p["origin"], tables[id(expected)]
                lo, hi = (
                    table.beyond(p["table"], edge, error > 0, shift)
                    for edge, error in zip(edges[id(expected)], seen.errors, strict=True)
                )
                joint = seen.jointly(table.overall(p["table"], soa, shift).mean, (lo, hi))
                given = reduce(add, joint) * (1 / seen.chance)
                return expected.overall(p["set"], soa, shift)._replace(mean=given)

            mean = self._after(mean, trial, p, update, lanes.relearns)
            memory = masked(trial.shown, mean.memory.answered(seen, p), mean.memory)
            mean = mean._replace(memory=memory.kept(1 - trial.ends) if len(members) > 1 else memory)
            counted = trial.scored * (trial.member == members)
            sums = [total + counted * term for total, term in zip(sums, terms, strict=True)]
            return _Running(mean, centre, exposed, sums), None

        zero, sums = start.variance * 0, [0 * self.p["bias"]] * (1 if centred is None else 12)
        stimuli = (columnwise(lanes.between), columnwise(lanes.tests))
        return jnp.stack(jax.lax.scan(step, _Running(start, zero, zero + 1, sums), stimuli)[0].sums)


def _local(trial: Stimuli, seen: Answered, p: Values, exposed: Array) -> tuple[list[Array], Array]:
    """A trial's information and score. The drift takes up part of any offset, as trials go by."""
    counts = [(trial.answer == column).astype(exposed.dtype) for column in range(3)]
    slopes = slopes_at(seen.errors, seen.densities(p), p)
    local, _ = information(regions(seen.errors, seen.tails), slopes, trial.task, counts, p)
    if "drift" not in p:
        return local, exposed
    drawn = jnp.minimum(p["drift gain"] * local[0], 1) * exposed
    after = 1 + p["drift_retention"] * (exposed - 1) - drawn
    powers = (2, 1, 0, 1, 0, 0, 1, 0, 0)  # How often each is a derivative in the offset.
    local = [x * exposed**power for x, power in zip(local, powers, strict=True)]
    return local, jnp.where(trial.shown > 0, after, exposed)


@partial(jax.jit, static_argnums=0)
def mean_states(
    rule: Rule, lanes: Lanes, test: Stacked, exposure: Stacked
) -> Float[Array, "3 seat lane batch"]:
    """The slow state, the fast one and the slow one's variance before each stimulus.

    They are what the stimuli alone lead one to expect, whatever was answered.
    """
    with jax.numpy_rank_promotion("allow"):
        course = Course.of(rule, lanes, test, exposure)

        def step(mean: Mean, stimulus: Stimuli) -> tuple[Mean, Array]:
            after = course.unanswered(True, course.p, mean, stimulus)
            after = after._replace(memory=after.memory.kept(1 - stimulus.ends))
            return after, jnp.stack([*mean.memory[:2], mean.variance])

        return jax.lax.scan(step, course.at_rest, columnwise(lanes.in_order))[1].swapaxes(0, 1)
