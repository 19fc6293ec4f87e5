"""The populations of what `describe` measures, each as a job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from _inference.calls import run
from _inference.measures import Measured, pool_measures
from _inference.predictors import Predictors
from _inference.scales import Scale
from _inference.unshrink import Draws, unshrunk
from _multisensory.digest import digest
from _multisensory.job import Job, job_seed
from jaxrecal._analyses.describe import PAPERS_MEASURE, Description
from jaxrecal._analyses.predictors import Question
from jaxrecal._fitting.psychometric import changes, measures
from jaxrecal._fitting.result import Fit
from jaxrecal._likelihood.catalogue import BY_BLOCK_MODELS
from jaxrecal._likelihood.forward import Forward
from jaxrecal._likelihood.layout import layout
from jaxrecal._likelihood.model import Model

_TIME = Scale("linear", 0, 100, unit="ms")
_SCALES = {
    "pss": _TIME,
    "window": Scale("log", np.log(250), unit="ms"),
    "jnd": Scale("log", np.log(70), unit="ms"),
    "effect": _TIME,
}
_LAPSE = Scale("logit", -3.7)
_FEWEST = 3
_DRAWS = 1024
Estimates = tuple[np.ndarray, np.ndarray]
"""Each block's measure after its link, and that value's variance."""


def _summaries(fit: Fit, name: str) -> Estimates:
    """From each block's interval."""
    table, scale = fit.predictions.psychometric, _SCALES[name]
    value, lower, upper = (
        scale.link(table[f"{name}_{end}"].to_numpy()) for end in ("ms", "lower", "upper")
    )
    # The log of a mean lies above the mean of the logs, and further for a vaguer block.
    value = value if scale.kind == "linear" else (lower + upper) / 2
    return value, ((upper - lower) / 2 / ndtri((1 + fit.level) / 2)) ** 2


def _draws(fit: Fit, model: Model) -> dict[str, list[Draws]]:
    """For each block, the draws of its log window and JND, and of its lapse rate's logit."""
    laid = layout(model, fit.data)
    prior = laid.prior.draw(np.random.default_rng(0), _DRAWS)
    forward = run(Forward.at(laid, np.vstack([fit.samples.to_numpy()[:_DRAWS], prior])))
    found = run(measures(forward))
    linked = {name: _SCALES[name].link(getattr(found, f"{name}_ms")) for name in ("window", "jnd")}
    linked["lapse"] = _LAPSE.link(forward.test["lapse"].astype(float))
    return {
        name: [Draws.beside(*np.split(own, 2)) for own in np.nan_to_num(values.T)]
        for name, values in linked.items()
    }


def _unshrunk(
    fits: Sequence[Fit], draws: Sequence[dict[str, list[Draws]]], name: str, question: Question
) -> list[Estimates]:
    """Each block's window or JND, free of the prior. Its group's lapse rates stand in for it."""
    found = [tuple(x.copy() for x in _summaries(fit, name)) for fit in fits]
    groups = defaultdict(list)
    for n, fit in enumerate(fits):
        for i in np.flatnonzero(np.isfinite(found[n][0])):
            groups[question.groups[fit.participant]].append((n, i))
    for units in groups.values():
        measure, lapse = (
            Draws(*np.swapaxes([draws[n][key][i] for n, i in units], 0, 1))
            for key in (name, "lapse")
        )
        blocks = (fits[n].data.blocks[i] for n, i in units)
        cell = np.unique(
            [f"{block.phase} {block.condition}" for block in blocks], return_inverse=True
        )[1]
        values = unshrunk(measure, lapse, cell, _LAPSE.centre)
        for (n, i), value, variance in zip(units, *values, strict=True):
            found[n][0][i], found[n][1][i] = value, variance
    return found  # type: ignore[return-value]


def _units(
    fit: Fit, name: str, estimates: Estimates, toward: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The blocks that have this measure, their values, and the covariance of their errors.

    An effect is a difference of PSSs, so effects that share a pre-test share its error. Blocks
    that share a curve have one window and one JND between them.
    """
    blocks, (value, variance) = fit.data.blocks, estimates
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

    A history term follows its curve's slope, and so is correlated with its own error, so weights by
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
        work = partial(pool_measures, name, _SCALES.get(name, _TIME), people, design, **head)
        yield Job((key,), work, {"inputs": digest((people, design.names, design.matrix, head))})


def measure_jobs(
    description: Description, models: Sequence[Model], question: Question, seed: int
) -> Iterator[Job]:
    """For the PSS, window, JND and effect. If adapters are known, an effect is toward its own."""
    fits = [fit for (who, _), fit in description.measured.fits.items() if who in description.kept]
    adapters = [b.adapter_soa for fit in fits for b in fit.data.blocks if b.phase == "post"]
    head = {"predictors": question.formula, "level": description.level, "seed": seed}
    # Point fits have no prior, and curves that blocks share have too many trials to feel it.
    by_block = {model.name: model for model in models if model.per_session == "all"}
    draws = [
        _draws(fit, by_block[BY_BLOCK_MODELS[fit.predictions.psychometric["noise"].iloc[0]]])
        for fit in fits
        if by_block and fit.evidence_kind != "bic"
    ]
    for name, scale in _SCALES.items():
        if draws and scale.kind == "log":
            estimates = _unshrunk(fits, draws, name, question)
        else:
            estimates = [_summaries(fit, "pss" if name == "effect" else name) for fit in fits]
        people, blocks = [], []
        for fit, own in zip(fits, estimates, strict=True):
            which, *measured = _units(fit, name, own, not np.isnan(adapters).any())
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
        yield from _job(
            f"{model} {term}", str(term), _evened(people), design, head | {"model": model}
        )
