"""The tasks of Ghosh et al. (2024), in which steps are independent."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from jaxtyping import Float

from _multisensory.errors import InputError

from .._checks import MAX_CHANNELS, probability, whole
from .burst import PerChannel, burst_symbols
from .chain import Chain, paired_channels
from .task import Task


def _always_emitting(tables: tuple[Float[np.ndarray, "2 1 *symbol"], ...]) -> Chain:
    return Chain(
        prior=np.full(2, 0.5),
        initial=np.ones((2, 1)),
        transition=np.ones((2, 1, 1)),
        tables=tables,
        emitting=np.ones(1, bool),
        redraw=False,
    )


@dataclass(frozen=True, eq=False)
class ClassicalTask(Task):
    """Every channel shows the direction with chance (1 + 2s)/3, and each other symbol (1 - s)/3.

    Attributes:
        strength: s, from 0 to 1.
    """

    strength: float = 0.1
    _: KW_ONLY
    steps: int = 10
    channels: int = 2
    name: str = "classical"

    def _make_chain(self) -> Chain:
        strength = probability("strength", self.strength)
        channels = whole("channels", self.channels, high=MAX_CHANNELS)
        right = np.tile((1 - strength) / 3 + np.array([0, 0, strength]), (1, channels, 1))
        return _always_emitting(paired_channels(np.stack([right[..., ::-1], right])))


@dataclass(frozen=True, eq=False, kw_only=True)
class DetectionTask(Task):
    """Bursts of one step from a target that may be absent, with no redrawing: three classes.

    Attributes:
        p_target: The chance that there is a target.
        p_emit: The chance that a target emits at a step. The other chances are `BurstTask`'s.
    """

    p_target: float = 2 / 3
    steps: int = 90
    channels: int = 2
    p_emit: float = 0.2
    p_correct: PerChannel = 0.45
    p_incorrect: PerChannel = 0.01
    p_noise: PerChannel = 1 / 3
    name: str = "detection"

    def _make_chain(self) -> Chain:
        present = probability("p_target", self.p_target)
        if present in (0, 1):
            raise InputError(
                "p_target must lie between 0 and 1, so that all three classes occur. "
                "For a target that is always present, use BurstTask(1)."
            )
        emits = probability("p_emit", self.p_emit) * np.array([1, 0, 1])
        state = np.stack([1 - emits, emits], axis=-1)
        left, right = burst_symbols(self.channels, self.p_correct, self.p_incorrect, self.p_noise)
        stack = left.__array_namespace__().stack
        return Chain(
            prior=np.array([present / 2, 1 - present, present / 2]),
            initial=state,
            transition=np.stack([state, state], axis=1),
            tables=paired_channels(stack([left, left[np.zeros(2, int)], right])),
            emitting=np.array([False, True]),
            redraw=False,
        )


@dataclass(frozen=True, eq=False)
class ComodulationTask(Task):
    """Balanced comodulation: neither of two channels tells the direction, but their pairing does.

    Attributes:
        strength: s, from 0 to 1. Both channels are correct with chance s/3 + (1 - s)/9, and both
            incorrect with chance (1 - s)/9.
    """

    strength: float = 0.2
    _: KW_ONLY
    steps: int = 10
    channels: int = 2
    name: str = "comodulation"

    def _make_chain(self) -> Chain:
        strength = probability("strength", self.strength)
        if self.channels != 2:
            raise InputError(f"The comodulation task has 2 channels, not {self.channels!r}.")
        both_incorrect = (1 - strength) / 9
        both_correct = strength / 3 + both_incorrect
        one_correct = max(1 + both_incorrect - 3 * both_correct, 0) / 4
        one_incorrect = (1 + both_correct - 3 * both_incorrect) / 4
        right = np.array(
            [
                [both_incorrect, one_incorrect, 0],
                [one_incorrect, 0, one_correct],
                [0, one_correct, both_correct],
            ]
        )
        return _always_emitting((np.stack([right[::-1, ::-1], right])[:, None],))
