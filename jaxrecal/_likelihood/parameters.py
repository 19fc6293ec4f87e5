"""The one table of parameters: names, units, domains and priors."""

import math
from dataclasses import KW_ONLY, dataclass, field, replace

from _multisensory.errors import InputError

Bounds = tuple[float, float, float, float]
USUAL_EXPOSURE = 250


def name_of(label: object) -> str:
    """The parameter that a label such as `bias[attended]` is a value of."""
    return str(label).partition("[")[0]


def labelled(name: str, part: str) -> str:
    """The label of a parameter's own value in a condition, session or block."""
    return f"{name}[{part}]"


@dataclass(frozen=True)
class Parameter:
    """A parameter and its spline-trapezoid prior.

    Attributes:
        name: What rules, tables and options call it.
        bounds: Lower, plausible lower, plausible upper and upper. The prior is flat between the
            plausible bounds and falls smoothly to zero at the hard ones.
        unit: For tables and axes.
        domain: The values that have a meaning, ends included. A prior must lie inside.
        fixed: If given, the parameter has this value and is not fitted.
    """

    name: str
    bounds: Bounds
    _: KW_ONLY
    unit: str = ""
    domain: tuple[float, float] = (-math.inf, math.inf)
    fixed: float | None = None

    def __post_init__(self) -> None:
        if not str(self.name).isidentifier():
            raise InputError(f"A parameter's name is one word, such as decay_rate: {self.name!r}.")
        try:
            lower, low, high, upper = map(float, self.bounds)
            fixed = None if self.fixed is None else float(self.fixed)
        except (TypeError, ValueError):
            raise InputError(
                f"{self.name}: a prior is four numbers (lower, plausible lower, plausible upper, "
                f"upper) and a fixed value is one, not {self.fixed or self.bounds!r}."
            ) from None
        if not -math.inf < lower < low < high < upper < math.inf:
            raise InputError(f"The four bounds of {self.name} must rise: {self.bounds}.")
        object.__setattr__(self, "bounds", (lower, low, high, upper))
        object.__setattr__(self, "fixed", fixed)
        self.check(lower, upper)
        if fixed is not None:
            self.check(fixed, fixed)

    def prior(self, exposure_trials: float = USUAL_EXPOSURE) -> Bounds:
        """The bounds for a participant whose exposures are this long."""
        return self.bounds

    def paper(self) -> "Parameter":
        """With the authors' prior, unless the user chose another."""
        return self

    def typical(self, exposure_trials: float = USUAL_EXPOSURE) -> Bounds:
        """The bounds of the distribution that simulated people are drawn from."""
        return self.bounds

    def from_zero(self) -> "Parameter":
        """A default learning rate with a prior that reaches zero. Any other stays as it is."""
        return self

    def with_prior(self, bounds: Bounds) -> "Parameter":
        """With a prior that the user chose."""
        return Parameter(self.name, bounds, unit=self.unit, domain=self.domain, fixed=self.fixed)

    def check(self, least: float, greatest: float) -> None:
        """Refuse values that reach outside the domain."""
        low, high = self.domain
        for value in (least, greatest):
            if not (math.isfinite(value) and low <= value <= high):
                raise InputError(
                    f"{self.name} is {value:g}, but must be a number from {low:g} to {high:g} "
                    f"{self.unit}".rstrip()
                    + "."
                )


@dataclass(frozen=True)
class _Default(Parameter):
    """A built-in parameter whose default prior is wider than the authors', `published`.

    A learning rate has a `ceiling`, the highest rate at which its rule is stable. Its bounds are
    for the usual exposure, and scale inversely with the real one's length.
    """

    published: Bounds = field(kw_only=True)
    ceiling: float | None = field(default=None, kw_only=True)

    def _scaled(self, bounds: Bounds, exposure_trials: float) -> Bounds:
        if self.ceiling is None:
            return bounds
        scale, most = USUAL_EXPOSURE / exposure_trials, self.ceiling
        a, b, c, d = (x * scale for x in bounds)
        return min(a, most / 50), min(b, most / 10), min(c, most / 2), min(d, most)

    def prior(self, exposure_trials: float = USUAL_EXPOSURE) -> Bounds:
        return self._scaled(self.bounds, exposure_trials)

    def paper(self) -> Parameter:
        return self.with_prior(self.published)

    def typical(self, exposure_trials: float = USUAL_EXPOSURE) -> Bounds:
        return self._scaled(self.published, exposure_trials)

    def from_zero(self) -> Parameter:
        return replace(self, bounds=(0, self.published[1] / 10, *self.bounds[2:]))


class _Variation(Parameter):
    """A typical person's value is anywhere in the plausible range."""

    def typical(self, exposure_trials: float = USUAL_EXPOSURE) -> Bounds:
        _, low, high, _ = self.bounds
        return low, low, high, high


# The sigmas are wide too, because the causal percept saturates near sigma^2/tau and could not
# otherwise reach a wide criterion.
WIDE: dict[str, Bounds] = {
    "bias": (-600, -100, 100, 600),
    **dict.fromkeys(("tau", "tau_a", "tau_v", "sigma"), (2, 20, 150, 600)),
    "criterion": (0, 30, 250, 800),
    "lapse": (0.0001, 0.01, 0.05, 0.4),
    "sigma_common": (10, 30, 100, 200),
    "sigma_separate": (200, 250, 700, 1500),
}


def _row(name: str, bounds: Bounds, unit: str, domain: tuple[float, float]) -> Parameter:
    if name in WIDE:
        return _Default(name, WIDE[name], unit=unit, domain=domain, published=bounds)
    return Parameter(name, bounds, unit=unit, domain=domain)


def _time(name: str, bounds: Bounds, least: float = 0.01) -> Parameter:
    return _row(name, bounds, "ms", (least, 10_000))


def _share(name: str, bounds: Bounds) -> Parameter:
    return _row(name, bounds, "", (0, 1))


def _rate(bounds: Bounds, upper: float, ceiling: float = 1, unit: str = "") -> Parameter:
    wider, domain = (*bounds[:3], upper), (0, 10_000 if unit else 1)
    return _Default(
        "learning_rate", wider, unit=unit, domain=domain, published=bounds, ceiling=ceiling
    )


BIAS = _time("bias", (-100, -40, 40, 100), least=-10_000)
TAU = _time("tau", (10, 50, 70, 150))
CRITERION = _time("criterion", (1, 30, 80, 300), least=0)
LAPSE = _share("lapse", (0.0001, 0.01, 0.03, 0.06))
GUESS = _share("guess", (0, 0.3, 0.7, 1))
WIDENING = _time("widening", (0, 10, 100, 500), least=0)

NOISE_PARAMETERS = {
    "specific": (replace(TAU, name="tau_a"), replace(TAU, name="tau_v")),
    "independent": (TAU,),
    "gaussian": (replace(TAU, name="sigma"),),
}
VARIATION_PARAMETERS = (
    _Variation("sd_day", (0, 3, 20, 80), unit="ms", domain=(0, 10_000)),
    _Variation("sd_effect", (0, 5, 40, 120), unit="ms", domain=(0, 10_000)),
    _Variation("sd_window", (0, 0.05, 0.35, 1.2), domain=(0, 3)),
    _Variation("post_window", (-1, -0.25, 0.25, 1), domain=(-3, 3)),
    _Variation("sd_noise", (0, 0.05, 0.35, 1.2), domain=(0, 3)),
)
CAUSAL_PARAMETERS = (
    _share("p_common", (0.0001, 0.3, 0.7, 0.9999)),
    _rate((0.0001, 0.001, 0.002, 0.02), 0.05),
    _time("sigma_common", (10, 30, 70, 100)),
    _time("sigma_separate", (200, 250, 350, 500)),
)
CONTINGENT_PARAMETERS = (_rate((0.5, 1, 2, 3.5), 10, ceiling=400, unit="ms"),)
CORRECTION_PARAMETERS = (_rate((0.00001, 0.0001, 0.0005, 0.001), 0.005),)
FAST_RATES = {
    "causal": _share("fast_rate", (0, 0.02, 0.3, 1)),
    "contingent": _time("fast_rate", (0, 10, 180, 400), least=0),
    "correction": _share("fast_rate", (0, 0.005, 0.08, 0.3)),
}
RETENTION = _share("retention", (0, 0.1, 0.8, 0.98))
FAST_P_COMMON = _share("fast_p_common", (0.0001, 0.3, 0.99, 0.9999))
# A faster leak levels off within the exposure. The tests then show only rate / leak, and that long
# ridge outweighs the truth: the rate comes out many times too high.
LEAK = _share("leak", (0, 0.00001, 0.0008, 0.002))
HABIT_PARAMETERS = (
    _Variation("last_answer", (-200, -40, 40, 200), unit="ms", domain=(-10_000, 10_000)),
    _Variation("drift", (0, 0.1, 6, 40), unit="ms", domain=(0, 10_000)),
    Parameter("drift_retention", (0, 0.5, 0.98, 1), domain=(0, 1), fixed=0.9),
)
WIDENING_PARAMETERS = (
    _time("widening", (0, 10, 150, 500), least=0),
    _time("reach", (50, 150, 600, 1500)),
)
POPULATION_PARAMETERS = (
    _time("criterion", (1, 30, 200, 350), least=0),
    Parameter("spikes", (1.5, 4, 25, 60), domain=(0.01, 10_000)),
    _time("width", (100, 150, 350, 600)),
    _share("depth", (0, 0.1, 0.7, 1)),
    _time("reach", (20, 80, 400, 800)),
    _time("span", (300, 500, 1200, 2000)),
)
