"""How much faster is `nlf3`, from drawing 100,000 trials to fitted weights, than NumPy?

The baseline draws trials in vectorised chunks, counts with `bincount`, and fits scikit-learn's
default LogisticRegression, which stops well short of the optimum that jaxfusion reaches.
"""

import itertools
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info

import jaxfusion as jf
from benchmarks.timing import best_of_each, seconds

TRIALS, CHUNK, BURST, TARGET = 100_000, 1_000, 8, 4
TASK, SEEDS = jf.BurstTask(BURST), itertools.count()


def draw(rng, trials):
    emitting, again = np.zeros((trials, TASK.steps), bool), np.ones(trials, bool)
    while count := again.sum():
        starts = rng.random((count, TASK.steps + BURST - 1), np.float32) < TASK.p_start
        covers = [starts[:, lag : lag + TASK.steps] for lag in range(BURST)]
        emitting[again] = np.logical_or.reduce(covers)
        again = ~emitting.any(axis=1)
    direction = rng.choice(np.array([-1, 1], np.int8), trials)
    towards = np.where(emitting, np.float32(TASK.p_correct), np.float32(TASK.p_noise / 2))
    away = np.where(emitting, np.float32(TASK.p_incorrect), np.float32(TASK.p_noise / 2))
    uniform = rng.random((2, trials, TASK.steps), np.float32)
    signals = (uniform < towards).astype(np.int8) - (uniform > 1 - away)
    return signals * direction[:, None], direction


def baseline():
    rng = np.random.default_rng(next(SEEDS))
    counts, labels = np.empty((TRIALS, 729)), np.empty(TRIALS, np.int8)
    for first in range(0, TRIALS, CHUNK):
        signals, labels[first : first + CHUNK] = draw(rng, CHUNK)
        joint = (3 * signals[0] + signals[1] + 4).astype(np.int16)
        pattern = 81 * joint[:, :-2] + 9 * joint[:, 1:-1] + joint[:, 2:]
        cells = (pattern + 729 * np.arange(CHUNK)[:, None]).ravel()
        counts[first : first + CHUNK] = np.bincount(cells, minlength=729 * CHUNK).reshape(-1, 729)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        LogisticRegression().fit(StandardScaler(copy=False).fit_transform(counts), labels)


def ours():
    jf.train("nlf3", TASK, seed=next(SEEDS)).weights.block_until_ready()


first = seconds(ours)
theirs, compiled = best_of_each(baseline, ours, least=5)
kernels = {one["architecture"] for one in threadpool_info() if "architecture" in one}
print(f"NumPy + scikit-learn   {theirs:.2f} s, on the BLAS kernel {', '.join(kernels)}")
print(f"jaxfusion, first call  {first:.2f} s  {theirs / first:.1f}x")
print(f"jaxfusion, compiled    {compiled:.2f} s  {theirs / compiled:.1f}x  (target {TARGET}x)")
