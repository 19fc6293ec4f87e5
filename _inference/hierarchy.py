"""The population's model and priors.

On its standard scale, parameter p of person n is normal with the mean `x[n] @ b[p]` and the sd of
their group. The priors are set on an orthogonal basis of the design, so they do not depend on a
covariate's unit or on which level is the reference: the grand mean is normal with sd 1, and each
other direction with sd 0.5. For two equal groups that gives their difference an sd of 1. Each sd
is half-normal with a scale of 0.5.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Float

from _inference.chains import CHAINS, Chains, Trace, effective_size

CONTRAST_SD = 0.5
SPREAD_SD = 0.5
LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """How a point of the chains holds the population: first the means, then the log sds.

    Attributes:
        design: A row for each unit, with the intercept first.
        parameters: How many have a mean.
        spreads: How many sds each has.
    """

    design: Float[np.ndarray, "unit term"]
    parameters: int
    spreads: int

    @cached_property
    def to_terms(self) -> Float[np.ndarray, "term direction"]:
        """From standard normal coordinates to the design's coefficients."""
        count, terms = self.design.shape
        triangle = np.linalg.qr(self.design / np.sqrt(count), mode="r")
        return np.linalg.solve(triangle, np.diag([1.0] + [CONTRAST_SD] * (terms - 1)))

    @cached_property
    def basis(self) -> Float[np.ndarray, "unit direction"]:
        """The design in those coordinates."""
        return self.design @ self.to_terms

    def split(self, points: Any) -> tuple[Any, Any]:
        """The means' coordinates as (..., parameter, direction), and the log sds likewise."""
        return split(points, self.parameters, self.design.shape[1])

    def effective(self, trace: Trace) -> Float[np.ndarray, " parameter"]:
        """The fewest effective draws of any of each parameter's means and sds."""
        means, log_sds = self.split(trace)
        both = np.concatenate([means, np.exp(log_sds)], -1)
        return effective_size(both.reshape(trace.shape)).reshape(self.parameters, -1).min(1)

    def start(self, means: np.ndarray, sds: np.ndarray, rng: np.random.Generator) -> Chains:
        """Chains near these grand means and sds, with a first guess at the posterior's shape."""
        count = len(self.design)
        coordinates = np.linalg.lstsq(self.basis, np.tile(means, (count, 1)))[0].T
        point = np.r_[coordinates.ravel(), np.log(sds).repeat(self.spreads)]
        widths = np.outer(sds, 1 / np.linalg.norm(self.basis, axis=0)).ravel()
        widths = np.r_[widths, np.full(len(point) - len(widths), np.sqrt(self.spreads / count))]
        return Chains(point + widths * rng.standard_normal((CHAINS, len(point))), np.diag(widths))


def split(points: Any, parameters: int, terms: int) -> tuple[Any, Any]:
    """See `Hierarchy.split`."""
    shape, cut = (*points.shape[:-1], parameters, -1), parameters * terms
    return points[..., :cut].reshape(shape), points[..., cut:].reshape(shape)


def log_prior(means: Any, log_sds: Any) -> Any:
    """Of each point, from its two parts. It computes in their library, NumPy or JAX."""
    xp, ratio = means.__array_namespace__(), log_sds - np.log(SPREAD_SD)
    spreads = ratio - xp.exp(2 * ratio) / 2 + np.log(2) - LOG_ROOT_TAU
    return spreads.sum((-2, -1)) - (means**2 / 2 + LOG_ROOT_TAU).sum((-2, -1))
