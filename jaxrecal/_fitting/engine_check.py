"""Whether `moments` may stand in for `monte-carlo`, for a given rule, prior and design."""

import numpy as np

from _inference.calls import Steps
from _inference.estimate import Estimate
from jaxrecal._likelihood.catalogue import BUILT_IN
from jaxrecal._likelihood.engines import MONTE_CARLO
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
