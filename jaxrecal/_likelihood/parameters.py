"""The one table of parameters: names, units, domains and priors."""

import math
from dataclasses import KW_ONLY, dataclass, replace

from _multisensory.errors import InputError

Bounds = tuple[float, float, float, float]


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


def _time(name: str, bounds: Bounds, least: float = 0.01) -> Parameter:
    return Parameter(name, bounds, unit="ms", domain=(least, 10_000))


def _share(name: str, bounds: Bounds) -> Parameter:
    return Parameter(name, bounds, domain=(0, 1))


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
CAUSAL_PARAMETERS = (
    _share("p_common", (0.0001, 0.3, 0.7, 0.9999)),
    _share("learning_rate", (0.0001, 0.001, 0.002, 0.02)),
    _time("sigma_common", (10, 30, 70, 100)),
    _time("sigma_separate", (200, 250, 350, 500)),
)
CONTINGENT_PARAMETERS = (_time("learning_rate", (0.5, 1, 2, 3.5), least=0),)
CORRECTION_PARAMETERS = (_share("learning_rate", (0.00001, 0.0001, 0.0005, 0.001)),)

# The descriptive models' priors. The sigmas widen too, because the causal percept saturates near
# sigma^2/tau and could not otherwise reach a wide criterion.
WIDE: dict[str, Bounds] = {
    "bias": (-600, -100, 100, 600),
    **dict.fromkeys(("tau", "tau_a", "tau_v", "sigma"), (2, 20, 150, 600)),
    "criterion": (0, 30, 250, 800),
    "lapse": (0.0001, 0.01, 0.05, 0.4),
    "sigma_common": (10, 30, 100, 200),
    "sigma_separate": (200, 250, 700, 1500),
}
