"""Groups' typical values, from people whose posteriors are known exactly."""

import numpy as np
from scipy import stats

from _inference.groups import typical_values
from _inference.prior import log_density

BOUNDS = np.array([0.01, 0.1, 0.5, 5])
GROUPS = ["precise"] * 20 + ["vague"] * 20


def difference(rng, ratio):
    """The 90% interval of the vague group less the precise one."""
    truth = rng.lognormal(np.log(0.8), 0.35, 40) * np.repeat([1, ratio], 20)
    noise, grid = np.repeat([0.15, 0.6], 20), np.linspace(0.01, 5, 2000)
    seen = rng.normal(truth, noise)
    posteriors = np.exp(log_density(BOUNDS, grid)) * stats.norm.pdf(
        grid, seen[:, None], noise[:, None]
    )
    draws = np.array([rng.choice(grid, 2000, p=own / own.sum()) for own in posteriors])
    found = typical_values(draws, np.tile(BOUNDS, (40, 1)), GROUPS)
    return np.quantile(found["vague"] - found["precise"], [0.05, 0.95])


def test_intervals_hold_the_true_difference_between_a_precise_and_a_vague_group():
    rng = np.random.default_rng(0)
    for ratio in (1, 2):
        lower, upper = np.transpose([difference(rng, ratio) for _ in range(30)])
        true = 0.8 * (ratio - 1)
        assert np.mean((lower < true) & (true < upper)) >= 0.8
    assert np.mean(lower > 0) >= 0.9
