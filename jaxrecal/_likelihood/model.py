"""A model: a way to adapt, a form of noise, and a table of parameters."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from _inference import prior
from _multisensory.errors import InputError
from jaxrecal._likelihood import parameters as table
from jaxrecal._likelihood.parameters import USUAL_EXPOSURE, WIDE, Bounds, Parameter, name_of
from jaxrecal._likelihood.tracing import names_read
from jaxrecal._observer.history import History
from jaxrecal._observer.noise import EXPONENTIAL, GAUSSIAN
from jaxrecal._observer.observer import Observer
from jaxrecal._observer.responses import Answers, Bounded, Curve, Given, Percept
from jaxrecal._observer.rules import FAMILIES, Rule
from jaxrecal._observer.variation import VARIATION
from jaxrecal._observer.widening import Push, not_at_all

Stage = Literal["exposure", "tests"]
_RESERVED = {"adapter_soa", "exposed", "hi", "lo", "noise_factor", "post", "push"}
DURING = ("exposure", "tests", "both")


@dataclass(frozen=True, eq=False)
class Model:
    """A model of one participant's answers before and after exposure.

    Attributes:
        name: Its label in tables and figures.
        update: A function or `Rule` such that each exposure trial does `shift += learning_rate *
            update`. `None` for a model with no shift.
        parameters: Its own parameters, with `learning_rate` if there is a rule. `bias`, the
            noise's, `criterion`, `lapse`, `guess` and those of the variation between sessions are
            added with the default priors, unless given here. `guess` is fitted only where there
            are order trials.
        noise: `specific` (`tau_a`, `tau_v`), `independent` (one `tau`, which rules read as both),
            or in a descriptive model `gaussian` (`sigma`).
        percept: `percept(measurement, p)`, rising, is compared with the criterion in place of the
            measurement.
        answers: In place of a rule and a noise: `answers(p, adapter_soa, soa)` gives the chances
            of auditory first, simultaneous and visual first, before lapses. `p["exposed"]` is 1
            after an exposure, and otherwise 0.
        push: In a built-in model, how a decision bound moves outward after exposure.
        family: Groups models in a comparison; by default the name.
        steady: The person is the same in every session, as in the paper.
        per_session: In a descriptive model, `bias` or `widening` is free in each post-test, or
            `all` parameters are in each block.
        varying: The parameters that differ by condition, and when. See `by_condition`.
        history: What it follows from trial to trial. See `trial_by_trial`.
    """

    name: str
    update: Rule | Callable[..., Array] | None
    parameters: Sequence[Parameter]
    _: KW_ONLY
    noise: str = "specific"
    percept: Percept | None = None
    answers: Answers | None = None
    push: Push | None = None
    family: str = ""
    steady: bool = False
    per_session: str | None = None
    varying: Mapping[str, str] = field(default_factory=dict)
    history: History | None = None

    def __post_init__(self) -> None:
        forms = [form for form in table.NOISE_PARAMETERS if form != "gaussian" or self.descriptive]
        if self.noise not in forms:
            raise InputError(f"noise must be one of {', '.join(forms)}, not {self.noise!r}.")
        if not all(isinstance(parameter, Parameter) for parameter in self.parameters):
            raise InputError("parameters is a list of jaxrecal.Parameter(name, bounds).")
        if self.answers and (self.update or self.percept):
            raise InputError(f"{self.name} has answers=, so it takes no update rule or percept.")
        noise = () if self.answers else table.NOISE_PARAMETERS[self.noise]
        rows = {
            p.name: p for p in (table.BIAS, *noise, table.CRITERION, table.LAPSE, *self.parameters)
        }
        for parameter in (table.GUESS, *table.VARIATION_PARAMETERS):
            rows.setdefault(parameter.name, parameter)
        if self.update is not None and "learning_rate" not in rows:
            raise InputError(f"{self.name} needs a Parameter named learning_rate.")
        if self.answers and (taken := sorted(_RESERVED & rows.keys())):
            raise InputError(
                f"The name {taken[0]} is in use. Give {self.name}'s parameter another."
            )
        absent = VARIATION if self.steady or self.descriptive else ()
        object.__setattr__(self, "parameters", tuple(rows[k] for k in rows if k not in absent))
        object.__setattr__(self, "family", self.family or self.name)

    def __repr__(self) -> str:
        return f"Model({self.name!r}, free: {', '.join(self.names)})"

    @property
    def descriptive(self) -> bool:
        """Whether it measures what changed, with no account of why."""
        return bool(self.per_session) or not (self.update or self.answers or self.push)

    @property
    def needs_adapter(self) -> bool:
        """Whether what it predicts depends on the adapter SOA."""
        return bool(self.update or self.answers) or self.push not in (None, not_at_all)

    @property
    def names(self) -> tuple[str, ...]:
        """The free parameters, before the data add `guess` or split any by condition."""
        idle = {"guess"} | ({"sd_noise"} - self.reads["tests"] if self.answers else set())
        return tuple(p.name for p in self.parameters if p.fixed is None and p.name not in idle)

    @cached_property
    def fixed(self) -> dict[str, float]:
        """The fixed parameters' values."""
        return {p.name: p.fixed for p in self.parameters if p.fixed is not None}

    def parameter(self, label: str) -> Parameter:
        """The table's row for a name, or for a label such as `bias[attended]`."""
        name = name_of(label)
        for parameter in self.parameters:
            if parameter.name == name:
                return parameter
        known = ", ".join(parameter.name for parameter in self.parameters)
        raise InputError(f"{self.name} has no parameter {label!r}. It has {known}.")

    def prior_bounds(
        self, labels: Sequence[str], exposure_trials: float = USUAL_EXPOSURE
    ) -> np.ndarray:
        """The four prior bounds of each label, as rows, for exposures of this median length."""
        return np.array([self.parameter(k).prior(exposure_trials) for k in labels]).reshape(-1, 4)

    def with_priors(self, **bounds: Bounds) -> Self:
        """This model with other priors, each as four bounds. A fixed parameter becomes free."""
        return self._with(
            replace(self.parameter(name).with_prior(own), fixed=None)
            for name, own in bounds.items()
        )

    def fix(self, **values: float) -> Self:
        """This model with some parameters fixed."""
        return self._with(replace(self.parameter(name), fixed=x) for name, x in values.items())

    def wide(self) -> Self:
        """This model with the wide priors, which are the default but after `paper`."""
        return self._with(
            p.with_prior(WIDE[p.name])
            for p in self.parameters
            if WIDE.get(p.name, p.bounds) != p.bounds
        )

    def paper(self) -> Self:
        """The published set-up: a fixed person, and the authors' priors where you set none."""
        return self._steady._with(p.paper() for p in self._steady.parameters)

    def named(self, name: str) -> Self:
        """This model under another label, to compete with its original."""
        return replace(self, name=name)

    def by_condition(self, *names: str, during: str) -> Self:
        """A variant in which the named parameters differ by condition and the rest are shared.

        Args:
            names: The parameters.
            during: When the condition acts: in the `exposure`, the `tests`, or `both`. Wherever it
                does not, and in blocks with no condition, the parameter has one common value.
        """
        if during not in DURING:
            raise InputError(f"A condition acts during exposure, tests or both, not {during!r}.")
        for name in names:
            stages = [
                stage for stage, read in self.reads.items() if self.parameter(name).name in read
            ]
            if during != "both" and during not in stages:
                raise InputError(
                    f"{name} plays no part in the {during} of {self.name}, so a condition cannot "
                    f"act on it there. It acts during: {', '.join(stages)}."
                )
        label = self.name + "".join(f"+{name}@{during}" for name in names)
        return replace(self, name=label, varying={**self.varying, **dict.fromkeys(names, during)})

    def trial_by_trial(
        self, *, fast: bool = True, leak: bool = False, habits: bool = False
    ) -> Self:
        """A variant that follows the stimuli in their order. Its name gains the parts that it has.

        Args:
            fast: Every stimulus moves a fast state by the same rule, with `fast_rate` and
                `retention`. A rule of your own gets a `fast_rate` of up to 100 times its highest
                `learning_rate`, which `with_priors` changes.
            leak: The slow state learns from every stimulus, top-ups included, and loses the share
                `leak` on each. Otherwise it learns in exposures alone.
            habits: Answers depend on the `last_answer`, and the bias has a `drift`.
        """
        if self.descriptive or self.answers:
            raise InputError(
                f"{self.name} has no update rule and no bounds that stay, so it has no "
                "trial-by-trial form. For a description of the history, use describe --history."
            )
        rule, old = self.observer.rule, self.history or History(False, False, False)
        new = History(
            old.fast or (fast and bool(rule)),
            old.leak or (leak and bool(rule)),
            old.habits or habits,
        )
        if new == old:
            return self
        tables = {"fast": self._fast_rows(), "leak": [table.LEAK], "habits": table.HABIT_PARAMETERS}
        rows = [row for part in new.parts if part not in old.parts for row in tables[part]]
        if taken := {row.name for row in rows} & {own.name for own in self.parameters}:
            raise InputError(
                f"The name {min(taken)} is in use. Give {self.name}'s parameter another."
            )
        rows += [self.parameter("learning_rate").from_zero()] if rule else []
        name = self.name.replace(old.suffix, "") + new.suffix
        return replace(self, name=name, parameters=(*self.parameters, *rows), history=new)

    def _fast_rows(self) -> Iterable[Parameter]:
        rate, family = self.parameter("learning_rate"), FAMILIES.get(self.observer.rule)
        most = min(100 * rate.bounds[3], rate.domain[1])
        own = Parameter(
            "fast_rate", (0, most / 50, most / 3, most), unit=rate.unit, domain=(0, math.inf)
        )
        yield from (table.FAST_RATES[family] if family else own, table.RETENTION)
        if "p_common" in self.reads["exposure"]:
            yield table.FAST_P_COMMON

    def _with(self, rows: Iterable[Parameter]) -> Self:
        return replace(self, parameters=(*self.parameters, *rows))

    @cached_property
    def _steady(self) -> Self:
        varying = {name: when for name, when in self.varying.items() if name not in VARIATION}
        return replace(self, steady=True, varying=varying) if self._varies else self

    @property
    def _varies(self) -> bool:
        return not (self.steady or self.descriptive)

    def given(self, labels: Iterable[str]) -> Self:
        """The model that parameters with these labels describe: steady, if none is a variation."""
        named = any(name_of(label) in VARIATION for label in labels)
        return self if named or any(map(self.fixed.get, VARIATION)) else self._steady

    def log_prior(self, params: Mapping[str, Any]) -> Array:
        """The log prior density of the given parameters (scalars or a batch). Pure JAX."""
        return sum(self._each(prior.log_density, params).values(), jnp.zeros(()))

    def sample_prior(
        self, key: Array, size: int | None = None, *, names: Sequence[str] | None = None
    ) -> dict[str, Array]:
        """Exact draws from the prior, of `names` or by default `self.names`. Pure JAX."""
        names = self.names if names is None else names
        bounds = jnp.asarray(self.prior_bounds(names))
        draws = prior.sample(bounds, key, 1 if size is None else size)
        return dict(zip(names, draws[0] if size is None else draws.T, strict=True))

    def to_unbounded(self, params: Mapping[str, Any]) -> dict[str, Array]:
        """The logit of each parameter's place between its hard bounds. Pure JAX."""
        return self._each(prior.to_unbounded, params)

    def from_unbounded(self, unbounded: Mapping[str, Any]) -> dict[str, Array]:
        """The inverse of `to_unbounded`. Pure JAX."""
        return self._each(prior.from_unbounded, unbounded)

    def log_jacobian(self, unbounded: Mapping[str, Any]) -> Array:
        """What to add to `log_prior` for a density in unbounded space. Pure JAX."""
        return sum(self._each(prior.log_jacobian, unbounded).values(), jnp.zeros(()))

    def _each(
        self, f: Callable[[Any, Array], Array], values: Mapping[str, Any]
    ) -> dict[str, Array]:
        return {k: f(self.parameter(k).bounds, jnp.asarray(v, float)) for k, v in values.items()}

    @cached_property
    def observer(self) -> Observer:
        """What the kernels compile. Models that differ only in their tables share it."""
        rule = self.update if isinstance(self.update, Rule | None) else Rule(self.update)
        curve: Curve = Bounded(GAUSSIAN if self.noise == "gaussian" else EXPONENTIAL)
        if self.answers:
            others = ("lapse", "guess", *VARIATION)
            curve = Given(self.answers, tuple(k for k in self.sources if k not in others))
        varies = self._varies and any(self.fixed.get(name) != 0 for name in VARIATION)
        return Observer(curve, rule, self.percept, self.push, varies, self.history)

    @cached_property
    def sources(self) -> dict[str, str]:
        """For each name that the kernels read, the parameter that supplies it."""
        names = {p.name: p.name for p in self.parameters}
        if self.noise == "independent" and not self.answers:
            names["tau_a"] = names["tau_v"] = names.pop("tau")
        return names

    @cached_property
    def reads(self) -> dict[Stage, frozenset[str]]:
        """The parameters that each stage of the experiment depends on, found by tracing."""
        stages = names_read(self.name, self.observer, tuple(self.sources))
        tests, exposure = (frozenset(self.sources[name] for name in stage) for stage in stages)
        return {"exposure": exposure, "tests": tests}
