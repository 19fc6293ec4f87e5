"""Trials in the order in which they were run, and the one way in which they become counts."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike, DTypeLike

KINDS = ("test", "exposure", "top_up")
TEST, EXPOSURE, TOP_UP = range(len(KINDS))
NO_ANSWER = -1
_DTYPES = {"position": "i4", "kind": "i1", "task": "i1", "soa": "f8", "answer": "i1"}


def frozen(values: ArrayLike, dtype: DTypeLike | None = None) -> np.ndarray:
    """The values in memory that nobody can write to. They are copied unless that is so already."""
    array = np.asarray(values, dtype)
    owner: object = array
    while isinstance(owner, np.ndarray) and not owner.flags.writeable:
        owner = owner.base
    if isinstance(owner, bytes):
        return array
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


class Frozen:
    """A dataclass that is unpickled and copied through its constructor, which freezes arrays."""

    def __reduce__(self: Any) -> tuple[type, tuple[Any, ...]]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))


@dataclass(frozen=True, eq=False)
class TrialSequence(Frozen):
    """Every stimulus of one block, in the order of presentation.

    Attributes:
        position: Its place, from 0, in its session's pre-test, or in its exposure and post-test.
            Blocks of several conditions share this count, so it shows how they were interleaved.
        kind: Its index into `KINDS`. An exposure phase belongs to the block that follows it first.
        task: Its index into `TASKS`; -1 unless it is a test trial.
        soa: Its SOA in ms. It may be NaN, for unknown, where there is no answer.
        answer: The column of `Block.counts` that it adds to; `NO_ANSWER` for exposure trials,
            top-ups and missed test trials.
    """

    position: Int[np.ndarray, " trial"]
    kind: Int[np.ndarray, " trial"]
    task: Int[np.ndarray, " trial"]
    soa: Float[np.ndarray, " trial"]
    answer: Int[np.ndarray, " trial"]

    def __post_init__(self) -> None:
        for name, dtype in _DTYPES.items():
            object.__setattr__(self, name, frozen(getattr(self, name), dtype))

    def __len__(self) -> int:
        return len(self.soa)

    def split(self, edges: Int[np.ndarray, " edge"]) -> list["TrialSequence"]:
        """The trials between each edge and the next, sharing this one's memory."""
        parts = []
        for start, stop in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            parts.append(object.__new__(TrialSequence))
            vars(parts[-1]).update({name: x[start:stop] for name, x in vars(self).items()})
        return parts


def shuffled(
    task: np.ndarray, soa: np.ndarray, counts: np.ndarray, rng: np.random.Generator, start: int = 0
) -> TrialSequence:
    """The test trials that these cells count, in a random order, at positions from `start`."""
    cell, answer = np.divmod(rng.permutation(np.repeat(np.arange(counts.size), counts.ravel())), 3)
    return TrialSequence(
        start + np.arange(len(cell)), TEST + 0 * cell, task[cell], soa[cell], answer
    )


def dealt(trials: TrialSequence, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each answered trial, one of the answers that `counts` gives its cell, at random."""
    cell = tally(trials).of_trial
    answers = np.empty(len(cell), int)
    answers[np.lexsort((rng.random(len(cell)), cell))] = np.repeat(
        np.arange(counts.size) % 3, counts.ravel()
    )
    return answers


def after_top_ups(trials: TrialSequence, count: int, adapter: ArrayLike) -> TrialSequence:
    """With `count` top-ups before each test trial. `adapter` is one SOA, or one for each trial."""
    repeats = 1 + count * (trials.kind == TEST)
    row = np.repeat(np.arange(len(trials)), repeats)
    ahead = np.cumsum(repeats)[row] - 1 - np.arange(len(row))
    added: Any = (TOP_UP, -1, np.broadcast_to(adapter, len(trials))[row], NO_ANSWER)
    own = (trials.kind, trials.task, trials.soa, trials.answer)
    return TrialSequence(
        (count + 1) * trials.position[row] + count - ahead,
        *(np.where(ahead > 0, new, old[row]) for new, old in zip(added, own, strict=True)),
    )


class Cells(NamedTuple):
    """Distinct (block, task, SOA) triples in rising order, their counts, and each trial's cell."""

    block: Int[np.ndarray, " cell"]
    task: Int[np.ndarray, " cell"]
    soa: Float[np.ndarray, " cell"]
    counts: Int[np.ndarray, "cell 3"]
    of_trial: Int[np.ndarray, " answered"]


def tally(
    trials: TrialSequence,
    block: Int[np.ndarray, " trial"] | None = None,
    weight: Float[np.ndarray, " trial"] | None = None,
) -> Cells:
    """Count the answers. `block` keeps several blocks apart, and `weight` repeats a trial."""
    given = trials.answer != NO_ANSWER
    soas = np.unique(trials.soa[given])
    group = trials.task[given].astype(np.int64) + (0 if block is None else 3 * block[given])
    keys, cell = np.unique(
        group * len(soas) + np.searchsorted(soas, trials.soa[given]), return_inverse=True
    )
    counts = np.bincount(
        3 * cell + trials.answer[given], None if weight is None else weight[given], 3 * len(keys)
    )
    group, level = np.divmod(keys, max(len(soas), 1))
    arrays = (group // 3, group % 3, soas[level], counts.astype(np.int64).reshape(-1, 3), cell)
    return Cells(*map(frozen, arrays))
