"""The burst task of Anil, Goodman and Ghosh (2025)."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from scipy.optimize import brentq

from _multisensory.errors import InputError

from .._checks import (
    MAX_CHANNELS,
    distribution,
    is_traced,
    nan_outside,
    probabilities,
    probability,
    whole,
)
from .chain import Chain, paired_channels
from .task import MAX_STATES, Task

PerChannel: TypeAlias = float | Sequence[float]
Burst: TypeAlias = int | str | Sequence[float] | Mapping[int, float]

MAX_BURST = MAX_STATES - 1
PAPER_LENGTHS = np.arange(1, 9)
NAMED_LENGTHS = {"uniform": PAPER_LENGTHS**0.0, "levy": PAPER_LENGTHS**-2.0}


@dataclass(frozen=True, eq=False)
class BurstTask(Task):
    """A target moves left or right, and shows its direction only during rare bursts.

    Bursts may overlap, and may have begun before the trial. A trial with no emitting step is
    drawn again. `p_correct`, `p_incorrect` and `p_noise` take one number, or one per channel,
    and may be traced.

    Attributes:
        burst: The length of a burst in steps; "uniform" or "levy" (1/L^2) on 1 to 8; the chances
            of lengths 1, 2, ...; or a mapping from length to chance.
        steps: The number of steps in a trial.
        channels: The number of channels.
        p_emit: The expected share of emitting steps, after redrawing.
        p_correct: The chance that a channel shows the direction at an emitting step.
        p_incorrect: The chance that it shows the opposite direction.
        p_noise: The chance that it shows either direction at a silent step.
        name: The task's label in tables and figures. The default describes `burst`.
    """

    burst: Burst = 1
    _: KW_ONLY
    steps: int = 500
    channels: int = 2
    p_emit: float = 0.04
    p_correct: PerChannel = 0.45
    p_incorrect: PerChannel = 0.01
    p_noise: PerChannel = 1 / 3
    name: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.name:
            described = isinstance(self.burst, Integral | str)
            object.__setattr__(self, "name", str(self.burst) if described else "mixed")

    @cached_property
    def lengths(self) -> Float[np.ndarray, " length"]:
        """The chances that a burst lasts 1, 2, ... steps."""
        return length_distribution(self.burst)

    @cached_property
    def p_start(self) -> float:
        """The chance that a burst starts at a step, solved to give `p_emit`."""
        return solve_p_start(self.lengths, self.steps, probability("p_emit", self.p_emit))

    def _make_chain(self) -> Chain:
        shown = burst_symbols(self.channels, self.p_correct, self.p_incorrect, self.p_noise)
        # The state is the remaining length, r = max(r - 1, L), with L = 0 if no burst starts.
        starts_at_most = 1 - self.p_start * np.append(_survival(self.lengths), 0)
        remaining = np.arange(len(starts_at_most))
        next_at_most = starts_at_most * (remaining >= remaining[:, None] - 1)
        stationary_at_most = np.cumprod(starts_at_most[::-1])[::-1]
        emitting = remaining > 0
        return Chain(
            prior=np.full(2, 0.5),
            initial=np.stack(2 * [np.diff(stationary_at_most, prepend=0)]),
            transition=np.stack(2 * [np.diff(next_at_most, axis=1, prepend=0)]),
            tables=paired_channels(shown[:, emitting.astype(int)]),
            emitting=emitting,
            redraw=True,
        )


def length_distribution(burst: Burst) -> Float[np.ndarray, " length"]:
    """The chances of lengths 1, 2, ..., up to the longest that occurs."""
    if isinstance(burst, str):
        if burst not in NAMED_LENGTHS:
            raise InputError(
                f"Unknown burst {burst!r}. Give a length, 'uniform', 'levy', "
                "or the chances of lengths 1, 2, ..."
            )
        return NAMED_LENGTHS[burst] / NAMED_LENGTHS[burst].sum()
    if isinstance(burst, Mapping):
        given = [whole("A burst's length", length, high=MAX_BURST) for length in burst]
        burst = [burst.get(length, 0.0) for length in range(1, max(given, default=0) + 1)]
    elif not isinstance(burst, Sequence) and np.ndim(burst) == 0:
        return np.eye(whole("A burst's length", burst, high=MAX_BURST))[-1]
    chances = distribution("`burst`", burst)
    if chances.ndim != 1:
        raise InputError("`burst` must be a flat list: the chances of lengths 1, 2, ...")
    chances = np.trim_zeros(chances, "b")
    whole("The longest burst", len(chances), high=MAX_BURST)
    return chances


def _survival(lengths: Float[np.ndarray, " length"]) -> Float[np.ndarray, " length"]:
    """S_j = P(L > j), for j = 0, 1, ..."""
    return np.minimum(np.cumsum(lengths[::-1])[::-1], 1)


def solve_p_start(lengths: Float[np.ndarray, " length"], steps: int, p_emit: float) -> float:
    """The root of p_emit = P(E_t = 1) / (1 - P(no emission))."""
    survival = _survival(lengths)

    def excess(log_p_start: float) -> float:
        no_cover = np.log1p(-np.exp(log_p_start) * survival)
        no_emission = steps * no_cover[0] + no_cover[1:].sum()
        return np.expm1(no_cover.sum()) / np.expm1(no_emission) - p_emit

    lowest, highest = np.log(1e-10), -1e-15
    if excess(lowest) >= 0 or p_emit == 1:
        mean = survival.sum()
        raise InputError(
            f"p_emit = {p_emit:g} cannot be had. Every trial has a burst, so with {steps} steps "
            f"and a mean burst length of {mean:.4g}, p_emit must be above the floor of "
            f"{mean / (steps + mean - 1):.4g} and below 1. Change p_emit, or use more steps or "
            "shorter bursts."
        )
    return float(np.exp(brentq(excess, lowest, highest, xtol=1e-14)))


def burst_symbols(
    channels: int, p_correct: PerChannel, p_incorrect: PerChannel, p_noise: PerChannel
) -> Float[np.ndarray, "2 2 channel 3"]:
    """P(symbol) for a target going (left, right) that is (silent, emitting).

    If a chance is traced so is the result, which is NaN where the chances are not valid.
    """
    whole("channels", channels, high=MAX_CHANNELS)
    traced = is_traced((p_correct, p_incorrect, p_noise))
    xp: Any = jnp if traced else np

    def per_channel(name: str, value: Any) -> Float[np.ndarray, " channel"]:
        if is_traced(value):
            array = nan_outside(jnp.asarray(value), 0, 1)
        else:
            array = probabilities(name, _as_written(value))
        if array.shape not in ((), (channels,)):
            raise InputError(f"{name} must be one number, or one for each of {channels} channels.")
        return xp.broadcast_to(array, (channels,))

    correct = per_channel("p_correct", p_correct)
    incorrect = per_channel("p_incorrect", p_incorrect)
    noise = per_channel("p_noise", p_noise)
    either = correct + incorrect
    if not is_traced(either) and np.any(either > 1 + (1e-6 if traced else 1e-12)):
        raise InputError(
            f"p_correct and p_incorrect add up to {np.max(either):g}; "
            "they must add up to 1 at most."
        )
    silent = xp.stack([noise / 2, 1 - noise, noise / 2], axis=-1)
    right = xp.stack([incorrect, xp.maximum(1 - correct - incorrect, 0), correct], axis=-1)
    table = xp.array([[silent, right[:, ::-1]], [silent, right]])
    return table * jnp.where(jnp.all(either <= 1 + 1e-6), 1, jnp.nan) if traced else table


def _as_written(value: Any) -> Any:
    """float32 as its shortest decimals, so that a traced 0.45 draws the trials that 0.45 does."""

    def written(leaf: Any) -> Any:
        single = getattr(leaf, "dtype", None) == np.float32
        return np.asarray(leaf).astype(str).astype(np.float64) if single else leaf

    return jax.tree.map(written, value)
