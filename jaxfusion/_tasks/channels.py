"""What a channel shows, given the drive: the target's direction while it emits, and otherwise 0."""

from abc import abstractmethod
from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Real

from .._checks import MAX_STEPS, scalar, whole
from .._symbols import is_symbol, log_chance
from .burst import burst_symbols

MAX_RATE = 5_000
_COUNTS = 1024
"""The counts about its rate that a channel can draw: seven standard deviations at the least."""
MAX_MEAN = 1e6


class Channel(eqx.Module):
    """One channel of a `ChannelTask`. Its steps are independent given the drive.

    Attributes:
        lag: The steps by which the channel trails the target. Until then it shows silence.
    """

    lag: int = eqx.field(static=True, default=0, kw_only=True)
    shows: ClassVar[str]

    def __check_init__(self) -> None:
        whole("lag", self.lag, low=0, high=MAX_STEPS)

    @abstractmethod
    def draw(self, key: PRNGKeyArray, drive: Int[Array, " step"]) -> Real[Array, " step"]:
        """One trial's signals."""

    @abstractmethod
    def log_likelihood(self, signal: Float[Array, " trial"]) -> Float[Array, "3 trial"]:
        """log P(signal | drive) for the drives -1, 0 and +1, up to a term that they share."""

    @abstractmethod
    def allows(self, signal: Any) -> Bool[Array, "..."]:
        """Which finite values are of the kind that the channel shows."""

    @property
    def is_symmetric(self) -> bool:
        """Whether the opposite drive gives the opposite signal."""
        return True


class Normal(Channel):
    """A graded channel: the signal is normal, about `mean` times the drive.

    Attributes:
        mean: The mean while a rightward target emits. It is 0 in silence.
        sd: The standard deviation at every step.
    """

    mean: Any = 1.0
    sd: Any = 1.0
    shows: ClassVar[str] = "any finite value"

    def __post_init__(self) -> None:
        self.mean = scalar("mean", self.mean, low=-MAX_MEAN, high=MAX_MEAN)
        self.sd = scalar("sd", self.sd, low=1 / MAX_MEAN, high=MAX_MEAN)

    def draw(self, key: PRNGKeyArray, drive: Int[Array, " step"]) -> Float[Array, " step"]:
        noise = jax.random.normal(key, drive.shape, jnp.float32)
        return jnp.float32(self.mean) * drive + jnp.float32(self.sd) * noise

    def log_likelihood(self, signal: Float[Array, " trial"]) -> Float[Array, "3 trial"]:
        centre = jnp.array([[-1.0], [0.0], [1.0]]) * (self.mean / self.sd)
        return centre * (signal[None] / self.sd - centre / 2)

    def allows(self, signal: Any) -> Bool[Array, "..."]:
        return signal == signal


class Poisson(Channel):
    """A channel of counts, such as clicks or spikes. Its settings are mean counts in a step.

    Attributes:
        left: The mean while a leftward target emits.
        silent: The mean in silence.
        right: The mean while a rightward target emits.
    """

    left: Any
    silent: Any
    right: Any
    shows: ClassVar[str] = "whole counts from 0"

    def __post_init__(self) -> None:
        for name in ("left", "silent", "right"):
            setattr(self, name, scalar(name, getattr(self, name), low=0, high=MAX_RATE))

    def draw(self, key: PRNGKeyArray, drive: Int[Array, " step"]) -> Float[Array, " step"]:
        # There are only three rates, so inverting their tables is far faster than `random.poisson`.
        rate = jax.lax.stop_gradient(self._rates())[:, None]
        counts = jnp.maximum(rate.round() - _COUNTS // 2, 0) + jnp.arange(_COUNTS)[None]
        ratios = log_chance(rate / counts[:, 1:])
        chance = jax.nn.softmax(jnp.pad(ratios, ((0, 0), (1, 0))).cumsum(axis=1))
        at_least = jax.lax.cumsum(chance, axis=1, reverse=True).ravel()
        level = jax.random.uniform(key, drive.shape, jnp.float32, minval=2.0**-24)
        found = _COUNTS * (drive.astype(jnp.int32) + 1)
        for bit in reversed(range(_COUNTS.bit_length() - 1)):
            found += 2**bit * (at_least.at[found + 2**bit].get(mode="promise_in_bounds") > level)
        return counts.ravel()[found]

    def log_likelihood(self, signal: Float[Array, " trial"]) -> Float[Array, "3 trial"]:
        rate = self._rates()[:, None]
        # Relative to the largest rate, the two terms stay small where the counts are large.
        unit = jax.lax.stop_gradient(jnp.where(rate.max() > 0, rate.max(), 1))
        return signal[None] * log_chance(rate / unit) - (rate - unit)

    def allows(self, signal: Any) -> Bool[Array, "..."]:
        return (signal >= 0) & (signal % 1 == 0)

    @property
    def is_symmetric(self) -> bool:
        return False

    def _rates(self) -> Float[Array, " 3"]:
        return jnp.array([self.left, self.silent, self.right], jnp.float32)


class Symbols(Channel):
    """A channel of the burst task, which shows -1, 0 or +1. Its chances are `BurstTask`'s."""

    p_correct: Any = 0.45
    p_incorrect: Any = 0.01
    p_noise: Any = 1 / 3
    shows: ClassVar[str] = "-1, 0 and +1"

    def __post_init__(self) -> None:
        for name in ("p_correct", "p_incorrect", "p_noise"):
            setattr(self, name, scalar(name, getattr(self, name), low=0, high=1))
        burst_symbols(1, self.p_correct, self.p_incorrect, self.p_noise)

    def draw(self, key: PRNGKeyArray, drive: Int[Array, " step"]) -> Int[Array, " step"]:
        chance, level = self._table()[drive + 1], jax.random.uniform(key, drive.shape, jnp.float32)
        symbol = (level >= 1 - chance[:, 2]).astype(jnp.int8) - (level < chance[:, 0])
        # Whole numbers have no NaN, so a bad traced setting gives a value that is no symbol.
        return jnp.where(jnp.isnan(chance).any(axis=1), -128, symbol)

    def log_likelihood(self, signal: Float[Array, " trial"]) -> Float[Array, "3 trial"]:
        return log_chance(self._table())[:, signal.astype(jnp.int32) + 1]

    def allows(self, signal: Any) -> Bool[Array, "..."]:
        return is_symbol(signal)

    def _table(self) -> Float[Array, "3 symbol"]:
        (silent, left), (_, right) = burst_symbols(
            1, self.p_correct, self.p_incorrect, self.p_noise
        )
        return jnp.concatenate([left, silent, right], dtype=jnp.float32)


KINDS: dict[str, type[Channel]] = {kind.__name__: kind for kind in (Normal, Poisson, Symbols)}
