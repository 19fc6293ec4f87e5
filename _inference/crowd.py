"""Everyone's likelihood at once, for a few points of each."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from _inference.chains import CHAINS
from _inference.problem import Likelihood, Problem, in_precision
from _inference.scales import Scale
from _multisensory.device import accelerated
from _multisensory.threads import thread_map

Points = Float[np.ndarray, "parameter person point"]
_CPU_PEOPLE = 20
_DEVICE_PEOPLE = 512


@partial(jax.jit, static_argnums=0)
def _of_each(likelihood: Likelihood, held: Any, rows: Any) -> Any:
    data, noise = held
    with jax.default_matmul_precision("highest"):
        return jax.vmap(likelihood)(data, rows, noise)


@dataclass(frozen=True, eq=False)
class _Squad:
    """People whose problems have one shape, and so share a call. The last may be repeated."""

    people: np.ndarray
    problem: Problem
    places: list[int]
    held: Any


def _held(problem: Problem) -> Any:
    """A simulated likelihood keeps one surface throughout."""
    return in_precision(problem.data, np.float32), problem.noise and problem.noise(0)


class Crowd:
    """The people of a population. A parameter that someone lacks does not move their likelihood."""

    def __init__(self, problems: Sequence[Problem], scales: Mapping[str, Scale]) -> None:
        self.problems, self.scales = problems, list(scales.values())
        self._compiled = False
        held = [_held(problem) for problem in problems]
        alike: dict[Hashable, list[int]] = defaultdict(list)
        for n, (problem, own) in enumerate(zip(problems, held, strict=True)):
            leaves, tree = jax.tree.flatten(own)
            kind = problem.likelihood, problem.prior.names, problem.width, tree
            alike[*kind, *map(np.shape, leaves)].append(n)
        self._squads = []
        for members in alike.values():
            parts = -(-len(members) // (_DEVICE_PEOPLE if accelerated() else _CPU_PEOPLE))
            size, first = -(-len(members) // parts), problems[members[0]]
            places = [list(scales).index(name) for name in first.prior.names]
            for start in range(0, len(members), size):
                people = np.take(members, range(start, start + size), mode="clip")
                stacked = jax.tree.map(lambda *x: np.stack(x), *(held[n] for n in people))
                self._squads.append(_Squad(people, first, places, jax.device_put(stacked)))
        self._constants = np.array([problem.constant for problem in problems])[:, None]

    def scatter(self, rng: np.random.Generator, count: int) -> Points:
        """Points over the bulk of each person's own prior, to start from."""
        points = np.zeros((len(self.scales), len(self.problems), count))
        for squad in self._squads:
            for n in squad.people:
                x = self.problems[n].prior.scatter(rng, count)
                for p, own in zip(squad.places, x.T, strict=True):
                    points[p, n] = self.scales[p].standard(own)
        return points

    def __call__(self, points: Points) -> Float[np.ndarray, "person point"]:
        """The log likelihood at standard values. Outside a parameter's domain there is none."""
        count = points.shape[2]
        filled = points.take(range(-(-count // CHAINS) * CHAINS), 2, mode="clip")
        work = [(s, slice(i, i + CHAINS)) for i in range(0, count, CHAINS) for s in self._squads]
        found = np.zeros(filled.shape[1:])

        def evaluate(item: tuple[_Squad, slice]) -> None:
            squad, part = item
            found[squad.people, part] = self._evaluate(squad, filled[:, squad.people, part])

        list(thread_map(evaluate, work, compiled=self._compiled))
        self._compiled = True
        return found[:, :count] + self._constants

    def _evaluate(self, squad: _Squad, points: Points) -> np.ndarray:
        rows = np.zeros((*points.shape[1:], max(squad.problem.width, len(squad.places))), "f4")
        inside = np.ones(points.shape[1:], bool)
        for i, p in enumerate(squad.places):
            x = self.scales[p].natural(points[p])
            rows[..., i] = x.clip(*self.scales[p].domain)
            inside &= self.scales[p].holds(x)
        with jax.enable_x64(False):
            found = np.asarray(_of_each(squad.problem.likelihood, squad.held, rows))
        return np.where(inside & np.isfinite(found), found, -np.inf)
