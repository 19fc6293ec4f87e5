"""A population of measures that come with normal errors: a linear mixed model.

A person's measures with the same predictors are first averaged into one cell, so that however many
there are, they count as one person's. Each cell departs from its mean by its known error and by a
residual. Where people have several cells, each also has their own intercept, and their own effect
of each term that differs within them.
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
    """People's own effects are integrated out exactly, by Woodbury's identity."""
    value, variance, loading, kind, basis, member = arrays
    means, log_sds = split(points, 1, basis.shape[-1])
    own = jnp.einsum(
        "ckg,ng->cnk", jnp.exp(log_sds).reshape(len(points), -1, member.shape[1]), member
    )
    real = variance[None] >= 0
    total = jnp.where(real, variance[None] + own[..., :1] ** 2, 1)
    apart = value[None] - jnp.einsum("cq,nuq->cnu", means[:, 0], basis)
    deviance = jnp.sum(apart**2 / total + jnp.log(total) + 2 * LOG_ROOT_TAU * real, -1)
    if len(kind):
        loads = loading[None] * (own @ kind.T)[:, :, None]
        shared = jnp.einsum("cnui,cnuj->cnij", loads / total[..., None], loads)
        root = jnp.linalg.cholesky(shared + jnp.eye(len(kind))[None, None])
        pull = jnp.einsum("cnui,cnu->cni", loads, apart / total)
        white = jax.scipy.linalg.solve_triangular(root, pull[..., None], lower=True)
        deviance += 2 * jnp.log(jnp.diagonal(root, 0, 2, 3)).sum(-1) - jnp.sum(white**2, (2, 3))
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
    person = np.repeat(range(len(people)), [len(one.values) for one in people])
    cells = [
        np.unique(design.matrix[person == n], axis=0, return_inverse=True)
        for n in range(len(people))
    ]
    groups = sorted({one.group for one in people})
    most = max(len(own) for own, _ in cells)
    effects = {"": np.ones((len(person), 1))} | design.own_effects(person) if most > 1 else {}
    kinds = ["within people" * bool(effects), *effects]
    columns = np.hstack([np.zeros((len(person), 0)), *effects.values()])
    kind = np.eye(len(kinds))[1:].repeat([x.shape[1] for x in effects.values()] or 0, axis=0)
    hierarchy = Hierarchy(np.vstack([own for own, _ in cells]), 1, len(kinds) * len(groups))

    value, variance = np.zeros((2, len(people), most))
    loading = np.zeros((len(people), most, len(kind)))
    variance -= 1
    basis = np.zeros((len(people), most, len(design.names)))
    for n, (one, (own, cell)) in enumerate(zip(people, cells, strict=True)):
        mean = np.eye(len(own))[cell].T / np.bincount(cell)[:, None]
        # Turned so that the errors are independent. The residuals stay so.
        errors, turn = np.linalg.eigh(mean @ one.covariance @ mean.T / scale.step**2)
        at = n, slice(len(own))
        value[at] = turn.T @ mean @ (one.values - scale.centre) / scale.step
        variance[at], loading[at] = errors.clip(0), turn.T @ mean @ columns[person == n]
        basis[at] = turn.T @ own @ hierarchy.to_terms
    member = np.equal.outer([one.group for one in people], groups)
    density = _density(value, variance, loading, kind, basis, member)

    rng = np.random.default_rng(head["seed"])
    everyone = (np.concatenate([one.values for one in people]) - scale.centre) / scale.step
    chains = hierarchy.start(everyone.mean(keepdims=True), everyone.std(keepdims=True) + 0.01, rng)
    found = _sample(hierarchy, chains, density, rng)
    found = found._replace(
        log_evidence=found.log_evidence - len(hierarchy.design) * np.log(scale.step)
    )
    labels = [", ".join(filter(None, (group, own))) for own in kinds for group in groups]
    return Population.of(found, hierarchy, design, {name: scale}, labels, **head)
