"""Whether `moments` may stand in for `monte-carlo`, for a given rule, prior and design."""

from dataclasses import replace

import numpy as np

from _inference.calls import Steps
from _inference.estimate import SAMPLES, Estimate
from _inference.problem import Problem
from _inference.sampling import LARGEST_SE
from jaxrecal._likelihood.catalogue import BUILT_IN
from jaxrecal._likelihood.engines import MONTE_CARLO, Engine
from jaxrecal._likelihood.forward import Forward
from jaxrecal._likelihood.layout import Layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.parameters import name_of

_LONGEST_TESTED = 5000
# Up to this sd of the shift, in ms, the two engines' integrals over it are known to agree.
_NARROW_SHIFT = 25.0
_POINTS = 8
_SEEDS = 16
_TOLERANCE = 0.1  # nats
_FILTER = Engine(MONTE_CARLO.name, 128)
_FILTER_TOLERANCE, _FILTER_TRIALS = 2.0, 2700  # nats, for up to this many trials
_REWEIGHTED = 250  # draws at a time


def _original(model: Model) -> Model | None:
    return next((m for m in BUILT_IN.values() if m.update == model.update), None)


def is_tested(laid: Layout) -> bool:
    """Whether this is a built-in rule, within the priors and designs that the test suite covers."""
    model, original = laid.model, _original(laid.model)
    if original is None or max(b.exposure_trials for b in laid.data.blocks) > _LONGEST_TESTED:
        return False
    for name in model.reads["exposure"] - {"p_common"}:
        own, usual = model.parameter(name), original.parameter("tau_a" if name == "tau" else name)
        values = own.prior(laid.exposure_length) if own.fixed is None else (own.fixed,)
        highest = max(usual.bounds[3], usual.prior(laid.exposure_length)[3])
        if max(values) > highest or (name != "learning_rate" and min(values) < usual.bounds[0]):
            return False
    return True


def agrees_over_prior(laid: Layout, rng: np.random.Generator) -> Steps[bool]:
    """Whether the engines' shifts are close all over the prior, lest the search go astray."""
    rows = laid.prior.scatter(rng, 4 * _POINTS)
    fast = (yield from Forward.at(laid, rows)).shift
    simulated = (yield from Forward.at(laid, rows, MONTE_CARLO)).shift
    slack = 1 + 0.25 * simulated.sd + 0.02 * abs(simulated.mean)
    return all(bool(np.all(abs(a - b) <= slack)) for a, b in zip(fast, simulated, strict=True))


def _is_mild(laid: Layout, estimate: Estimate) -> Steps[bool]:
    """Whether the learning rate is one of the usual exposure's, and the shift narrow."""
    original = _original(laid.model)
    assert original is not None
    rates = estimate.samples[:, [name_of(label) == "learning_rate" for label in laid.names]]
    fastest = max([*rates.mean(0), laid.model.fixed.get("learning_rate", 0)])
    if fastest > original.parameter("learning_rate").bounds[3]:
        return False
    if laid.model.observer.varies:  # Both engines then share one integral over the shift.
        return True
    placed = None if estimate.placed is None else estimate.placed[:32]
    few = yield from Forward.at(laid, estimate.samples[:32], placed=placed)
    return bool(few.shift.sd.mean(0).max() < _NARROW_SHIFT)


def agrees_at(laid: Layout, estimate: Estimate, rng: np.random.Generator) -> Steps[bool]:
    """Whether the log likelihoods at posterior samples agree to 0.1 nats plus simulation error."""
    if is_tested(laid) and (yield from _is_mild(laid, estimate)):
        return True
    rows, simulation = estimate.samples[:_POINTS], laid.problem(MONTE_CARLO)
    simulated = np.zeros((_SEEDS, _POINTS))
    for i, seed in enumerate(rng.integers(2**31, size=_SEEDS)):
        simulated[i] = yield from simulation.log_likelihood(rows, seed, np.float32)
    gaps = simulated.mean(0) - (yield from laid.problem().log_likelihood(rows, 0, np.float32))
    # The points share their draws, so their errors do not average out.
    noise = np.sqrt(simulated.var(0, ddof=1).mean() / _SEEDS)
    on_average = abs(gaps.mean()) <= _TOLERANCE + 3 * noise
    return bool(on_average and abs(gaps).max() <= 3 * _TOLERANCE + 4 * noise)


def _gaps(
    laid: Layout, simulation: Problem, rows: np.ndarray, rng: np.random.Generator
) -> Steps[np.ndarray]:
    """The particle filter's log likelihood less that of `moments`, with new draws for each row."""
    found = yield from simulation.log_likelihood(
        rows, rng.integers(2**31, size=len(rows)), np.float32
    )
    return found - (yield from laid.problem().log_likelihood(rows, 0, np.float32))


def agrees_with_particles(
    laid: Layout, estimate: Estimate, rng: np.random.Generator
) -> Steps[bool]:
    """Whether a trial-by-trial model's engines agree at posterior samples.

    That is to 2 nats for each 2,700 trials, plus simulation error. A filter's log likelihood is
    too low by half its variance.
    """
    gaps = yield from _gaps(laid, laid.problem(_FILTER), estimate.samples[:_POINTS], rng)
    tolerance = _FILTER_TOLERANCE * max(laid.data.trials / _FILTER_TRIALS, 1)
    variance = gaps.var(ddof=1)
    centre = gaps.mean() + min(variance / 2, tolerance)
    return bool(abs(centre) <= tolerance + min(3 * (variance / _POINTS) ** 0.5, tolerance))


def reweighted(
    laid: Layout, simulation: Problem, estimate: Estimate, rng: np.random.Generator
) -> Steps[Estimate]:
    """The posterior and evidence of `monte-carlo`, by weighting the draws of `moments`."""
    gaps = np.empty(0)
    for start in range(0, len(estimate.samples), _REWEIGHTED):
        found = yield from _gaps(
            laid, simulation, estimate.samples[start : start + _REWEIGHTED], rng
        )
        gaps = np.r_[gaps, np.nan_to_num(found, nan=-1e30, neginf=-1e30)]
        weights = np.exp(gaps - gaps.max())
        if (error := weights.std() / weights.mean() / len(gaps) ** 0.5) <= simulation.accuracy:
            break
    chosen = rng.choice(len(gaps), SAMPLES, p=weights / weights.sum())
    gain = float(gaps.max() + np.log(weights.mean()))
    failure = f"The particle filter's log evidence has an error of {error:.2g} or more."
    return replace(
        estimate,
        samples=estimate.samples[chosen],
        placed=None if estimate.placed is None else estimate.placed[chosen],
        log_evidence=estimate.log_evidence + gain,
        log_evidence_se=float(np.hypot(estimate.log_evidence_se, error)),
        max_log_likelihood=estimate.max_log_likelihood + gain,
        mean_log_likelihood=estimate.mean_log_likelihood + gain,
        evaluations=estimate.evaluations + len(gaps),
        failure=estimate.failure or failure * bool(error > LARGEST_SE),
    )
