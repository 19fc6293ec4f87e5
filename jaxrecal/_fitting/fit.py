"""`fit`: one front for the four fitters, and the checks that every result passes through."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from _inference.calls import Steps, run
from _inference.estimate import Estimate, NoDensity
from _inference.fitters import Fitter
from _inference.result import Caution, Summary
from _multisensory.cache import use_compilation_cache
from _multisensory.checks import checked_level, checked_seed
from _multisensory.errors import InputError
from jaxrecal._data.records import Data
from jaxrecal._fitting import engine_check
from jaxrecal._fitting.checks import held_out, predictive_check
from jaxrecal._fitting.diagnosis import left_open, outside_prior
from jaxrecal._fitting.predictions import predict, thinned
from jaxrecal._fitting.reference import block_by_block
from jaxrecal._fitting.result import Fit, exposure_note
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.engines import MOMENTS, RUNS, Engine
from jaxrecal._likelihood.layout import Layout, layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.parameters import name_of

MAX_FREE = 250
# Every fit is checked against a descriptive one, which has a parameter for each post-test.
MAX_POST_TESTS = 240
# Beyond these a fit runs for many minutes.
MAX_FITTED_CELLS = 20_000
MAX_FITTED_EXPOSURE = 10_000


@dataclass(frozen=True)
class Settings:
    """How to fit; see `fit`. `fallback` is the engine for where `moments` is wrong."""

    fitter: Fitter = field(default_factory=Fitter)
    engine: Engine = MOMENTS
    fallback: Engine = field(default_factory=lambda: Engine.named("monte-carlo"))
    level: float = 0.9
    predictions: bool = True
    cross_validate: bool = False

    @classmethod
    def of(
        cls,
        *,
        method: str = "sampling",
        engine: str = "moments",
        runs: int = RUNS,
        level: float = 0.9,
        predictions: bool = True,
        cross_validate: bool = False,
        **options: Any,
    ) -> "Settings":
        """From a user's keywords."""
        checked_level(level)
        engines = Engine.named(engine, runs), Engine.named("monte-carlo", runs)
        return cls(Fitter(method, options), *engines, level, predictions, cross_validate)


def fittable(model: Model, data: Data) -> Layout:
    """The layout, or the reason why this model cannot be fitted to these data."""
    laid = layout(model, data)
    if (posts := sum(block.phase == "post" for block in data.blocks)) > MAX_POST_TESTS:
        raise InputError(
            f"Participant {data.participant} has {posts} post-tests, and a fit takes at most "
            f"{MAX_POST_TESTS}. Check that the session column holds sessions."
        )
    if (cells := sum(len(block.soa) for block in data.blocks)) > MAX_FITTED_CELLS:
        raise InputError(
            f"Participant {data.participant} has {cells:,} distinct SOAs, summed over blocks, and "
            f"a fit takes at most {MAX_FITTED_CELLS:,}. Round the SOAs, to 5 ms for instance."
        )
    longest = max(block.exposure_trials for block in data.blocks)
    if model.update and longest > MAX_FITTED_EXPOSURE:
        raise InputError(
            f"Participant {data.participant} has an exposure of {longest:,} trials, and a fit of "
            f"{model.name} takes at most {MAX_FITTED_EXPOSURE:,}. Check that this counts trials."
        )
    if not laid.names or (len(laid.names) > MAX_FREE and model.per_session != "all"):
        raise InputError(
            f"{model.name} has {len(laid.names)} free parameters for participant "
            f"{data.participant}, and a fit takes from 1 to {MAX_FREE}."
        )
    return laid


def fit(
    model: Model | str,
    data: Data,
    *,
    method: str = "sampling",
    engine: str = "moments",
    seed: int = 0,
    runs: int = RUNS,
    level: float = 0.9,
    predictions: bool = True,
    **options: Any,
) -> Fit:
    """Fit a model to one participant. Check the result's `status`.

    Args:
        model: A model or its name.
        data: One participant of a study.
        method: `sampling` (posterior and evidence), `vbmc` (posterior and ELBO), or `optax` or
            `bads` (maximum likelihood and BIC).
        engine: `moments` or `monte-carlo`. Where `moments` is found to be wrong for a rule or a
            prior, the fit is made with `monte-carlo` and says so.
        seed: The same seed gives the same fit.
        runs: Simulated exposure phases per session, or particles, for `monte-carlo`.
        level: The probability inside the intervals.
        predictions: Whether to compute the prediction tables and the predictive check.
        **options: For `sampling`, `target_se`. For `vbmc`, `restarts` and `vbmc_options`. For
            `optax` and `bads`, `starts`, and `prior=True` for the posterior's mode (MAP).
    """
    settings = Settings.of(
        method=method, engine=engine, runs=runs, level=level, predictions=predictions, **options
    )
    with use_compilation_cache():
        return run(fitting(alone(catalogue.model(model), data), data, settings, seed))


def alone(model: Model, data: Data) -> Model:
    """The model, unless fitting it with no rival would ignore the data's top-ups."""
    if (
        isinstance(data, Data)
        and data.topped_up
        and model.update
        and not (model.history or model.steady)
    ):
        raise InputError(
            f"{model.name} would ignore the top-ups of participant {data.participant}, which can "
            "make its learning rate many times too high. Use compare, in which people who do and "
            "do not learn from them compete, or model.trial_by_trial(). model.paper() ignores them."
        )
    return model


def fitting(model: Model, data: Data, settings: Settings, seed: int) -> Steps[Fit]:
    """The steps of `fit`."""
    laid, rng = fittable(model, data), np.random.default_rng(checked_seed(seed))
    head: dict[str, Any] = {"data": data, "model": model.name, "family": model.family}
    head |= {"parts": model.history.parts if model.history else []}
    head |= {"method": settings.fitter.method, "evidence_kind": settings.fitter.evidence_kind}
    head |= {"seed": int(seed), "level": settings.level, "observations": data.trials}
    try:
        estimate, engine = yield from _estimate(laid, settings, rng)
    except NoDensity:
        message = "The likelihood is not finite at any point that was tried."
        return Fit(**head, engine=settings.engine.name, status="failed", message=message)
    result = Fit.of(
        estimate,
        laid.prior,
        known_open=left_open(laid),
        units=[model.parameter(name).unit for name in laid.names],
        engine=engine.name,
        fixed=model.fixed,
        **head,
    )
    table, rates = result.parameters, [name_of(label) == "learning_rate" for label in laid.names]
    unlearned = data.topped_up and not (model.history and model.history.leak)
    for note in (exposure_note(data), "assumes that top-ups teach nothing slow" * unlearned):
        table.loc[rates, "note"] = (table["note"][rates] + f"; {note}").str.strip("; ")
    cautions = [*result.cautions, *[Caution("simulated")] * (engine != settings.engine)]
    if outside := (yield from outside_prior(laid, result)):
        result = result.invalid("outside_prior", outside)
    if settings.predictions:
        summary = Summary(settings.level, estimate.optimum is not None)
        few = yield from thinned(laid, estimate, engine)
        predictions = yield from predict(few, estimate, summary, rng)
        p, ratio = yield from predictive_check(few, rng)
        cautions += [Caution("misfit", value=ratio)] * (p < 0.01)
        if settings.cross_validate and result.status == "ok":
            table = yield from held_out(
                laid, engine, estimate, settings.fitter, settings.level, rng
            )
            predictions = replace(predictions, held_out=table)
        result = replace(result, predictions=predictions, predictive_p=p, deviance_ratio=ratio)
    return replace(result, cautions=tuple(cautions))


def _in_order(
    laid: Layout, settings: Settings, rng: np.random.Generator
) -> Steps[tuple[Estimate, Engine]]:
    """A particle filter is too slow to search with, so the sampler's draws are weighted by it."""
    fitter, problem = settings.fitter, laid.problem(settings.fallback)
    if settings.engine == MOMENTS or fitter.method == "sampling":
        estimate = yield from fitter(laid.problem(), rng)
        if settings.engine == MOMENTS and (
            estimate.failure or (yield from engine_check.agrees_with_particles(laid, estimate, rng))
        ):
            return estimate, MOMENTS
        if fitter.method == "sampling":
            return (
                yield from engine_check.reweighted(laid, problem, estimate, rng)
            ), settings.fallback
    return (yield from fitter(replace(problem, guide=laid.problem()), rng)), settings.fallback


def _estimate(
    laid: Layout, settings: Settings, rng: np.random.Generator
) -> Steps[tuple[Estimate, Engine]]:
    """The fitter's result, and the engine that it could be trusted with."""
    fitter = settings.fitter
    if laid.model.per_session == "all":
        return (yield from block_by_block(laid, fitter, rng)), settings.engine
    if not laid.has_shift:
        return (yield from fitter(laid.problem(), rng)), settings.engine
    if laid.model.history:
        return (yield from _in_order(laid, settings, rng))
    tested = engine_check.is_tested(laid)
    if settings.engine == MOMENTS and (
        tested or (yield from engine_check.agrees_over_prior(laid, rng))
    ):
        estimate = yield from fitter(laid.problem(), rng)
        if (yield from engine_check.agrees_at(laid, estimate, rng)):
            return estimate, MOMENTS
    problem = replace(laid.problem(settings.fallback), guide=laid.problem() if tested else None)
    return (yield from fitter(problem, rng)), settings.fallback
