"""Observers that weigh the counts of symbols or of patterns: `lf`, `nlf` and `nlfW`."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Integer

from _multisensory.device import accelerated, piece_size
from _multisensory.errors import InputError

from .._symbols import Signals, all_patterns, encode
from .base import Observer, held
from .signals import Gaps

MAX_PATTERN_SYMBOLS = 10
_LETTERS = {-1: "L", 0: "0", 1: "R"}


class Patterns(eqx.Module):
    """What an observer counts.

    Attributes:
        channels: The number of channels that it sees.
        window: The steps in a pattern.
        joint: Whether a pattern spans the channels, or each channel is counted by itself.
    """

    channels: int = eqx.field(static=True)
    window: int = eqx.field(static=True)
    joint: bool = eqx.field(static=True)

    def __check_init__(self) -> None:
        symbols = self.channels * self.window
        if self.joint and symbols > MAX_PATTERN_SYMBOLS:
            raise InputError(
                f"A window of {self.window} steps on {self.channels} channels has 3^{symbols} "
                f"patterns, and at most 3^{MAX_PATTERN_SYMBOLS} can be held. Use a shorter "
                "window, fewer channels, or an rnn."
            )

    @property
    def size(self) -> int:
        """The number of different patterns."""
        return 3 ** (self.channels * self.window) if self.joint else 3 * self.channels

    @property
    def labels(self) -> list[str]:
        """Each pattern as text: L, 0 or R per channel, a dash if unseen, a space between steps."""
        if not self.joint:
            return [
                "-" * channel + letter + "-" * (self.channels - channel - 1)
                for channel in range(self.channels)
                for letter in _LETTERS.values()
            ]
        return [
            " ".join("".join(_LETTERS[symbol] for symbol in step) for step in pattern)
            for pattern in all_patterns(self.window, self.channels).tolist()
        ]

    def windows(self, steps: int) -> int:
        """The number of complete windows in a trial."""
        if steps < self.window:
            raise InputError(f"A window of {self.window} steps does not fit in {steps} steps.")
        return steps - self.window + 1

    def find(self, signals: Signals) -> Int[Array, "trial window found"]:
        """The numbers of the patterns in each window: one, or one for each channel."""
        if not self.joint:
            return signals + (1 + 3 * jnp.arange(self.channels, dtype=jnp.int32))[None, None]
        symbols, windows = encode(signals), self.windows(signals.shape[1])
        code = symbols[:, :windows]
        for lag in range(1, self.window):
            code = code * 3**self.channels + symbols[:, lag : lag + windows]
        return code[..., None]

    def complete(
        self, missing: Bool[Array, "trial step channel"]
    ) -> Bool[Array, "trial window found"]:
        """Which of the patterns that `find` gives have no value missing."""
        if not self.joint:
            return ~missing
        windows, absent = self.windows(missing.shape[1]), missing.any(axis=2, keepdims=True)
        return ~jnp.stack([absent[:, lag : lag + windows] for lag in range(self.window)]).any(
            axis=0
        )

    def count(self, signals: Signals) -> Integer[Array, "trial pattern"]:
        """How often each pattern occurs in each trial, in a type that is narrow for speed."""
        # A GPU has no atomic addition of 16 bits.
        narrow = signals.shape[1] < 2**15 and not accelerated()

        def tally(found: Int[Array, " found"]) -> Integer[Array, " pattern"]:
            empty = jnp.zeros(self.size, jnp.int16 if narrow else jnp.int32)
            return empty.at[found].add(1, mode="promise_in_bounds", wrap_negative_indices=False)

        return jax.vmap(tally)(self.find(signals).reshape(len(signals), -1))


def look_up(weights: Float[Array, "output pattern"], found: Array) -> Float[Array, "*found output"]:
    """The weights of the patterns that were found."""
    rows = [
        row.at[found].get(mode="promise_in_bounds", wrap_negative_indices=False) for row in weights
    ]
    return jnp.stack(rows, axis=-1)


def class_logits(outputs: Float[Array, "*batch output"]) -> Float[Array, "*batch class"]:
    """Two classes have one output, the log odds of right; three have one each."""
    if outputs.shape[-1] > 1:
        return outputs
    return jnp.concatenate([jnp.zeros_like(outputs), outputs], axis=-1)


class CountObserver(Observer):
    """Logistic regression on counts. The intercept counts in proportion to the windows seen.

    A pattern with a value missing is not seen.

    Attributes:
        patterns: What is counted; `patterns.labels` names the weights.
        weights: The weight per raw count, laid out like scikit-learn's `coef_`: one row, for the
            log odds of right, if there are two classes, and otherwise one row for each.
        intercept: The intercept for a trial of `steps` steps.
        steps: The length of the training trials.
    """

    patterns: Patterns
    weights: Float[Array, "output pattern"]
    intercept: Float[Array, " output"]
    steps: int = eqx.field(static=True)

    def check_shape(self, steps: int, channels: int) -> None:
        super().check_shape(steps, channels)
        self.patterns.windows(steps)

    def logits(self, signals: Signals) -> Float[Array, "trial class"]:
        found = self.patterns.find(signals).reshape(len(signals), -1)
        # The loop keeps XLA from fusing the search into the look-up, which would be 4x slower.
        sums = jax.lax.map(
            lambda trial: look_up(self.weights, trial).sum(axis=0),
            found,
            batch_size=piece_size(4 * found.shape[1], cpu_bytes=200_000),
        )
        return class_logits(sums + self._intercept(self.patterns.windows(signals.shape[1]))[None])

    def running_logits(self, signals: Signals) -> Float[Array, "trial step class"]:
        sums = look_up(self.weights, self.patterns.find(signals)).sum(axis=2).cumsum(axis=1)
        outputs = sums + jax.vmap(self._intercept)(1 + jnp.arange(sums.shape[1]))[None]
        return self._by_step(outputs)

    def logits_despite(
        self, signals: Signals, gaps: Gaps, every_step: bool
    ) -> Float[Array, "trial step class"]:
        if gaps.missing is None:
            return super().logits_despite(signals, gaps, every_step)
        found = self.patterns.find(signals)
        each = look_up(self.weights + self._intercept(1)[:, None] / found.shape[2], found)
        seen = jnp.where(self.patterns.complete(gaps.missing)[..., None], each, 0)
        return held(self._by_step(seen.sum(axis=2).cumsum(axis=1)), gaps.lengths, every_step)

    def _by_step(
        self, outputs: Float[Array, "trial window output"]
    ) -> Float[Array, "trial step class"]:
        return class_logits(jnp.pad(outputs, ((0, 0), (self.patterns.window - 1, 0), (0, 0))))

    def _intercept(self, windows: int | Array) -> Float[Array, " output"]:
        return self.intercept * (windows / self.patterns.windows(self.steps))
