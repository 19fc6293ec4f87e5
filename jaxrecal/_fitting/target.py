"""The posterior density in unbounded coordinates, for batches, in float32.

Coordinates are logits, except that a causal model may use *bound coordinates*: `bias` becomes
`bias - (lo + hi)/2` and `criterion` becomes `log((hi - lo)/2)`, where lo and hi are the decision
bounds. Where a bound lies on the flat part of the percept, the posterior is a thin curved ridge
in the parameters, which samplers miss without noticing. In bound coordinates it is a plain blob.
`learning_rate` becomes `log(learning_rate * p_common)` with them, which straightens the trade
between those two.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from _multisensory.lanes import Call
from jaxrecal._likelihood import prior
from jaxrecal._likelihood.batches import in_shared_calls, piece_for
from jaxrecal._likelihood.evaluate import widen
from jaxrecal._likelihood.kernels import Assigned, Packed, Wiring, assign, relative_log_likelihood
from jaxrecal._likelihood.layout import Layout
from jaxrecal._likelihood.monte_carlo import Draws
from jaxrecal._likelihood.packed import as_precision
from jaxrecal._observer.percept import causal_percept
from jaxrecal._observer.responses import Observer, rising_root

_UNIT = 100.0  # ms per unit of a bound coordinate
_RATE = 0.001  # the product of learning_rate and p_common at coordinate zero
_UNUSED = (-2.0, -1.0, 1.0, 2.0)


class _Space(NamedTuple):
    bounds: Float[Array, "4 free"]
    used: Float[Array, " free"]
    horizon: Float[Array, ""]
    """A decision bound beyond this is as good as infinite for these data."""


class Evaluated(NamedTuple):
    """A batch of points: log posterior density in the coordinates, log likelihood, parameters."""

    log_density: Float[np.ndarray, " point"]
    log_likelihood: Float[np.ndarray, " point"]
    parameters: Float[np.ndarray, "point parameter"]


def _first_sets(wiring: Wiring) -> tuple[dict[str, Array], dict[str, Array]]:
    """The places of the first test's and first exposure's values, which define the coordinates."""
    return wiring.by_name(wiring.in_tests[:, 0]), wiring.by_name(wiring.in_exposures[:, :1].ravel())


def _place(
    observer: Observer, by_bounds: bool, wiring: Wiring, space: _Space, z: Array
) -> tuple[Array, Array, Assigned]:
    free, stretch = prior.from_unbounded(space.bounds, z), prior.log_jacobian(space.bounds, z)
    bounds = None
    if by_bounds:
        place = jnp.arange(len(z))
        pool = jnp.concatenate([free, wiring.constants])
        first, exposed = _first_sets(wiring)
        p = {name: pool[index] for name, index in first.items()}
        bias, criterion = first["bias"], first["criterion"]

        def percept(m: Array) -> Array:
            # Continued steeply past the horizon, so that infinite bounds have coordinates too.
            return causal_percept(m, p) + m - jnp.clip(m, -space.horizon, space.horizon)

        half = _UNIT * jnp.exp(z[criterion])
        sides = jnp.array([-1, 1], z.dtype) * half
        middle = rising_root(lambda centre: percept(centre + sides).sum(), -half, half)
        ends, slopes = jax.jvp(percept, (middle + sides,), (jnp.ones_like(sides),))
        free = jnp.where(place == bias, _UNIT * z + middle, free)
        free = jnp.where(place == criterion, (ends[1] - ends[0]) / 2, free)
        jacobian = _UNIT * half * 2 / jnp.sum(1 / jnp.maximum(slopes, 1e-7))
        stretch = jnp.where(place == bias, jnp.log(jacobian), stretch * (place != criterion))
        if exposed:
            index = exposed["learning_rate"]
            rate = _RATE * jnp.exp(z) / jnp.maximum(pool[exposed["p_common"]], 0.01)
            free = jnp.where(place == index, rate, free)
            stretch = jnp.where(place == index, jnp.log(rate), stretch)
        if wiring.in_tests.shape[1] == 1:
            bounds = (middle + sides[:1], middle + sides[1:])
    log_prior = jnp.sum(
        jnp.where(space.used > 0, prior.log_density(space.bounds, free) + stretch, 0)
    )
    return free, log_prior, assign(observer, wiring, free, bounds)


@partial(jax.jit, static_argnums=(0, 1))
def _batch_place(
    observer: Observer, by_bounds: bool, wiring: Wiring, space: _Space, z: Array
) -> tuple[Array, Array, Assigned]:
    return jax.vmap(partial(_place, observer, by_bounds, wiring, space), out_axes=(0, 0, -1))(z)


def _evaluate(
    observer: Observer,
    by_bounds: bool,
    packed: Packed,
    space: _Space,
    z: Array,
    draws: Draws | None,
) -> tuple[Array, Array, Array]:
    """The parameters, the log prior in the coordinates, and the relative log likelihood."""
    free, log_prior, values = _batch_place(observer.in_tests, by_bounds, packed.wiring, space, z)
    return free, log_prior, relative_log_likelihood(observer, packed, values, draws)


def has_bound_coordinates(layout: Layout) -> bool:
    """Whether this is a causal model whose bias and criterion are both free."""
    first = layout.test_sources[0]
    free = isinstance(first["bias"], str) and isinstance(first["criterion"], str)
    return free and layout.model.percept is causal_percept


@dataclass
class Target:
    """A layout's posterior. `runs` names the engine, and `evaluations` counts the points asked."""

    layout: Layout
    runs: int | None = None
    by_bounds: bool = False
    evaluations: int = 0

    def __post_init__(self) -> None:
        laid, model = self.layout, self.layout.model
        self.size, self.piece = len(laid.names), piece_for(laid, self.runs)
        self.bounds = model.prior_bounds(laid.names)
        rows = np.vstack([self.bounds, np.tile(_UNUSED, (laid.width - self.size, 1))])
        soas = [abs(np.nan_to_num(b.adapter_soa)) + abs(b.soa).max() for b in laid.data.blocks]
        largest = [
            max(map(abs, p.bounds)) if p.fixed is None else abs(p.fixed)
            for p in (
                model.parameter(model.sources[k]) for k in ("bias", *model.observer.noise.names)
            )
        ]
        horizon = max(soas) + 2 * largest[0] + 15 * max(largest[1:])
        arrays: Any = (rows.T, 1.0 * (np.arange(laid.width) < self.size), np.array(horizon))
        self._space = as_precision(_Space(*arrays), np.float32)

    def scatter(self, rng: np.random.Generator, count: int) -> Float[np.ndarray, "count parameter"]:
        """Points spread over the prior's bulk, to start from."""
        x = self.layout.scatter(rng, count)
        z = np.log((x - self.bounds[:, 0]) / (self.bounds[:, 3] - x))
        if self.by_bounds:
            first, exposed = _first_sets(self.layout.packed.wiring)
            bias, criterion = first["bias"], first["criterion"]
            z[:, bias] = x[:, bias] / _UNIT
            z[:, criterion] = np.log(x[:, criterion] * rng.uniform(1, 2, count) / _UNIT)
            if exposed and (rate := exposed["learning_rate"]) < self.size:
                z[:, rate] = np.log(x[:, rate] * 0.5 / _RATE)
        return z

    def __call__(self, z: np.ndarray, *, fresh: np.random.Generator | None = None) -> Evaluated:
        """Evaluate rows of coordinates. `monte-carlo` sees one fixed surface unless `fresh`."""
        laid, observer = self.layout, self.layout.model.observer
        packed = laid.arrays(np.float32)
        seeds = (
            np.zeros(len(z))
            if fresh is None or not self.runs
            else fresh.integers(2**24, size=len(z))
        )

        def call(rows: np.ndarray) -> Call:
            draws = laid.draws(self.runs, int(rows[0, -1]))
            arrays = (packed, self._space, rows[:, :-1], draws)
            return Call(_evaluate, (observer, self.by_bounds), arrays)

        self.evaluations += len(z)
        rows = np.column_stack([widen(laid, z, np.float32), seeds.astype(np.float32)])
        with jax.enable_x64(False):
            free, log_prior, relative = in_shared_calls(call, rows, self.piece)
        log_likelihood = (
            np.where(np.isnan(relative), -np.inf, relative.astype(float)) + laid.saturated
        )
        log_density = np.where(np.isfinite(log_prior), log_prior, -np.inf) + log_likelihood
        return Evaluated(log_density, log_likelihood, free[:, : self.size].astype(float))
