"""A participant's stimuli as padded arrays for a scan. Each stretch without a break is a lane.

A lane has its unanswered stimuli up to the first test trial, and then steps of one size: a few
unanswered stimuli and a test trial. A longer run of them takes several steps. Padding is all zeros.
Post-tests come first, so that exposures and top-ups need not be padded out to the other lanes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxrecal._data.runs import Stretch
from jaxrecal._data.sequence import EXPOSURE, NO_ANSWER, TrialSequence, tally
from jaxrecal._likelihood.packed import Tree, bucket

_COST_OF_A_TEST = 6  # in unanswered stimuli
# Beyond the outermost SOA by this many ms, the mean update is taken as constant.
_MARGIN = 400.0


class Stimuli(NamedTuple):
    """Arrays of one shape, with the lanes last.

    Attributes:
        shown: 1 for a stimulus, and 0 for padding.
        exposing: 1 in an exposure phase.
        member: Which of its lane's blocks it belongs to.
        scored: 1 for an answer that counts.
        scale: As in `Cells`.
        recency: One over the number of answers so far.
        ends: 1 if a break follows.
    """

    shown: Array
    soa: Array
    exposing: Array
    member: Array
    task: Array
    answer: Array
    scored: Array
    scale: Array
    recency: Array
    ends: Array


def _columns(stretch: Stretch, muted: Sequence[int]) -> Stimuli:
    answered = stretch.answer != NO_ANSWER
    trials = TrialSequence(stretch.row, stretch.kind, stretch.task, stretch.soa, stretch.answer)
    cells, scale = tally(trials, stretch.block), np.ones(len(answered))
    own = cells.counts[cells.of_trial]
    scale[answered] = own.sum(1) / own[np.arange(len(own)), stretch.answer[answered]]
    columns: Any = (
        1.0 * np.isfinite(stretch.soa),
        np.nan_to_num(stretch.soa),
        1.0 * (stretch.kind == EXPOSURE),
        np.unique(stretch.block, return_inverse=True)[1],
        np.maximum(stretch.task, 0),
        np.maximum(stretch.answer, 0),
        1.0 * (answered & ~np.isin(stretch.block, muted)),
        scale,
        answered / np.maximum(answered.cumsum(), 1),
        1.0 * stretch.ends,
    )
    return Stimuli(*columns)


def _trimmed(stimuli: Stimuli) -> Stimuli:
    """Without the last lanes, if they have none of these stimuli."""
    used = np.nonzero(stimuli.shown)[-1]
    count = bucket(int(used.max()) + 1, 1) if len(used) else 0
    return jax.tree.map(lambda x: x[..., :count], stimuli)


def _width(runs: list[np.ndarray]) -> int:
    """The number of unanswered stimuli in a step that makes the scan cheapest."""
    longest = max(own.max(initial=0) for own in runs)

    def cost(width: int) -> int:
        steps = max(np.maximum(-(-own // width), 1).sum() for own in runs)
        return steps * (width + _COST_OF_A_TEST)

    return min(range(1, min(longest, 128) + 1), key=cost, default=0)


class Seats(NamedTuple):
    """Where the stimuli of the stretches lie in the lanes, when those are laid end to end.

    That is `lead`, and then each step's unanswered stimuli and its test. It is -1 for a stimulus
    that is left out.
    """

    of: list[Int[np.ndarray, " stimulus"]]
    lead: int
    steps: int
    width: int

    def step(self, seat: np.ndarray) -> np.ndarray:
        """The steps that these seats are in."""
        return (seat - self.lead) // (self.width + 1)

    @classmethod
    def find(cls, stretches: Sequence[Stretch], *, answered_only: bool) -> Self:
        """The smallest size bucket that holds them."""
        tests = [np.flatnonzero(own.answer != NO_ANSWER) for own in stretches]
        runs = [np.r_[0, np.diff(own) - 1] * (not answered_only) for own in tests]
        width, lead = _width(runs), max(own[0] for own in tests) * (not answered_only)
        lead, seats, steps = lead and bucket(int(lead), 16), [], 0
        for stretch, own, run in zip(stretches, tests, runs, strict=True):
            step = np.maximum(-(-run // max(width, 1)), 1).cumsum() - 1
            place = np.arange(own[-1] + 1)
            following = np.searchsorted(own, place)
            ahead = own[following] - place
            back, within = np.divmod(np.maximum(ahead - 1, 0), max(width, 1))
            seat = (
                lead + (step[following] - back) * (width + 1) + width - (1 + within) * (ahead > 0)
            )
            seat[: own[0]] = lead - ahead[: own[0]]
            seat[(ahead > 0) & answered_only] = -1
            seats.append(np.pad(seat, (0, len(stretch.soa) - len(seat)), constant_values=-1))
            steps = max(steps, int(step[-1]) + 1)
        return cls(seats, lead, bucket(steps, 16), width)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Lanes:
    """The stimuli, and how the lanes' blocks map to the packed ones.

    Attributes:
        blocks: The place and the session of each member of each lane.
        sets: Its exposure set.
        homes: The member and the lane of each packed block.
        trials: The answers that count in each packed block.
        reach: How far from zero a shifted SOA is followed.
        slow: Whether anything moves the slow state.
        relearns: Whether it goes on learning once the tests have begun.
    """

    lead: Stimuli
    between: Stimuli
    tests: Stimuli
    blocks: Int[Array, "2 member lane"]
    sets: Int[Array, "member lane"]
    homes: Int[Array, "2 place session"]
    trials: Float[Array, "place session"]
    reach: Float[Array, ""]
    slow: bool = field(metadata={"static": True})
    relearns: bool = field(metadata={"static": True})

    @classmethod
    def pack(
        cls,
        stretches: Sequence[Stretch],
        seats: Seats,
        places: tuple[np.ndarray, tuple[int, ...]],
        sets: np.ndarray,
        *,
        leak: bool,
        muted: Sequence[int],
    ) -> Self:
        """`places` has each block's flat index in the packed shape, and that shape."""
        members = [np.unique(own.block) for own in stretches]
        count, (flat, shape) = bucket(len(stretches), 1), places
        each = [_columns(own, muted) for own in stretches]
        length = seats.lead + seats.steps * (seats.width + 1)
        columns = [np.zeros((length, count), x.dtype) for x in each[0]]
        blocks = np.zeros((max(map(len, members)), count), int)
        homes, trials = np.zeros((2, np.prod(shape)), int), np.zeros(np.prod(shape))
        for lane, (own, seat, indices) in enumerate(zip(each, seats.of, members, strict=True)):
            for column, values in zip(columns, own, strict=True):
                column[seat[seat >= 0], lane] = values[seat >= 0]
            blocks[:, lane] = np.resize(indices, len(blocks))
            homes[0, flat[indices]], homes[1, flat[indices]] = np.arange(len(indices)), lane
            trials[flat[indices]] = np.bincount(own.member, own.scored)
        whole = Stimuli(*columns)  # type: ignore[arg-type]
        steps = jax.tree.map(lambda x: x[seats.lead :].reshape(seats.steps, -1, count), whole)
        if leak:
            steps = steps._replace(exposing=steps.shown)
            whole = whole._replace(exposing=whole.shown)
        arrays: Any = (
            _trimmed(jax.tree.map(lambda x: x[: seats.lead], whole)),
            _trimmed(jax.tree.map(lambda x: x[:, :-1], steps)),
            jax.tree.map(lambda x: x[:, -1], steps),
            np.array(np.unravel_index(flat[blocks], shape)),
            sets[blocks],
            homes.reshape(2, *shape),
            trials.reshape(shape),
            np.array(abs(whole.soa).max() + _MARGIN),
        )
        return cls(*arrays, bool(whole.exposing.any()), bool(steps.exposing.any()))  # type: ignore[call-arg]

    @property
    def in_order(self) -> Stimuli:
        """Every stimulus as (seat, lane)."""

        def joined(lead: Array, between: Array, tests: Array) -> Array:
            lead, between = (
                jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, tests.shape[1] - x.shape[-1])])
                for x in (lead, between)
            )
            steps = jnp.concatenate([between, tests[:, None]], axis=1)
            return jnp.concatenate([lead, steps.reshape(-1, steps.shape[-1])])

        return jax.tree.map(joined, self.lead, self.between, self.tests)

    def like(self, others: Sequence["Lanes"]) -> "Lanes":
        """With the flags that let it be stacked with other participants'."""
        slow, relearns = any(x.slow for x in others), any(x.relearns for x in others)
        return replace(self, slow=slow, relearns=relearns)

    def of_blocks(self, tree: Any) -> Any:
        """From arrays of (place, session, batch) to (member, lane, batch)."""
        return jax.tree.map(lambda x: x[..., self.blocks[0], self.blocks[1], :], tree)

    def to_blocks(self, x: Array) -> Array:
        """The other way. A block that is padding, or does not count, gets zeros."""
        return x[..., self.homes[0], self.homes[1], :] * (self.trials > 0)[..., None]


def in_force(tree: Any, member: Array) -> Any:
    """From arrays of (member, lane, batch) to the values of each lane's present member."""

    def chosen(x: Array) -> Array:
        return x[0] if len(x) == 1 else jnp.take_along_axis(x, member[None], axis=0)[0]

    return jax.tree.map(chosen, tree)


def in_first_lanes(
    step: Callable[..., Tree], values: Any, state: Tree, stimuli: Stimuli, *more: Array
) -> Tree:
    """Scan `step(values, state, stimulus, *more)` over stimuli that only the first lanes have.

    `values` are (member, lane, batch), and the state's arrays are (lane, batch).
    """
    length, count, _ = stimuli.soa.shape
    if not length * count:
        return state
    own, head = jax.tree.map(lambda x: x[..., :count, :], (values, state))
    found = jax.lax.scan(lambda s, x: (step(own, s, *x), None), head, (stimuli, *more))[0]
    return jax.tree.map(
        lambda x, a, b: x if a is b else jnp.vstack([b, x[count:]]), state, head, found
    )
