"""People who carry each trial into the next, in plain NumPy. It shares no code with jaxrecal.

The same equations give a likelihood, by a filter that draws the noise blindly.
"""

import numpy as np
import pandas as pd

from benchmarks import recal_baseline as baseline
from tests.recal.people import SOAS, answers, errors

PERSON = {"bias": -10.0, "tau_a": 55.0, "tau_v": 70.0, "criterion": 110.0, "lapse": 0.02}
PERCEPT = {"p_common": 0.6, "sigma_common": 55.0, "sigma_separate": 270.0}
RATES = {
    "causal": {"learning_rate": 0.003, "fast_rate": 0.15, "fast_p_common": 0.95, **PERCEPT},
    "contingent": {"learning_rate": 1.0, "fast_rate": 150.0},
    "correction": {"learning_rate": 0.0004, "fast_rate": 0.05},
}
WORDS = {"auditory_first": 0, "asynchronous": 0, "simultaneous": 1, "visual_first": 2}


def update(family, m, shift, p):
    if family == "causal":
        return baseline.percept(m, p) - m
    if family == "contingent":
        raw = m - p["bias"] - shift
        decay = np.exp(-abs(raw) / np.where(raw > 0, p["tau_a"], p["tau_v"]))
        return -m * decay / (p["tau_a"] + p["tau_v"])
    return -m * (abs(m) > p["criterion"]) if family == "correction" else -m


def learn(family, slow, fast, m, p, exposure):
    """The slow state learns from everything if `p` has a leak."""
    shift, own = slow + fast, p | {"p_common": p.get("fast_p_common")}
    if "learning_rate" in p and (exposure or "leak" in p):
        slow = (1 - p.get("leak", 0)) * slow + p["learning_rate"] * update(family, m, shift, p)
    if "fast_rate" in p:
        fast = p["retention"] * fast + p["fast_rate"] * update(family, m, shift, own)
    return slow, fast


def bounds(family, p):
    if family != "causal":
        return -p["criterion"], p["criterion"]
    return baseline.bounds(p if "learning_rate" in p else p | {"p_common": p["fast_p_common"]})


def stimuli(rng, repeats, adapter=None, exposure=100, top_ups=0):
    """Rows of (phase, SOA) that run on without a break."""
    tests = rng.permutation(np.repeat(SOAS, repeats)).tolist()
    if adapter is None:
        return [("pre", soa) for soa in tests]
    between = [("top_up", adapter)] * top_ups
    return [("exposure", adapter)] * exposure + [
        x for soa in tests for x in [*between, ("post", soa)]
    ]


def run(family, p, rows, count, rng, *, task="ternary", repeat=0.0, wander=0.0, offset=0.0):
    """`count` people's trials. `repeat` is the chance of pressing the last key again, and `wander`
    the sd of a bias that drifts over about 30 trials.
    """
    slow, fast, (lo, hi) = np.zeros(count), np.zeros(count), bounds(family, p)
    said, drifted = [], wander * rng.standard_normal(count)
    for phase, soa in rows:
        m = soa + p["bias"] + slow + fast + errors(p, rng, count)
        answer = np.full(count, "")
        if phase in ("pre", "post"):
            drifted = 0.97 * drifted + wander * (1 - 0.97**2) ** 0.5 * rng.standard_normal(count)
            answer = answers(task, m + drifted + offset, lo, hi, p, rng)
            if said and said[-1][0]:
                answer = np.where(rng.random(count) < repeat, said[-1], answer)
        said.append(answer)
        slow, fast = learn(family, slow, fast, m, p, phase == "exposure")
    table = pd.DataFrame(rows, columns=["phase", "soa_ms"]).assign(task=task)
    each = [table.assign(participant=i, response=x) for i, x in enumerate(np.transpose(said), 1)]
    return pd.concat(each, ignore_index=True)


def sessions(
    family, p, count, seed, adapters, repeats=10, exposure=100, top_ups=3, sd_day=0, **how
):
    """A pre-test, an exposure and a post-test for each adapter."""
    rng, parts = np.random.default_rng(seed), []
    for session, adapter in enumerate(adapters, 1):
        offset = sd_day * rng.standard_normal(count)
        for rows in (stimuli(rng, repeats), stimuli(rng, repeats, adapter, exposure, top_ups)):
            trials = run(family, p, rows, count, rng, offset=offset, **how)
            parts.append(trials.assign(session=session, adapter_soa_ms=adapter))
    return pd.concat(parts, ignore_index=True)


def log_likelihood(family, p, trials, particles=20_000):
    """Of one steady person's ternary trials."""
    rng, total, (lo, hi) = np.random.default_rng(0), 0.0, bounds(family, p)
    for _, own in trials.groupby(["session", trials["phase"] == "pre"]):
        slow = fast = np.zeros(particles)
        for phase, soa, response in own[["phase", "soa_ms", "response"]].to_numpy():
            x = soa + p["bias"] + slow + fast
            m = x + errors(p, rng, particles)
            if response:
                edges = 0 * x, baseline.cdf(lo - x, p), baseline.cdf(hi - x, p), 1 + 0 * x
                chance = np.diff(edges, axis=0)[WORDS[response]].mean()
                total += np.log(p["lapse"] / 3 + (1 - p["lapse"]) * chance)
                agrees = (m > lo) * 1 + (m > hi) == WORDS[response]
                weights = np.cumsum(p["lapse"] / 3 + (1 - p["lapse"]) * agrees)
                kept = np.searchsorted(
                    weights, (np.arange(particles) + 0.5) * weights[-1] / particles
                )
                slow, fast, m = slow[kept], fast[kept], m[kept]
            slow, fast = learn(family, slow, fast, m, p, phase == "exposure")
    return total
