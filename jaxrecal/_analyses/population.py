"""A process model's population: the scales of its parameters, and its people's problems."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from _inference.calls import Steps, run
from _inference.crowd import Crowd
from _inference.estimate import Estimate, NoDensity
from _inference.gibbs import Gibbs
from _inference.hierarchy import Hierarchy
from _inference.pooling import Pooled, pool
from _inference.population import COLUMNS, Population
from _inference.predictors import Predictors
from _inference.result import Summary
from _inference.scales import Kind, Scale
from _multisensory.digest import digest
from _multisensory.errors import InputError
from _multisensory.job import Job, job_seed
from jaxrecal._analyses.fits import identity
from jaxrecal._analyses.predictors import Question
from jaxrecal._data.records import Data
from jaxrecal._fitting import engine_check
from jaxrecal._fitting.fit import Settings, fittable
from jaxrecal._likelihood.cropping import cropped
from jaxrecal._likelihood.engines import MOMENTS, Engine
from jaxrecal._likelihood.layout import Layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.parameters import Parameter
from jaxrecal._likelihood.pooled import from_pooled, pooled_parameters, pooled_problem

MAX_PARAMETERS = 30
MAX_PEOPLE = 5000


def scale_of(parameter: Parameter, exposure_trials: float) -> Scale:
    """Logits for probabilities, and logs for rates and other positive parameters.

    The centre is that of a typical person's plausible range. A parameter that may be negative
    moves in steps of half its prior's plausible range.
    """
    (least, greatest), (lower, low, high, upper) = (
        parameter.domain,
        parameter.prior(exposure_trials),
    )
    if not np.isfinite(least) and lower >= 0:  # A user's parameter, whose prior is all that tells.
        least, greatest = 0, 1 if upper == 1 else greatest
    kind: Kind = "logit" if (least, greatest) == (0, 1) else "log"
    kind = "linear" if least < 0 else "log" if parameter.name.endswith("rate") else kind
    step = (high - low) / 2 if kind == "linear" else 1.0
    scale = Scale(kind, 0.0, step, (least, greatest), parameter.unit)
    return scale._replace(centre=float(scale.link(np.array([low, high])).mean()))


def scales_of(layouts: Sequence[Layout]) -> dict[str, Scale]:
    """Of every parameter that anyone has."""
    length = float(np.median([laid.exposure_length for laid in layouts]))
    rows = {name: own for laid in layouts for name, own in pooled_parameters(laid).items()}
    return {name: scale_of(parameter, length) for name, parameter in rows.items()}


def crowd_of(
    layouts: Sequence[Layout], engines: Sequence[Engine], scales: Mapping[str, Scale]
) -> Crowd:
    """Everyone's likelihood, each by their own engine."""
    problems = cropped([laid.problem(own) for laid, own in zip(layouts, engines, strict=True)])
    return Crowd(list(map(pooled_problem, layouts, problems)), scales)


def _may_be_fast(laid: Layout, rng: np.random.Generator) -> Steps[bool]:
    if not laid.has_shift or laid.model.history or engine_check.is_tested(laid):
        return True
    return (yield from engine_check.agrees_over_prior(laid, rng))


def _agrees(laid: Layout, draws: pd.DataFrame, rng: np.random.Generator) -> Steps[bool]:
    if not laid.has_shift:
        return True
    check = engine_check.agrees_with_particles if laid.model.history else engine_check.agrees_at
    rows = draws[list(laid.names)].to_numpy()[-64:]
    return (yield from check(laid, Estimate(rows, 0, 0, 0, 0), rng))


@dataclass(frozen=True, eq=False)
class Cohort:
    """A model and its people, with their predictors."""

    model: Model
    people: Sequence[Data]
    question: Question

    def __post_init__(self) -> None:
        if self.model.descriptive:
            raise InputError(f"{self.model.name} only measures. Use describe with the predictors.")
        if len(self.people) > MAX_PEOPLE:
            raise InputError(f"A population takes at most {MAX_PEOPLE:,} participants.")

    @cached_property
    def design(self) -> Predictors:
        """With a row for each person."""
        return self.question.between([data.participant for data in self.people])

    @property
    def groups(self) -> list[str]:
        """For each person, the label of the sds that they share."""
        return [self.question.groups[data.participant] for data in self.people]

    @cached_property
    def _layouts(self) -> list[Layout]:
        return [fittable(self.model, data) for data in self.people]

    @cached_property
    def scales(self) -> dict[str, Scale]:
        """Of every parameter that anyone has."""
        return scales_of(self._layouts)

    def job(self, settings: Settings, seed: int) -> Job:
        """`fit`, with a fingerprint of all that it depends on."""
        how = settings.engine.name, settings.fallback.runs, settings.level, seed
        design = self.question.formula, self.design.names, self.design.matrix, self.groups
        known = identity(self.model) | {"inputs": digest((list(self.people), design, how))}
        return Job((self.model.name,), partial(self.fit, settings, seed), known)

    def fit(self, settings: Settings, seed: int) -> Population:
        """The population. As in `fit`, someone for whom `moments` is wrong is simulated."""
        head: dict[str, Any] = {"model": self.model.name, "predictors": self.question.formula}
        head |= {"level": settings.level, "seed": seed}
        if len(self.scales) > MAX_PARAMETERS:
            message = (
                f"It has {len(self.scales)} parameters here, above the limit of {MAX_PARAMETERS}."
            )
            return Population(status="failed", message=message, **head)
        rng = np.random.default_rng(job_seed(seed, "population", self.model.name))
        spreads, group = np.unique(self.groups, return_inverse=True)
        hierarchy = Hierarchy(self.design.matrix, len(self.scales), len(spreads))
        fast = [settings.engine == MOMENTS and run(_may_be_fast(x, rng)) for x in self._layouts]
        while True:
            engines = [MOMENTS if own else settings.fallback for own in fast]
            crowd = crowd_of(self._layouts, engines, self.scales)
            try:
                found = pool(Gibbs(crowd, hierarchy, group, rng))
            except NoDensity:
                message = "Someone's likelihood is not finite at any point that was tried."
                return Population(status="failed", message=message, **head)
            draws = [self._draws(n, found) for n in range(len(fast))]
            agreed = [
                own and run(_agrees(laid, table, rng))
                for own, laid, table in zip(fast, self._layouts, draws, strict=True)
            ]
            if not found.stable or agreed == fast:
                break
            if self.model.history:
                who = self.people[int(np.argmin(agreed))].participant
                message = (
                    f"moments is not accurate for participant {who}, and particles are too slow."
                )
                return Population(status="failed", message=message, **head)
            fast = agreed
        population = Population.of(
            found, hierarchy, self.design, self.scales, spreads.tolist(), **head
        )
        if not found.stable:
            return population
        return replace(population, parameters=self._estimates(draws, settings.level))

    def _draws(self, person: int, found: Pooled) -> pd.DataFrame:
        """Of the pooled parameters, and of the model's own."""
        assert found.people is not None
        laid, standard = (
            self._layouts[person],
            dict(zip(self.scales, found.people[:, person], strict=True)),
        )
        own = pd.DataFrame(
            {name: self.scales[name].natural(standard[name]) for name in pooled_parameters(laid)}
        )
        return own.assign(**dict(zip(laid.names, from_pooled(laid, own.to_numpy()).T, strict=True)))

    def _estimates(self, draws: Sequence[pd.DataFrame], level: float) -> pd.DataFrame:
        units = {x: self.model.parameter(x).unit for laid in self._layouts for x in laid.names}
        units |= {name: scale.unit for name, scale in self.scales.items()}
        parts = [
            pd.DataFrame(
                {
                    "participant": data.participant,
                    "parameter": own.columns,
                    "sd": own.std().to_numpy(),
                }
                | Summary(level, point=False)(own.to_numpy(), "estimate")
                | {"unit": [units[name] for name in own.columns]}
            )
            for data, own in zip(self.people, draws, strict=True)
        ]
        return pd.concat(parts, ignore_index=True)[COLUMNS["parameters"]]
