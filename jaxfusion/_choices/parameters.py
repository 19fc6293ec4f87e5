"""The four parameters of a subject: their priors, and the scales on which those are flat."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from _inference.prior import Prior
from _multisensory.errors import InputError

NAMES = ("gain", "bias", "lapse", "leak")
RATES = (-10.0, 20.0)
"""The limits of `-log(1 - leak)`: the least for a whole trial, and the greatest for one step."""
GUESSERS_BIAS = (-10, -0.5, 0.5, 10)
"""Lapses pull an observer's choices towards a half. This prior does as much for the guesser."""


class Parameter(NamedTuple):
    """`prior` and `limits` are in the parameter's own units, and `to_scale` leaves them."""

    prior: Sequence[float]
    limits: Sequence[float]
    to_scale: Callable[[Any], Any] = np.asarray
    from_scale: Callable[[Any], Any] = np.asarray


def rate_of(scaled: Any, steps: Any) -> Any:
    """`-log(1 - leak)`. Its scale is linear for a memory longer than the trial, and then log."""
    return scaled.__array_namespace__().sinh(scaled) / steps


def parameter_table(steps: int, unit: float = 1.0) -> dict[str, Parameter]:
    """The parameters for trials of up to `steps` steps, whose evidence comes in this `unit`."""

    def leaks(*rates: float) -> list[float]:
        return (-np.expm1(-np.array(rates))).tolist()

    return {
        "gain": Parameter(np.array([0.03, 0.2, 20, 300]) / unit, (1e-20, 1e20), np.log, np.exp),
        "bias": Parameter((-15, -3, 3, 15), (-1000, 1000)),
        "lapse": Parameter((0, 1e-6, 0.2, 1), (0, 1)),
        "leak": Parameter(
            leaks(-5 / steps, -1 / steps, 1, 5),
            leaks(RATES[0] / steps, RATES[1]),
            lambda leak: np.arcsinh(-steps * np.log1p(-np.asarray(leak))),
            lambda scaled: -np.expm1(-rate_of(np.asarray(scaled), steps)),
        ),
    }


@dataclass(frozen=True)
class Parameters:
    """The table, with a user's priors in it, and the values that are held fixed."""

    table: dict[str, Parameter]
    fixed: dict[str, float]

    @classmethod
    def of(
        cls,
        table: dict[str, Parameter],
        priors: Mapping[str, Sequence[float]],
        fixed: Mapping[str, float],
    ) -> "Parameters":
        """Check a user's priors and fixed values."""
        for name in (*priors, *fixed):
            if name not in table:
                raise InputError(f"There is no parameter {name!r}. There are {', '.join(NAMES)}.")
        table = dict(table)
        for name, bounds in priors.items():
            values = [_inside(name, value, table[name]) for value in np.ravel(bounds).tolist()]
            if len(values) != 4 or not (np.diff(values) > 0).all():
                raise InputError(
                    f"The prior of {name} takes four rising numbers (lower, plausible lower, "
                    f"plausible upper and upper), not {bounds!r}."
                )
            table[name] = table[name]._replace(prior=values)
        return cls(table, {name: _inside(name, x, table[name]) for name, x in fixed.items()})

    @property
    def free(self) -> tuple[str, ...]:
        """The names of the parameters that are fitted."""
        return tuple(name for name in NAMES if name not in self.fixed)

    @property
    def prior(self) -> Prior:
        """Over the free parameters, each on its scale."""
        rows = [self.table[name].to_scale(self.table[name].prior) for name in self.free]
        return Prior(self.free, np.array(rows, float))

    def scaled(self, values: Mapping[str, float]) -> np.ndarray:
        """All four on their scales, with zero for any that `values` lacks."""
        return np.array(
            [self.table[name].to_scale(values[name]) if name in values else 0.0 for name in NAMES]
        )


def _inside(name: str, value: object, parameter: Parameter) -> float:
    least, greatest = parameter.limits
    # A leak of 1 has no place on its scale, and the limit is as good.
    if not isinstance(value, Real) or not least <= float(value) <= round(greatest, 6):
        raise InputError(
            f"{name} must be a number from {least:.4g} to {greatest:.4g}, not {value!r}."
        )
    return min(float(value), greatest)
