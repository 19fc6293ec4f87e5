"""What a study is once it has been read: participants, their test blocks, and counts per cell."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

# For each task, the answer that each of a cell's three count columns holds.
RESPONSES: dict[str, tuple[str | None, str | None, str | None]] = {
    "ternary": ("auditory_first", "simultaneous", "visual_first"),
    "order": ("auditory_first", None, "visual_first"),
    "simultaneity": ("asynchronous", "simultaneous", None),
}
TASKS = tuple(RESPONSES)
DEFAULT_EXPOSURE_TRIALS = 250
SIGN_CONVENTION = "SOA = t_audio - t_visual in ms: positive means the flash came first."

# Stated limits, each far above what experiments use.
MAX_SOA_MS = 10_000.0
MAX_EXPOSURE_TRIALS = 100_000
MAX_BLOCKS = 2_000
MAX_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Block:
    """One test phase, during which the observer's shift does not change.

    A cell is a (task, SOA) pair. Cells are distinct, and sorted by task and then SOA.

    Attributes:
        session: Its label; `""` for a baseline that all sessions share.
        phase: `pre` or `post`.
        adapter_soa: The session's adapter in ms; NaN if there is none or it is unknown.
        exposure_trials: Exposure trials before this block; 0 for a pre-test.
        condition: A within-participant label, or `""`.
        task: Each cell's index into `TASKS`.
        soa: Each cell's test SOA in ms.
        counts: Each cell's answers, in the columns of `RESPONSES`.
    """

    session: str
    phase: Literal["pre", "post"]
    adapter_soa: float
    exposure_trials: int
    condition: str
    task: Int[np.ndarray, " cell"]
    soa: Float[np.ndarray, " cell"]
    counts: Int[np.ndarray, "cell 3"]


@dataclass(frozen=True, eq=False)
class Data:
    """One participant's test blocks, in an order that does not depend on the order of the rows."""

    participant: str
    blocks: tuple[Block, ...]
    group: str = ""

    @property
    def trials(self) -> int:
        """The number of test trials."""
        return sum(int(block.counts.sum()) for block in self.blocks)

    @property
    def tasks(self) -> tuple[str, ...]:
        """The tasks that occur."""
        return tuple(TASKS[i] for i in np.unique(np.concatenate([b.task for b in self.blocks])))

    @property
    def conditions(self) -> tuple[str, ...]:
        """The condition labels that occur, sorted."""
        return tuple(sorted({block.condition for block in self.blocks} - {""}))


@dataclass(frozen=True, eq=False)
class Study(Mapping[str, Data]):
    """A mapping from participant label to `Data`, with an account of how it was read.

    Attributes:
        set_aside: Rows that were not used, with the columns `file`, `row` and `reason`.
        notes: What the reader assumed or converted, one sentence each.
    """

    participants: Mapping[str, Data]
    set_aside: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=["file", "row", "reason"])
    )
    notes: tuple[str, ...] = ()

    def __getitem__(self, label: str) -> Data:
        return self.participants[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.participants)

    def __len__(self) -> int:
        return len(self.participants)
