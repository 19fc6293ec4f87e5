"""The mean of a rule's update over the noise, overall and beyond a bound, from tables.

The update is written as a polynomial in the shift, whose coefficients are functions of one
variable: the measurement or, for a linear rule, the measurement less the shift. Only a rule that
reads the shift and is not linear is approximated by that, with a parabola. The noise has no memory,
so a function's means below and above each knot are two running averages of it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxrecal._observer.noise import Values
from jaxrecal._observer.rules import Rule

_CELLS = 192
_PARABOLA = 60.0  # It passes through the update at no shift, and at this many ms either way.
Table = Float[Array, "knot set batch"]


def _coefficients(rule: Rule, y: Array, p: Values) -> list[Array]:
    m = y + p["bias"]
    if rule.linear:
        return list(jax.jvp(lambda s: rule(m + s, s, p), (0 * m,), (1 + 0 * m,)))
    if not rule.reads_shift:
        return [rule(m, 0.0, p)]
    below, at, above = (rule(m, side * _PARABOLA + 0 * m, p) for side in (-1, 0, 1))
    return [at, (above - below) / (2 * _PARABOLA), (above - 2 * at + below) / (2 * _PARABOLA**2)]


def _in_cells(rule: Rule, p: Values, limit: Array) -> list[Float[Array, "cell set batch"]]:
    """The coefficients' means between the knots, and last that of the first one's square.

    A cell is split where the update may jump, so that the means move smoothly with the jump.
    """
    start = limit * np.linspace(-1, 1, _CELLS + 1, dtype=limit.dtype)[:-1, None, None]
    width, smooth = 2 * limit / _CELLS, rule.tabulate or rule.linear
    breaks = [] if smooth or rule.breaks is None else rule.breaks(p)
    cuts = [jnp.clip((point - p["bias"] - start) / width, 0, 1) for point in breaks]
    for i, j in combinations(range(len(cuts)), 2):
        cuts[i], cuts[j] = jnp.minimum(cuts[i], cuts[j]), jnp.maximum(cuts[i], cuts[j])
    edges: list[Any] = [0, *cuts, 1]
    pieces = []
    for left, right in pairwise(edges):
        terms = _coefficients(rule, start + width * (left + right) / 2, p)
        pieces.append([(right - left) * term for term in (*terms, terms[0] ** 2)])
    return [sum(own[1:], own[0]) for own in zip(*pieces, strict=True)]


def _running_mean(cells: Array, tau: Array) -> Table:
    """At each knot, of the cells before it. `tau` is in cells; before the first, a line goes on."""
    kept = jnp.exp(-1 / tau)

    def step(mean: Array, cell: Array) -> tuple[Array, Array]:
        return cell + kept * (mean - cell), mean

    first = cells[0] - (tau + 0.5) * (cells[1] - cells[0])
    last, means = jax.lax.scan(step, first, cells)
    return jnp.concatenate([means, last[None]])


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
    """A rule's tables for some sets of values. Measurements are given less the bias.

    Attributes:
        per_ms: Knots per ms.
        cells: See `_in_cells`.
        means: Each coefficient's mean around each knot.
        tails: Its means below the knots, followed by those above.
    """

    linear: bool
    per_ms: Array
    cells: list[Array]
    means: list[Table]
    tails: list[Table]
    slope: Table
    variance: Table

    @classmethod
    def of(cls, rule: Rule, values: Values, limit: Array) -> Self:
        """For values of (set, batch), out to `limit` ms."""
        return cls._smoothed(
            rule.linear, _CELLS / 2 / limit, _in_cells(rule, values, limit), values
        )

    def with_noise(self, sets: Array, noise: Values) -> Self:
        """A set for each of these, whose measurements have other taus than the rule assumes."""
        return self._smoothed(self.linear, self.per_ms, [x[:, sets] for x in self.cells], noise)

    @classmethod
    def _smoothed(cls, linear: bool, per_ms: Array, cells: list[Array], noise: Values) -> Self:
        late, early = (noise[name].reshape(cells[0].shape[1:]) for name in ("tau_a", "tau_v"))
        below = [_running_mean(x, early * per_ms) for x in cells]
        above = [_running_mean(x[::-1], late * per_ms)[::-1] for x in cells]
        over = 1 / (late + early)
        *means, square = ((late * b + early * a) * over for a, b in zip(below, above, strict=True))
        slope = (above[0] - below[0]) * over * (not linear) + sum(means[1:2])
        tails = [jnp.concatenate(pair) for pair in zip(below[:-1], above[:-1], strict=True)]
        return cls(
            linear, per_ms, cells, means, tails, slope, jnp.maximum(square - means[0] ** 2, 0)
        )

    def _reader(self, sets: Array, y: Array, above: Any = 0) -> Any:
        """A function that interpolates a table at `y`, or takes the knot below."""
        _, count, batch = self.slope.shape
        place = jnp.clip(y * self.per_ms + _CELLS / 2, 0, _CELLS - 0.001)
        knot = jnp.clip(place.astype(jnp.int32), 0, _CELLS - 1)
        index = ((knot + above * (_CELLS + 1)) * count + sets) * batch
        index += np.arange(batch, dtype=np.int32)

        def read(table: Table, *, roughly: bool = False) -> Array:
            a, b = (
                table.ravel().at[at].get(mode="promise_in_bounds", wrap_negative_indices=False)
                for at in (index, index + count * batch)
            )
            return a if roughly else a + (place - knot) * (b - a)

        return read

    def overall(self, sets: Array, soa: Array, shift: Array) -> Update:
        """The update after a stimulus."""
        read = self._reader(sets, soa + (0 * shift if self.linear else shift))
        mean = _polynomial([*map(read, self.means)], shift)
        return Update(mean, read(self.slope, roughly=True), read(self.variance, roughly=True))

    def at_bound(self, sets: Array, bound: Array) -> Any:
        """What `beyond` needs to know of a bound that stays in place."""
        if self.linear:
            return bound
        return [[*map(self._reader(sets, bound, side), self.tails)] for side in (0, 1)]

    def beyond(self, sets: Array, bound: Any, above: Array, shift: Array) -> Array:
        """The update's mean where the measurement is `above` the bound, or else below it."""
        if self.linear:
            read = self._reader(sets, bound - shift, above.astype(jnp.int32))
            return _polynomial([*map(read, self.tails)], shift)
        return _polynomial([jnp.where(above, b, a) for a, b in zip(*bound, strict=True)], shift)
