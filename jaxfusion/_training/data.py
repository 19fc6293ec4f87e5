"""Training trials, from a task or from a user's arrays, behind one interface."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Int8, PRNGKeyArray
from numpy.typing import ArrayLike

from _multisensory.errors import InputError

from .._observers.signals import checked_signals, kernel_type
from .._symbols import LEFT_NONE_RIGHT, LEFT_RIGHT, Signals
from .._tasks.task import Task
from .lanes import in_lanes

Labelled = tuple[Signals, Int8[Array, " trial"]]


@dataclass(frozen=True)
class TaskData:
    """The first `trials` trials that `key` draws from `task`. None are held in memory."""

    task: Task
    key: PRNGKeyArray
    trials: int

    @property
    def shape(self) -> tuple[int, int]:
        """(step, channel)."""
        return self.task.steps, self.task.channels

    @property
    def classes(self) -> tuple[int, ...]:
        return self.task.classes

    def take(self, index: Int[np.ndarray, " trial"]) -> Labelled:
        """The signals and directions of the trials numbered `index`."""
        return take_each([self], [index], 1)[0]


@jax.jit
def _draw(sampler: Any, key: PRNGKeyArray, index: Int[Array, " trial"]) -> Labelled:
    trials = sampler.draw(key, index)
    return trials.signals, trials.direction


@dataclass(frozen=True)
class ArrayData:
    """A user's own trials, and the type in which kernels get their signals."""

    signals: np.ndarray
    direction: Int8[np.ndarray, " trial"]
    dtype: str

    @classmethod
    def checked(cls, data: Any, *, real: bool) -> "ArrayData":
        """From `Trials`, or a pair of signals and directions. Only networks take `real` signals."""
        if not isinstance(data, tuple | list) or len(data) < 2:
            raise InputError(
                "Give a task, such as BurstTask(8), or trials as a pair (signals, direction), "
                f"not {type(data).__name__}."
            )
        signals = checked_signals(data[0])
        dtype = np.dtype(kernel_type(signals, real=real)).name
        return cls(signals, _checked_directions(data[1], len(signals)), dtype)

    @property
    def trials(self) -> int:
        return len(self.signals)

    @property
    def shape(self) -> tuple[int, int]:
        """(step, channel)."""
        return self.signals.shape[1], self.signals.shape[2]

    @property
    def classes(self) -> tuple[int, ...]:
        return LEFT_RIGHT if self.direction.all() else LEFT_NONE_RIGHT

    def take(self, index: Int[np.ndarray, " trial"]) -> Labelled:
        """The signals and directions of the trials numbered `index`."""
        signals = self.signals[index].astype(self.dtype)
        return jnp.asarray(signals), jnp.asarray(self.direction[index])


Data = TaskData | ArrayData


def take_each(sources: Sequence[Data], indices: Sequence[np.ndarray], lanes: int) -> list[Labelled]:
    """Each source's trials. Tasks whose tables are alike in size draw them in one call."""
    pairs = list(zip(sources, indices, strict=True))
    calls = [
        (data.task.sampler, data.key, index.astype(np.int32))
        for data, index in pairs
        if isinstance(data, TaskData)
    ]
    drawn = iter(in_lanes(_draw, calls, lanes))
    return [next(drawn) if isinstance(data, TaskData) else data.take(i) for data, i in pairs]


def pieces(data: Data, size: int, *, start: int = 0) -> Iterator[tuple[Labelled, int]]:
    """The trials from `start` on, and how many of each piece count.

    The last piece is filled up with repeats, so that every piece runs the same compiled code.
    """
    size = min(size, data.trials)
    for first in range(start, data.trials, size):
        index = np.minimum(np.arange(first, first + size), data.trials - 1)
        yield data.take(index), min(size, data.trials - first)


def require_every_class(direction: ArrayLike, classes: tuple[int, ...]) -> None:
    """Refuse training trials from which a class is missing."""
    if missing := sorted(set(classes) - set(np.unique(direction).tolist())):
        raise InputError(
            f"No training trial has direction {missing[0]}. Train on more trials, with directions "
            "-1 (left) and +1 (right), and 0 only for an absent target."
        )


def _checked_directions(direction: ArrayLike, trials: int) -> Int8[np.ndarray, " trial"]:
    array = np.asarray(direction)
    if array.shape != (trials,):
        raise InputError(
            f"`direction` must have one value per trial ({trials}), not {array.shape}."
        )
    if array.dtype.kind not in "iuf" or not np.isin(array, LEFT_NONE_RIGHT).all():
        raise InputError("`direction` may hold only -1 (left), +1 (right) and 0 (no target).")
    return array.astype(np.int8)
