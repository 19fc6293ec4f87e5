"""A population of measures that come with normal errors: a linear mixed model.

A person's measures with the same predictors are first averaged into one cell, so that however many
there are, they count as one person's. Each cell departs from its mean by its known error, by a
residual, and by the person's intercept, which is there only if someone has several cells.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from _inference.chains import Chains, Density, log_normaliser
from _inference.hierarchy import LOG_ROOT_TAU, Hierarchy, log_prior, split
from _inference.pooling import LEAST_EFFECTIVE, Pooled
from _inference.population import Population
from _inference.predictors import Predictors
from _inference.scales import Scale


class Measured(NamedTuple):
    """One person's measures, after the scale's link, with the covariance of their errors."""

    group: str
    values: Float[np.ndarray, " measure"]
    covariance: Float[np.ndarray, "measure measure"]


def _log_density(points: Array, arrays: tuple[Array, ...]) -> Array:
    """Cells are independent but for a person's intercept, which is integrated out exactly."""
    value, variance, loading, basis, member = arrays
    means, log_sds = split(points, 1, basis.shape[-1])
    squares = jnp.exp(2 * log_sds).reshape(len(points), -1, member.shape[1])
    own = jnp.einsum("ckg,ng->kcn", squares, member)
    between = own[1] if len(own) > 1 else 0.0
    real = variance[None] >= 0
    total = jnp.where(real, variance[None] + own[0][..., None], 1)
    apart = value[None] - jnp.einsum("cq,nuq->cnu", means[:, 0], basis)
    shared = 1 + between * jnp.sum(loading[None] ** 2 / total, -1)
    deviance = jnp.sum(apart**2 / total + jnp.log(total) + 2 * LOG_ROOT_TAU * real, -1)
    deviance += jnp.log(shared) - between * jnp.sum(loading[None] * apart / total, -1) ** 2 / shared
    return log_prior(means, log_sds) - deviance.sum(1) / 2


@jax.jit
def _with_gradient(points: Array, arrays: tuple[Array, ...]) -> tuple[Array, Array]:
    value, pull_back = jax.vjp(lambda x: _log_density(x, arrays), points)
    return value, pull_back(jnp.ones_like(value))[0]


def _density(*arrays: np.ndarray) -> Density:
    """The arrays are padded by person, with a negative variance."""
    with jax.enable_x64(True):
        held = jax.device_put(tuple(np.asarray(x, float) for x in arrays))

    def density(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with jax.enable_x64(True):
            return jax.tree.map(np.asarray, _with_gradient(points, held))

    return density


def _sample(
    hierarchy: Hierarchy, chains: Chains, density: Density, rng: np.random.Generator
) -> Pooled:
    for attempt in range(4):
        for steps in (6, 9, 15, 20):
            chains.run(density, rng, steps << attempt, adapt=True)
        trace, values = chains.run(density, rng, 200 << attempt)
        if (effective := float(hierarchy.effective(trace).min())) >= LEAST_EFFECTIVE:
            break
    chosen = np.arange(0, len(trace), 2 << attempt)
    evidence = log_normaliser(lambda x: density(x)[0], trace, chosen, values[chosen], rng)
    return Pooled(trace, *evidence, effective)


def pool_measures(
    name: str, scale: Scale, people: Sequence[Measured], design: Predictors, **head: Any
) -> Population:
    """The population of one measure. `design` has a row for each value, person after person."""
    rows = np.split(design.matrix, np.cumsum([len(person.values) for person in people])[:-1])
    cells = [np.unique(own, axis=0, return_inverse=True) for own in rows]
    groups = sorted({person.group for person in people})
    most = max(len(own) for own, _ in cells)
    kinds = ["within people", ""] if most > 1 else [""]
    hierarchy = Hierarchy(np.vstack([own for own, _ in cells]), 1, len(kinds) * len(groups))

    value, variance, loading = np.zeros((3, len(people), most))
    variance -= 1
    basis = np.zeros((len(people), most, len(design.names)))
    for n, (person, (own, cell)) in enumerate(zip(people, cells, strict=True)):
        mean = np.eye(len(own))[cell].T / np.bincount(cell)[:, None]
        # Turned so that the errors are independent. The residuals stay so.
        errors, turn = np.linalg.eigh(mean @ person.covariance @ mean.T / scale.step**2)
        at = n, slice(len(own))
        value[at] = turn.T @ mean @ (person.values - scale.centre) / scale.step
        variance[at], loading[at] = errors.clip(0), turn.sum(0)
        basis[at] = turn.T @ own @ hierarchy.to_terms
    member = np.equal.outer([person.group for person in people], groups)
    density = _density(value, variance, loading, basis, member)

    rng = np.random.default_rng(head["seed"])
    everyone = (np.concatenate([person.values for person in people]) - scale.centre) / scale.step
    chains = hierarchy.start(everyone.mean(keepdims=True), everyone.std(keepdims=True) + 0.01, rng)
    found = _sample(hierarchy, chains, density, rng)
    found = found._replace(
        log_evidence=found.log_evidence - len(hierarchy.design) * np.log(scale.step)
    )
    labels = [", ".join(filter(None, (group, kind))) for kind in kinds for group in groups]
    return Population.of(found, hierarchy, design, {name: scale}, labels, **head)
