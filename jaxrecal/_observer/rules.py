"""Update rules. On each exposure trial, `shift += learning_rate * update`."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import jax.numpy as jnp
from jax import Array

from jaxrecal._observer.noise import Values, noise_density
from jaxrecal._observer.percept import causal_percept, common_cause_probability, percept_kinks


def _typical_scales(_: Values) -> tuple[float, float]:
    return 50.0, 50.0


@dataclass(frozen=True)
class Rule:
    """An update function, with optional hints that make the engines faster or more exact.

    Attributes:
        update: `update(measurement, p)` or `update(measurement, shift, p)`, elementwise in
            `jax.numpy`, where `p` maps parameter names to values. The first form is faster.
        breaks: `breaks(p)` lists the measurements at which the update jumps or has a kink.
        scales: `scales(p)` gives the distances, in ms, over which the update changes shape below
            and above zero. Beyond 36 of them it is taken to be a quadratic.
        panels: Quadrature panels on each side of zero; fewer are faster.
        linear: The update is linear in the shift while `measurement - shift` is held fixed.
        tabulate: `monte-carlo` may look the update up in a table. For a costly, continuous
            function of the measurement alone, which never drives the measurement outward.
    """

    update: Callable[..., Array]
    _: KW_ONLY
    breaks: Callable[[Values], Sequence[Array]] | None = None
    scales: Callable[[Values], tuple[Array | float, Array | float]] = _typical_scales
    panels: int = 40
    linear: bool = False
    tabulate: bool = False

    @cached_property
    def reads_shift(self) -> bool:
        """Whether the update takes the shift as well as the measurement."""
        arguments = inspect.signature(self.update).parameters.values()
        return sum(argument.default is argument.empty for argument in arguments) == 3

    def __call__(self, measurement: Array, shift: Array | float, p: Values) -> Array:
        arguments = (measurement, shift, p) if self.reads_shift else (measurement, p)
        return jnp.broadcast_to(self.update(*arguments), measurement.shape)


def _causal(m: Array, p: Values) -> Array:
    return causal_percept(m, p) - m


def _causal_update(m: Array, shift: Array, p: Values) -> Array:
    return -m * common_cause_probability(m - p["bias"] - shift, p)


def _contingent(m: Array, shift: Array, p: Values) -> Array:
    return -m * noise_density(m - p["bias"] - shift, p)


def _contingent_mirrored(m: Array, shift: Array, p: Values) -> Array:
    return -m * noise_density(-(m - p["bias"] - shift), p)


def _correction(m: Array, p: Values) -> Array:
    return jnp.where(jnp.abs(m) > p["criterion"], -m, 0)


def _taus(p: Values) -> tuple[Array, Array]:
    return p["tau_v"], p["tau_a"]


def _mirrored_taus(p: Values) -> tuple[Array, Array]:
    return p["tau_a"], p["tau_v"]


def _criteria(p: Values) -> list[Array]:
    return [-p["criterion"], p["criterion"]]


# Named functions, not lambdas: a rule that a worker unpickles must equal the one it has compiled.
CAUSAL = Rule(_causal, breaks=percept_kinks, scales=_taus, panels=16, tabulate=True)
CAUSAL_UPDATE = Rule(_causal_update, scales=_taus, panels=20, linear=True)
CONTINGENT = Rule(_contingent, scales=_taus, panels=20, linear=True)
CONTINGENT_MIRRORED = Rule(_contingent_mirrored, scales=_mirrored_taus, panels=32, linear=True)
# The update and its square are quadratic between the jumps, so one panel is exact.
CORRECTION = Rule(_correction, breaks=_criteria, panels=1)
FAMILIES: dict[Rule | None, str] = {
    **dict.fromkeys((CAUSAL, CAUSAL_UPDATE), "causal"),
    **dict.fromkeys((CONTINGENT, CONTINGENT_MIRRORED), "contingent"),
    CORRECTION: "correction",
}
