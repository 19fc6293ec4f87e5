"""Metropolis proposals about a Student-t, for a person or for a part of the population."""

from dataclasses import dataclass
from math import lgamma
from typing import Any

import numpy as np
import scipy
from jaxtyping import Bool, Float

from _inference.hierarchy import Hierarchy

PERSON_FREEDOM = 25
# A mean that the data bound on one side alone has a long tail on the other.
_PART_FREEDOM = 5
Chained = Float[np.ndarray, "coordinate chain"]


def log_student(white: np.ndarray, freedom: int = PERSON_FREEDOM) -> np.ndarray:
    """Of a standard Student-t. The coordinates come first."""
    power = (freedom + len(white)) / 2
    constant = lgamma(power) - lgamma(freedom / 2) - len(white) / 2 * np.log(freedom * np.pi)
    return constant - power * np.log1p(np.sum(white**2, 0) / freedom)


def student_draws(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """From a person's Student-t."""
    radius = np.sqrt(PERSON_FREEDOM / rng.chisquare(PERSON_FREEDOM, shape[1:]))
    return rng.standard_normal(shape) * radius


def crank(
    white: np.ndarray, reach: Any, rng: np.random.Generator, freedom: int = PERSON_FREEDOM
) -> tuple[np.ndarray, np.ndarray]:
    """A Crank-Nicolson proposal that is reversible for that Student-t, and its Hastings term.

    With a reach of 1 it forgets where it came from, and with a small one it is a random walk. The
    reach varies, since a chain where the Student-t is too thin gets out only by short steps.
    """
    shape = white.shape[1:]
    reach = np.minimum(reach * rng.uniform(0.3, 1.7, shape), 1)
    scale = (freedom + np.sum(white**2, 0)) / rng.chisquare(freedom + len(white), shape)
    new = np.sqrt(1 - reach**2) * white + reach * np.sqrt(scale) * rng.standard_normal(white.shape)
    return new, log_student(white, freedom) - log_student(new, freedom)


def adapted(reach: Any, chance: Any) -> Any:
    """The next reach, after this chance of acceptance."""
    return np.clip(reach * np.exp(chance - 0.35), 0.01, 1.5)


@dataclass(eq=False)
class Part:
    """Directions of one parameter's means, and perhaps a log sd, that move only `who`.

    Attributes:
        read: From the population to these coordinates. A proposal has the root of the sd for its
            log, which has a long tail toward zero.
        write: From a change in them to one in the population.
        others: `read` and `write` for the other parameters' means in the same directions. Those
            follow by regression, since a move of one alone would leave any ridge that they share.
        centre, root: The shape of the coordinates' posterior.
    """

    who: Bool[np.ndarray, " person"]
    read: Float[np.ndarray, "own coordinate"]
    write: Float[np.ndarray, "coordinate own"]
    is_sd: Bool[np.ndarray, "own 1"]
    others: tuple[np.ndarray, np.ndarray]
    following: Any = 0.0
    centre: Any = 0.0
    root: Any = 0.0
    reach: float = 0.4

    def _rooted(self, population: np.ndarray) -> np.ndarray:
        own = self.read @ population
        return np.where(self.is_sd, np.exp(own / 2), own)

    def learn(self, population: Float[np.ndarray, "coordinate draw"], least: float = 0) -> None:
        """Take the shape of these draws. A first guess has sds of at least `least`."""
        own = self._rooted(population)
        self.centre, spread = own.mean(1, keepdims=True), np.atleast_2d(np.cov(own))
        spread += np.diag(0.02 * np.diag(spread) + least**2 + 1e-12)
        self.root = np.linalg.cholesky(0.9 * spread)
        read, write = self.others
        if len(read) and not least:
            theirs = read @ (population - population.mean(1, keepdims=True))
            shared = theirs @ own.T / own.shape[1] * ~self.is_sd.T
            slopes = np.linalg.solve(spread, shared.T).T * ~self.is_sd.T
            explained = np.sum(slopes * shared, 1) / theirs.var(1)
            self.following = write * (explained / (explained + 0.05)) @ slopes

    def propose(self, population: Chained, rng: np.random.Generator) -> tuple[Chained, np.ndarray]:
        """A change to the population, and its Hastings term. One to absurd values is refused."""
        old = self._rooted(population)
        white = np.linalg.solve(self.root, old - self.centre)
        white, hastings = crank(white, self.reach, rng, _PART_FREEDOM)
        new = self.centre + self.root @ white
        bounded = (np.minimum(old, new) > 0.01) | ~self.is_sd
        inside = np.all(bounded & (np.maximum(abs(old), abs(new)) < 30), axis=0)
        new = np.where(inside, new, old)
        change = np.where(self.is_sd, 2 * np.log(abs(new / old)), new - old)
        hastings -= np.sum(self.is_sd * change, 0) / 2
        return (self.write + self.following) @ change, np.where(inside, hastings, -np.inf)


def parts_of(hierarchy: Hierarchy, group: np.ndarray, parameter: int) -> list[list[Part]]:
    """One parameter's parts, in lots that move different people and so can share an evaluation.

    The first lot has each group's sd, with the directions that move that group's means alone. Any
    other directions, such as a common slope, are a second lot.
    """
    basis, groups = hierarchy.basis, range(hierarchy.spreads)
    terms, null_space = basis.shape[1], scipy.linalg.null_space
    spans = [null_space(basis.T @ (basis * (group != g)[:, None]), rcond=1e-10) for g in groups]
    spans.append(null_space(np.hstack(spans).T) if np.hstack(spans).size else np.eye(terms))
    edges = np.cumsum([span.shape[1] for span in spans])[:-1]
    duals = np.split(np.linalg.inv(np.hstack(spans)), edges)
    size = hierarchy.parameters * (terms + hierarchy.spreads)
    means, sds = (np.eye(size)[at] for at in hierarchy.split(np.arange(size)))

    def part(k: int, who: np.ndarray, sd: np.ndarray) -> Part:
        reads, writes = duals[k] @ means, spans[k].T @ means
        read, write = (np.vstack([x[parameter], sd]) for x in (reads, writes))
        others = [np.delete(x, parameter, 0).reshape(-1, size) for x in (reads, writes)]
        is_sd = np.arange(len(read))[:, None] >= len(duals[k])
        return Part(who, read, write.T, is_sd, (others[0], others[1].T))

    own = [part(g, group == g, sds[parameter, g : g + 1]) for g in groups]
    return [own, [part(-1, group >= 0, sds[parameter, :0])]] if len(duals[-1]) else [own]
