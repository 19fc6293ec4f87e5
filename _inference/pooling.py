"""The posterior and evidence of a population of people with any likelihood."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp

from _inference.chains import Trace, effective_size, log_normaliser
from _inference.crowd import Points
from _inference.gibbs import Gibbs, State
from _inference.proposals import log_student, student_draws
from _inference.sites import Frame, log_normal

LEAST_EFFECTIVE = 200
_WARM_UP = (10, 16, 26)
_SWEEPS = 64
_MOST_SWEEPS = 1024
_ATTEMPTS = 3
_STATES_KEPT = 128
_EVIDENCE_POINTS = 256  # for each person and chain


class Pooled(NamedTuple):
    """A population's posterior, and draws of its people's standard values."""

    trace: Trace
    log_evidence: float
    log_evidence_se: float
    effective: float
    people: Float[np.ndarray, "parameter person draw"] | None = None

    @property
    def stable(self) -> bool:
        """Whether it is to be trusted."""
        return self.effective >= LEAST_EFFECTIVE

    def failure(self, each: Mapping[str, float]) -> str:
        """What to do if it is not, given each parameter's effective draws."""
        slowest = [
            name for name in sorted(each, key=each.__getitem__)[:3] if each[name] < LEAST_EFFECTIVE
        ]
        return (
            f"The population's chains are not stable: they give {self.effective:.0f} effective "
            f"draws, of the {LEAST_EFFECTIVE} that are needed. Use fewer predictors, or fix "
            "parameters that these data say little about."
        ) + f" The slowest: {', '.join(slowest)}." * bool(slowest)


def _run(gibbs: Gibbs, most: int) -> tuple[dict[int, State], Trace, float]:
    """Sweep until there are enough effective draws, unless that would take far more than `most`.

    A person whose chains have found different fits counts against it too. States are large, so
    only some are kept, by their sweep.
    """
    states: dict[int, State] = {}
    points: list[np.ndarray] = []
    fits = []
    stride, wanted = 1, _SWEEPS
    while True:
        for number in range(len(points), wanted):
            state = gibbs.sweep()
            points.append(state.population.T)
            fits.append(state.log_likelihood.T.astype(np.float32))
            if number % stride == 0:
                states[number] = state.light()
            if len(states) > _STATES_KEPT:
                states, stride = dict(list(states.items())[::2]), 2 * stride
        trace = np.array(points)
        each = effective_size(np.array(fits))
        effective = float(
            np.nan_to_num(min(gibbs.hierarchy.effective(trace).min(), 4 * each.min()))
        )
        share = effective / LEAST_EFFECTIVE
        if share >= 1 or wanted >= most * min(1, 4 * share):
            return states, trace, effective
        gibbs.tune(trace)
        wanted = int(wanted * np.clip(0.9 / share, 1.15, 1.6))


def pool(gibbs: Gibbs) -> Pooled:
    """The posterior. Chains that are far from enough effective draws adapt anew, for longer."""
    for sweeps in _WARM_UP:
        gibbs.warm_up(max(sweeps, sweeps * gibbs.hierarchy.parameters // 10))
    states, trace, effective = _run(gibbs, _MOST_SWEEPS)
    for attempt in range(1, _ATTEMPTS):
        if effective >= LEAST_EFFECTIVE:
            break
        gibbs.warm_up(_SWEEPS << attempt)
        states, trace, effective = _run(gibbs, _MOST_SWEEPS << attempt)
    people = np.concatenate([state.points for state in states.values()], -1)
    evidence = _evidence(gibbs, states, trace) if effective >= LEAST_EFFECTIVE else (np.nan, np.nan)
    return Pooled(trace, *evidence, effective, people)


def _log_weights(frame: Frame, log_density: np.ndarray, white: Points) -> np.ndarray:
    return log_density + frame.log_scale - log_student(white)


def _marginal(gibbs: Gibbs, count: int, population: np.ndarray, state: State | None) -> np.ndarray:
    """An unbiased estimate of each chain's density, with its people integrated out.

    A state's own people are the first of the `count` draws. With that, the state is an exact draw
    in the space of all the estimate's randomness, which is what the bridge needs.
    """
    _, mean, log_sd, frame = gibbs.priors(population.T)
    weights = [_log_weights(frame, state.log_density, frame.whiten(state.points))] if state else []
    while len(weights) < count:
        white = student_draws(gibbs.rng, mean.shape)
        points = frame.place(white)
        density = gibbs.crowd(points) + log_normal(points, mean, log_sd)
        weights.append(_log_weights(frame, density, white))
    each = logsumexp(weights, axis=0) - np.log(count)
    return each.sum(0) + gibbs.log_prior(population.T)


def _evidence(gibbs: Gibbs, states: dict[int, State], trace: Trace) -> tuple[float, float]:
    """More people need more draws of each, and so get fewer of the population."""
    count = int(np.clip(len(gibbs.group) / 3, 8, _EVIDENCE_POINTS / 4))
    spaced = np.linspace(0, len(states) - 1, _EVIDENCE_POINTS // count // 2).astype(int)
    chosen = np.take(list(states), spaced)
    values = np.array([_marginal(gibbs, count, trace[i], states[i]) for i in chosen])
    density = partial(_marginal, gibbs, count, state=None)
    return log_normaliser(density, trace, chosen, values, gibbs.rng)
