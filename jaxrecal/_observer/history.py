"""What one stimulus leaves for the next. With `m = soa + bias + slow + fast + e`, each one does

    fast = retention * fast + fast_rate * u(m)
    slow = (1 - leak) * slow + learning_rate * u(m)     in an exposure or, with a leak, always

Habits are what else makes answers depend on earlier trials, and could pass for the fast state. The
last answer moves the PSS by `last_answer / 2` times -1, 0 or +1 (auditory first, neither, visual
first), or in a simultaneity task the window by that much. And the bias drifts, in the way that the
answers show: `drifted = drift_retention * drifted + drift * sqrt(tau_a tau_v) * d log P / d bias`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrecal._data.records import TASKS
from jaxrecal._observer.noise import EXPONENTIAL, Values, decay_rate, reciprocals
from jaxrecal._observer.responses import Bounded, Three, Two, as_columns, regions
from jaxrecal._observer.variation import State

CURVE = Bounded(EXPONENTIAL)
FAST = ("fast_rate", "retention")
HABITS = ("last_answer", "drift", "drift_retention")


@dataclass(frozen=True)
class History:
    """Which of those parts a trial-by-trial model has."""

    fast: bool
    leak: bool
    habits: bool

    @property
    def parts(self) -> list[str]:
        """Their names."""
        return [name for name, present in vars(self).items() if present]

    @property
    def suffix(self) -> str:
        """What they add to the model's name."""
        return "".join(f"+{part}" for part in self.parts)

    @property
    def names(self) -> tuple[str, ...]:
        """The values that they need in a test block."""
        return FAST * self.fast + ("leak",) * self.leak + HABITS * self.habits


class Memory(NamedTuple):
    """The states, and the last answer as the `side` reported and as whether it was `same`."""

    slow: Any
    fast: Any
    drifted: Any
    side: Any
    same: Any

    def learned(self, slow: Array | None, fast: Array | None, p: Values, exposing: Any) -> "Memory":
        """After a stimulus with these updates. A state that takes none stays as it is."""
        found = self
        if slow is not None:
            change = p["learning_rate"] * slow - p.get("leak", 0) * self.slow
            found = found._replace(slow=self.slow + exposing * change)
        if fast is not None:
            found = found._replace(fast=p["retention"] * self.fast + p["fast_rate"] * fast)
        return found

    def in_test(self, p: Values) -> tuple[Array, Values]:
        """The shift of a test trial's measurement, and the values with the bounds then in force."""
        shift = self.slow + self.fast
        if "last_answer" not in p:
            return shift, p
        wider = jnp.maximum(self.same * p["last_answer"] / 4, (p["lo"] - p["hi"]) / 2)
        shift += self.drifted - self.side * p["last_answer"] / 2
        return shift, {**p, "lo": p["lo"] - wider, "hi": p["hi"] + wider}

    def answered(self, trial: "Answered", p: Values) -> "Memory":
        """With the habits after an answer."""
        if "last_answer" not in p:
            return self
        simultaneity, given = (
            trial.task == TASKS.index("simultaneity"),
            trial.answer.astype(self.side.dtype),
        )
        return self._replace(
            drifted=p["drift_retention"] * self.drifted + p["drift gain"] * trial.score(p),
            side=jnp.where(simultaneity, 0, given - 1),
            same=jnp.where(simultaneity, 2 * given - 1, 0),
        )

    def kept(self, share: Array) -> "Memory":
        """A break, where `share` is 0, leaves only the slow state."""
        return Memory(self.slow, *(share * x for x in self[1:]))


def in_state(p: Values, state: State) -> dict[str, Array]:
    """A block's values in a given state, with all that its trials have in common worked out."""
    found = {**CURVE.errors(0 * state.offset, p, state)[2], "block offset": state.offset}
    if "drift" in p:
        found["drift gain"] = p["drift"] * jnp.sqrt(found["tau_a"] * found["tau_v"])
    return found | reciprocals(found)


class Answered(NamedTuple):
    """A test trial with its answer. The regions are below, between and above the bounds.

    Attributes:
        errors: The errors that would put the measurement on each bound.
        tails: The chance of an error beyond each of them.
        weights: The chance of this answer from each region.
    """

    task: Array
    answer: Array
    errors: Two
    tails: Two
    weights: Three

    @classmethod
    def at(cls, soa: Array, task: Array, answer: Array, p: Values) -> "Answered":
        """`soa` includes every shift."""
        to_lo, to_hi, _ = CURVE.errors(soa, p)

        def weight(*region: Any) -> Array:
            first, second, third = as_columns(region, task, p)
            return jnp.where(answer == 0, first, jnp.where(answer == 1, second, third))

        tails = CURVE.noise.tail(to_lo, p), CURVE.noise.tail(to_hi, p)
        weights = weight(1.0, 0.0, 0.0), weight(0.0, 1.0, 0.0), weight(0.0, 0.0, 1.0)
        return cls(task, answer, (to_lo, to_hi), tails, weights)

    def jointly(self, whole: Any = 1, beyond: tuple[Any, Any] = (1, 1)) -> Three:
        """`E[f; region and answer]`, from `E[f]` and its mean in each tail. By default f is 1."""
        tails = (self.tails[0] * beyond[0], self.tails[1] * beyond[1])
        (a, b, c), (x, y, z) = self.weights, regions(self.errors, tails, whole)
        return a * x, b * y, c * z

    @property
    def chance(self) -> Array:
        """Of the answer."""
        below, between, above = self.jointly()
        return jnp.maximum(below + between + above, 1e-30)

    def densities(self, p: Values) -> Two:
        """Of the error, at each bound."""
        lo, hi = (x * decay_rate(e, p) for x, e in zip(self.tails, self.errors, strict=True))
        return lo, hi

    def score(self, p: Values) -> Array:
        """The derivative of the log chance in the bias."""
        (below, between, above), (lo, hi) = self.weights, self.densities(p)
        return ((between - below) * lo + (above - between) * hi) * (1 / self.chance)
