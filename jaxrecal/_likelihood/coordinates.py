"""A causal model's own coordinates.

`bias` becomes `bias - (lo + hi)/2` and `criterion` becomes `log((hi - lo)/2)`, where lo and hi are
the decision bounds. Where a bound lies on the flat part of the percept, the posterior is a thin
curved ridge in the parameters, which samplers miss without noticing. In these coordinates it is a
plain blob. `learning_rate` becomes its logit plus `log(p_common)`, which straightens the trade
between those two. In a trial-by-trial model each state's rate has the log size of its updates added
instead, since the trials measure that product well and its factors hardly at all.
"""

from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from _inference.prior import Prior, from_unbounded, log_jacobian, to_unbounded
from jaxrecal._likelihood.course import for_fast
from jaxrecal._likelihood.kernels import Assigned, Likelihood, Packed, assign
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.monte_carlo import Draws
from jaxrecal._observer.noise import Values
from jaxrecal._observer.observer import Observer
from jaxrecal._observer.percept import causal_percept
from jaxrecal._observer.responses import rising_root

_UNIT = 100.0  # ms per unit of a bound coordinate
_TYPICAL = 280 * np.array([NormalDist().inv_cdf((i + 0.5) / 48) for i in range(48)])  # ms


class _Places(NamedTuple):
    """The positions of the first test's bias and criterion, and of the slow and fast rate or -1."""

    positions: Int[Array, " 4"]
    rates: Float[Array, "2 4"]
    """The bounds of those rates' priors."""
    horizon: Float[Array, ""]
    """A decision bound beyond this is as good as infinite for these data."""


def _size(p: Values) -> Array:
    """The root mean square of the update over typical measurements, in units of a large one."""
    m = _TYPICAL.astype(p["tau_a"].dtype)[:, None]
    return jnp.sqrt(jnp.mean((causal_percept(m, p) - m) ** 2, axis=0, keepdims=True) + 1) / _UNIT


@partial(jax.jit, static_argnums=0)
def place(
    observer: Observer, packed: Packed, places: _Places, rows: Float[Array, "batch free"]
) -> tuple[Float[Array, "free batch"], Float[Array, " batch"], Assigned]:
    """Stage one, from these coordinates. It also gives the parameters and the log Jacobian."""
    test, exposure = (values.named() for values in packed.wiring.values(rows.T))
    p = {name: value[:1] for name, value in test.items()}

    def percept(m: Array) -> Array:
        # Continued steeply past the horizon, so that infinite bounds have coordinates too.
        return causal_percept(m, p) + m - jnp.clip(m, -places.horizon, places.horizon)

    half = _UNIT * jnp.exp(p["criterion"])
    sides = np.array([[-1], [1]], half.dtype) * half
    middle = rising_root(lambda c: percept(c + sides).sum(0, keepdims=True), -half, half)
    ends, slopes = jax.jvp(percept, (middle + sides,), (jnp.ones_like(sides),))
    stretch = jnp.log(_UNIT * half[0] * 2 / jnp.sum(1 / jnp.maximum(slopes, 1e-7), axis=0))
    replaced = [_UNIT * p["bias"] + middle, (ends[1:] - ends[:1]) / 2]
    rates = []
    if len(packed.exposures.set):
        first = {name: value[:1] for name, value in exposure.items()}
        slow = _size(first) if observer.history else jnp.maximum(first["p_common"], 0.01)
        rates.append(first["learning_rate"] - jnp.log(slow))
        rates += [p["fast_rate"] - jnp.log(_size(for_fast(first)))] if "fast_rate" in p else []
    for i, z in enumerate(rates):
        replaced.append(from_unbounded(places.rates[i], z))
        stretch += jnp.where(places.positions[2 + i] < 0, 0, log_jacobian(places.rates[i], z[0]))
    free, position = rows.T, np.arange(rows.shape[1])[:, None]
    for i, value in enumerate(replaced):
        free = jnp.where(position == places.positions[i], value, free)
    bounds = (middle - half, middle + half) if len(test["bias"]) == 1 else None
    return free, stretch, assign(observer, packed, free, bounds)


def _evaluate(
    likelihood: Likelihood, packed: Packed, places: _Places, rows: Array, draws: Draws | None
) -> tuple[Array, Array, Array]:
    free, stretch, values = place(likelihood.observer.in_tests, packed, places, rows)
    return free, stretch, likelihood(packed, values, draws)


@dataclass(frozen=True, eq=False)
class BoundCoordinates:
    """These coordinates for one problem. See `_inference.problem.Coordinates`."""

    replaces: list[int]
    arrays: _Places
    kernel = staticmethod(_evaluate)

    @classmethod
    def of(cls, model: Model, packed: Packed, prior: Prior) -> Self | None:
        """They exist if the percept is the causal one, and bias and criterion are both free."""
        if model.percept is not causal_percept:
            return None
        wiring = packed.wiring

        def position(indices: Any, name: str) -> int:
            own = indices[wiring.names.index(name)] if name in wiring.names else []
            return max(int(own[0]) - len(wiring.constants), -1) if len(own) else -1

        positions = [position(wiring.in_tests, name) for name in ("bias", "criterion")]
        if min(positions) < 0:
            return None
        positions.append(position(wiring.in_exposures, "learning_rate"))
        positions.append(position(wiring.in_tests, "fast_rate"))
        bias, *taus = (
            max(map(abs, p.bounds)) if p.fixed is None else abs(p.fixed)
            for p in (model.parameter(model.sources[k]) for k in ("bias", "tau_a", "tau_v"))
        )
        farthest = max(
            np.max(abs(cells.adapter_soa[..., None]) + abs(cells.soa), initial=0)
            for cells in packed.tests
        )
        horizon = farthest + 2 * bias + 15 * max(taus)
        arrays: Any = (
            np.array(positions, np.int32),
            prior.bounds[positions[2:]].astype(np.float32),
            np.array(horizon, np.float32),
        )
        return cls([i for i in positions if i >= 0], _Places(*arrays))

    def near(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Coordinates of points that are roughly these."""
        bias, criterion, *rate = x[:, self.replaces].T
        half = criterion * rng.uniform(1, 2, len(x))
        bounds = np.asarray(self.arrays.rates)[np.asarray(self.arrays.positions[2:]) >= 0]
        rates = [to_unbounded(*pair) + np.log(0.5) for pair in zip(bounds, rate, strict=True)]
        return np.column_stack([bias / _UNIT, np.log(half / _UNIT), *rates])
