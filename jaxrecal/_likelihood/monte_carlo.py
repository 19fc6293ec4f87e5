"""The `monte-carlo` engine: simulate exposure phases trial by trial, as the paper does."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxrecal._likelihood.packed import Exposures, Shifts, in_float32
from jaxrecal._likelihood.quadrature import reach
from jaxrecal._observer.noise import Values, noise_quantile
from jaxrecal._observer.rules import Rule

# Noise is drawn for this many trials at a time, so memory does not grow with the exposure.
_CHUNK = 250
_TABLE_SIZE = 8192


class Draws(NamedTuple):
    """A simulation's randomness: the uniforms of its first trials, and a key for any later ones."""

    first: Float[Array, " draw"]
    key: Array

    def runs(self, exposures: Exposures) -> int:
        """How many runs it was made for."""
        return len(self.first) // _CHUNK - len(exposures.adapter)


def uniforms(key: Array, shape: tuple[int, ...]) -> Array:
    """Draws strictly inside (0, 1), the same in either precision."""
    return ((jax.random.bits(key, shape, jnp.uint32) >> 9).astype(jnp.float32) + 0.5) / 2**23


@partial(jax.jit, static_argnums=(1, 2))
def draws_from_key(key: Array, runs: int, sessions: int) -> Draws:
    """What `final_shifts` needs for this many runs and (padded) sessions."""
    first, later = jax.random.split(key)
    return Draws(uniforms(first, (_CHUNK * (runs + sessions),)), later)


@partial(jax.jit, static_argnums=(1, 2))
def _draws_from_seed(seed: Array, runs: int, sessions: int) -> Draws:
    return draws_from_key(jax.random.key(seed), runs, sessions)


@lru_cache(maxsize=2)
def draws_from_seed(seed: int, runs: int, sessions: int) -> Draws:
    """The same from a seed. They are kept, since a fixed surface asks for them again and again."""
    return _draws_from_seed(np.uint32(seed), runs, sessions)


def _one_trial(
    update: Callable[[Array, Array], Array], adapter: Array, p: Values, shift: Array, e: Array
) -> Array:
    """The change in the shift on one exposure trial with measurement error `e`."""
    return p["learning_rate"] * update(adapter + p["bias"] + shift + e, shift)


@partial(jax.jit, static_argnums=(0, 1))
def every_shift(
    rule: Rule, shape: tuple[int, int], adapters: Array, p: Values, key: Array
) -> Float[Array, "adapter run trial"]:
    """Independent runs, trial by trial. `shape` is (trials, runs)."""

    def one(adapter: Array, key: Array) -> Array:
        def trial(shift: Array, e: Array) -> tuple[Array, Array]:
            shift += _one_trial(partial(rule, p=p), adapter, p, shift, e)
            return shift, shift

        noise = noise_quantile(uniforms(key, shape).astype(adapters.dtype), p)
        return jax.lax.scan(trial, jnp.zeros_like(noise, shape=shape[1]), noise)[1].T

    return jax.vmap(one)(adapters, jax.random.split(key, len(adapters)))


def final_shifts(
    rule: Rule, runs: int, tabulate: bool, exposures: Exposures, values: Values, draws: Draws
) -> Float[Array, "block run"]:
    """Every run's shift after its exposure.

    All sessions read one stream of noise, each with its own stride. Within a session no draw is
    used twice, and across sessions the same draws fall into different runs.
    """
    dtype, sessions = exposures.adapter.dtype, len(exposures.adapter)
    limits = jax.vmap(reach, (None, 0))(exposures.adapter, values)
    grid = np.linspace(-1, 1, _TABLE_SIZE, dtype=dtype)
    tables = jax.vmap(lambda r, p: rule(r * grid, 0.0, p))(limits, values) if tabulate else None

    def chunk(shifts: Array, done: Array | int, stream: Array) -> Array:
        noises = jax.vmap(noise_quantile, (None, 0))(stream, values)

        def session(
            shift: Array, adapter: Array, trials: Array, index: Array, stride: Array
        ) -> Array:
            own = (values, noises, limits, tables)
            p, noise, limit, table = jax.tree.map(lambda x: x[0] if len(x) == 1 else x[index], own)

            def update(m: Array, shift: Array) -> Array:
                if table is None:
                    return rule(m, shift, p)
                place = m * ((_TABLE_SIZE - 1) / (2 * limit)) + _TABLE_SIZE / 2
                return table.at[place.astype(jnp.int32)].get(
                    mode="clip", wrap_negative_indices=False
                )

            def trial(shift: Array, t: Array) -> tuple[Array, None]:
                e = jax.lax.dynamic_slice_in_dim(
                    noise, t * stride, runs, allow_negative_indices=False
                )
                return shift + jnp.where(
                    done + t < trials, _one_trial(update, adapter, p, shift, e), 0
                ), None

            return jax.lax.scan(trial, shift, jnp.arange(_CHUNK, dtype=jnp.int32))[0]

        strides = runs + jnp.arange(sessions, dtype=jnp.int32)
        return jax.vmap(session)(
            shifts, exposures.adapter, exposures.trials, exposures.set, strides
        )

    @jax.checkpoint
    def later(shifts: Array, done: Array) -> tuple[Array, None]:
        return chunk(
            shifts, done, uniforms(jax.random.fold_in(draws.key, done), draws.first.shape)
        ), None

    shifts = chunk(jnp.zeros((sessions, runs), dtype), 0, draws.first)
    if exposures.longest == _CHUNK:
        return shifts
    return jax.lax.scan(later, shifts, jnp.arange(_CHUNK, exposures.longest, _CHUNK, jnp.int32))[0]


@partial(jax.jit, static_argnums=0)
def one_run_each(
    rule: Rule, exposures: Exposures, values: Values, streams: Array, key: Array
) -> Float[Array, " block"]:
    """The shift after one run of each exposure. Those with the same stream meet the same noise."""

    def one(exposure: Exposures, key: Array) -> Array:
        alone = jax.tree.map(lambda x: x[None], exposure)
        return final_shifts(rule, 1, False, alone, values, draws_from_key(key, 1, 1))[0, 0]

    return jax.vmap(one)(exposures, jax.random.split(key, len(streams))[streams])


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _runs(rule: Rule, runs: int, exposures: Exposures, values: Values, draws: Draws) -> Array:
    return final_shifts(rule, runs, rule.tabulate, exposures, values, draws)


@_runs.defjvp
def _without_table(rule: Rule, runs: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """A table is a staircase, so derivatives come from the rule itself."""
    return jax.jvp(partial(final_shifts, rule, runs, False), primals, tangents)


def simulated_shifts(
    rule: Rule, exposures: Exposures, draws: Draws, values: dict[str, Float[Array, " set"]]
) -> Shifts:
    """The shift's distribution after each exposure, from as many runs as `draws` was made for."""
    dtype, runs = exposures.adapter.dtype, draws.runs(exposures)
    # Sampling error dwarfs float32's, which is twice as fast.
    shifts = _runs(rule, runs, in_float32(exposures), in_float32(values), draws).astype(dtype)
    return Shifts.from_variance(shifts.mean(1), shifts.var(1), (shifts.min(1), shifts.max(1)))
