"""Proposals for a posterior that branches in a few coordinates, and is plain in the others.

A mixture in all coordinates needs more effective draws than a poor first proposal gives, so it
never grows. Here only those few have a mixture, and the rest follow them by one linear regression.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from _inference.mixture import Mixture

Points = Float[np.ndarray, "point coordinate"]
_COMPONENTS = 10
_EM_STEPS = 3
_ROUNDS = 8
_POWER = 0.85  # of the posterior, so that the proposal covers its thin arms too
_NEGLIGIBLE = 30.0  # nats below the best draw


def _extended(branches: Mixture, few: list[int], plain: Mixture) -> Mixture:
    """`branches` in those coordinates, and in the others what `plain` has given those."""
    (centre,), (scatter,) = plain.centres, plain.scatters
    slopes = np.linalg.solve(scatter[np.ix_(few, few)], scatter[few]).T
    own = branches.scatters - scatter[np.ix_(few, few)]
    centres = centre + (branches.centres - centre[few]) @ slopes.T
    return Mixture(branches.shares, centres, scatter + slopes @ own @ slopes.T)


class Branches(NamedTuple):
    """The coordinates that may lie anywhere in the prior, and those that bend with them."""

    loose: list[int]
    bent: list[int]

    def first(self, modes: Mixture, starts: Points) -> Mixture:
        """The modes, with components as far apart in the loose coordinates as these points are."""
        plain, few = modes.pooled(), self.loose
        spread, scatter = np.atleast_2d(np.cov(starts[:, few].T)), plain.scatters[0].copy()
        scatter[few], scatter[:, few] = 0, 0
        scatter[np.ix_(few, few)] = spread
        scatters = np.tile(spread, (_COMPONENTS, 1, 1))
        branches = Mixture(np.ones(_COMPONENTS), starts[:_COMPONENTS, few], scatters)
        apart = _extended(branches, few, Mixture(plain.shares, plain.centres, scatter[None]))
        return modes.joined(apart, 0.75)

    def adapted(
        self, mixture: Mixture, rounds: Sequence[tuple[Mixture, Points, np.ndarray]]
    ) -> Mixture:
        """Refit to rounds of a proposal, its draws and their log densities.

        The rounds count as draws from one mixture of their proposals, and the largest weights are
        cut, so that no single draw leads the fit.
        """
        proposals, points, densities = zip(*rounds[-_ROUNDS:], strict=True)
        log_density = np.concatenate(densities)
        kept = log_density > log_density.max() - _NEGLIGIBLE
        z, few = np.vstack(points)[kept], self.loose + self.bent
        each = [q.log_density(z) + np.log(len(x)) for q, x in zip(proposals, points, strict=True)]
        log_weights = _POWER * log_density[kept] - np.logaddexp.reduce(each)
        top = np.sort(log_weights)[-1 - int(0.3 * len(z) ** 0.5)]
        weights = np.exp(np.minimum(log_weights - top, 0))
        branches = Mixture(
            mixture.shares, mixture.centres[:, few], mixture.scatters[:, few][:, :, few]
        )
        for _ in range(_EM_STEPS):
            branches = branches.refitted(z[:, few], weights)
        return _extended(branches, few, mixture.pooled().refitted(z, weights))
