"""Regression on a sequence of choices, in which each segment of trials has offsets of its own.

The mode of such a model is biased by about one part in the segment's length, however many segments
there are: their curves come out too steep, and a regressor that depends on earlier choices is
mistaken for part of their offsets. Both biases are estimated from the trials, and removed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import Float, Int
from scipy.sparse import csr_array

from _inference.calls import Ask, Steps

Chances = Callable[[Float[Array, " predictor"], Float[Array, " known"]], Float[Array, " choice"]]
PerTrial = Float[np.ndarray, "trial predictor"]

_PIECE = 512
_MEMORY = 8  # The trials over which a choice is taken to steer later regressors and stimuli.
_CORRECTIONS = 2
_STEPS = 200
_SHARES = 0.5 ** np.arange(12)  # of a step, tried in turn
_TOLERANCE = 1e-3  # nats


@partial(jax.jit, static_argnums=0)
def _slopes(chances: Chances, predictors: Array, known: Array) -> tuple[Array, Array]:
    def both(x: Array, given: Array) -> tuple[Array, Array]:
        return chances(x, given), jax.jacfwd(chances)(x, given)

    return jax.vmap(both, -1, -1)(predictors, known)


@partial(jax.jit, static_argnums=0)
def _bends(chances: Chances, predictors: Array, known: Array) -> Array:
    return jax.vmap(jax.jacfwd(jax.jacfwd(chances)), -1, -1)(predictors, known)


class Weights(NamedTuple):
    """The shared weights' estimates and sds, and which of the rival panels gave them."""

    estimate: Float[np.ndarray, " weight"]
    sd: Float[np.ndarray, " weight"]
    rival: int
    converged: bool


@dataclass(frozen=True, eq=False)
class Panel:
    """Trials in the order run. A trial's predictors are `design @ weights`, plus offsets.

    A point is the weights and then each segment's offsets, in units in which 1 is a long step.

    Attributes:
        chances: From a trial's predictors and `known` to each choice's chance. Hashable, pure JAX.
        segment: Each trial's, numbered from 0.
        prior_mean: Of the weights, which have independent normal priors.
        offset_sd: The prior sds of the offsets, which belong to the leading predictors.
    """

    chances: Chances
    design: Float[np.ndarray, "trial predictor weight"]
    known: Float[np.ndarray, "trial known"]
    choice: Int[np.ndarray, " trial"]
    segment: Int[np.ndarray, " trial"]
    prior_mean: Float[np.ndarray, " weight"]
    prior_sd: Float[np.ndarray, " weight"]
    offset_sd: Float[np.ndarray, " offset"]

    @cached_property
    def _members(self) -> csr_array:
        trials = np.arange(len(self.segment))
        return csr_array((np.ones(len(trials)), (self.segment, trials)))

    @cached_property
    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and sd of every coordinate of a point."""
        sd = np.tile(self.offset_sd, self._members.shape[0])
        return np.r_[self.prior_mean, 0 * sd], np.r_[self.prior_sd, sd]

    def __len__(self) -> int:
        return len(self.choice)

    def summed(self, values: np.ndarray) -> np.ndarray:
        """Over the trials of each segment."""
        return (self._members @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])

    def split(self, point: np.ndarray) -> tuple[np.ndarray, Float[np.ndarray, "segment offset"]]:
        """The weights, and the offsets."""
        size = len(self.prior_mean)
        return point[:size], point[size:].reshape(-1, len(self.offset_sd))

    def gradient(self, slopes: PerTrial) -> np.ndarray:
        """From derivatives in each trial's predictors to those in a point."""
        offsets = self.summed(slopes[:, : len(self.offset_sd)])
        return np.r_[np.tensordot(slopes, self.design, 2), offsets.ravel()]

    def evaluate(self, kernel: Callable[..., Any], point: np.ndarray) -> Steps[Any]:
        """A kernel at each trial, with the trials first."""
        weights, offsets = self.split(point)
        predictors = np.tensordot(self.design, weights, 1)
        predictors[:, : len(self.offset_sd)] += offsets[self.segment]

        def arguments(index: np.ndarray) -> tuple[np.ndarray, ...]:
            return predictors[index].T, self.known[index].T

        ask = Ask(kernel, (self.chances,), arguments, np.arange(len(self)), _PIECE, precise=True)
        return jax.tree.map(lambda x: np.moveaxis(x, -1, 0).copy(), (yield ask))


class _Expansion:
    """The log posterior at a point, with its gradient and the expected information.

    Offsets of different segments meet only through the weights, so each segment is eliminated by
    itself, and the work is linear in the trials.
    """

    def __init__(self, panel: Panel, point: np.ndarray, chance: np.ndarray, slope: np.ndarray):
        self.panel, self.point, self.own = panel, point, slice(len(panel.offset_sd))
        chosen, (mean, sd) = (np.arange(len(panel)), panel.choice), panel.prior
        self.log_density = np.log(chance[chosen]).sum() - np.sum(((point - mean) / sd) ** 2) / 2
        self.scores = slope / np.where(chance > 0, chance, 1)[..., None]
        self.score = self.scores[chosen]
        self.gradient = panel.gradient(self.score) - (point - mean) / sd**2
        self.information = self.scores.mT @ slope
        weighted = self.information @ panel.design
        within = panel.summed(self.information[:, self.own, self.own])
        self.within = np.linalg.inv(within + np.diag(panel.offset_sd**-2))
        across = panel.summed(weighted[:, self.own])
        self.follow = self.within @ across
        both = ((0, 1), (0, 1))
        shared = np.tensordot(panel.design, weighted, both) + np.diag(panel.prior_sd**-2)
        self.covariance = np.linalg.inv(shared - np.tensordot(across, self.follow, both))

    def step(self, gradient: np.ndarray) -> np.ndarray:
        """Fisher's scoring step, cut short if it is long."""
        shared, own = self.panel.split(gradient)
        weights = self.covariance @ (shared - np.tensordot(own, self.follow, 2))
        step = np.r_[weights, (np.matvec(self.within, own) - self.follow @ weights).ravel()]
        return step / max(abs(step).max(), 1)

    @property
    def log_evidence(self) -> float:
        """By Laplace's method, if this is the mode."""
        each = np.linalg.slogdet(self.within)[1].sum() + np.linalg.slogdet(self.covariance)[1]
        return float(self.log_density + each / 2 - np.log(self.panel.prior[1]).sum())

    def correction(self) -> Steps[np.ndarray]:
        """What to add to the score so that its root has no bias of the first order.

        For trial t, with chances p, information W, and covariance V[t, s] between its estimated
        predictors and those of trial s, it is the sum of two terms:

            sum over choices of (p' / p) * trace(V[t, t] p'') / 2      the curves' bend
            W * sum over recent s < t of V[t, s] score[s]              feedback from choices

        The first is Firth's. The second need not know how a staircase chose its stimuli.
        """
        panel, own, segment = self.panel, self.own, self.panel.segment
        design, within = panel.design.copy(), self.within[segment]
        design[:, own] -= self.follow[segment]
        spread = design @ self.covariance
        variance = spread @ design.mT
        variance[:, own, own] += within
        bends = yield from panel.evaluate(_bends, self.point)
        bend = np.einsum("tcij,tij->tc", bends, variance) / 2

        score = np.vecmat(self.score, design)
        shared, local = np.zeros_like(score), np.zeros_like(self.score[:, own])
        pairs = np.zeros(len(panel))
        for lag in range(1, _MEMORY + 1):
            same = segment[lag:] == segment[:-lag]
            shared[lag:] += score[:-lag]
            local[lag:] += self.score[:-lag, own] * same[:, None]
            pairs[lag:] += same
        # A segment's fitted scores sum to zero, which hides this share of their covariance.
        hidden = (panel.summed(pairs) / np.bincount(segment) ** 2)[segment]
        pull = np.matvec(spread, shared)
        pull[:, own] += np.matvec(within, local) / (1 - hidden[:, None])
        return panel.gradient(np.vecmat(bend, self.scores) + np.matvec(self.information, pull))


def _expanded(panel: Panel, point: np.ndarray) -> Steps[_Expansion]:
    return _Expansion(panel, point, *(yield from panel.evaluate(_slopes, point)))


def _mode(panel: Panel) -> Steps[tuple[_Expansion, bool]]:
    """The posterior's maximum, and whether it was reached."""
    at = yield from _expanded(panel, panel.prior[0])
    for _ in range(_STEPS):
        step = at.step(at.gradient)
        for share in _SHARES:
            tried = yield from _expanded(panel, at.point + share * step)
            if (gain := tried.log_density - at.log_density) > 0:
                at = tried
                break
        if not gain > _TOLERANCE:
            return at, bool(np.isfinite(gain))
    return at, False


def fit_panel(rivals: Sequence[Panel]) -> Steps[Weights]:
    """The mode of the panel with the highest evidence, corrected for its bias."""
    modes = []
    for panel in rivals:
        modes.append((yield from _mode(panel)))
    best = max(range(len(modes)), key=lambda i: (modes[i][1], modes[i][0].log_evidence))
    at, converged = modes[best]
    for _ in range(_CORRECTIONS):
        step = at.step(at.gradient + (yield from at.correction()))
        at = yield from _expanded(at.panel, at.point + step)
    return Weights(at.panel.split(at.point)[0], np.sqrt(np.diag(at.covariance)), best, converged)
