"""The baseline: the paper's method in plain vectorised NumPy, with the closed-form percept.

It shares no code with jaxrecal, so the tests use it as an independent answer too.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_ndtr, logsumexp

PARAMS = {
    "bias": -20.0,
    "tau_a": 70.0,
    "tau_v": 85.0,
    "criterion": 100.0,
    "lapse": 0.02,
    "p_common": 0.6,
    "learning_rate": 0.005,
    "sigma_common": 55.0,
    "sigma_separate": 270.0,
}


def percept(m, p):
    tau_a, tau_v = p["tau_a"], p["tau_v"]

    def log_evidence(sigma):
        return np.logaddexp(
            sigma**2 / (2 * tau_a**2) - m / tau_a + log_ndtr(m / sigma - sigma / tau_a),
            sigma**2 / (2 * tau_v**2) + m / tau_v + log_ndtr(-m / sigma - sigma / tau_v),
        )

    def mode(sigma):
        return np.clip(m, -(sigma**2) / tau_v, sigma**2 / tau_a)

    common, separate = p["sigma_common"], p["sigma_separate"]
    prior_odds = np.log(p["p_common"] / (1 - p["p_common"]))
    w = expit(prior_odds + log_evidence(common) - log_evidence(separate))
    return w * mode(common) + (1 - w) * mode(separate)


def cdf(e, p):
    tau_a, tau_v = p["tau_a"], p["tau_v"]
    early = tau_v / (tau_a + tau_v) * np.exp(np.minimum(e, 0) / tau_v)
    return np.where(e <= 0, early, 1 - tau_a / (tau_a + tau_v) * np.exp(-np.maximum(e, 0) / tau_a))


def bounds(p):
    c = p["criterion"]
    return brentq(lambda m: percept(m, p) + c, -1e5, 0), brentq(lambda m: percept(m, p) - c, 0, 1e5)


def final_shifts(p, adapters, trials, runs, rng):
    shift = np.zeros((len(adapters), runs))
    for _ in range(trials):
        e1, e2 = rng.standard_exponential((2, *shift.shape))
        m = adapters[:, None] + p["bias"] + shift + p["tau_a"] * e1 - p["tau_v"] * e2
        shift += p["learning_rate"] * (percept(m, p) - m)
    return shift


def block_log_likelihood(block, shift, lo, hi, p):
    """Of ternary counts, at each shift."""
    x = block.soa[None] + p["bias"] + shift[:, None]
    below, above = cdf(lo - x, p), 1 - cdf(hi - x, p)
    chances = np.stack([below, 1 - below - above, above], axis=-1)
    return np.sum(block.counts * np.log(p["lapse"] / 3 + (1 - p["lapse"]) * chances), axis=(1, 2))


def log_likelihood(p, data, seed=0, runs=1000):
    """Of `causal-specific`, for ternary data whose exposures are equally long."""
    posts = [block for block in data.blocks if block.phase == "post"]
    adapters = np.array([block.adapter_soa for block in posts])
    shifts = final_shifts(p, adapters, posts[0].exposure_trials, runs, np.random.default_rng(seed))
    return given_shifts(p, data, shifts)


def given_shifts(p, data, shifts):
    lo, hi = bounds(p)
    posts = [block for block in data.blocks if block.phase == "post"]
    pres = (block for block in data.blocks if block.phase == "pre")
    total = sum(block_log_likelihood(block, np.zeros(1), lo, hi, p)[0] for block in pres)
    for block, own in zip(posts, shifts, strict=True):
        bins = np.linspace(own.min() - np.ptp(own), own.max() + np.ptp(own), 100)
        weights = -(((bins - own.mean()) / own.std()) ** 2) / 2
        total += logsumexp(weights + block_log_likelihood(block, bins, lo, hi, p)) - logsumexp(
            weights
        )
    return total
