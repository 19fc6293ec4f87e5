"""Against the reference numbers, at full size."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import jaxfusion as jf

REFERENCE = Path(__file__).parents[1] / "reference"
IDEAL = pd.read_csv(REFERENCE / "fusion_ideal.csv", dtype={"task": str}).set_index("task")

OTHER_TASKS = {
    "long bursts": lambda: jf.BurstTask(16),
    "two lengths": lambda: jf.BurstTask({2: 0.5, 12: 0.5}),
    "short trials": lambda: jf.BurstTask(3, steps=100, p_emit=0.1),
    "long trials": lambda: jf.BurstTask(8, steps=2000, p_emit=0.01),
    "sparse": lambda: jf.BurstTask(6, p_emit=0.015),
    "one channel": lambda: jf.BurstTask(6, channels=1),
    "unequal channels": lambda: jf.BurstTask(4, channels=4, p_correct=[0.2, 0.3, 0.45, 0.6]),
    "classical": jf.ClassicalTask,
    "detection": jf.DetectionTask,
    "comodulation": jf.ComodulationTask,
    "graded": lambda: jf.ChannelTask(
        jf.BurstTask(4, steps=100, p_emit=0.1), [jf.Normal(0.5), jf.Poisson(0.5, 1, 2, lag=2)]
    ),
}


def expected_gap(observer, task, trials=10_000):
    """Points of accuracy lost to the ideal observer, and the standard error.

    Scoring each answer by its exact posterior has the mean of scoring it by the truth, at a small
    part of the variance.
    """
    signals = task.sample(jax.random.key(99), trials).signals
    posterior = jf.train("ideal", task).class_probabilities(signals)
    answer = np.searchsorted(task.classes, observer.predict(signals))
    lost = 100 * (posterior.max(axis=1) - posterior[np.arange(trials), answer])
    return lost.mean(), lost.std() / trials**0.5


@pytest.mark.parametrize("name", IDEAL.index)
def test_p_start(name):
    assert jf.task(name).p_start == pytest.approx(IDEAL.loc[name, "p_start"], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", IDEAL.index)
def test_ideal_accuracy(name):
    task = jf.task(name)
    accuracy = jf.evaluate(jf.train("ideal", task), task, trials=400_000).accuracy
    print(f"ideal {name}: {100 * accuracy:.2f}")
    assert accuracy == pytest.approx(IDEAL.loc[name, "ideal_accuracy"], abs=0.004)


@pytest.mark.slow
def test_published_accuracies_of_the_count_observers():
    table = jf.sweep(["lf", "nlf", "nlf2", "nlf3", "ideal"], IDEAL.index, progress=False)
    published = pd.read_csv(REFERENCE / "fusion_published.csv", dtype=str)
    published = published.query("observer != 'rnn' and train_task != 'uniform'")
    both = published.merge(table, on=["observer", "train_task", "test_task"])
    points = 100 * (both["accuracy_x"].astype(float) - both["accuracy_y"]).abs()
    print(f"{len(both)} cells: mean {points.mean():.2f}, worst {points.max():.2f}")
    assert len(both) == len(published)
    assert points.mean() <= 0.3
    assert points.max() <= 1
    assert (table["gap"] >= -4 * table["gap_se"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", IDEAL.index)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("recipe", "points"), [("labels", 1), ("taught", 0.5)])
def test_rnn_on_the_papers_tasks(name, seed, recipe, points):
    task = jf.task(name)
    gap, se = expected_gap(jf.train("rnn", task, seed=seed, recipe=recipe), task)
    print(f"{recipe} rnn {name} seed {seed}: {gap:.3f} +- {se:.3f}")
    assert gap <= points


@pytest.mark.slow
@pytest.mark.parametrize("name", OTHER_TASKS)
@pytest.mark.parametrize("recipe", ["labels", "taught"])
def test_rnn_on_other_tasks(name, recipe, request):
    if recipe == "labels" and name in ("long bursts", "long trials", "sparse"):
        request.applymarker(pytest.mark.xfail(reason="Over a point short.", raises=AssertionError))
    task = OTHER_TASKS[name]()
    gap, se = expected_gap(jf.train("rnn", task, recipe=recipe), task)
    print(f"{recipe} rnn {name}: {gap:.3f} +- {se:.3f}")
    assert gap <= 1
