"""A model: an update rule, a form of noise, and a table of parameters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from _multisensory.errors import InputError
from jaxrecal._likelihood import prior
from jaxrecal._likelihood.parameters import (
    BIAS,
    CRITERION,
    GUESS,
    LAPSE,
    NOISE_PARAMETERS,
    WIDE,
    Bounds,
    Parameter,
)
from jaxrecal._observer.noise import EXPONENTIAL, GAUSSIAN
from jaxrecal._observer.responses import Observer, Percept
from jaxrecal._observer.rules import Rule

Stage = Literal["exposure", "tests"]
DURING = ("exposure", "tests", "both")


@dataclass(frozen=True, eq=False)
class Model:
    """A model of one participant's answers before and after exposure.

    Attributes:
        name: Its label in tables and figures.
        update: A function or `Rule` such that each exposure trial does `shift += learning_rate *
            update`. `None` makes a descriptive model.
        parameters: The rule's parameters, `learning_rate` among them. `bias`, the noise's,
            `criterion`, `lapse` and `guess` are added with the paper's priors, unless given here.
            `guess` is fitted only where there are order trials.
        noise: `specific` (`tau_a`, `tau_v`), `independent` (one `tau`, which rules read as both),
            or in a descriptive model `gaussian` (`sigma`).
        percept: `percept(measurement, p)`, rising, is compared with the criterion in place of the
            measurement.
        family: Groups models in `select_models`; by default the name.
        per_session: In a descriptive model, `bias` or `widening`: free in each post-test.
        varying: The parameters that differ by condition, and when. See `by_condition`.
    """

    name: str
    update: Rule | Callable[..., Array] | None
    parameters: Sequence[Parameter]
    _: KW_ONLY
    noise: str = "specific"
    percept: Percept | None = None
    family: str = ""
    per_session: str | None = None
    varying: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        forms = [form for form in NOISE_PARAMETERS if form != "gaussian" or self.update is None]
        if self.noise not in forms:
            raise InputError(f"noise must be one of {', '.join(forms)}, not {self.noise!r}.")
        if not all(isinstance(parameter, Parameter) for parameter in self.parameters):
            raise InputError("parameters is a list of jaxrecal.Parameter(name, bounds).")
        shared = (BIAS, *NOISE_PARAMETERS[self.noise], CRITERION, LAPSE)
        table = {parameter.name: parameter for parameter in (*shared, *self.parameters)}
        table.setdefault("guess", GUESS)
        if self.update is not None and "learning_rate" not in table:
            raise InputError(f"{self.name} needs a Parameter named learning_rate.")
        object.__setattr__(self, "parameters", tuple(table.values()))
        object.__setattr__(self, "family", self.family or self.name)

    def __repr__(self) -> str:
        return f"Model({self.name!r}, free: {', '.join(self.names)})"

    @property
    def names(self) -> tuple[str, ...]:
        """The free parameters, before the data add `guess` or split any by condition."""
        return tuple(p.name for p in self.parameters if p.fixed is None and p.name != "guess")

    def parameter(self, label: str) -> Parameter:
        """The table's row for a name, or for a label such as `bias[attended]`."""
        for parameter in self.parameters:
            if parameter.name == str(label).partition("[")[0]:
                return parameter
        known = ", ".join(parameter.name for parameter in self.parameters)
        raise InputError(f"{self.name} has no parameter {label!r}. It has {known}.")

    def prior_bounds(self, labels: Sequence[str]) -> np.ndarray:
        """The four prior bounds of each label, as rows."""
        return np.array([self.parameter(label).bounds for label in labels]).reshape(-1, 4)

    def with_priors(self, **bounds: Bounds) -> Self:
        """This model with other priors, each as four bounds. A fixed parameter becomes free."""
        return self._edited({name: {"bounds": b, "fixed": None} for name, b in bounds.items()})

    def fix(self, **values: float) -> Self:
        """This model with some parameters fixed."""
        return self._edited({name: {"fixed": value} for name, value in values.items()})

    def wide(self) -> Self:
        """This model with priors for children, older adults and patients."""
        return self._edited(
            {p.name: {"bounds": WIDE[p.name]} for p in self.parameters if p.name in WIDE}
        )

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

    def _edited(self, edits: Mapping[str, Mapping[str, Any]]) -> Self:
        rows = [replace(self.parameter(name), **edit) for name, edit in edits.items()]
        return replace(self, parameters=(*self.parameters, *rows))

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
        noise = GAUSSIAN if self.noise == "gaussian" else EXPONENTIAL
        return Observer(noise, rule, self.percept, self.per_session == "widening")

    @cached_property
    def sources(self) -> dict[str, str]:
        """For each name that the kernels read, the parameter that supplies it."""
        names = {p.name: p.name for p in self.parameters}
        if self.noise == "independent":
            names["tau_a"] = names["tau_v"] = names.pop("tau")
        return names

    @cached_property
    def reads(self) -> dict[Stage, frozenset[str]]:
        """The parameters that each stage of the experiment depends on, found by tracing."""
        observer = self.observer
        tests = {"bias", "criterion", "lapse", "guess", *observer.noise.names}
        tests |= {self.per_session} if self.per_session else set()
        exposure: set[str] = set()
        if observer.percept is not None:
            tests |= self._trace(observer.percept)
        if (rule := observer.rule) is not None:
            exposure = {"bias", "learning_rate", *observer.noise.names}
            exposure |= self._trace(lambda m, p: rule(m, m[0], p))
        if unused := set(self.sources) - tests - exposure:
            raise InputError(f"Nothing in {self.name} reads {', '.join(sorted(unused))}.")
        supplied = partial(map, self.sources.__getitem__)
        return {"exposure": frozenset(supplied(exposure)), "tests": frozenset(supplied(tests))}

    def _trace(self, function: Callable[[Array, Any], Array]) -> set[str]:
        seen: set[str] = set()
        try:
            jax.eval_shape(
                lambda m: function(m, _Watched(dict.fromkeys(self.sources, m[0]), seen)),
                jax.ShapeDtypeStruct((2,), np.float32),
            )
        except KeyError as error:
            known = ", ".join(self.sources)
            raise InputError(f"{self.name} reads {error}, but has only {known}.") from error
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(
                f"The rule of {self.name} must be update(measurement, p) or update(measurement, "
                "shift, p), written with jax.numpy (jnp.where in place of if). It raised: "
                + str(error).partition("\n")[0]
            ) from error
        return seen


@dataclass
class _Watched(Mapping[str, Array]):
    """Parameter values that note which of them are read."""

    content: dict[str, Array]
    seen: set[str]

    def __getitem__(self, name: str) -> Array:
        value = self.content[name]
        self.seen.add(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self.content)

    def __len__(self) -> int:
        return len(self.content)
