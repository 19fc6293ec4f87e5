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
from jax import Array
from jaxtyping import Float, Int

from _inference.problem import as_one_program, in_precision
from _multisensory.errors import InputError
from jaxrecal._data.records import Block, Data, checked_exposures
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.engines import RUNS, Engine
from jaxrecal._likelihood.evaluate import Params, exposure_layout, of_blocks
from jaxrecal._likelihood.kernels import Assigned, Packed, batch_assign, batch_shifts
from jaxrecal._likelihood.layout import Layout, layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.monte_carlo import draws_from_key, every_shift
from jaxrecal._likelihood.packed import padded
from jaxrecal._observer.responses import as_columns
from jaxrecal._observer.variation import VARIATION, State, spread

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


def block_values(laid: Layout, params: Params) -> tuple[Packed, Assigned, dict[str, Array]]:
    """The packed data, the values of stage one, and those of the tests with an entry per block."""
    packed = in_precision(laid.packed, jnp.result_type(float))
    found = batch_assign(laid.model.observer.in_tests, packed, _row(laid, params))
    groups = [v.named() | cells.heads() for v, cells in zip(found.tests, packed.tests, strict=True)]
    p = {k: laid.by_block(g[k] for g in groups) for k in groups[0]}
    return packed, found, dict.fromkeys(VARIATION, 0 * p["post"]) | p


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
    packed, found, p = block_values(laid, params)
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
