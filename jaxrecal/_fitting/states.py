"""What a trial-by-trial model's states did. An effect is minus a state."""

from typing import Any

import numpy as np
from jaxtyping import Float

from jaxrecal._data.runs import Stretch
from jaxrecal._data.sequence import KINDS, NO_ANSWER, TEST
from jaxrecal._likelihood.layout import Layout

Course = Float[np.ndarray, "3 seat lane draw"]
_MOST_STIMULI = 2000
_TYPICAL_ADAPTER = 200.0


def _adapters(run: Stretch) -> np.ndarray:
    """The last adapter at each stimulus; NaN before the first."""
    last = np.maximum.accumulate(np.where(run.kind != TEST, np.arange(len(run.soa)), -1))
    return np.where(last < 0, np.nan, run.soa[last])


def through_a_session(
    laid: Layout, course: Course
) -> tuple[np.ndarray, dict[str, Any], dict[str, np.ndarray]]:
    """The blocks, stimuli and effects, as (draw, stimulus), of one stretch of the data.

    It is the one whose adapter is nearest to +200 ms, or else the first. Of a long exposure or
    test, some of the stimuli stand for all.
    """
    assert laid.seats
    gaps = [abs(_adapters(run)[-1] - _TYPICAL_ADAPTER) for run in laid.stretches]
    lane = int(np.argmin(np.nan_to_num(gaps, nan=np.inf)))
    run, seats = laid.stretches[lane], laid.seats.of[lane]
    shown = np.flatnonzero(
        (seats >= 0) & ((run.answer != NO_ANSWER) | (run.kind == KINDS.index("exposure")))
    )
    shown = shown[:: -(-len(shown) // _MOST_STIMULI)]
    stimuli = {
        "stimulus": shown + 1,
        "kind": np.take(KINDS, run.kind[shown]),
        "soa_ms": run.soa[shown],
    }
    slow, fast = -course[:2, seats[shown], lane].mT
    model, lanes = laid.model, laid.packed.lanes
    effects = {"slow": slow} if lanes and lanes.slow else {}
    return (
        run.block[shown],
        stimuli,
        effects | ({"fast": fast} if model.history and model.history.fast else {})
        or {"slow": slow},
    )


def sizes(laid: Layout, course: Course) -> dict[str, np.ndarray]:
    """Draws of each measure that the design gives.

    `after_one_trial_ms` is the effect after a flash-first test trial less that after a sound-first
    one, where no top-up came between. `fast_ms` and `slow_ms` are the mean effects toward the last
    adapter in the post-tests, and `fast_share` is the first over their sum.
    """
    assert laid.seats
    parts = []
    for lane, (run, seats) in enumerate(zip(laid.stretches, laid.seats.of, strict=True)):
        before = np.r_[0, (np.sign(run.soa) * (run.kind == TEST) * ~run.ends)[:-1]]
        own = np.nan_to_num([seats, 0 * seats + lane, before, np.sign(_adapters(run))])
        parts.append(own[:, run.answer != NO_ANSWER].astype(int))
    seat, lane, before, side = np.hstack(parts)
    slow, fast = -course[:2, seat, lane]
    found = {}
    if (before > 0).any() and (before < 0).any():
        found["after_one_trial_ms"] = fast[before > 0].mean(0) - fast[before < 0].mean(0)
    if side.any():
        found["fast_ms"], found["slow_ms"] = (
            side @ x / np.count_nonzero(side) for x in (fast, slow)
        )
        found["fast_share"] = found["fast_ms"] / (found["fast_ms"] + found["slow_ms"] + 1e-12)
    return found if laid.model.history and laid.model.history.fast else {}
