"""Everyone's likelihood at once, for a few points of each."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from _inference.chains import CHAINS
from _inference.problem import Problem, in_precision
from _inference.scales import Scale
from _multisensory.device import accelerated
from _multisensory.threads import thread_map

Points = Float[np.ndarray, "parameter person point"]
_CPU_PEOPLE = 20
_DEVICE_PEOPLE = 512


class Seen(NamedTuple):
    """What the likelihood makes of some points.

    Attributes:
        log_likelihood: With the log Jacobian from the points to `standard`.
        standard: The parameters' standard values. They are the points, but for any of a model's
            own coordinates.
    """

    log_likelihood: Float[np.ndarray, "person point"]
    standard: Points


@partial(jax.jit, static_argnums=(0, 1))
def _of_each(kernel: Callable[..., Any] | None, likelihood: Any, held: Any, rows: Any) -> Any:
    def one(own: Any, rows: Any) -> Any:
        data, arrays, noise = own
        if kernel:
            return kernel(likelihood, data, arrays, rows, noise)
        return None, None, likelihood(data, rows, noise)

    with jax.default_matmul_precision("highest"):
        return jax.vmap(one)(held, rows)


@dataclass(frozen=True, eq=False)
class _Squad:
    """People whose problems have one shape, and so share a call. The last may be repeated."""

    people: np.ndarray
    problem: Problem
    places: list[int]
    held: Any


def _held(problem: Problem) -> Any:
    """A simulated likelihood keeps one surface throughout."""
    arrays = problem.coordinates.arrays if problem.coordinates else None
    return in_precision(problem.data, np.float32), arrays, problem.noise and problem.noise(0)


class Crowd:
    """The people of a population. A parameter that someone lacks does not move their likelihood."""

    def __init__(self, problems: Sequence[Problem], scales: Mapping[str, Scale]) -> None:
        self.problems, self.scales = problems, list(scales.values())
        self.evaluations = 0
        held = [_held(problem) for problem in problems]
        alike: dict[Hashable, list[int]] = defaultdict(list)
        for n, (problem, own) in enumerate(zip(problems, held, strict=True)):
            leaves, tree = jax.tree.flatten(own)
            replaces = tuple(problem.coordinates.replaces) if problem.coordinates else ()
            kind = problem.likelihood, problem.prior.names, problem.width, replaces, tree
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
                x, own = self.problems[n].prior.scatter(rng, count), self.problems[n].coordinates
                z = np.array([self.scales[p].standard(x[:, i]) for i, p in enumerate(squad.places)])
                if own:
                    z[own.replaces] = own.near(x, rng).T
                points[squad.places, n] = z
        return points

    def __call__(self, points: Points) -> Seen:
        """A point outside a parameter's domain has no likelihood."""
        count = points.shape[2]
        self.evaluations += count
        filled = points.take(range(-(-count // CHAINS) * CHAINS), 2, mode="clip")
        work = [(s, slice(i, i + CHAINS)) for i in range(0, count, CHAINS) for s in self._squads]
        found, standard = np.zeros(filled.shape[1:]), filled.copy()

        def evaluate(item: tuple[_Squad, slice]) -> None:
            squad, part = item
            own = standard[:, squad.people, part]
            found[squad.people, part] = self._evaluate(squad, own)
            standard[:, squad.people, part] = own

        list(thread_map(evaluate, work, compiled=self.evaluations > count))
        return Seen(found[:, :count] + self._constants, standard[:, :, :count])

    def _evaluate(self, squad: _Squad, points: Points) -> np.ndarray:
        """The likelihood. The model's own coordinates in `points` become standard values."""
        own = squad.problem.coordinates
        replaces = own.replaces if own else []
        rows = np.zeros((*points.shape[1:], max(squad.problem.width, len(squad.places))), "f4")
        inside = np.ones(points.shape[1:], bool)
        for i, p in enumerate(squad.places):
            x = points[p] if i in replaces else self.scales[p].natural(points[p])
            rows[..., i] = x if i in replaces else x.clip(*self.scales[p].domain)
            inside &= i in replaces or self.scales[p].holds(x)
        with jax.enable_x64(False):
            answer = _of_each(own and own.kernel, squad.problem.likelihood, squad.held, rows)
        wide, stretch, found = jax.tree.map(lambda x: np.asarray(x, float), answer)
        with np.errstate(invalid="ignore"):
            found = found + stretch if own else found
            for i in replaces:
                scale, x = self.scales[squad.places[i]], np.nan_to_num(wide[:, i])
                points[squad.places[i]] = scale.standard(x).clip(-1e3, 1e3)
                found -= scale.log_slope(x)
                inside &= scale.holds(x)
        return np.where(inside & np.isfinite(found), found, -np.inf)
