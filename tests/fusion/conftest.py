import itertools
from collections import defaultdict

import numpy as np
import pytest

import jaxfusion as jf


@pytest.fixture(scope="module", autouse=True)
def compiled_quickly(quick_compilation):
    """These tests run small kernels a few times each."""


def _enumerate_bursts(task):
    """P(emitting pattern), by listing every burst that could start in or before the trial."""
    longest = len(task.lengths)
    chances = np.append(1 - task.p_start, task.p_start * task.lengths)
    starts = range(1 - longest, task.steps)
    patterns = defaultdict(float)
    for lengths in itertools.product(np.flatnonzero(chances), repeat=len(starts)):
        emitting = tuple(
            any(start <= step < start + n for start, n in zip(starts, lengths, strict=True))
            for step in range(task.steps)
        )
        if any(emitting):
            patterns[emitting] += chances[list(lengths)].prod()
    total = sum(patterns.values())
    return {pattern: chance / total for pattern, chance in patterns.items()}


def _all_signals(steps, channels):
    every = itertools.product((-1, 0, 1), repeat=steps * channels)
    return np.array(list(every), np.int8).reshape(-1, steps, channels)


def _enumerate_burst_task(task):
    """All signals and emitting patterns, and P(direction, pattern, signal), by the definition."""
    signals, patterns = _all_signals(task.steps, task.channels), _enumerate_bursts(task)
    correct, incorrect, noise = map(np.array, (task.p_correct, task.p_incorrect, task.p_noise))
    silent = np.where(signals == 0, 1 - noise, noise / 2)
    joint = np.empty((2, len(patterns), len(signals)))
    for i, direction in enumerate((-1, 1)):
        wrong = np.where(signals == 0, 1 - correct - incorrect, incorrect)
        shown = np.where(signals == direction, correct, wrong)
        for j, (pattern, chance) in enumerate(patterns.items()):
            symbols = np.where(np.array(pattern)[:, None], shown, silent)
            joint[i, j] = chance / 2 * symbols.prod(axis=(1, 2))
    return signals, np.array(list(patterns)), joint


def _enumerate_chain_task(task):
    """The same for a ChainTask with per-class arrays and independent channels, path by path."""
    signals = _all_signals(task.steps, task.channels)
    table, emitting = np.array(task.table), np.array(task.emitting, bool)
    paths = np.array(list(itertools.product(range(table.shape[1]), repeat=task.steps)))
    if task.redraw:
        paths = paths[emitting[paths].any(axis=1)]
    joint = np.empty((len(table), len(paths), len(signals)))
    for c, prior in enumerate(task.prior):
        chance = task.initial[c, paths[:, 0]] * task.transition[
            c, paths[:, :-1], paths[:, 1:]
        ].prod(1)
        for j, path in enumerate(paths):
            symbols = table[c, path[:, None], np.arange(task.channels), signals + 1]
            joint[c, j] = prior * chance[j] / chance.sum() * symbols.prod(axis=(1, 2))
    return signals, emitting[paths], joint


def _random_chain(seed, classes, states, channels, **options):
    rng = np.random.default_rng(seed)
    return jf.ChainTask(
        rng.dirichlet(np.ones(states), (classes, states)),
        rng.dirichlet(2 * np.ones(3), (classes, states, channels)),
        initial=rng.dirichlet(np.ones(states), classes),
        prior=rng.dirichlet(5 * np.ones(classes)),
        emitting=np.arange(states) == 1,
        **options,
    )


SHORT_TASKS = {
    "fixed": lambda: jf.BurstTask(2, steps=3, p_emit=0.6),
    "mixed": lambda: jf.BurstTask(
        [0.5, 0, 0.5], steps=3, p_emit=0.7, p_correct=[0.3, 0.7], p_noise=[0.2, 0.5]
    ),
    "near the floor": lambda: jf.BurstTask(2, steps=4, channels=1, p_emit=0.400001),
    "three channels": lambda: jf.BurstTask(
        1, steps=2, channels=3, p_emit=0.6, p_incorrect=[0, 0.1, 0.2]
    ),
    "two silent states": lambda: _random_chain(0, 3, 3, 1, steps=4, redraw=True),
    "many states": lambda: _random_chain(1, 2, 18, 2, steps=2),
}


@pytest.fixture(scope="session", params=SHORT_TASKS)
def enumerated(request):
    """A short task, its signals, its emitting patterns, and P(class, pattern, signal)."""
    task = SHORT_TASKS[request.param]()
    return task, *(_enumerate_burst_task if hasattr(task, "burst") else _enumerate_chain_task)(task)
