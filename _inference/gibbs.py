"""Exact moves for a population and its people, in sixteen chains at once.

A sweep makes four kinds of move, each of which leaves the joint posterior as it is:

- each person, from their normal stand-in;
- one parameter of each person, from the population. This reaches and leaves the long tails where
  a likelihood is flat, and its stand-in is far too thin;
- the means and sds given the people, which needs no likelihood and is quick where people are
  measured well;
- one parameter's means and sds, with every person carried along so that they keep their place in
  their stand-in. This is quick where people are measured poorly, or not at all.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from _inference.chains import CHAINS, Trace
from _inference.crowd import Crowd, Points
from _inference.hierarchy import SPREAD_SD, Hierarchy, log_prior
from _inference.proposals import Part, adapted, crank, parts_of
from _inference.sites import Frame, Sites, first_sites, log_normal

# A parameter whose people are measured better than this moves well enough given them.
_RELIABLE = 0.7
_LEAST_RATE = 0.2


class State(NamedTuple):
    """Where the chains are. Every array has the chains last."""

    population: Float[np.ndarray, "coordinate chain"]
    mean: Points
    log_sd: Points
    frame: Frame
    points: Points
    log_likelihood: Float[np.ndarray, "person chain"]

    @property
    def log_density(self) -> Float[np.ndarray, "person chain"]:
        """Of each person, given the population."""
        return self.log_likelihood + log_normal(self.points, self.mean, self.log_sd)

    def light(self) -> "State":
        """Without the frame, which is most of its size."""
        return self._replace(frame=None)  # type: ignore[arg-type]


def _chosen(moved: np.ndarray, new: Any, old: Any) -> Any:
    if isinstance(new, tuple) and new is not old:
        return type(new)(*(_chosen(moved, *pair) for pair in zip(new, old, strict=True)))
    return new if new is old else np.where(moved, new, old)


@dataclass(eq=False)
class _Lot:
    """Parts that are moved together, `rate` times in a sweep."""

    parameter: int
    parts: list[Part]
    rate: float = 0.5
    owed: float = 0.0


class Gibbs:
    """The chains of a population whose person `n` has the sds of `group[n]`."""

    def __init__(
        self, crowd: Crowd, hierarchy: Hierarchy, group: np.ndarray, rng: np.random.Generator
    ) -> None:
        self.crowd, self.hierarchy, self.group, self.rng = crowd, hierarchy, group, rng
        self.sites: Sites
        self.sites, modes = first_sites(crowd, rng)
        points = modes.repeat(CHAINS, 2)
        middle = modes[..., 0].mean(1)
        first = hierarchy.start(middle, np.full(len(middle), 0.5), rng).points
        self.state = State(*self.priors(first.T), points, crowd(points))
        self.reach = np.full((len(group), 1), 0.5)
        self.lots = [
            _Lot(p, parts) for p in range(len(middle)) for parts in parts_of(hierarchy, group, p)
        ]
        self._learn(first, least=0.4)

    def _learn(self, trace: np.ndarray, least: float = 0) -> None:
        for lot in self.lots:
            for part in lot.parts:
                part.learn(trace.reshape(-1, trace.shape[-1]).T, least)

    def priors(self, population: np.ndarray) -> tuple[np.ndarray, Points, Points, Frame]:
        """The first fields of a state with this population."""
        means, log_sds = self.hierarchy.split(population.T)
        mean = self.hierarchy.basis @ means.transpose(1, 2, 0)
        log_sd = log_sds.transpose(1, 2, 0)[:, self.group]
        return population, mean, log_sd, self.sites.frame(mean, log_sd)

    def log_prior(self, population: np.ndarray) -> np.ndarray:
        """Of each chain's population."""
        return log_prior(*self.hierarchy.split(population.T))

    def _decide(self, gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Which chains accept, and their mean chance of it."""
        chance = np.exp(np.minimum(np.nan_to_num(gain, nan=-np.inf), 0))
        return self.rng.random(gain.shape) < chance, chance.mean(-1, keepdims=True)

    def _offer(self, points: Points, hastings: np.ndarray) -> np.ndarray:
        """Let each person in each chain take or leave a point. It gives their mean chances."""
        old = self.state
        new = State(*old[:4], points, self.crowd(points))
        moved, chance = self._decide(new.log_density - old.log_density + hastings)
        self.state = _chosen(moved, new, old)
        return chance

    def _move_people(self, adapt: bool) -> None:
        old = self.state
        white, hastings = crank(old.frame.whiten(old.points), self.reach, self.rng)
        chance = self._offer(old.frame.place(white), hastings)
        self.reach = adapted(self.reach, chance) if adapt else self.reach

    def _redraw(self) -> None:
        """Parameters that mix slowly are chosen most."""
        old, weights = self.state, np.array([lot.rate for lot in self.lots]) ** 2
        each = [lot.parameter for lot in self.lots]
        chosen = self.rng.choice(each, old.log_likelihood.shape, p=weights / weights.sum())
        drawn = old.mean + np.exp(old.log_sd) * self.rng.standard_normal(chosen.shape)
        points = np.where(np.arange(len(drawn))[:, None, None] == chosen, drawn, old.points)
        before, after = (log_normal(x, old.mean, old.log_sd) for x in (old.points, points))
        self._offer(points, before - after)

    def _move_parts(self, parts: list[Part], adapt: bool) -> None:
        old = self.state
        proposals = [part.propose(old.population, self.rng) for part in parts]
        priors = self.priors(old.population + sum(change for change, _ in proposals))
        points = priors[-1].place(old.frame.whiten(old.points))
        new = State(*priors, points, self.crowd(points))
        gains = new.log_density + new.frame.log_scale - old.log_density - old.frame.log_scale
        population, moved = old.population, np.zeros(gains.shape, bool)
        for part, (change, hastings) in zip(parts, proposals, strict=True):
            prior = self.log_prior(population + change) - self.log_prior(population)
            accepted, chance = self._decide(gains[part.who].sum(0) + prior + hastings)
            population, moved[part.who] = population + accepted * change, accepted
            part.reach = adapted(part.reach, chance.item()) if adapt else part.reach
        self.state = State(population, *map(partial(_chosen, moved), new[1:], old[1:]))

    def _move_given_people(self) -> None:
        """The means are conjugate. An sd is proposed as if its prior were flat in its log."""
        old, basis, rng = self.state, self.hierarchy.basis, self.rng
        standard, weight = old.points.swapaxes(1, 2), np.exp(-2 * old.log_sd).swapaxes(1, 2)
        precision = basis.T * weight[..., None, :] @ basis + np.eye(basis.shape[1])
        noise = np.matvec(np.linalg.cholesky(precision), rng.normal(size=precision.shape[:-1]))
        means = np.linalg.solve(precision, ((standard * weight) @ basis + noise)[..., None])[..., 0]
        member = np.eye(self.hierarchy.spreads)[self.group]
        squares = (standard - means @ basis.T) ** 2 @ member
        before = np.exp(2 * self.hierarchy.split(old.population.T)[1]).swapaxes(0, 1)
        after = squares / rng.chisquare(member.sum(0), squares.shape)
        gain = np.log(after / before) / 2 - (after - before) / 2 / SPREAD_SD**2
        log_sds = np.log(np.where(gain > -rng.exponential(size=gain.shape), after, before)) / 2
        population = np.vstack([x.swapaxes(1, 2).reshape(-1, CHAINS) for x in (means, log_sds)])
        self.state = State(*self.priors(population), old.points, old.log_likelihood)

    def sweep(self, held: list[State] | None = None) -> State:
        """One of each move that is due. Given `held`, reaches adapt, and the state joins it."""
        self._move_people(held is not None)
        self._redraw()
        if held is not None:
            held.append(self.state.light())
        self._move_given_people()
        for lot in self.lots:
            lot.owed += lot.rate
            if lot.owed >= 1:
                lot.owed -= 1
                self._move_parts(lot.parts, held is not None)
        return self.state

    def tune(self, trace: Trace) -> None:
        """Learn the parts' shapes, and move each lot as often as its effective draws call for."""
        self._learn(trace)
        effective = self.hierarchy.effective(trace)
        rates = np.array([lot.rate / effective[lot.parameter] ** 0.6 for lot in self.lots])
        for lot, rate in zip(self.lots, rates / rates.max(), strict=True):
            lot.rate = max(rate, _LEAST_RATE)

    def warm_up(self, sweeps: int) -> None:
        """Sweep, and then learn the stand-ins and the population's shape from those states."""
        held: list[State] = []
        for _ in range(sweeps):
            self.sweep(held)
        held = held[len(held) // 4 :]
        self._learn(np.array([state.population.T for state in held]))
        held = held[:: -(-len(held) // 96)]
        log_sd, points, log_likelihood = (
            np.concatenate(x, -1)
            for x in zip(*((s.log_sd, s.points, s.log_likelihood) for s in held), strict=True)
        )
        self.sites = self.sites.refitted(points, log_likelihood)
        self.state = State(*self.priors(self.state.population), *self.state[4:])
        # Judged by the smaller sds that are plausible, since that is where the chains stick.
        small = np.quantile(log_sd, 0.2, axis=-1)
        least = np.min(
            [self.sites.reliability(small, self.group == g) for g in np.unique(self.group)], axis=0
        )
        for lot in self.lots:
            lot.rate = _LEAST_RATE if least[lot.parameter] > _RELIABLE else 0.75
