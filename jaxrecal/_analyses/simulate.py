"""Simulated participants."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array
from scipy.special import ndtr, ndtri

from _inference import prior
from _inference.calls import Ask, Steps, answer, run
from _multisensory.checks import checked_numbers, checked_seed
from _multisensory.errors import InputError
from _multisensory.job import job_seed
from jaxrecal._data.records import Block, Data, Design
from jaxrecal._data.sequence import dealt
from jaxrecal._data.table import to_table
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.evaluate import design_layout
from jaxrecal._likelihood.forward import FlatCells, Forward, draw_counts
from jaxrecal._likelihood.layout import Layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.monte_carlo import one_run_each
from jaxrecal._likelihood.parameters import name_of
from jaxrecal._likelihood.simulator import drawn_answers
from jaxrecal._observer.variation import VARIATION, State

MAX_PARTICIPANTS = 100_000
_DIVERGES = "The shift of {} diverges at these parameters."


def _chances(laid: Layout, row: np.ndarray, seed: int, rng: np.random.Generator) -> Steps[Any]:
    """Each exposure is run once, trial by trial, before its post-test."""
    forward = yield from Forward.at(laid, row[None], engine=None)
    shift, after = np.zeros((1, len(laid.data.blocks))), laid.exposure_rows >= 0
    if laid.has_shift:
        values = {name: value[:, 0] for name, value in forward.values.exposure.named().items()}
        with jax.enable_x64(False):
            exposures, key = (
                laid.problem().arrays(np.float32).exposures,
                jax.random.key(np.uint32(seed)),
            )
            found = one_run_each(laid.model.observer.rule, exposures, values, laid.streams, key)
        shift[0, after] = np.asarray(found)[: after.sum()]
    if not np.isfinite(shift).all():
        raise InputError(_DIVERGES.format(laid.model.name))
    return (yield from forward.probabilities(FlatCells.of(laid), forward.states(rng, shift)))[0]


def _answers(laid: Layout, row: np.ndarray, seed: int, rng: np.random.Generator) -> np.ndarray:
    """Those of a trial-by-trial model."""
    forward = run(Forward.at(laid, row[None], engine=None))
    state = State(*(part[0].astype(np.float32) for part in forward.states(rng)))
    with jax.enable_x64(False):
        packed, key = laid.problem().arrays(np.float32), jax.random.key(np.uint32(seed))
        answers = np.asarray(drawn_answers(laid, packed, forward.values, state, key))
    if (answers < 0).any():
        raise InputError(_DIVERGES.format(laid.model.name))
    return answers


def simulate_data(laid: Layout, row: np.ndarray, seed: int, label: str, group: str = "") -> Data:
    """One participant."""
    rng, blocks = np.random.default_rng(seed), laid.data.blocks
    if laid.model.history:
        sizes = np.cumsum([block.counts.sum() for block in blocks])
        answers = np.split(_answers(laid, row, seed, rng), sizes[:-1])
        return Data(label, tuple(map(Block.with_answers, blocks, answers)), group)
    trials = np.concatenate([block.counts.sum(1) for block in blocks])
    counts = draw_counts(rng, trials, run(_chances(laid, row, seed, rng)))
    parts = np.split(counts, np.cumsum([len(block.soa) for block in blocks])[:-1])
    filled = (
        b.with_answers(dealt(b.sequence, own, rng)) if b.sequence else replace(b, counts=own)
        for b, own in zip(blocks, parts, strict=True)
    )
    return Data(label, tuple(filled), group)


@jax.jit
@jax.vmap
def _from_prior(seed_and_bounds: Array) -> Array:
    key = jax.random.key(seed_and_bounds[0].astype(np.uint32))
    return prior.sample(seed_and_bounds[None, 1:], key, 1)[0, 0]


def draw_rows(laid: Layout, count: int, seed: int, fitted: pd.DataFrame | None) -> np.ndarray:
    """Parameters for `count` participants. Each one's do not depend on how many there are.

    They are typical ones or, given a `parameters` table, come from a normal with the fitted
    group's mean and sd, cut at the prior's bounds. A group fitted as steady varies typically.
    """
    count = int(checked_numbers("participants", count, 1, MAX_PARTICIPANTS, whole=True)[0])
    if not laid.names:
        return np.zeros((count, 0))
    # A seed for each value, so that it does not depend on which other parameters there are.
    labels = product(map(str, range(count)), laid.names)
    seeds = np.array([job_seed(seed, laid.model.name, *pair) for pair in labels], np.uint32)
    typical = [laid.model.parameter(name).typical(laid.exposure_length) for name in laid.names]
    rows = np.column_stack([seeds, np.tile(typical, (count, 1))])
    drawn = run(answer(Ask(_from_prior, (), lambda x: (x,), rows, 512, True))).reshape(count, -1)
    if fitted is None:
        return drawn
    own = fitted[fitted["model"] == laid.model.name].dropna(subset="estimate").groupby("parameter")
    known = np.array([name in own.groups for name in laid.names])
    if missing := [k for k in laid.names if k not in own.groups and name_of(k) not in VARIATION]:
        raise InputError(f"No valid fit of {laid.model.name} gives {', '.join(missing)}.")
    names, bounds = np.array(laid.names)[known], laid.prior.bounds[known]
    mean = own["estimate"].mean()[names].to_numpy()
    sd = own["estimate"].std().fillna(own["sd"].mean())[names].to_numpy() + 1e-12
    low, high = (ndtr((bounds[:, side] - mean) / sd) for side in (0, 3))
    for name, kept, value in zip(names, high - low, mean, strict=True):
        if not kept > 1 / 3:
            raise InputError(
                f"The fitted group's {name} is about {value:.3g}, outside the prior of "
                f"{laid.model.name}. Use the priors of that fit, such as --wide (wide=True)."
            )
    shares = (seeds.reshape(count, -1)[:, known] + 0.5) / 2**31  # The seeds are uniform themselves.
    drawn[:, known] = np.clip(mean + sd * ndtri(low + shares * (high - low)), *bounds.T[[0, 3]])
    return drawn


def draw_parameters(
    model: Model | str,
    participants: int,
    design: Design | None = None,
    *,
    seed: int = 0,
    fitted: pd.DataFrame | None = None,
) -> dict[str, np.ndarray]:
    """Parameters for `simulate`: typical people, or like the group in a `Comparison.parameters`.

    Typical people come from the authors' priors, or from any that you set, and the parameters of
    their variation between sessions from the plausible ranges.
    """
    laid = design_layout(model, design)
    return dict(zip(laid.names, draw_rows(laid, participants, seed, fitted).T, strict=True))


def simulate(
    model: Model | str, params: Mapping[str, Any], design: Design | None = None, *, seed: int = 0
) -> pd.DataFrame:
    """Trials as the canonical table, which `read_trials` accepts.

    Args:
        model: A model or its name.
        params: Scalars for one participant, or arrays for several. They are labelled from 1.
            A parameter of the variation between sessions is zero if it is left out.
        design: The experiment; by default the paper's. If it has an order, or the model needs
            one, the rows are in that order, with one for each top-up.
        seed: The same seed gives the same trials.
    """
    laid = design_layout(catalogue.model(model).given(params.keys()), design)
    rows, seed = np.atleast_2d(laid.matrix(params)), checked_seed(seed)
    people = (
        simulate_data(laid, row, job_seed(seed, "trials", str(i)), str(i))
        for i, row in enumerate(rows, 1)
    )
    return to_table(people, unanswered=True)
