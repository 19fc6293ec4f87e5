"""`fit`: one front for the four fitters, and the checks that every result passes through."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from _multisensory.errors import InputError
from jaxrecal._data.records import Data, checked_numbers
from jaxrecal._fitting import engine_check
from jaxrecal._fitting.diagnosis import Notes, outside_prior, parameter_notes, reference_fit
from jaxrecal._fitting.estimate import Estimate, NoDensity
from jaxrecal._fitting.point import fit_by_bads, fit_by_optax, require_bads
from jaxrecal._fitting.predictions import Summary, effects_table, predict, predictive_check, thinned
from jaxrecal._fitting.psychometric import measures
from jaxrecal._fitting.result import Fit
from jaxrecal._fitting.sampling import fit_by_sampling
from jaxrecal._fitting.vbmc import fit_by_vbmc
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.evaluate import checked_seed, engine_runs
from jaxrecal._likelihood.forward import Forward
from jaxrecal._likelihood.layout import Layout, layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.monte_carlo import RUNS

_FITTERS: dict[str, tuple[Callable[..., Estimate], str]] = {
    "sampling": (fit_by_sampling, "estimate"),
    "vbmc": (fit_by_vbmc, "elbo"),
    "optax": (fit_by_optax, "bic"),
    "bads": (fit_by_bads, "bic"),
}
_OPTION_RANGES = {
    "starts": (1, 1000, True),
    "restarts": (0, 100, True),
    "target_se": (0.002, 1, False),
}
MAX_FREE = 250
# Every fit is checked against a descriptive one, which has a parameter for each post-test.
MAX_POST_TESTS = 240


@dataclass(frozen=True)
class Settings:
    """How to fit, checked once. See `fit`."""

    method: str = "sampling"
    engine: str = "moments"
    runs: int = RUNS
    level: float = 0.9
    predictions: bool = True
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.method not in _FITTERS:
            raise InputError(
                f"Unknown method {self.method!r}. The methods are {', '.join(_FITTERS)}."
            )
        engine_runs(self.engine, self.runs)
        checked_numbers("level", self.level, 0.01, 0.999)
        arguments = inspect.signature(_FITTERS[self.method][0]).parameters.values()
        known = [a.name for a in arguments if a.kind is a.KEYWORD_ONLY]
        for name, value in self.options.items():
            if name not in known:
                raise InputError(
                    f"{self.method} has no option {name!r}. It has {', '.join(known)}."
                )
            if name in _OPTION_RANGES:
                low, high, whole = _OPTION_RANGES[name]
                checked_numbers(name, value, low, high, whole=whole)
        if self.method == "bads":
            require_bads()

    @property
    def evidence_kind(self) -> str:
        """What this method's evidence is."""
        return _FITTERS[self.method][1]

    def result(
        self, model: Model, data: Data, seed: int, status: str, message: str, **found: Any
    ) -> Fit:
        """The record of a fit with these settings. `found` is whatever it has to show."""
        head = (model.name, model.family, self.method, self.engine, int(seed), self.evidence_kind)
        return Fit(data, *head, self.level, status, message, **found)


def fittable(model: Model, data: Data) -> Layout:
    """The layout, or the reason why this model cannot be fitted to these data."""
    laid = layout(model, data)
    if (posts := sum(block.phase == "post" for block in data.blocks)) > MAX_POST_TESTS:
        raise InputError(
            f"Participant {data.participant} has {posts} post-tests, and a fit takes at most "
            f"{MAX_POST_TESTS}. Check that the session column holds sessions."
        )
    if not 0 < len(laid.names) <= MAX_FREE:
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
        runs: Simulated exposure phases per session, for `monte-carlo`.
        level: The probability inside the intervals.
        predictions: Whether to compute the prediction tables and the predictive check.
        **options: For `sampling`, `target_se`. For `vbmc`, `restarts` and `vbmc_options`. For
            `optax` and `bads`, `starts`, and `prior=True` for the posterior's mode (MAP).
    """
    settings = Settings(method, engine, runs, level, predictions, options)
    return run_fit(catalogue.model(model), data, settings, seed)


def run_fit(model: Model, data: Data, settings: Settings, seed: int) -> Fit:
    """`fit`, with its settings in one record."""
    laid, rng = fittable(model, data), np.random.default_rng(checked_seed(seed))
    try:
        estimate, runs = _estimate(laid, settings, rng)
    except NoDensity:
        message = "The likelihood is not finite at any point that was tried."
        return settings.result(model, data, seed, "failed", message)
    point = estimate.optimum is not None
    rows = (
        estimate.samples
        if estimate.optimum is None
        else np.vstack([estimate.optimum, estimate.samples])
    )
    summary = Summary(settings.level, point)
    table = summary(rows, "estimate")
    notes = parameter_notes(laid, table["estimate"], estimate.samples)
    warnings = _warnings(laid, notes)
    if runs and settings.engine == "moments":
        warnings.append("moments is not accurate for this rule and prior, so monte-carlo was used")
    outside = outside_prior(laid, table["estimate"], notes)
    status = "outside_prior" if outside else "not_converged" if estimate.failure else "ok"
    result = (replace(settings, engine="monte-carlo") if runs else settings).result(
        model,
        data,
        seed,
        status,
        outside or estimate.failure,
        log_evidence=estimate.log_evidence if status == "ok" else np.nan,
        log_evidence_se=estimate.log_evidence_se if status == "ok" else np.nan,
        max_log_likelihood=estimate.max_log_likelihood,
        evaluations=estimate.evaluations,
        fixed={p.name: p.fixed for p in model.parameters if p.fixed is not None},
        parameters=_parameter_table(laid, table, estimate.samples, notes),
        samples=pd.DataFrame(estimate.samples, columns=list(laid.names)),
    )
    if settings.predictions:
        result = _with_predictions(result, Forward(laid, rows, runs), summary, rng)
        if result.predictive_p < 0.01:
            warnings.append(f"misfit: {result.deviance_ratio:.2f} times the expected deviance")
    return replace(result, warnings=tuple(warnings))


def _estimate(
    laid: Layout, settings: Settings, rng: np.random.Generator
) -> tuple[Estimate, int | None]:
    """The fitter's result, and the runs of the engine that it could be trusted with."""

    def by(runs: int | None) -> tuple[Estimate, int | None]:
        return _FITTERS[settings.method][0](laid, runs, rng, **settings.options), runs

    if max(laid.exposure_rows) < 0:
        return by(None)
    tested = engine_check.is_tested(laid)
    if settings.engine == "moments" and (tested or engine_check.agrees_over_prior(laid, rng)):
        estimate, _ = by(None)
        widest = Forward(laid, estimate.samples[:32]).block_shifts.sd.mean(0).max()
        if tested and widest < engine_check.NARROW_SHIFT:
            return estimate, None
        if engine_check.agrees_at(laid, estimate.samples, rng):
            return estimate, None
    return by(settings.runs)


def _warnings(laid: Layout, notes: Notes) -> list[str]:
    names = np.array(laid.names)
    found = [
        f"{name} presses on its {'lower' if side < 0 else 'upper'} bound"
        for name, side in zip(names, notes.pressed, strict=True)
        if side
    ]
    if notes.unidentified.any():
        found.append(f"not identified by these data: {', '.join(names[notes.unidentified])}")
    return found


def _parameter_table(
    laid: Layout, summary: dict[str, np.ndarray], samples: np.ndarray, notes: Notes
) -> pd.DataFrame:
    words = np.array(["", "at upper bound", "at lower bound"])[notes.pressed]
    note = np.where(notes.unidentified, "not identified", words)
    bounds = ("prior_lower", "plausible_lower", "plausible_upper", "prior_upper")
    return pd.DataFrame(
        {"parameter": laid.names, **summary, "sd": samples.std(0), "note": note}
        | {"unit": [laid.model.parameter(name).unit for name in laid.names]}
        | dict(zip(bounds, laid.model.prior_bounds(laid.names).T, strict=True))
    )


def _with_predictions(
    result: Fit, forward: Forward, summary: Summary, rng: np.random.Generator
) -> Fit:
    few = thinned(forward)
    predictions = predict(forward, few, summary, rng)
    if forward.layout.model.update is not None:
        wide = reference_fit(result.data)
        observed = effects_table(wide, Summary(summary.level, True), measures(wide).pss_ms)
        predictions = replace(predictions, observed=observed)
    check = predictive_check(few, rng)
    return replace(
        result, predictions=predictions, predictive_p=check.p, deviance_ratio=check.ratio
    )
