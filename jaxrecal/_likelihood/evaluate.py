"""The public likelihood and shift: checked host functions that return NumPy, in float64."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from jaxtyping import Float

from _inference.calls import answer, run
from _multisensory.checks import checked_seed
from _multisensory.errors import InputError
from jaxrecal._data.records import Block, Data, Design, checked_exposures
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.engines import RUNS, Engine
from jaxrecal._likelihood.kernels import Likelihood, Packed, batch_assign, batch_shifts
from jaxrecal._likelihood.layout import Layout, layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.monte_carlo import Draws
from jaxrecal._observer.responses import NEVER

Params = Mapping[str, Any]


class ShiftDistribution(NamedTuple):
    """The shift after exposure, in ms. The recalibration effect is minus the mean."""

    mean: Float[np.ndarray, "*batch adapter"]
    sd: Float[np.ndarray, "*batch adapter"]


class DecisionBounds(NamedTuple):
    """The measurements, in ms, between which the answer is "simultaneous"."""

    lo: Float[np.ndarray, "*batch"]
    hi: Float[np.ndarray, "*batch"]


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
        params: The free parameters by name: scalars, or arrays of one length for a batch. One
            of the variation between sessions is zero if it is left out.
        data: One participant of a study.
        engine: `moments`, or `monte-carlo` for the paper's simulation.
        seed: Fixes the draws of `monte-carlo`. All members of a batch share them.
        runs: Simulated exposure phases per session, for `monte-carlo`.

    Returns:
        A NumPy float64, or an array of them for a batch.
    """
    laid = layout(catalogue.model(model).given(params.keys()), data)
    problem, rows = laid.problem(Engine.named(engine, runs)), laid.matrix(params)
    if rows.ndim == 1:
        return problem.log_likelihood_at(rows, checked_seed(seed))
    return run(problem.log_likelihood(rows, checked_seed(seed)))


def parameter_names(model: Model | str, data: Data) -> tuple[str, ...]:
    """The free parameters for these data, with `guess` and those of each condition or session."""
    return layout(catalogue.model(model), data).names


@lru_cache(maxsize=64)
def _bare_exposures(exposures: tuple[tuple[float, float], ...], phase: Any = "post") -> Data:
    cell = (np.zeros(1, int), np.zeros(1), np.zeros((1, 3), int))
    return Data("", tuple(Block("", phase, soa, int(n), "", *cell) for soa, n in exposures))


def of_blocks(model: Model | str) -> Model:
    """The model, for a function that is given no sequence of trials."""
    model = catalogue.model(model)
    if model.history:
        raise InputError(
            f"What {model.name} predicts depends on the order of the stimuli, which this function "
            "is not given. Use simulate or make_simulator with a design."
        )
    return model


def exposure_layout(model: Model | str, adapter_soas: Any, exposure_trials: Any) -> Layout:
    """A model with a rule, laid over exposures that no test follows."""
    model = of_blocks(model)
    if model.update is None or model.varying:
        raise InputError(f"This takes a model with a rule and no conditions, not {model.name}.")
    adapters, trials = checked_exposures(adapter_soas, exposure_trials)
    return layout(model, _bare_exposures(tuple(zip(adapters, trials, strict=True))))


def planned(design: Design | None) -> list[Data]:
    """A design, by default the paper's, as a study of one participant."""
    if not isinstance(design, Design | None):
        raise InputError("design is a jaxrecal.Design, such as Design.paper() or data.design.")
    return [Data("of the design", (design or Design.paper()).blocks)]


def design_layout(model: Model | str, design: Design | None) -> Layout:
    """A model laid over a design, by default the paper's."""
    model, (data,) = catalogue.model(model), planned(design)
    return layout(model, planned(data.design.in_order())[0] if model.history else data)


def _over_rows(laid: Layout, engine: Engine, kernel: Any, rows: np.ndarray, seed: int = 0) -> Any:
    """A kernel's two results, as (batch, ...), or without a batch if `rows` is one vector."""
    ask = laid.problem(engine).ask(kernel, np.atleast_2d(rows), seeds=checked_seed(seed))
    ask = ask if rows.ndim > 1 else ask._replace(piece=1)
    return [x.T if rows.ndim > 1 else x[..., 0] for x in run(answer(ask))]


def _shifts(likelihood: Likelihood, packed: Packed, rows: Array, draws: Draws | None) -> Any:
    values = batch_assign(likelihood.observer.in_tests, packed, rows).exposure
    return batch_shifts(likelihood.observer.rule, packed.exposures, values, draws)[:2]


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
    laid = exposure_layout(model, adapter_soas, exposure_trials)
    rows = laid.matrix(params, stage="exposure")
    found = _over_rows(laid, Engine.named(engine, runs), _shifts, rows, seed)
    return ShiftDistribution(*(x[..., : len(laid.data.blocks)] for x in found))


def _bounds(likelihood: Likelihood, packed: Packed, rows: Array, _: None) -> tuple[Array, Array]:
    test = batch_assign(likelihood.observer.in_tests, packed, rows).tests[0].named()
    lo, hi = (test[name].reshape(-1, len(rows))[0] for name in ("lo", "hi"))
    return lo, hi


def decision_bounds(model: Model | str, params: Params) -> DecisionBounds:
    """A process model's usual decision bounds. One that the percept never reaches is infinite."""
    model = of_blocks(model)
    if model.descriptive or model.answers or model.varying:
        raise InputError(
            f"This takes a process model with bounds and no conditions, not {model.name}."
        )
    laid = layout(model, _bare_exposures(((0, 0),), "pre"))
    found = _over_rows(laid, Engine.named("moments"), _bounds, laid.matrix(params, stage="tests"))
    return DecisionBounds(*(np.where(abs(x) < NEVER, x, np.copysign(np.inf, x))[()] for x in found))
