"""The one form that every task takes: a hidden Markov chain with a table of symbols."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from jaxtyping import Bool, Float, Int

from .._symbols import LEFT_NONE_RIGHT, LEFT_RIGHT


@dataclass(frozen=True, eq=False)
class Chain:
    """A task's probabilities, with one entry per class on the first axis.

    Attributes:
        prior: P(class). Two classes are left and right; three are left, none and right.
        initial: P(state at the first step | class).
        transition: P(next state | class, state).
        tables: P(symbols | class, state) for consecutive groups of channels, with one axis of
            length 3 per channel. Groups are independent given the class and the state.
        emitting: Which states count as emitting.
        redraw: Whether a trial with no emitting step is drawn again.
    """

    prior: Float[np.ndarray, " class"]
    initial: Float[np.ndarray, "class state"]
    transition: Float[np.ndarray, "class state state"]
    tables: tuple[Float[np.ndarray, "class state *symbol"], ...]
    emitting: Bool[np.ndarray, " state"]
    redraw: bool

    @property
    def classes(self) -> tuple[int, ...]:
        """The directions that the target can take."""
        return LEFT_RIGHT if len(self.prior) == 2 else LEFT_NONE_RIGHT

    @property
    def widths(self) -> tuple[int, ...]:
        """The number of channels in each group."""
        return tuple(table.ndim - 2 for table in self.tables)

    @property
    def flat_tables(self) -> tuple[Float[np.ndarray, "class state symbol"], ...]:
        """The tables, indexed by the number of each group's joint symbol."""
        return tuple(table.reshape(*table.shape[:2], -1) for table in self.tables)

    @property
    def is_symmetric(self) -> bool:
        """Whether swapping left and right, in classes and symbols alike, changes nothing."""
        hidden = (self.prior, self.initial, self.transition)
        return all(np.allclose(part, part[::-1]) for part in hidden) and all(
            np.allclose(table, table[::-1, :, ::-1]) for table in self.flat_tables
        )

    @property
    def origin(self) -> Int[np.ndarray, " unfolded"]:
        """The state that each state of the unfolded chain stands for."""
        copied = np.flatnonzero(~self.emitting & self.redraw)
        return np.concatenate([np.arange(len(self.emitting)), copied])

    def seen_through(self, channels: Sequence[int]) -> "Chain":
        """The chain with every channel but `channels` summed out."""
        tables, start = [], 0
        for table, width in zip(self.tables, self.widths, strict=True):
            unseen = tuple(2 + i for i in range(width) if start + i not in channels)
            if len(unseen) < width:
                tables.append(table.sum(axis=unseen))
            start += width
        return replace(self, tables=tuple(tables))

    def unfold(self) -> tuple["Chain", Float[np.ndarray, " state"]]:
        """The redrawing rule as a plain chain, and 1 for each state in which a trial may end.

        Each silent state gains a copy, placed last, that stands for "nothing emitted so far".
        Leaving out the paths that end in a copy is the same as subtracting the silent paths,
        but it loses no digits when nearly every trial is silent.
        """
        states = len(self.emitting)
        if not self.redraw:
            return self, np.ones(states)
        origin = self.origin
        kept = np.arange(len(origin)) < states
        entered_while_waiting = self.emitting[origin] | ~kept
        allowed = np.where(kept[:, None], kept, entered_while_waiting)
        unfolded = Chain(
            prior=self.prior,
            initial=self.initial[:, origin] * entered_while_waiting,
            transition=self.transition[:, origin][:, :, origin] * allowed,
            tables=tuple(table[:, origin] for table in self.tables),
            emitting=self.emitting[origin],
            redraw=False,
        )
        return unfolded, kept.astype(np.float64)

    def chance_kept(self, steps: int) -> Float[np.ndarray, "step class state"]:
        """P(the trial is not drawn again | class, state of the unfolded chain at each step)."""
        unfolded, kept = self.unfold()
        chance = np.empty((steps, *unfolded.initial.shape))
        chance[-1] = kept
        for step in reversed(range(steps - 1)):
            chance[step] = np.einsum("csn,cn->cs", unfolded.transition, chance[step + 1])
        return chance


def paired_channels(
    table: Float[np.ndarray, "class state channel 3"],
) -> tuple[Float[np.ndarray, "class state *symbol"], ...]:
    """Independent channels as joint tables of two, which halves the look-ups in every kernel."""
    channels = [table[:, :, channel] for channel in range(table.shape[2])]
    return tuple(
        reduce(lambda a, b: a[..., None] * b[..., None, :], channels[start : start + 2])
        for start in range(0, len(channels), 2)
    )
