"""The populations of what `describe` measures, each as a job."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from _inference.measures import Measured, pool_measures
from _inference.predictors import Predictors
from _inference.scales import Scale
from _multisensory.files import digest
from _multisensory.jobs import Job, job_seed
from jaxrecal._analyses.describe import PAPERS_MEASURE, Description
from jaxrecal._analyses.predictors import Question
from jaxrecal._fitting.psychometric import changes
from jaxrecal._fitting.result import Fit

_TIME = Scale("linear", 0, 100, unit="ms")
_SCALES = {
    "pss": _TIME,
    "window": Scale("log", np.log(250), unit="ms"),
    "jnd": Scale("log", np.log(70), unit="ms"),
    "effect": _TIME,
}
_FEWEST = 3


def _blocks(fit: Fit, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Each block's measure after its link, and that value's variance."""
    table, scale = fit.predictions.psychometric, _SCALES[name]
    value, lower, upper = (
        scale.link(table[f"{name}_{end}"].to_numpy()) for end in ("ms", "lower", "upper")
    )
    # The log of a mean lies above the mean of the logs, and further for a vaguer block.
    value = value if scale.kind == "linear" else (lower + upper) / 2
    return value, ((upper - lower) / 2 / ndtri((1 + fit.level) / 2)) ** 2


def _units(fit: Fit, name: str, toward: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The blocks that have this measure, their values, and the covariance of their errors.

    An effect is a difference of PSSs, so effects that share a pre-test share its error. Blocks
    that share a curve have one window and one JND between them.
    """
    blocks = fit.data.blocks
    value, variance = _blocks(fit, "pss" if name == "effect" else name)
    if name == "effect":
        which = np.flatnonzero([block.phase == "post" for block in blocks])
        signs = np.sign([blocks[i].adapter_soa for i in which]) if toward else np.ones(len(which))
        weights = signs[:, None] * changes(blocks, np.eye(len(blocks))).T
        used = np.isfinite(weights).all(1) & (signs != 0)
    else:
        which, weights, used = np.arange(len(blocks)), np.eye(len(blocks)), np.isfinite(value)
        if fit.model == PAPERS_MEASURE and name != "pss":
            used &= (which == 0) & (name == "jnd" or fit.data.tasks != ("order",))
    weights, value, variance = weights[used], np.nan_to_num(value), np.nan_to_num(variance)
    return which[used], weights @ value, weights * variance @ weights.T


def _evened(people: Sequence[Measured]) -> list[Measured]:
    """With each error at least its group's median, and only the very vague weighted down.

    An estimate that follows a curve's slope is correlated with its own error, so weights by
    precision would bias the mean.
    """
    errors: dict[str, list[float]] = {}
    for one in people:
        errors.setdefault(one.group, []).extend(np.diag(one.covariance))
    usual = {group: np.median(own) for group, own in errors.items()}
    return [
        one._replace(covariance=np.diag(np.maximum(np.diag(one.covariance) / 4, usual[one.group])))
        for one in people
    ]


def _job(
    key: str, name: str, people: Sequence[Measured], design: Predictors, head: dict[str, Any]
) -> Iterator[Job]:
    if len(people) >= _FEWEST and sum(len(one.values) for one in people) > len(design.names):
        head = head | {"seed": job_seed(head["seed"], "population", key)}
        people = people if name in ("pss", "effect") else _evened(people)
        work = partial(pool_measures, name, _SCALES.get(name, _TIME), people, design, **head)
        yield Job((key,), work, {"inputs": digest((people, design.names, design.matrix, head))})


def measure_jobs(description: Description, question: Question, seed: int) -> Iterator[Job]:
    """For the PSS, window, JND and effect. If adapters are known, an effect is toward its own."""
    fits = [fit for (who, _), fit in description.measured.fits.items() if who in description.kept]
    adapters = [b.adapter_soa for fit in fits for b in fit.data.blocks if b.phase == "post"]
    head = {"predictors": question.formula, "level": description.level, "seed": seed}
    for name in _SCALES:
        people, blocks = [], []
        for fit in fits:
            which, *measured = _units(fit, name, not np.isnan(adapters).any())
            if len(which):
                people.append(Measured(question.groups[fit.participant], *measured))
                blocks += [(fit.participant, fit.data.blocks[i].label) for i in which]
        if people:
            design = question.of_blocks(blocks)
            yield from _job(name, name, people, design, head | {"model": fits[0].model})


def history_jobs(description: Description, question: Question, seed: int) -> Iterator[Job]:
    """For each term of the history, in each phase."""
    table = description.history.dropna(subset="estimate")
    head = {"predictors": question.formula, "level": description.level, "seed": seed}
    kept = table[table["participant"].isin(description.kept)]
    for (phase, term), own in kept.groupby(["phase", "term"], sort=False):
        people = [
            Measured(question.groups[who], np.array([value]), np.array([[sd**2]]))
            for who, value, sd in own[["participant", "estimate", "sd"]].to_numpy()
        ]
        design, model = question.between(list(own["participant"])), f"history-{phase}"
        yield from _job(f"{model} {term}", str(term), people, design, head | {"model": model})
