"""A group's typical value of one parameter, from its members' separate fits.

A posterior mean is pulled toward the prior, and further for a less precise person, so a test on
such means finds differences between groups that have none. Here each person's prior is divided
out of their draws, which leaves their likelihood, and the group's values are taken as normal: on
the log scale if the parameter is positive. The other parameters keep their single-person priors.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.special import ndtr, softmax

from _inference.prior import log_density

_BINS = 60
_WITHIN_BIN = 16
_CENTRES = 241
_SPREADS = np.linspace(0.025, 3, 60)  # in sds of everyone's draws
_DRAWS = 4000


def _prior_mass(bounds: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """In each bin. The outer bins reach to the prior's bounds."""
    edges = np.r_[bounds[0], edges, bounds[3]].clip(bounds[0], bounds[3])
    widths = np.diff(edges)
    inside = edges[:-1, None] + widths[:, None] * (np.arange(_WITHIN_BIN) + 0.5) / _WITHIN_BIN
    return widths * np.exp(log_density(bounds, inside)).mean(1)


def typical_values(
    draws: Float[np.ndarray, "person draw"],
    bounds: Float[np.ndarray, "person 4"],
    groups: Sequence[str],
    *,
    with_prior: bool = True,
) -> dict[str, Float[np.ndarray, " draw"]]:
    """Independent posterior draws of each group's median, in the parameter's own units.

    Every group has the same weak priors: for its centre a normal, about everyone's draws and twice
    as wide, and for its sd a half-normal as wide as they are.

    Args:
        draws: Each person's posterior draws.
        bounds: The prior that each was fitted with.
        groups: Each one's group.
        with_prior: False if the draws are from the likelihood alone.
    """
    positive = bounds[:, 0].min() >= 0
    scaled = np.log(np.maximum(draws, 1e-4 * draws.mean())) if positive else draws
    back = np.exp if positive else np.asarray
    middle, scale = scaled.mean(), scaled.std() + 1e-9
    least, greatest = np.quantile(scaled, [0.002, 0.998])
    edges = np.linspace(least, greatest, _BINS - 1)
    seen = np.array([np.bincount(np.searchsorted(edges, own), minlength=_BINS) for own in scaled])
    if not with_prior:
        bounds = bounds[:, [0, 0, 3, 3]] + np.outer(np.ptp(bounds, axis=1), [0, 1e-9, -1e-9, 0])
    mass = np.array([_prior_mass(own, back(edges)) for own in bounds])
    likelihood = np.divide(seen, mass, out=np.zeros(mass.shape), where=mass > 0)

    centres, step = np.linspace(-6, 6, _CENTRES, retstep=True)
    below = ndtr(((edges - middle) / scale - centres[:, None, None]) / _SPREADS[:, None])
    shares = np.diff(below, prepend=0, append=1)
    each = np.log(shares @ likelihood.T + 1e-300)
    log_prior = -((centres[:, None] / 2) ** 2 + _SPREADS**2) / 2
    rng, found = np.random.default_rng(0), {}
    for group in dict.fromkeys(groups):
        posterior = softmax(log_prior + each[..., np.equal(groups, group)].sum(-1)).sum(1)
        chosen = rng.choice(centres, _DRAWS, p=posterior) + step * rng.uniform(-0.5, 0.5, _DRAWS)
        found[group] = back(middle + scale * chosen)
    return found
