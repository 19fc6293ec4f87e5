"""The public likelihood: checked host functions that return NumPy, and pure JAX ones."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from _multisensory.errors import InputError
from _multisensory.lanes import Call
from jaxrecal._data.records import Block, Data, checked_exposures, checked_numbers
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.batches import in_shared_calls, piece_for
from jaxrecal._likelihood.kernels import (
    Packed,
    batch_assign,
    batch_shifts,
    relative_log_likelihood,
)
from jaxrecal._likelihood.layout import Layout, layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.monte_carlo import RUNS, Draws, draws_from_key, every_shift
from jaxrecal._likelihood.packed import as_precision
from jaxrecal._observer.responses import NEVER, Observer

Params = Mapping[str, Any]
ENGINES = ("moments", "monte-carlo")
MAX_RUNS = 200_000


class ShiftDistribution(NamedTuple):
    """The shift after exposure, in ms. The recalibration effect is minus the mean."""

    mean: Float[np.ndarray, "*batch adapter"]
    sd: Float[np.ndarray, "*batch adapter"]


class DecisionBounds(NamedTuple):
    """The measurements, in ms, between which the answer is "simultaneous"."""

    lo: Float[np.ndarray, "*batch"]
    hi: Float[np.ndarray, "*batch"]


def engine_runs(engine: str, runs: int = RUNS) -> int | None:
    """How the kernels name an engine: by its simulated runs, of which `moments` has none."""
    if engine not in ENGINES:
        raise InputError(f"Unknown engine {engine!r}. The engines are {' and '.join(ENGINES)}.")
    if engine == "moments":
        return None
    return int(checked_numbers("runs", runs, 2, MAX_RUNS, whole=True)[0])


def checked_seed(seed: int) -> int:
    """The seed, if it is one."""
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise InputError(f"A seed is a whole number from 0 to 2**32 - 1, not {seed!r}.")
    return int(seed)


def widen(layout: Layout, rows: np.ndarray, dtype: Any) -> np.ndarray:
    """Rows of free parameters, padded to the kernels' width."""
    wide = np.zeros((len(rows), layout.width), dtype)
    wide[:, : rows.shape[1]] = rows
    return wide


@partial(jax.jit, static_argnums=0)
def fused_log_likelihood(
    observer: Observer, packed: Packed, free: Array, draws: Draws | None
) -> Array:
    """The relative log likelihood of a batch, as one compiled call."""
    return relative_log_likelihood(
        observer, packed, batch_assign(observer, packed.wiring, free), draws
    )


def _over_rows(
    kernel: Callable[..., Any], layout: Layout, rows: np.ndarray, runs: int | None, seed: int
) -> Any:
    """`kernel(observer, packed, free, draws)` in float64, on one vector or on a batch."""
    static, draws = (layout.model.observer,), layout.draws(runs, checked_seed(seed))

    def call(free: np.ndarray) -> Call:
        return Call(kernel, static, (layout.arrays(float), free, draws))

    with jax.enable_x64(True):
        if rows.ndim == 1:
            found = call(widen(layout, rows[None], float)).run()
            return jax.tree.map(lambda x: np.asarray(x).T[0], found)
        return in_shared_calls(call, widen(layout, rows, float), piece_for(layout, runs), axis=-1)


def log_likelihood_rows(layout: Layout, rows: np.ndarray, runs: int | None, seed: int) -> Any:
    """The log likelihood at checked parameter vectors, in float64."""
    return _over_rows(fused_log_likelihood, layout, rows, runs, seed) + layout.saturated


def log_likelihood(
    model: Model | str,
    params: Params,
    data: Data,
    *,
    engine: str = "moments",
    seed: int = 0,
    runs: int = RUNS,
) -> Any:
    """The log likelihood of one participant's data: `sum(count * log P)`, in nats.

    Args:
        model: A model or its name.
        params: The free parameters by name: scalars, or arrays of one length for a batch.
        data: One participant of a study.
        engine: `moments`, or `monte-carlo` for the paper's simulation.
        seed: Fixes the draws of `monte-carlo`. All members of a batch share them.
        runs: Simulated exposure phases per session, for `monte-carlo`.

    Returns:
        A NumPy float64, or an array of them for a batch.
    """
    laid = layout(catalogue.model(model), data)
    return log_likelihood_rows(laid, laid.matrix(params), engine_runs(engine, runs), seed)


def make_log_likelihood(
    model: Model | str, data: Data, *, engine: str = "moments", runs: int = RUNS
) -> Callable[..., Array]:
    """The log likelihood as a pure JAX function, for your own `jit`, `vmap` and `grad`.

    It is `f(params)`, or `f(params, key)` for `monte-carlo`, with `params` a mapping of scalars.
    It computes in the caller's precision, and does not check values.
    """
    laid, count = layout(catalogue.model(model), data), engine_runs(engine, runs)

    def simulated(params: Params, key: Array | None) -> Array:
        dtype = jnp.result_type(float)
        free = jnp.stack([jnp.asarray(value, dtype) for value in laid.columns(params)])
        if free.ndim != 1:
            raise InputError("This function takes one parameter set. Use jax.vmap for a batch.")
        free = jnp.pad(free, (0, laid.width - len(free)))[None]
        packed = as_precision(laid.packed, dtype, put=lambda tree: tree)
        draws = draws_from_key(key, count, len(packed.exposures.set)) if count else None
        return fused_log_likelihood(laid.model.observer, packed, free, draws)[0] + laid.saturated

    return simulated if count else lambda params: simulated(params, None)


def parameter_names(model: Model | str, data: Data) -> tuple[str, ...]:
    """The free parameters for these data, with `guess` and those of each condition or session."""
    return layout(catalogue.model(model), data).names


@lru_cache(maxsize=64)
def _bare_exposures(exposures: tuple[tuple[float, float], ...]) -> Data:
    cell = (np.zeros(1, int), np.zeros(1), np.zeros((1, 3), int))
    return Data("", tuple(Block("", "post", soa, int(n), "", *cell) for soa, n in exposures))


def _exposure_layout(model: Model | str, adapter_soas: Any, exposure_trials: Any) -> Layout:
    model = catalogue.model(model)
    if model.update is None or model.varying:
        raise InputError(f"This takes a process model without conditions, not {model.name}.")
    adapters, trials = checked_exposures(adapter_soas, exposure_trials)
    return layout(model, _bare_exposures(tuple(zip(adapters, trials, strict=True))))


def shift_distribution(
    model: Model | str,
    params: Params,
    adapter_soas: Sequence[float],
    exposure_trials: int | Sequence[int] = 250,
    *,
    engine: str = "moments",
    seed: int = 0,
    runs: int = RUNS,
) -> ShiftDistribution:
    """The mean and sd of the shift after exposure to each adapter. See `log_likelihood`."""
    laid, count = _exposure_layout(model, adapter_soas, exposure_trials), engine_runs(engine, runs)
    found = _over_rows(_shifts, laid, laid.matrix(params, stage="exposure"), count, seed)
    return ShiftDistribution(*(x[..., : len(laid.data.blocks)] for x in found))


def _shifts(observer: Observer, packed: Packed, free: Array, draws: Draws | None) -> Any:
    values = batch_assign(observer, packed.wiring, free).exposure
    return batch_shifts(observer.rule, packed.exposures, values, draws)[:2]


def _bounds(observer: Observer, packed: Packed, free: Array, _: None) -> tuple[Array, Array]:
    test = batch_assign(observer, packed.wiring, free).test
    return test["lo"][0], test["hi"][0]


def decision_bounds(model: Model | str, params: Params) -> DecisionBounds:
    """A process model's decision bounds. One that the percept never reaches is infinite."""
    laid = _exposure_layout(model, [0], 0)
    found = _over_rows(_bounds, laid, laid.matrix(params, stage="tests"), None, 0)
    return DecisionBounds(*(np.where(abs(x) < NEVER, x, np.copysign(np.inf, x))[()] for x in found))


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
    laid = _exposure_layout(model, [0], exposure_trials)
    model, rule = laid.model, laid.model.observer.rule
    assert rule is not None
    given = dict(zip(laid.names, laid.columns(params, stage="exposure"), strict=True))
    given |= {p.name: p.fixed for p in model.parameters if p.fixed is not None}
    p = {k: jnp.asarray(given[v], float) for k, v in model.sources.items() if v in given}
    adapters = jnp.atleast_1d(jnp.asarray(adapter_soas, float))
    return every_shift(rule, (int(exposure_trials), int(runs)), adapters, p, key)
