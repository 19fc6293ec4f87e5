"""The backend that people import: pure JAX functions for their own `jit`, `vmap` and `grad`.

They compute in the caller's precision, and check names but not values.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jaxtyping import Float, Int

from _inference.problem import as_one_program, in_precision
from _multisensory.errors import InputError
from jaxrecal._data.records import TASKS, Block, Data, Design, checked_exposures
from jaxrecal._data.sequence import NO_ANSWER
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.engines import RUNS, Engine
from jaxrecal._likelihood.evaluate import Params, design_layout, exposure_layout, of_blocks
from jaxrecal._likelihood.forward import FlatCells
from jaxrecal._likelihood.kernels import Assigned, Packed, batch_assign, batch_shifts
from jaxrecal._likelihood.layout import Layout, layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.monte_carlo import draws_from_key, every_shift, one_run_each
from jaxrecal._likelihood.packed import padded
from jaxrecal._likelihood.particles import simulated_answers
from jaxrecal._observer.responses import as_columns
from jaxrecal._observer.variation import VARIATION, State, spread

# Up to this many trials in a cell, drawing each is faster than a binomial's rejection loop.
_FEW_TRIALS = 64
_NODES = (41, 7, 7)  # Gauss-Hermite, for a block's offset, window and noise


def _row(laid: Layout, params: Params) -> Float[Array, "1 free"]:
    row = jnp.stack([jnp.asarray(value, float) for value in laid.columns(params)] or [0.0])
    if row.ndim != 1:
        raise InputError("This function takes one parameter set. Use jax.vmap for a batch.")
    return row[None]


def _relative(likelihood: Any, runs: int, packed: Packed, row: Array, key: Any) -> Array:
    draws = draws_from_key(key, runs, len(packed.exposures.set)) if runs else None
    return as_one_program(likelihood, packed, row, draws)[0]


def _stacked(people: Sequence[Layout]) -> Packed:
    """Participants' data, padded to one shape, along a new first axis."""
    each = [laid.packed for laid in people]
    longest = max(packed.exposures.longest for packed in each)

    def to_one_shape(*arrays: np.ndarray) -> np.ndarray:
        if not arrays[0].ndim:
            return np.stack(arrays)
        shape = np.max([x.shape for x in arrays], axis=0)
        return np.stack([np.pad(x, [(0, n) for n in shape - x.shape]) for x in arrays])

    def with_sets(packed: Packed, name: str) -> dict[str, Any]:
        """Padded sets repeat a real one, since zeros are no valid parameters."""
        own, most = (
            getattr(packed.wiring, name),
            max(getattr(x.wiring, name).shape[1] for x in each),
        )
        own = own if own.size else packed.wiring.in_tests
        return {name: own.take(np.arange(most), axis=1, mode="clip")}

    alike = [
        packed._replace(
            wiring=replace(
                packed.wiring, **with_sets(packed, "in_tests"), **with_sets(packed, "in_exposures")
            ),
            exposures=replace(packed.exposures, longest=longest),
            lanes=packed.lanes and packed.lanes.like([x.lanes for x in each if x.lanes]),
        )
        for packed in each
    ]
    return jax.tree.map(to_one_shape, *alike)


@dataclass(frozen=True)
class _Group:
    """A model laid over several participants, with each one's parameters found among `names`."""

    people: list[Layout]
    packed: Packed
    names: tuple[str, ...]
    columns: Int[np.ndarray, "participant free"]

    @classmethod
    def of(cls, model: Model, study: Sequence[Data]) -> "_Group":
        people = [layout(model, data) for data in study]
        names = tuple(dict.fromkeys(name for laid in people for name in laid.names))
        width = max(len(laid.names) for laid in people)
        columns = [padded([names.index(name) for name in laid.names], width) for laid in people]
        return cls(people, _stacked(people), names, np.array(columns, int))

    def rows(self, params: Params) -> Float[Array, "participant 1 free"]:
        count, everyone = len(self.people), replace(self.people[0], names=self.names)
        values = [jnp.asarray(value, float) for value in everyone.columns(params)]
        if any(value.shape not in ((), (count,)) for value in values):
            raise InputError(
                f"Each parameter is a scalar, or one value for each of {count} participants."
            )
        matrix = jnp.stack([jnp.broadcast_to(value, count) for value in values], axis=1)
        return jnp.take_along_axis(matrix, self.columns, axis=1)[:, None]


def make_log_likelihood(
    model: Model | str,
    data: Data | Mapping[str, Data],
    *,
    engine: str = "moments",
    runs: int = RUNS,
) -> Callable[..., Array]:
    """The log likelihood in pure JAX: `f(params)`, or `f(params, key)` for `monte-carlo`.

    For one participant's data, `params` maps names to scalars and the result is a scalar. For a
    study, each parameter is a scalar or has one value for each participant, in the study's order,
    and so has the result. A parameter of the variation between sessions is zero if it is left out.
    """
    model, chosen = catalogue.model(model), Engine.named(engine, runs)
    study = list(data.values()) if isinstance(data, Mapping) else [data]
    if not study:
        raise InputError("Give a study of one or more participants, as read_trials returns it.")
    groups = {form: _Group.of(form, study) for form in (model, model.given(()))}

    def f(params: Params, key: Array | None) -> Array:
        group = groups[model.given(params.keys())]
        problems = [laid.problem() for laid in group.people]
        runs = chosen.runs if any(laid.has_shift for laid in group.people) else 0
        one = partial(_relative, problems[0].likelihood, runs)
        dtype = jnp.result_type(float)
        if not isinstance(data, Mapping):
            relative = one(
                in_precision(problems[0].data, dtype), _row(group.people[0], params), key
            )
            return relative + problems[0].constant
        keys = None if key is None else jax.random.split(key, len(study))
        relative = jax.vmap(one)(in_precision(group.packed, dtype), group.rows(params), keys)
        return relative + np.array([problem.constant for problem in problems], dtype)

    return f if chosen.runs else lambda params: f(params, None)


def _by_block(laid: Layout, params: Params) -> tuple[Packed, Assigned, dict[str, Array]]:
    """The packed data, the values of stage one, and those of the tests with an entry per block."""
    packed = in_precision(laid.packed, jnp.result_type(float))
    found = batch_assign(laid.model.observer.in_tests, packed, _row(laid, params))
    groups = [v.named() | cells.heads() for v, cells in zip(found.tests, packed.tests, strict=True)]
    p = {k: laid.by_block(g[k] for g in groups) for k in groups[0]}
    return packed, found, dict.fromkeys(VARIATION, 0 * p["post"]) | p


def drawn_answers(
    laid: Layout, packed: Packed, values: Assigned, state: State, key: Array
) -> Array:
    """A trial-by-trial model's answers, block after block, given a state for each block.

    An answer is -1 if the shift has diverged.
    """
    assert laid.seats
    state = State(*(laid.to_packed(part)[..., None] for part in state))
    own = (packed.lanes, values.tests[0].named(), values.exposure.named(), state, key)
    seat, lane = laid.answered
    return simulated_answers(laid.model.observer.rule, *own)[laid.seats.step(seat), lane]


def _multinomial(key: Array, trials: np.ndarray, chances: Any) -> Int[Array, "cell 3"]:
    first, second, third = chances
    if trials.max() > _FEW_TRIALS:
        one, two = jax.random.split(key)
        low = jax.random.binomial(one, trials, first / (first + second + third))
        share = jnp.where(third > 0, third / jnp.maximum(second + third, 1e-30), 0)
        high = jax.random.binomial(two, trials - low, share)
        low, high = low.astype(jnp.int32), high.astype(jnp.int32)
    else:
        edges = (first, jnp.where(second > 0, 1 - third, first))

        def trial(t: Array, counts: tuple[Array, Array]) -> tuple[Array, Array]:
            u, run = jax.random.uniform(jax.random.fold_in(key, t), first.shape), t < trials
            return counts[0] + (run & (u < edges[0])), counts[1] + (run & (u >= edges[1]))

        zeros = jnp.zeros(first.shape, jnp.int8)
        low, high = jax.lax.fori_loop(0, int(trials.max()), trial, (zeros, zeros))
    return jnp.stack([low, trials.astype(np.int32) - low - high, high], axis=1)


@dataclass(frozen=True, eq=False)
class Simulator:
    """`simulate(params, key)` gives one data set, as counts of (cell, 3). See `make_simulator`."""

    model: Model
    design: Data

    @property
    def cells(self) -> pd.DataFrame:
        """What each row of the counts is."""
        blocks, cells = self.design.blocks, FlatCells.of(layout(self.model, self.design))
        trials = self._trials
        if self.model.history:
            own = [(i, b.sequence) for i, b in enumerate(blocks) if b.sequence]
            parts = [
                np.stack([i + 0 * x.soa, x.task, x.soa])[:, x.answer != NO_ANSWER] for i, x in own
            ]
            block, task, soa = np.hstack(parts)
            cells, trials = (
                FlatCells(block.astype(int), task.astype(int), soa),
                np.ones(len(soa), int),
            )
        names = ("session", "phase", "condition", "adapter_soa", "exposure_trials")
        heads = pd.DataFrame({name: [getattr(b, name) for b in blocks] for name in names})
        table = heads.rename(columns={"adapter_soa": "adapter_soa_ms"}).iloc[cells.block]
        tail = {"task": np.take(TASKS, cells.task), "soa_ms": cells.soa, "trials": trials}
        return table.reset_index(drop=True).assign(**tail)

    @property
    def _trials(self) -> np.ndarray:
        return np.concatenate([block.counts.sum(1) for block in self.design.blocks])

    def __call__(self, params: Params, key: Array) -> Int[Array, "cell 3"]:
        laid = layout(self.model.given(params.keys()), self.design)
        observer, cells = laid.model.observer, FlatCells.of(laid)
        packed, found, p = _by_block(laid, params)
        for_exposure, for_states, for_answers = jax.random.split(key, 3)
        shift = 0 * p["post"]
        if observer.rule and laid.has_shift and not observer.history:
            values = {name: value[:, 0] for name, value in found.exposure.named().items()}
            shifts = one_run_each(
                observer.rule, packed.exposures, values, laid.streams, for_exposure
            )
            shift = p["post"] * shifts[laid.exposure_rows]
        session, own = jax.random.normal(for_states, (2, 3, len(shift)), shift.dtype)
        state = spread(p, shift).at(session[:, laid.sessions], own)
        if observer.history:
            answers = drawn_answers(laid, packed, found, state, for_answers)
            return (answers[:, None] == np.arange(3)[None]).astype(jnp.int32)
        p, state = jax.tree.map(lambda x: x[cells.block], (p, state))
        with jax.numpy_rank_promotion("allow"):
            chances = observer.curve(jnp.asarray(cells.soa, float), p, state)
        return _multinomial(for_answers, self._trials, as_columns(chances, cells.task, p))


def make_simulator(model: Model | str, design: Design | None = None) -> Simulator:
    """A pure JAX `simulate(params, key)` for one participant in a design, by default the paper's.

    It gives counts of (cell, 3): auditory first, simultaneous and visual first. In a simultaneity
    task the first column is "asynchronous". `simulate.cells` is a table that names the rows. Each
    exposure is run trial by trial, and a parameter of the variation is zero if it is left out.
    For a trial-by-trial model each row is one trial, in the order run within its block.
    """
    laid = design_layout(model, design)
    return Simulator(laid.model, laid.data)


def answer_probabilities(
    model: Model | str,
    params: Params,
    soas: Any,
    adapter_soa: Any = None,
    *,
    exposure_trials: int = 250,
) -> Float[Array, "*soa 3"]:
    """The chances of auditory first, simultaneous and visual first, lapses included. Pure JAX.

    They are those of a pre-test or, given an adapter, of a post-test, averaged over the shift and
    over any variation between sessions.
    """
    model, soas = of_blocks(model).given(params.keys()), jnp.asarray(soas, float)
    post, (_, (length,)) = adapter_soa is not None, checked_exposures(0, exposure_trials)
    cell = (np.zeros(1, int), np.zeros(1), np.zeros((1, 3), int))
    block = Block("1", "post" if post else "pre", 0.0, int(length) * post, "", *cell)
    laid = layout(model, Data("", (block,)))
    adapter = jnp.asarray(adapter_soa if post else 0, float)
    packed = laid.packed
    tests = tuple(cells._replace(adapter_soa=cells.post * adapter) for cells in packed.tests)
    exposures = replace(packed.exposures, adapter=packed.exposures.adapter + adapter)
    laid = replace(laid, packed=packed._replace(tests=tests, exposures=exposures))
    packed, found, p = _by_block(laid, params)
    mean, sd = 0 * p["post"], 0 * p["post"]
    if model.observer.rule and post:
        shifts = batch_shifts(model.observer.rule, packed.exposures, found.exposure, None)
        mean, sd = shifts.mean[0], shifts.sd[0]
    centre, session, own = spread(p, mean)
    counts = _NODES if model.observer.varies else (_NODES[0] if laid.has_shift else 1, 1, 1)
    rules = [np.polynomial.hermite_e.hermegauss(count) for count in counts]
    nodes, weights = (np.reshape(np.meshgrid(*x), (3, -1)) for x in zip(*rules, strict=True))
    sds = (
        jnp.sqrt(a**2 + b**2 + c**2 + 1e-12)
        for a, b, c in zip(session, own, State(sd, 0, 0), strict=True)
    )
    with jax.numpy_rank_promotion("allow"):
        state = State(*(m + s * z for m, s, z in zip(centre, sds, nodes, strict=True)))
        p, state = jax.tree.map(lambda x: x[None], (p, state))
        chances = as_columns(model.observer.curve(soas.reshape(-1, 1), p, state), 0, p)
        shares = weights.prod(0) / weights.prod(0).sum()
        return jnp.sum(jnp.stack(chances, axis=1) * shares, axis=-1).reshape(*soas.shape, 3)


def simulate_exposure(
    model: Model | str,
    params: Params,
    adapter_soas: Any,
    key: Array,
    *,
    exposure_trials: int = 250,
    runs: int = RUNS,
) -> Float[Array, "adapter run trial"]:
    """Every run's shift, in ms, after each exposure trial. Pure JAX; all runs are independent."""
    laid = exposure_layout(model, [0], exposure_trials)
    model, rule = laid.model, laid.model.observer.rule
    assert rule is not None
    given = dict(zip(laid.names, laid.columns(params, stage="exposure"), strict=True)) | model.fixed
    p = {k: jnp.asarray(given[v], float) for k, v in model.sources.items() if v in given}
    adapters = jnp.atleast_1d(jnp.asarray(adapter_soas, float))
    return every_shift(rule, (int(exposure_trials), int(runs)), adapters, p, key)
