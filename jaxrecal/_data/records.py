"""What a study is once it has been read: participants, their blocks, trials and counts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from _multisensory.checks import checked_numbers
from _multisensory.errors import InputError
from jaxrecal._data.sequence import (
    EXPOSURE,
    NO_ANSWER,
    Frozen,
    TrialSequence,
    after_top_ups,
    frozen,
    shuffled,
    tally,
)
from jaxrecal._data.spare import Spare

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
MAX_TOP_UPS = 100
MAX_STIMULI = 1_000_000
MAX_BLOCKS = 2_000
MAX_CELLS = 200_000
# Fewer trials than this say nothing about how a file was coded.
MIN_TRIALS = 20
_CELL_ARRAYS = ("task", "soa", "counts")


@dataclass(frozen=True, eq=False)
class Block(Frozen):
    """One test phase.

    A cell is a (task, SOA) pair. Cells are distinct, and sorted by task and then SOA. The arrays
    are read-only, and never a view of one that can be written to.

    Attributes:
        session: Its label; `""` for a baseline that all sessions share.
        phase: `pre` or `post`.
        adapter_soa: The session's adapter in ms; NaN if there is none or it is unknown.
        exposure_trials: Exposure trials before this block; 0 for a pre-test.
        condition: A within-participant label, or `""`.
        task: Each cell's index into `TASKS`.
        soa: Each cell's test SOA in ms.
        counts: Each cell's answers, in the columns of `RESPONSES`.
        exposure_assumed: Whether nothing gave `exposure_trials`, so that it is the default.
        sequence: The trials in order; None if that is unknown. It is dropped if it does not give
            these cells, counts and exposure length, as after `replace(block, counts=...)`.
        topped_up: Whether adapters came between its test trials.
    """

    session: str
    phase: Literal["pre", "post"]
    adapter_soa: float
    exposure_trials: int
    condition: str
    task: Int[np.ndarray, " cell"]
    soa: Float[np.ndarray, " cell"]
    counts: Int[np.ndarray, "cell 3"]
    exposure_assumed: bool = False
    sequence: TrialSequence | None = field(default=None, repr=False)
    topped_up: bool = False

    @property
    def label(self) -> str:
        """What tells it from the participant's other blocks, such as `post 3, attended`."""
        return f"{self.phase} {self.session}".strip() + f", {self.condition}" * bool(self.condition)

    def with_answers(self, answers: np.ndarray) -> "Block":
        """With other answers to the trials of its sequence that have one."""
        assert self.sequence
        column = self.sequence.answer.copy()
        column[column != NO_ANSWER] = answers
        trials = replace(self.sequence, answer=column)
        return replace(self, counts=tally(trials).counts, sequence=trials)

    def __post_init__(self) -> None:
        for name in _CELL_ARRAYS:
            object.__setattr__(self, name, frozen(getattr(self, name)))
        if self.sequence is not None:
            cells = tally(self.sequence)
            same = all(np.array_equal(getattr(self, x), getattr(cells, x)) for x in _CELL_ARRAYS)
            if not same or (self.sequence.kind == EXPOSURE).sum() not in (0, self.exposure_trials):
                object.__setattr__(self, "sequence", None)


@dataclass(frozen=True, eq=False, init=False)
class Design:
    """An experiment without its answers, for `simulate` and the recovery studies.

    Args:
        adapter_soas: One session for each, in ms. They may repeat. With none, there is one test
            and no exposure.
        test_soas: The SOAs of every test, in ms.
        repeats: Trials of each task at each SOA in each test.
        exposure_trials: One number, or one for each session.
        tasks: `ternary`, `order` or `simultaneity`, or several.
        pretest: `each` for one in every session, `shared` for a single baseline, or `none`.
        conditions: Labels. Every session is run once in each condition.
        top_ups: Repeats of the adapter before each post-test trial.

    Attributes:
        blocks: The tests, with each cell's number of trials in its first count column. With
            top-ups or without adapters, their trials are in one random order.
    """

    blocks: tuple[Block, ...]

    def __init__(
        self,
        adapter_soas: Sequence[float],
        test_soas: Sequence[float],
        *,
        repeats: int = 20,
        exposure_trials: int | Sequence[int] = DEFAULT_EXPOSURE_TRIALS,
        tasks: str | Sequence[str] = "ternary",
        pretest: str = "each",
        conditions: Sequence[str] = (),
        top_ups: int = 0,
    ) -> None:
        exposed = np.size(adapter_soas) > 0
        adapters, lengths = checked_exposures(
            adapter_soas if exposed else np.zeros(1), exposure_trials
        )
        soas = np.unique(checked_numbers("test_soas", test_soas, -MAX_SOA_MS, MAX_SOA_MS))
        count = checked_numbers("repeats", repeats, 1, 1e6, whole=True)
        tasks = [tasks] if isinstance(tasks, str) else list(tasks)
        if not tasks or set(tasks) - set(TASKS):
            raise InputError(f"tasks must be among {', '.join(TASKS)}, not {tasks}.")
        if pretest not in ("each", "shared", "none"):
            raise InputError(f"pretest must be each, shared or none, not {pretest!r}.")
        if len(count) not in (1, len(soas)) or (len(count) > 1 and any(soas != test_soas)):
            raise InputError("repeats is one number, or one for each of the rising test_soas.")
        labels = [conditions] if isinstance(conditions, str) else list(map(str, conditions))
        sessions = list(product(labels or [""], zip(adapters, lengths, strict=True)))
        codes = sorted({TASKS.index(task) for task in tasks})
        if 2 * len(sessions) > MAX_BLOCKS or 2 * len(sessions) * len(codes) * len(soas) > MAX_CELLS:
            raise InputError(f"A design has at most {MAX_BLOCKS} tests and {MAX_CELLS} cells.")
        task, soa = np.repeat(codes, len(soas)), np.tile(soas, len(codes))
        counts = np.outer(np.resize(count, len(soa)).astype(int), [1, 0, 0])
        baseline = Block("", "pre", np.nan, 0, "", task, soa, counts)
        blocks = [baseline] if pretest == "shared" and exposed else []
        for number, (condition, (adapter, length)) in enumerate(sessions, 1):
            if not exposed:
                blocks.append(replace(baseline, condition=condition))
                continue
            pre = replace(baseline, session=str(number), adapter_soa=adapter, condition=condition)
            blocks += [pre] if pretest == "each" else []
            blocks.append(replace(pre, phase="post", exposure_trials=int(length)))
        object.__setattr__(self, "blocks", tuple(blocks))
        if top_ups or not exposed:
            object.__setattr__(self, "blocks", self.in_order(top_ups).blocks)

    def in_order(self, top_ups: int = 0) -> "Design":
        """With an order for the trials: their own if it is known, and otherwise a random one.

        `top_ups` adapters are put before each trial of the post-tests that have none.
        """
        count = int(checked_numbers("top_ups", top_ups, 0, MAX_TOP_UPS, whole=True)[0])
        if count and all(block.phase == "pre" for block in self.blocks):
            raise InputError("Top-ups repeat an adapter in a post-test, and this design has none.")
        if (1 + count) * (size := sum(int(b.counts.sum()) for b in self.blocks)) > MAX_STIMULI:
            raise InputError(
                f"{size:,} trials and their top-ups are over the limit of {MAX_STIMULI:,}."
            )
        rng, blocks, start = np.random.default_rng(0), [], 0
        for block in self.blocks:
            trials = block.sequence or shuffled(block.task, block.soa, block.counts, rng, start)
            start += len(trials)
            if count and block.phase == "post" and not (block.topped_up and block.sequence):
                trials = after_top_ups(trials, count, block.adapter_soa)
            elif block.topped_up and not block.sequence:
                raise InputError("This design had top-ups in no known order. Give their number.")
            topped_up = block.topped_up or bool(count and block.phase == "post")
            blocks.append(replace(block, sequence=trials, topped_up=topped_up))
        return Design.of(blocks)

    @classmethod
    def paper(cls) -> "Design":
        """Li et al. (2025): 9 sessions, 250 exposure trials, 15 test SOAs with 20 repeats."""
        return cls([-700, *range(-300, 301, 100), 700], [-500, *range(-300, 301, 50), 500])

    @classmethod
    def of(cls, blocks: Sequence[Block]) -> "Design":
        """The design that gave these blocks."""
        design = object.__new__(cls)
        blank = (
            replace(
                block,
                counts=np.outer(block.counts.sum(1), [1, 0, 0]),
                exposure_assumed=False,
                sequence=(own := block.sequence) and replace(own, answer=np.minimum(own.answer, 0)),
            )
            for block in blocks
        )
        object.__setattr__(design, "blocks", tuple(blank))
        return design


def checked_exposures(adapter_soas: Any, exposure_trials: Any) -> tuple[np.ndarray, np.ndarray]:
    """Adapters and their numbers of trials, as arrays of one length."""
    adapters = checked_numbers("adapter_soas", adapter_soas, -MAX_SOA_MS, MAX_SOA_MS)
    trials = checked_numbers("exposure_trials", exposure_trials, 0, MAX_EXPOSURE_TRIALS, whole=True)
    if len(trials) not in (1, len(adapters)):
        raise InputError("exposure_trials is one number, or one for each adapter.")
    return adapters, np.resize(trials, len(adapters))


@dataclass(frozen=True, eq=False)
class Data:
    """One participant's test blocks, in an order that does not depend on the order of the rows."""

    participant: str
    blocks: tuple[Block, ...]
    group: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "blocks", tuple(self.blocks))

    @property
    def ordered(self) -> bool:
        """Whether every block has its `sequence` of trials. Counts and sorted rows give none."""
        return all(block.sequence is not None for block in self.blocks)

    @property
    def topped_up(self) -> bool:
        """Whether adapters came between the test trials of any block."""
        return any(block.topped_up for block in self.blocks)

    @property
    def exposed(self) -> bool:
        """Whether any test came after an exposure, or with top-ups."""
        return self.topped_up or any(block.exposure_trials for block in self.blocks)

    @property
    def lacks_adapter(self) -> bool:
        """Whether any post-test has no one known adapter."""
        return any(b.phase == "post" and np.isnan(b.adapter_soa) for b in self.blocks)

    @property
    def design(self) -> Design:
        """This participant's sessions, SOAs and trial counts, and their order if it is known."""
        return Design.of(self.blocks)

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
        spare: The columns that no role took, from which predictors are read.
    """

    participants: Mapping[str, Data]
    set_aside: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=["file", "row", "reason"])
    )
    notes: tuple[str, ...] = ()
    spare: Spare = field(default=Spare(), repr=False)

    def __getitem__(self, label: str) -> Data:
        return self.participants[label]

    def __iter__(self) -> Iterator[str]:
        return iter(self.participants)

    def __len__(self) -> int:
        return len(self.participants)
