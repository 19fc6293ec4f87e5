"""Simulated people who vary between days, trial by trial in NumPy. It shares no code with jaxrecal.

The same equations give a brute-force likelihood.
"""

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from benchmarks import recal_baseline as baseline

ADAPTERS = (-700, -300, -200, -100, 0, 100, 200, 300, 700)
SOAS = (-500, *range(-300, 301, 50), 500)
REAL = {"sd_day": 13.0, "sd_effect": 30.0, "sd_window": 0.2, "post_window": -0.1, "sd_noise": 0.2}
STEADY = dict.fromkeys(REAL, 0.0)
PERSON = {"bias": -10.0, "tau_a": 65.0, "tau_v": 65.0, "criterion": 130.0, "lapse": 0.02}


def errors(p, rng, size, factor=1.0):
    late, early = rng.standard_exponential((2, size))
    return factor * (p["tau_a"] * late - p["tau_v"] * early)


def final_shifts(family, p, adapters, trials, rng):
    shift = np.zeros(len(adapters))
    for _ in range(trials if "learning_rate" in p else 0):
        e = errors(p, rng, len(adapters))
        m = adapters + p["bias"] + shift + e
        if family == "causal":
            update = baseline.percept(m, p) - m
        elif family == "contingent":
            raw = adapters + e
            decay = np.exp(-abs(raw) / np.where(raw > 0, p["tau_a"], p["tau_v"]))
            update = -m * decay / (p["tau_a"] + p["tau_v"])
        else:
            update = -m * (abs(m) > p["criterion"])
        shift += p["learning_rate"] * update
    return shift


def block_state(family, p, adapter, post, shift, day, own):
    """The offset, both bounds and the noise's factor, from two sets of three standard normals."""
    lo, hi = baseline.bounds(p) if family == "causal" else (-p["criterion"], p["criterion"])
    offset = p["bias"] + p["sd_day"] * day[0] + post * (shift + p["sd_effect"] * own[0])
    window = np.exp(post * p["post_window"] + p["sd_window"] * (day[1] + own[1]) / 2**0.5)
    lo, hi = lo * window, hi * window
    if family == "widening" and post:
        x = adapter + p["bias"] + p["tau_a"] - p["tau_v"]
        move = p["widening"] * abs(x) / p["reach"] * np.exp(1 - abs(x) / p["reach"])
        lo, hi = (lo, hi + move) if x > 0 else (lo - move, hi)
    return offset, lo, hi, np.exp(p["sd_noise"] * (day[2] + own[2]) / 2**0.5)


def answers(task, m, lo, hi, p, rng):
    seen = np.where(m < lo, 0, np.where(m > hi, 2, 1))
    words = ["auditory_first", "simultaneous", "visual_first"]
    if task == "order":
        guessed = np.where(rng.random(len(m)) < p["guess"], 2, 0)
        seen, words = np.where(seen == 1, guessed, seen) // 2, words[::2]
    elif task == "simultaneity":
        seen, words = 1 * (seen == 1), ["asynchronous", "simultaneous"]
    lapsed = rng.random(len(m)) < p["lapse"]
    return np.take(words, np.where(lapsed, rng.integers(len(words), size=len(m)), seen))


def person(family, p, rng, *, adapters=ADAPTERS, soas=SOAS, repeats=20, task="ternary", trials=250):
    """One person's trials. The family is causal, contingent, correction, widening or unchanged."""
    shifts = final_shifts(family, p, np.array(adapters, float), trials, rng)
    blocks = []
    for session, (adapter, shift) in enumerate(zip(adapters, shifts, strict=True), 1):
        day = rng.standard_normal(3)
        for post, phase in enumerate(("pre", "post")):
            own, soa = rng.standard_normal(3), rng.permutation(np.repeat(soas, repeats))
            offset, lo, hi, factor = block_state(family, p, adapter, post, shift, day, own)
            said = answers(task, soa + offset + errors(p, rng, len(soa), factor), lo, hi, p, rng)
            head = {"session": session, "adapter_soa_ms": adapter, "exposure_trials": trials}
            tail = {"phase": phase, "task": task, "soa_ms": soa, "response": said}
            blocks.append(pd.DataFrame(head | tail))
    return pd.concat(blocks, ignore_index=True)


def study(family, people, seed=0, **design):
    """The trials of people with these parameters, labelled from 1."""
    rng = np.random.default_rng(seed)
    each = [person(family, p, rng, **design).assign(participant=i) for i, p in enumerate(people, 1)]
    return pd.concat(each, ignore_index=True)


def group(count, seed=0, *, equal_taus=True, **shared):
    """People who differ from each other, and vary between days, about as the real ones do."""
    rng = np.random.default_rng([seed, 1])
    people = []
    for _ in range(count):
        tau = 65 * rng.lognormal(0, 0.2)
        taus = (tau, tau) if equal_taus else tau * rng.lognormal(0, 0.3, 2)
        own = {"bias": rng.normal(-10, 25), "criterion": 130 * rng.lognormal(0, 0.25)}
        varying = {name: value * rng.lognormal(0, 0.25) for name, value in REAL.items()}
        people.append(PERSON | own | {"tau_a": taus[0], "tau_v": taus[1]} | varying | shared)
    return people


def log_likelihood(family, p, data, shifts, draws=200_000):
    """By plain Monte Carlo over every normal, so for few trials. `shifts` are (mean, sd)."""
    rng, total = np.random.default_rng(0), 0.0
    posts = [block.session for block in data.blocks if block.phase == "post"]
    for session in dict.fromkeys(block.session for block in data.blocks):
        day, terms = rng.standard_normal((3, draws, 1)), 0
        mean, sd = np.transpose(shifts)[posts.index(session)] if session in posts else (0, 0)
        shift = rng.normal(mean, sd, (draws, 1))
        for block in (block for block in data.blocks if block.session == session):
            own, post = rng.standard_normal((3, draws, 1)), block.phase == "post"
            offset, lo, hi, factor = block_state(
                family, p, block.adapter_soa, post, shift, day, own
            )
            below, inside = (baseline.cdf((x - offset - block.soa) / factor, p) for x in (lo, hi))
            between, above = inside - below, 1 - inside
            visual = above + p.get("guess", 0) * between
            by_task = [(below, between, above), (1 - visual, 0, visual), (1 - between, between, 0)]
            floor = p["lapse"] / np.where(block.task == 0, 3, 2)
            for column, counts in enumerate(block.counts.T):
                chance = np.choose(block.task, [chances[column] for chances in by_task])
                terms += np.log(floor + (1 - p["lapse"]) * chance) @ counts
        total += logsumexp(terms) - np.log(draws)
    return total
