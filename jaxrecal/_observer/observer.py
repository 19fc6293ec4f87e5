"""An observer: the parts of a model that are compiled."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
from jax import Array

from jaxrecal._observer.history import History
from jaxrecal._observer.noise import Values
from jaxrecal._observer.responses import Bounded, Curve, Percept, rising_root
from jaxrecal._observer.rules import Rule
from jaxrecal._observer.variation import VARIATION
from jaxrecal._observer.widening import Push

_FARTHEST_EFFECT = 500.0


@dataclass(frozen=True)
class Observer:
    """Everything about a model but its parameters' values and priors.

    Attributes:
        curve: From an SOA to the three answers.
        rule: The update on each exposure trial, if the model has a shift.
        percept: What is compared with the criterion, if not the measurement itself.
        push: How a bound moves outward after exposure, if it does.
        varies: Whether the person varies between sessions and blocks.
        history: What each stimulus leaves for the next, in a trial-by-trial model.
    """

    curve: Curve
    rule: Rule | None
    percept: Percept | None
    push: Push | None
    varies: bool
    history: History | None = None

    @property
    def in_tests(self) -> "Observer":
        """Without the rule, so that models that answer alike share what is compiled for that."""
        return replace(self, rule=None)

    @property
    def names(self) -> tuple[str, ...]:
        """The values that a test block needs."""
        own = self.history.names if self.history else ()
        return (*self.curve.names, "lapse", "guess", *VARIATION * self.varies, *own)

    def pushed(self, p: Values) -> Array:
        """The move of a bound after `p["adapter_soa"]`."""
        if self.push is None or not isinstance(self.curve, Bounded):
            return jnp.zeros_like(p["bias"])
        return self.push(p["adapter_soa"] + p["bias"] + self.curve.noise.mean(p), p)

    def effect(self, p: Values) -> Array:
        """What exposure does to the SOA that seems simultaneous, other than through a shift.

        For a curve that is given, that is the SOA at which the two orders are equally likely
        when the criterion is zero.
        """
        if isinstance(self.curve, Bounded):
            return self.pushed(p) / 2
        exposed = jnp.stack([0 * p["exposed"], p["exposed"]])
        at = {**p, "exposed": exposed, "criterion": 0 * p["criterion"]}

        def excess(soa: Array) -> Array:
            below, _, above = self.curve(soa, at)
            return above - below

        centre = -p["bias"] + 0 * exposed
        before, after = rising_root(excess, centre - _FARTHEST_EFFECT, centre + _FARTHEST_EFFECT)
        return after - before
