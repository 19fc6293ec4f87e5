"""The four fitters behind one checked choice."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from _inference.calls import Steps
from _inference.estimate import Estimate
from _inference.point import fit_by_bads, fit_by_optax, require_bads
from _inference.problem import Problem
from _inference.sampling import fit_by_sampling
from _inference.vbmc import fit_by_vbmc
from _multisensory.errors import InputError

_METHODS: dict[str, tuple[Callable[..., Steps[Estimate]], str]] = {
    "sampling": (fit_by_sampling, "estimate"),
    "vbmc": (fit_by_vbmc, "elbo"),
    "optax": (fit_by_optax, "bic"),
    "bads": (fit_by_bads, "bic"),
}
_RANGES = {"starts": (1, 1000), "restarts": (0, 100), "target_se": (0.002, 1.0)}


@dataclass(frozen=True)
class Fitter:
    """A method with its options. Calling it on a problem gives the steps of a fit."""

    method: str = "sampling"
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.method not in _METHODS:
            raise InputError(
                f"Unknown method {self.method!r}. The methods are {', '.join(_METHODS)}."
            )
        arguments = inspect.signature(_METHODS[self.method][0]).parameters.values()
        known = [a.name for a in arguments if a.kind is a.KEYWORD_ONLY]
        for name, value in self.options.items():
            if name not in known:
                raise InputError(
                    f"{self.method} has no option {name!r}. It has {', '.join(known)}."
                )
            if name in _RANGES:
                low, high = _RANGES[name]
                whole = isinstance(low, int)
                number: Any = value if isinstance(value, Real) else np.nan
                if not low <= number <= high or (whole and number % 1):
                    kind = "a whole number" if whole else "a number"
                    raise InputError(
                        f"{name} takes {kind} from {low:g} to {high:g}, not {value!r}."
                    )
        if self.method == "bads":
            require_bads()

    @property
    def evidence_kind(self) -> str:
        """`estimate`, `elbo` (a lower bound) or `bic` (the approximation `-BIC/2`)."""
        return _METHODS[self.method][1]

    @property
    def on_host(self) -> bool:
        """Whether nearly all its work is its own, between single evaluations."""
        return self.method in ("vbmc", "bads")

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Steps[Estimate]:
        return _METHODS[self.method][0](problem, rng, **self.options)
