"""Answers that hold no measurement: a block on one key, and someone who guesses throughout."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from jaxrecal._data.records import RESPONSES, TASKS, Block, Data

_ONE_KEY_TRIALS = 20
# With fewer trials, an imprecise person cannot be told from one who guesses.
_GUESSING_TRIALS = 60
_GUESSING_ODDS = 2.0
_STRETCHES = (2, 3, 5)


class LeftOut(NamedTuple):
    """A test block that an analysis does not use, or with no `block` a whole participant."""

    participant: str
    block: str
    reason: str


def _one_key(block: Block) -> bool:
    """Whether every task of a block of enough trials, at more than one SOA, got one answer."""
    by_task = [block.counts[block.task == task].sum(0) for task in np.unique(block.task)]
    alike = all(np.count_nonzero(counts) == 1 for counts in by_task)
    return alike and block.counts.sum() >= _ONE_KEY_TRIALS and len(np.unique(block.soa)) > 1


def _log_evidence(counts: np.ndarray) -> float:
    """Of rows of counts, each with its own flat Dirichlet prior."""
    answers = counts.shape[1]
    return float(
        np.sum(gammaln(counts + 1).sum(1) + gammaln(answers) - gammaln(counts.sum(1) + answers))
    )


def _guesses(data: Data) -> bool:
    """Whether the evidence is that answers are the same at all SOAs, and not merely unclear.

    The rivals let them differ between 2, 3 or 5 stretches of the SOAs, of like numbers of trials.
    """
    task, soa, counts = (
        np.concatenate([getattr(block, name) for block in data.blocks])
        for name in ("task", "soa", "counts")
    )
    log_odds = np.zeros(len(_STRETCHES))
    for code in np.unique(task):
        own = counts[task == code][:, [bool(answer) for answer in RESPONSES[TASKS[code]]]]
        level = np.unique(soa[task == code], return_inverse=True)[1]
        trials = np.bincount(level, own.sum(1))
        rank = ((trials.cumsum() - trials / 2) / trials.sum())[level]
        for i, stretches in enumerate(_STRETCHES):
            pooled = np.zeros((stretches, own.shape[1]))
            np.add.at(pooled, (rank * stretches).astype(int).clip(max=stretches - 1), own)
            log_odds[i] += _log_evidence(pooled) - _log_evidence(own.sum(0, keepdims=True))
    depends = np.logaddexp.reduce(log_odds) - np.log(len(log_odds))
    return data.trials >= _GUESSING_TRIALS and bool(depends < -np.log(_GUESSING_ODDS))


def screen(people: Sequence[Data]) -> tuple[list[Data], list[LeftOut]]:
    """The data to analyse, and what is left out of them."""
    kept, left_out = [], []
    for data in people:
        stuck = [block for block in data.blocks if _one_key(block)]
        rest = (
            replace(data, blocks=tuple(b for b in data.blocks if b not in stuck)) if stuck else data
        )
        if not rest.blocks:
            left_out.append(LeftOut(data.participant, "", "one answer throughout"))
        elif _guesses(rest):
            left_out.append(LeftOut(data.participant, "", "answers do not depend on the SOA"))
        else:
            kept.append(rest)
            for block in stuck:
                name = (
                    f"{block.phase}-test {block.session}".strip()
                    + f", {block.condition}" * bool(block.condition)
                )
                left_out.append(LeftOut(data.participant, name, "one answer throughout"))
    return kept, left_out
