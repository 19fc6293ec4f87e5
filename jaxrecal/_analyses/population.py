"""A process model's population: the scales of its parameters, and its people's problems."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from _inference.calls import Steps, run
from _inference.crowd import Crowd
from _inference.estimate import Estimate, NoDensity
from _inference.gibbs import Gibbs
from _inference.hierarchy import Hierarchy
from _inference.pooling import Pooled, pool
from _inference.population import Population
from _inference.predictors import Predictors
from _inference.scales import Kind, Scale
from _multisensory.errors import InputError
from _multisensory.files import digest
from _multisensory.jobs import Job, job_seed
from jaxrecal._analyses.fits import identity
from jaxrecal._analyses.predictors import Question
from jaxrecal._data.records import Data
from jaxrecal._fitting import engine_check
from jaxrecal._fitting.fit import Settings, fittable
from jaxrecal._likelihood.cropping import cropped
from jaxrecal._likelihood.engines import MOMENTS
from jaxrecal._likelihood.layout import Layout, layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.parameters import Parameter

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


def unbounded(model: Model) -> Model:
    """The causal model's own coordinates keep a learning rate below its prior's upper bound."""
    rates = [p for p in model.parameters if p.name == "learning_rate" and p.fixed is None]
    if not (model.percept and rates and rates[0].domain[1] == 1):
        return model
    return model.with_priors(learning_rate=(0, *rates[0].bounds[1:3], 1))


def _may_be_fast(laid: Layout, rng: np.random.Generator) -> Steps[bool]:
    if not laid.has_shift or laid.model.history or engine_check.is_tested(laid):
        return True
    return (yield from engine_check.agrees_over_prior(laid, rng))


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
        length = float(np.median([laid.exposure_length for laid in self._layouts]))
        labels = dict.fromkeys(label for laid in self._layouts for label in laid.names)
        return {label: scale_of(self.model.parameter(label), length) for label in labels}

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
        free = [layout(self._unbounded, data) for data in self.people]
        fast = [settings.engine == MOMENTS and run(_may_be_fast(x, rng)) for x in self._layouts]
        while True:
            engines = [MOMENTS if own else settings.fallback for own in fast]
            crowd = Crowd(
                cropped([x.problem(e) for x, e in zip(free, engines, strict=True)]), self.scales
            )
            try:
                found = pool(Gibbs(crowd, hierarchy, group, rng))
            except NoDensity:
                message = "Someone's likelihood is not finite at any point that was tried."
                return Population(status="failed", message=message, **head)
            agreed = [own and run(self._agrees(n, found, rng)) for n, own in enumerate(fast)]
            if found.failure or agreed == fast:
                break
            if self.model.history:
                who = self.people[int(np.argmin(agreed))].participant
                message = (
                    f"moments is not accurate for participant {who}, and particles are too slow."
                )
                return Population(status="failed", message=message, **head)
            fast = agreed
        has = {laid.data.participant: laid.names for laid in self._layouts}
        labels = spreads.tolist()
        return Population.of(found, hierarchy, self.design, self.scales, labels, has, **head)

    def _agrees(self, person: int, found: Pooled, rng: np.random.Generator) -> Steps[bool]:
        laid = self._layouts[person]
        if not laid.has_shift or found.people is None:
            return True
        draws = dict(zip(self.scales, found.people[:, person, -64:], strict=True))
        rows = np.column_stack([self.scales[name].natural(draws[name]) for name in laid.names])
        check = engine_check.agrees_with_particles if self.model.history else engine_check.agrees_at
        return (yield from check(laid, Estimate(rows, 0, 0, 0, 0), rng))

    @cached_property
    def _unbounded(self) -> Model:
        return unbounded(self.model)
