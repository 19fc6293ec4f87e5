"""The `monte-carlo` engine: simulate exposure phases trial by trial, as the paper does."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from jaxrecal._likelihood.packed import Exposures, Shifts, of_set
from jaxrecal._likelihood.quadrature import reach
from jaxrecal._observer.noise import Values, noise_quantile
from jaxrecal._observer.rules import Rule

RUNS = 1000
# Noise is drawn for this many trials at a time, so memory does not grow with the exposure.
_CHUNK = 250
_TABLE_SIZE = 16384

Update = Callable[[Array, Array], Array]


def draw_uniform(key: Array, trials: int, runs: int) -> Float[Array, "trial run"]:
    """Uniform draws strictly inside (0, 1), the same in either precision."""
    return (
        (jax.random.bits(key, (trials, runs), jnp.uint32) >> 9).astype(jnp.float32) + 0.5
    ) / 2**23


def expose(
    update: Update, adapter: Array, p: Values, shift: Array, noise: Array, active: Array
) -> tuple[Float[Array, " run"], Float[Array, "trial run"]]:
    """Carry the runs' shifts through the trials of `noise`; returns the last and every one."""

    def trial(shift: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        e, rate = row
        shift += rate * update(adapter + p["bias"] + shift + e, shift)
        return shift, shift

    return jax.lax.scan(trial, shift, (noise, active * p["learning_rate"]))


def final_shifts(
    rule: Rule, runs: int, tabulate: bool, exposures: Exposures, values: Values, key: Array
) -> Float[Array, "block run"]:
    """Every run's final shift. Sessions share their draws, which leaves each one's law as it is."""
    dtype = exposures.adapter.dtype
    limits = jax.vmap(reach, (None, 0))(exposures.adapter, values)
    grid = jnp.linspace(-1, 1, _TABLE_SIZE, dtype=dtype)
    tables = jax.vmap(lambda r, p: rule(r * grid, 0.0, p))(limits, values) if tabulate else None

    def chunk(shifts: Array, number: Array) -> tuple[Array, None]:
        uniform = draw_uniform(jax.random.fold_in(key, number), _CHUNK, runs).astype(dtype)
        noises = jax.vmap(noise_quantile, (None, 0))(uniform, values)

        def one(shift: Array, adapter: Array, trials: Array, index: Array) -> Array:
            p, noise, limit, table = of_set((values, noises, limits, tables), index)

            def update(m: Array, shift: Array) -> Array:
                if table is None:
                    return rule(m, shift, p)
                place = m * ((_TABLE_SIZE - 1) / (2 * limit)) + _TABLE_SIZE / 2
                return table.at[place.astype(jnp.int32)].get(
                    mode="clip", wrap_negative_indices=False
                )

            active = number * _CHUNK + jnp.arange(_CHUNK) < trials
            return expose(update, adapter, p, shift, noise, active)[0]

        return jax.vmap(one)(shifts, exposures.adapter, exposures.trials, exposures.set), None

    start = jnp.zeros((len(exposures.adapter), runs), dtype)
    return jax.lax.scan(jax.checkpoint(chunk), start, jnp.arange(exposures.longest // _CHUNK))[0]


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _runs(rule: Rule, runs: int, exposures: Exposures, values: Values, key: Array) -> Array:
    return final_shifts(rule, runs, rule.tabulate, exposures, values, key)


@_runs.defjvp
def _without_table(rule: Rule, runs: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """A table is a staircase, so derivatives come from the rule itself."""
    return jax.jvp(partial(final_shifts, rule, runs, False), primals, tangents)


def simulated_shifts(
    rule: Rule, runs: int, exposures: Exposures, values: dict[str, Float[Array, " set"]], key: Array
) -> Shifts:
    """The shift's distribution after each exposure, from `runs` simulated runs."""
    dtype = exposures.adapter.dtype
    # Sampling error dwarfs float32's, which is twice as fast.
    exposures, values = jax.tree.map(
        lambda x: x.astype(jnp.float32) if x.dtype == dtype else x, (exposures, values)
    )
    shifts = _runs(rule, runs, exposures, values, key).astype(dtype)
    return Shifts.from_variance(shifts.mean(1), shifts.var(1), (shifts.min(1), shifts.max(1)))
