"""Answers that hold no measurement: a block on one key, and someone who guesses throughout."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from jaxrecal._data.records import RESPONSES, TASKS, Block, Data

_ONE_KEY_TRIALS, _ONE_KEY_SHARE = 20, 0.95
# With fewer trials, an imprecise person cannot be told from one who guesses.
_GUESSING_TRIALS = 60
_GUESSING_ODDS = 5.0
_SPREAD_MS = 150
# Ways to group the sixths of the SOAs: in halves, as ends and middle, and in thirds.
_GROUPINGS = np.array(
    [[0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 0, 0], [0, 1, 1, 1, 1, 0], [0, 0, 1, 1, 2, 2]]
)


class LeftOut(NamedTuple):
    """A test block that an analysis does not use, or with no `block` a whole participant."""

    participant: str
    block: str
    reason: str


def _log_evidence(counts: np.ndarray) -> float:
    """Of rows of counts, each with its own flat Dirichlet prior."""
    answers = counts.shape[1]
    return float(
        np.sum(gammaln(counts + 1).sum(1) + gammaln(answers) - gammaln(counts.sum(1) + answers))
    )


def _dependence(blocks: Sequence[Block]) -> float:
    """The log Bayes factor that answers differ between stretches of the SOAs.

    Against that, the keys are used evenly, or in any shares, at all SOAs alike.
    """
    task, soa, counts = (
        np.concatenate([getattr(block, name) for block in blocks])
        for name in ("task", "soa", "counts")
    )
    log_odds = np.zeros(len(_GROUPINGS))
    for code in np.unique(task):
        own = counts[task == code][:, [bool(answer) for answer in RESPONSES[TASKS[code]]]]
        level = np.unique(soa[task == code], return_inverse=True)[1]
        trials = np.bincount(level, own.sum(1))
        rank = ((trials.cumsum() - trials / 2) / trials.sum())[level]
        even = -own.sum() * np.log(own.shape[1])
        log_odds -= np.logaddexp(even, _log_evidence(own.sum(0, keepdims=True))) - np.log(2)
        for i, grouping in enumerate(_GROUPINGS):
            pooled = np.zeros((3, own.shape[1]))
            np.add.at(pooled, grouping.take((6 * rank).astype(int), mode="clip"), own)
            log_odds[i] += _log_evidence(pooled)
    return float(np.logaddexp.reduce(log_odds) - np.log(len(log_odds)))


def _one_key(block: Block) -> bool:
    """Whether one answer makes up nearly all of a block, and the SOA does not explain the rest."""
    trials = block.counts.sum()
    alike = sum(block.counts[block.task == task].sum(0).max() for task in np.unique(block.task))
    enough = trials >= _ONE_KEY_TRIALS and np.ptp(block.soa) > 0
    return bool(enough and alike >= _ONE_KEY_SHARE * trials and _dependence([block]) < 0)


def _spread_out(block: Block) -> bool:
    """Whether the trials cover a wide range of SOAs evenly enough.

    A staircase does not: it stays where a good observer's answers are at chance.
    """
    trials = block.counts.sum(1)
    low, high = np.quantile(block.soa, [0.25, 0.75], weights=trials, method="inverted_cdf")
    thirds = np.histogram(block.soa, 3, weights=trials)[0]
    return bool(high - low >= _SPREAD_MS and thirds.min() >= trials.sum() / 10)


def _guesses(data: Data) -> bool:
    """Whether the evidence is that answers do not follow the SOA, and not merely unclear."""
    enough = data.trials >= _GUESSING_TRIALS and all(map(_spread_out, data.blocks))
    return enough and _dependence(data.blocks) < -np.log(_GUESSING_ODDS)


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
            left_out += [LeftOut(data.participant, b.label, "one answer throughout") for b in stuck]
    return kept, left_out
