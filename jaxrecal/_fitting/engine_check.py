"""Whether `moments` may stand in for `monte-carlo`, for a given rule, prior and design."""

import numpy as np

from jaxrecal._likelihood.catalogue import BUILT_IN
from jaxrecal._likelihood.forward import Forward
from jaxrecal._likelihood.layout import Layout
from jaxrecal._likelihood.monte_carlo import RUNS
from jaxrecal._likelihood.parameters import WIDE

_LONGEST_TESTED = 5000
# Up to this sd of the shift, in ms, the two engines' integrals over it are known to agree.
NARROW_SHIFT = 25.0
_POINTS = 8
_SEEDS = 16
_TOLERANCE = 0.1  # nats


def is_tested(laid: Layout) -> bool:
    """Whether this is a built-in rule, within the priors and designs that the test suite covers."""
    model = laid.model
    if model.update is None or max(laid.exposure_rows) < 0:
        return True
    original = next((m for m in BUILT_IN.values() if m.update == model.update), None)
    if original is None or max(b.exposure_trials for b in laid.data.blocks) > _LONGEST_TESTED:
        return False
    for name in model.reads["exposure"] - {"p_common"}:
        own = model.parameter(name)
        tested = WIDE.get(name) or original.parameter(name).bounds
        values = own.bounds if own.fixed is None else (own.fixed,)
        if max(values) > tested[3] or (name != "learning_rate" and min(values) < tested[0]):
            return False
    return True


def agrees_over_prior(laid: Layout, rng: np.random.Generator) -> bool:
    """Whether the engines' shifts are close all over the prior, lest the search go astray."""
    rows = laid.scatter(rng, 4 * _POINTS)
    fast, simulated = Forward(laid, rows).block_shifts, Forward(laid, rows, RUNS).block_shifts
    slack = 1 + 0.25 * simulated.sd + 0.02 * abs(simulated.mean)
    return all(bool(np.all(abs(a - b) <= slack)) for a, b in zip(fast, simulated, strict=True))


def agrees_at(laid: Layout, samples: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the log likelihoods at posterior samples agree to 0.1 nats plus simulation error."""
    rows = samples[:_POINTS]
    simulation = Forward(laid, rows, RUNS)
    simulated = np.array([simulation.log_likelihood(s) for s in rng.integers(2**31, size=_SEEDS)])
    gaps = simulated.mean(0) - Forward(laid, rows).log_likelihood()
    # The points share their draws, so their errors do not average out.
    noise = np.sqrt(simulated.var(0, ddof=1).mean() / _SEEDS)
    on_average = abs(gaps.mean()) <= _TOLERANCE + 3 * noise
    return bool(on_average and abs(gaps).max() <= 3 * _TOLERANCE + 4 * noise)
