"""People whose answers depend on the trials before, simulated without the package's own code."""

import numpy as np
import pandas as pd

LEVELS = np.array([-500, *range(-300, 301, 50), 500])
WORDS = {
    "ternary": ["auditory_first", "simultaneous", "visual_first"],
    "order": ["auditory_first", "", "visual_first"],
    "simultaneity": ["asynchronous", "simultaneous", "asynchronous"],
}


def sequences(
    people,
    task="ternary",
    *,
    kernel=(0, 0, 0),
    answer=0,
    repeat=0,
    drift=0,
    soas="sets",
    blocks=1,
    trials=300,
    seed=0,
):
    """A table of trials. The noise is logistic, which neither of the fitted curves is.

    `soas` is `sets` (permuted), `continuous` or `staircase`. `repeat` is the chance of pressing the
    last key again, and `drift` the sd in ms of a PSS that wanders over some 100 trials.
    """
    rng, size = np.random.default_rng(seed), people * blocks

    def varied(centre, between, within):
        own = np.repeat(rng.normal(centre, between, people), blocks)
        return own + rng.normal(0, within, size)

    pss, scale = varied(20, 30, 25), np.exp(varied(np.log(45), 0.25, 0.15))
    criterion = np.exp(varied(np.log(130), 0.25, 0.2))
    sets = rng.permuted(np.tile(LEVELS, (size, -(-trials // len(LEVELS)), 1)), axis=2)
    soa = sets.reshape(size, -1).T[:trials].astype(float)
    if soas == "continuous":
        soa = rng.uniform(-400, 400, soa.shape)
    said, wander = np.zeros((trials, size), int), rng.normal(0, drift, size)
    stairs, everyone = np.tile([[-200.0], [200.0]], size), np.arange(size)
    for t in range(trials):
        # An order task has one staircase. The others have two, interleaved: one for each bound.
        stair = rng.integers(2, size=size) * (task != "order")
        if soas == "staircase":
            soa[t] = stairs[stair, everyone]
        wander = 0.99 * wander + rng.normal(0, drift * (1 - 0.99**2) ** 0.5, size)
        centre = pss + wander
        centre += sum(w * np.sign(soa[t - k]) / 2 for k, w in enumerate(kernel, 1) if k <= t)
        bound = criterion * (task != "order")
        if t and task == "simultaneity":
            bound = bound + answer * np.where(said[t - 1] == 0, 1, -1) / 4
        elif t:
            centre += answer * said[t - 1] / 2
        measured = soa[t] - centre + rng.logistic(0, scale)
        said[t] = np.sign(measured) * (abs(measured) > bound)
        keys = {"ternary": [-1, 0, 1], "order": [-1, 1], "simultaneity": [0, 1]}[task]
        said[t] = np.where(rng.random(size) < 0.02, rng.choice(keys, size), said[t])
        said[t] = np.where((rng.random(size) < repeat) & (t > 0), said[t - 1], said[t])
        outward = 2 * stair - 1
        beyond = said[t] != 0 if task == "simultaneity" else said[t] == outward
        stairs[stair, everyone] += 30 * outward * np.where(beyond, -1, 1)
        stairs = stairs.clip(-600, 600) if task == "order" else np.sort(stairs, 0).clip(-600, 600)
        if task == "simultaneity":
            stairs = np.array([stairs[0].clip(max=-10), stairs[1].clip(min=10)])
    return pd.DataFrame(
        {
            "participant": np.repeat(everyone // blocks + 1, trials),
            "session": np.repeat(everyone % blocks + 1, trials),
            "phase": "pre",
            "trial": np.tile(np.arange(trials) + 1, size),
            "task": task,
            "soa_ms": soa.T.ravel(),
            "response": np.array(WORDS[task])[said.T.ravel() + 1],
        }
    )
