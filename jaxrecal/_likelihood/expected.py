"""The mean of a rule's update over the noise, overall and beyond a bound, from tables.

The update is written as a polynomial in the shift, whose coefficients are functions of one
variable: the measurement or, for a linear rule, the measurement less bias and shift. Only a rule
that reads the shift and is not linear is approximated by that, with a parabola.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from jaxrecal._likelihood.packed import of_sets
from jaxrecal._likelihood.quadrature import Table, panel_edges, reach, smoothed, tabulate
from jaxrecal._observer.noise import Values
from jaxrecal._observer.rules import Rule

_KNOTS = 192
_PARABOLA = 60.0  # It passes through the update at no shift, and at this many ms either way.


def coefficients(rule: Rule, y: Array, p: Values) -> list[Array]:
    """The update's coefficients in the shift. `y` is less the bias only if the rule is linear."""
    if rule.linear:
        return list(jax.jvp(lambda s: rule(y + p["bias"] + s, s, p), (0 * y,), (1 + 0 * y,)))
    if not rule.reads_shift:
        return [rule(y, 0.0, p)]
    below, at, above = (rule(y, side * _PARABOLA + 0 * y, p) for side in (-1, 0, 1))
    return [at, (above - below) / (2 * _PARABOLA), (above - 2 * at + below) / (2 * _PARABOLA**2)]


def _polynomial(terms: Sequence[Array], shift: Array) -> Array:
    total = terms[-1]
    for term in terms[-2::-1]:
        total = total * shift + term
    return total


class Update(NamedTuple):
    """An update's mean, and roughly that mean's slope in the shift and the update's variance."""

    mean: Array
    slope: Array
    variance: Array


@dataclass(frozen=True)
class Expected:
    """A rule at each exposure set's values. Measurements are given less that set's bias."""

    rule: Rule
    values: dict[str, Float[Array, "set batch"]]
    limit: Float[Array, ""]

    @cached_property
    def _panels(self) -> Table:
        rule, p = self.rule, self.values

        def functions(y: Array) -> list[Array]:
            return [*(terms := coefficients(rule, y, p)), terms[0] ** 2]

        breaks = list(rule.breaks(p)) if rule.breaks and not rule.linear else []
        return tabulate(functions, panel_edges(rule, reach(self.limit, p), breaks, p), p)

    def _exactly(self, sets: Int[Array, " point"], y: Array) -> tuple[Array, Array, Array, Array]:
        """Each function's mean around `y`, below it and above it, and the first one's slope.

        They are (function, point, batch). The noise has no memory, which gives the tails' means.
        """
        p = of_sets(self.values, sets)
        mean, slope, _ = smoothed(self._panels, sets, y + p["bias"] * (not self.rule.linear), p)
        return mean, mean - p["tau_a"] * slope, mean + p["tau_v"] * slope, slope[0]

    @cached_property
    def _knots(self) -> Float[Array, "row point batch"]:
        """On a grid: the update's slope and variance at no shift, then the coefficients' means.

        A linear rule's means below and above each knot follow.
        """
        count, linear = len(self.values["bias"]), self.rule.linear
        grid = np.tile(np.linspace(-1, 1, _KNOTS, dtype=self.limit.dtype), count)[:, None]
        sets: Any = np.repeat(np.arange(count, dtype=np.int32), _KNOTS)
        mean, below, above, slope = self._exactly(sets, self.limit * grid)
        slope = slope * (not linear) + (mean[1] if len(mean) > 2 else 0)
        spread = jnp.stack([slope, jnp.maximum(mean[-1] - mean[0] ** 2, 0)])
        return jnp.concatenate([spread, *(x[:-1] for x in (mean, below, above)[: 1 + 2 * linear])])

    @cached_property
    def _per_ms(self) -> Array:
        return (_KNOTS - 1) / 2 / self.limit

    def prepared(self) -> "Expected":
        """With its tables made, which must happen outside a scan."""
        assert self._knots.size * self._per_ms.size
        return self

    def _lookup(self, sets: Array, y: Array, shift: Array, kind: Any = 0) -> Update:
        """The mean is interpolated. The others are those of the knot below."""
        (_, points, batch), terms = self._knots.shape, self._panels.above.shape[1] - 1
        place = jnp.clip(y * self._per_ms + (_KNOTS - 1) / 2, 0, _KNOTS - 1.001)
        knot = jnp.clip(place.astype(jnp.int32), 0, _KNOTS - 2)
        first = (knot + sets * _KNOTS + kind * terms * points) * batch
        first += np.arange(batch, dtype=np.int32)

        def at(row: int, step: int = 0) -> Array:
            index = self._knots.ravel().at[first + (row * points + step) * batch]
            return index.get(mode="promise_in_bounds", wrap_negative_indices=False)

        ends = [(at(row), at(row, 1)) for row in range(2, 2 + terms)]
        mean = _polynomial([a + (place - knot) * (b - a) for a, b in ends], shift)
        return Update(mean, at(0), at(1))

    def overall(self, sets: Array, soa: Array, shift: Array) -> Update:
        """The update after a stimulus."""
        return self._lookup(sets, soa + (0 * shift if self.rule.linear else shift), shift)

    def at_bound(
        self, sets: Int[Array, "member lane"], bound: Float[Array, "member lane batch"]
    ) -> Any:
        """What `beyond` needs to know of a bound that stays in place."""
        if self.rule.linear:
            return bound
        sides = self._exactly(sets.ravel(), bound.reshape(sets.size, -1))[1:3]
        return [list(side[:-1].reshape(-1, *bound.shape)) for side in sides]

    def beyond(self, sets: Array, bound: Any, above: Array, shift: Array) -> Array:
        """The update's mean where the measurement is `above` the bound, or else below it."""
        if self.rule.linear:
            return self._lookup(sets, bound - shift, shift, 1 + above.astype(jnp.int32)).mean
        return _polynomial([jnp.where(above, b, a) for a, b in zip(*bound, strict=True)], shift)
