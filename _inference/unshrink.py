"""Estimates without the pull of the prior that each unit was fitted under.

A posterior mean is pulled toward its prior, and further for a vaguer unit. So a block with fewer
trials would seem to differ from one with more. Here the draws are reweighted from that prior to the
units' own distribution, which is found by EM, and the pull of that one is then undone.
"""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int
from scipy.special import softmax

_ROUNDS = 40
# Narrower normals than these would leave too few of the draws.
_LEAST_SDS = (0.3, 0.7)
_LEAST_RELIABILITY = 0.05


class Draws(NamedTuple):
    """Each unit's posterior draws of one quantity, and its log prior density at them."""

    values: Float[np.ndarray, "*unit draw"]
    log_prior: Float[np.ndarray, "*unit draw"]

    @classmethod
    def beside(cls, posterior: np.ndarray, prior: np.ndarray) -> "Draws":
        """One unit's, with the density of these draws from its prior."""
        counts, edges = np.histogram(prior, 64)
        smooth = scipy.ndimage.gaussian_filter1d(counts + 0.5, 1.5)
        return cls(posterior, np.log(np.interp(posterior, (edges[1:] + edges[:-1]) / 2, smooth)))


def unshrunk(
    measure: Draws, nuisance: Draws, cell: Int[np.ndarray, " unit"], usual: float
) -> tuple[np.ndarray, np.ndarray]:
    """A value and an error variance for each unit, whose mean in a cell is the cell's own.

    The measure is normal within each `cell`. The nuisance, which trades off against it, is normal
    over all these units, with a mean within about 1 of `usual`. A cell's units get one variance,
    since a unit's own is correlated with its value.
    """

    def average(each: np.ndarray) -> np.ndarray:
        return (np.bincount(cell, each) / np.bincount(cell))[cell]

    mean, variance = average(measure.values.mean(1)), np.full(len(cell), 0.5**2)
    centre, spread = usual, 1.0
    for _ in range(_ROUNDS):
        squares = (measure.values - mean[:, None]) ** 2 / variance[:, None]
        squares += (nuisance.values - centre) ** 2 / spread
        weights = softmax(-squares / 2 - measure.log_prior - nuisance.log_prior, axis=1)
        first, second = (np.sum(weights * measure.values**k, 1) for k in (1, 2))
        reliability = (1 - average(second - first**2) / variance).clip(_LEAST_RELIABILITY, 1)
        found = mean + (first - mean) / reliability, variance * (1 / reliability - 1)
        mean = average(first)
        variance = np.maximum(average(second) - mean**2, _LEAST_SDS[0] ** 2)
        centre = (np.sum(weights * nuisance.values) + usual * spread) / (len(cell) + spread)
        spread = max(
            np.sum(weights * (nuisance.values - centre) ** 2) / len(cell), _LEAST_SDS[1] ** 2
        )
    return found
