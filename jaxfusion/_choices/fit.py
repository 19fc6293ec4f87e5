"""One observer, fitted to one subject's choices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from _inference.calls import run
from _inference.fitters import Fitter
from _inference.result import PRIOR_COLUMNS, Result
from _multisensory.cache import use_compilation_cache
from _multisensory.checks import checked_level, checked_seed
from _multisensory.errors import InputError

from .._tasks.names import as_task
from .._tasks.task import Task
from .checks import misfit, psychometric_table, reversal
from .data import Answered, Shown, answered
from .likelihood import make_problem, predict
from .observers import GUESSER, SUM, Source, candidate, check_fits, evidence_by_age, label_of
from .parameters import GUESSERS_BIAS, Parameters, parameter_table


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class ChoiceFit(Result):
    """An observer fitted to a subject's choices. Estimates are posterior medians.

    Attributes:
        observer: Its label.
        status: "ok", or else "not_converged" with a `message` and no evidence.
        log_evidence: The log probability of the choices under the priors, in nats.
        samples: 4,000 draws from the posterior.
        fixed: The parameters that were not fitted, with their values.
        misfit_p: Small if free weights find something in the choices that the observer lacks.
        curve: The share of right choices, `observed` and `predicted`, against `gain * z + bias`.
    """

    KIND: ClassVar[str] = "fit to choices"

    observer: str
    fixed: dict[str, float] = field(default_factory=dict)
    misfit_p: float = np.nan
    curve: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        return f"{self.observer} on {self.observations:,} choices, {super().__repr__()}"


@dataclass(frozen=True)
class Settings:
    """What a user may change about a fit."""

    level: float = 0.9
    priors: Mapping[str, Sequence[float]] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        checked_level(self.level)

    def parameters(self, source: object, shown: Shown) -> Parameters:
        """The priors and fixed values for an observer and a subject's trials."""
        name, unit = source if isinstance(source, str) else "", 1.0
        if name == SUM:
            unit = float(np.sqrt(np.mean(shown.signals.sum((1, 2), dtype=float) ** 2))) or 1.0
        table = parameter_table(shown.signals.shape[1], unit)
        usual = {"bias": GUESSERS_BIAS} if name == GUESSER else {}
        given = Parameters.of(table, {**usual, **self.priors}, self.fixed)
        if not given.free:
            raise InputError("All four parameters are fixed. Leave one or more to be fitted.")
        if name == GUESSER:
            return Parameters(given.table, {"gain": 1.0, "lapse": 0.0, "leak": 0.0})
        return given


def fit_choices(
    observer: Source,
    data: Any,
    *,
    task: Task | str | int | None = None,
    seed: int = 0,
    level: float = 0.9,
    priors: Mapping[str, Sequence[float]] | None = None,
    fixed: Mapping[str, float] | None = None,
) -> ChoiceFit:
    """Fit an observer's gain, bias, lapse and leak to one subject. Check the result's `status`.

    With `e_t` the step's change in the observer's log odds, `z = SUM_t (1 - leak)^(T - t) e_t`
    and `P(right) = lapse/2 + (1 - lapse) * sigmoid(gain * z + bias)`.

    Args:
        observer: A name as for `train`; "ideal:K", which believes in bursts of length K; "sum",
            whose evidence is the signals' sum; "guesser", which has a bias alone; or an observer
            that is trained already.
        data: A pair (signals, choices), or `Choices`.
        task: The task that a named observer is trained on.
        seed: Decides the fit's random draws. An observer's weights do not depend on it.
        level: The probability inside the intervals.
        priors: For any parameter, its lower, plausible lower, plausible upper and upper bound.
        fixed: Values for parameters that are not to be fitted.
    """
    subject, settings = answered(data), Settings(level, priors or {}, fixed or {})
    seed = checked_seed(seed)
    with use_compilation_cache():
        asked = candidate(observer, as_task(task))
        check_fits(asked, label_of(observer), subject.shown)
        settings.parameters(observer, subject.shown)
        return fit_source(asked.source(), label_of(observer), subject, settings, seed)


def fit_source(
    source: Source, label: str, data: Answered, settings: Settings, seed: int
) -> ChoiceFit:
    """The work of `fit_choices`, on checked input."""
    given, fitter = settings.parameters(source, data.shown), Fitter()
    evidence = evidence_by_age(source, data.shown)
    estimate = run(fitter(make_problem(evidence, data.right, given), np.random.default_rng(seed)))
    fit = ChoiceFit.of(
        estimate,
        given.prior,
        level=settings.level,
        observer=label,
        fixed=given.fixed,
        method=fitter.method,
        evidence_kind=fitter.evidence_kind,
        seed=seed,
        observations=len(data.right),
    )
    fit = _in_own_units(fit, given)
    values = given.fixed | fit.estimate
    predicted = predict(evidence, values)
    p, unexplained = misfit(data, predicted, values, given.free)
    return replace(
        fit,
        cautions=(*fit.cautions, *reversal(evidence, data.right), *unexplained),
        misfit_p=p,
        curve=psychometric_table(predicted, data.right),
    )


def _in_own_units(fit: ChoiceFit, given: Parameters) -> ChoiceFit:
    """From the scales on which it was fitted. Quantiles carry over, where a mean would not."""
    samples = pd.DataFrame({k: given.table[k].from_scale(fit.samples[k]) for k in given.free})
    table, columns = fit.parameters.copy(), ["lower", "upper", *PRIOR_COLUMNS]
    scaled = zip(given.free, table[columns].to_numpy(), strict=True)
    table[columns] = np.array([given.table[name].from_scale(row) for name, row in scaled])
    table["estimate"], table["sd"] = samples.median().to_numpy(), samples.std().to_numpy()
    return replace(fit, parameters=table, samples=samples)
