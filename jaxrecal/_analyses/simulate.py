"""Simulated participants."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax import Array
from scipy.special import ndtr, ndtri

from _multisensory.errors import InputError
from _multisensory.jobs import job_seed
from jaxrecal._data.records import Data, Design, checked_numbers
from jaxrecal._data.table import to_table
from jaxrecal._likelihood import catalogue, prior
from jaxrecal._likelihood.batches import in_pieces
from jaxrecal._likelihood.evaluate import checked_seed
from jaxrecal._likelihood.forward import FlatCells, Forward, draw_counts
from jaxrecal._likelihood.layout import Layout, layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.monte_carlo import draws_from_key, final_shifts
from jaxrecal._likelihood.packed import Exposures
from jaxrecal._observer.rules import Rule

MAX_PARTICIPANTS = 100_000


def design_layout(model: Model | str, design: Design | None) -> Layout:
    """A model laid over a design, by default the paper's."""
    if not isinstance(design, Design | None):
        raise InputError("design is a jaxrecal.Design, such as Design.paper() or data.design.")
    return layout(catalogue.model(model), Data("of the design", (design or Design.paper()).blocks))


@partial(jax.jit, static_argnums=0)
def _one_run_each(rule: Rule, exposures: Exposures, values: Any, seed: Array) -> Array:
    def one(exposure: Exposures, key: Array) -> Array:
        alone = jax.tree.map(lambda x: x[None], exposure)
        return final_shifts(rule, 1, False, alone, values, draws_from_key(key, 1, 1))[0, 0]

    return jax.vmap(one)(exposures, jax.random.split(jax.random.key(seed), len(exposures.set)))


def simulate_data(laid: Layout, row: np.ndarray, seed: int, label: str, group: str = "") -> Data:
    """One participant: each exposure is run once, trial by trial, before its post-test."""
    rng, forward = np.random.default_rng(seed), Forward(laid, row[None])
    shift, rows = np.zeros((1, len(laid.data.blocks))), np.array(laid.exposure_rows)
    if rows.max() >= 0:
        values = {name: value[0] for name, value in forward.values.exposure.items()}
        with jax.enable_x64(False):
            exposures = laid.arrays(np.float32).exposures
            found = _one_run_each(laid.model.observer.rule, exposures, values, np.uint32(seed))
        shift[0, rows >= 0] = np.asarray(found)[rows[rows >= 0]]
    if not np.isfinite(shift).all():
        raise InputError(f"The shift of {laid.model.name} diverges at these parameters.")
    blocks = laid.data.blocks
    trials = np.concatenate([block.counts.sum(1) for block in blocks])
    counts = draw_counts(rng, trials, forward.probabilities(FlatCells.of(laid), shift)[0])
    parts = np.split(counts, np.cumsum([len(block.soa) for block in blocks])[:-1])
    return Data(
        label, tuple(replace(b, counts=c) for b, c in zip(blocks, parts, strict=True)), group
    )


@jax.jit
@jax.vmap
def _from_prior(seed_and_bounds: Array) -> Array:
    key = jax.random.key(seed_and_bounds[0].astype(np.uint32))
    return prior.sample(seed_and_bounds[None, 1:], key, 1)[0, 0]


def draw_rows(laid: Layout, count: int, seed: int, fitted: pd.DataFrame | None) -> np.ndarray:
    """Parameters for `count` participants. Each one's do not depend on how many there are.

    They come from the prior or, given a `parameters` table, from a normal with the fitted group's
    mean and sd, cut at the prior's bounds.
    """
    count = int(checked_numbers("participants", count, 1, MAX_PARTICIPANTS, whole=True)[0])
    bounds = laid.model.prior_bounds(laid.names)
    # A seed for each value, so that it does not depend on which other parameters there are.
    labels = product(map(str, range(count)), laid.names)
    seeds = np.array([job_seed(seed, laid.model.name, *pair) for pair in labels], np.uint32)
    if fitted is None:
        with jax.enable_x64(True):
            drawn = (
                in_pieces(_from_prior, np.column_stack([seeds, np.tile(bounds, (count, 1))]), 512)
                if seeds.size
                else seeds
            )
        return drawn.reshape(count, len(bounds))
    own = fitted[fitted["model"] == laid.model.name].dropna(subset="estimate").groupby("parameter")
    if missing := [name for name in laid.names if name not in own.groups]:
        raise InputError(f"No valid fit of {laid.model.name} gives {', '.join(missing)}.")
    names = list(laid.names)
    mean = own["estimate"].mean()[names].to_numpy()
    sd = own["estimate"].std().fillna(own["sd"].mean())[names].to_numpy() + 1e-12
    low, high = (ndtr((bounds[:, side] - mean) / sd) for side in (0, 3))
    for name, kept, value in zip(names, high - low, mean, strict=True):
        if not kept > 1 / 3:
            raise InputError(
                f"The fitted group's {name} is about {value:.3g}, outside the prior of "
                f"{laid.model.name}. Use the priors of that fit, such as --wide (wide=True)."
            )
    shares = (seeds.reshape(count, len(bounds)) + 0.5) / 2**31  # The seeds are uniform themselves.
    return np.clip(mean + sd * ndtri(low + shares * (high - low)), bounds[:, 0], bounds[:, 3])


def draw_parameters(
    model: Model | str,
    participants: int,
    design: Design | None = None,
    *,
    seed: int = 0,
    fitted: pd.DataFrame | None = None,
) -> dict[str, np.ndarray]:
    """Parameters for `simulate`: from the prior, or like the group in a `Comparison.parameters`."""
    laid = design_layout(model, design)
    return dict(zip(laid.names, draw_rows(laid, participants, seed, fitted).T, strict=True))


def simulate(
    model: Model | str, params: Mapping[str, Any], design: Design | None = None, *, seed: int = 0
) -> pd.DataFrame:
    """Trials as the canonical table, which `read_trials` accepts.

    Args:
        model: A model or its name.
        params: Scalars for one participant, or arrays for several. They are labelled from 1.
        design: The experiment; by default the paper's.
        seed: The same seed gives the same trials.
    """
    laid = design_layout(model, design)
    rows, seed = np.atleast_2d(laid.matrix(params)), checked_seed(seed)
    return to_table(
        simulate_data(laid, row, job_seed(seed, "trials", str(i)), str(i))
        for i, row in enumerate(rows, 1)
    )
