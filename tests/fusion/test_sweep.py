import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxfusion as jf
from jaxfusion._analyses import tables
from jaxfusion._analyses.evaluate import difference_of
from jaxfusion._analyses.study import Study, run_study

TASKS = [jf.BurstTask(k, steps=40, p_emit=0.15) for k in (1, 4)]
SMALL = {"trials": 2_000, "test_trials": 3_000, "progress": False, "workers": 1}


def linear_module(start):
    # A local class travels to the workers by value, as one from a notebook does.
    class Linear(eqx.Module):
        gain: jax.Array
        sides: tuple = eqx.field(static=True, default=(0.0, 1.0))

        def __call__(self, trial):
            return jnp.array(self.sides) * self.gain * trial.sum()

    class Outer(eqx.Module):
        inner: Linear

        def __init__(self, gain):
            super().__init__()
            self.inner = Linear(jnp.float32(gain))

        def __call__(self, trial):
            return self.inner(trial)

    return Outer(start)


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    return out, jf.sweep(["nlf", "ideal"], TASKS, repeats=2, out=out, **SMALL)


def test_the_table_has_every_cell_under_its_ceiling(swept):
    out, table = swept
    assert list(table)[:6] == ["observer", "train_task", "test_task", "repeat", "accuracy", "se"]
    assert len(table) == 16
    assert (table["status"] == "ok").all()
    assert (table["gap"] >= -3 * table["gap_se"]).all()
    np.testing.assert_allclose(
        table["ideal_accuracy"] - table["accuracy"], table["gap"], atol=1e-12
    )
    np.testing.assert_allclose(table["se"] ** 2, table["accuracy"] * (1 - table["accuracy"]) / 3000)
    np.testing.assert_allclose(pd.read_csv(out / "accuracy.csv")["accuracy"], table["accuracy"])


def test_saved_observers_score_as_the_table_says_and_repeats_differ(swept):
    out, table = swept
    first, second = (jf.load_observer(out / f"saved/train__nlf__4__{r}.npz") for r in (0, 1))
    assert not np.allclose(first.weights, second.weights)
    listed = table.query("observer == 'nlf' and train_task == '4' and test_task == '1'").iloc[0]
    accuracy, _ = jf.evaluate(first, TASKS[0], trials=30_000)
    assert accuracy == pytest.approx(listed["accuracy"], abs=4 * listed["se"])


def test_a_cell_does_not_depend_on_the_rest_of_the_sweep(swept):
    alone = jf.sweep("nlf", TASKS[1], **SMALL)
    same = swept[1].query("observer == 'nlf' and train_task == test_task == '4' and repeat == 0")
    pd.testing.assert_frame_equal(alone, same.reset_index(drop=True))


def test_a_second_run_does_only_what_is_missing(swept):
    out, table = swept
    (out / "saved/test__nlf__1__4__1.npz").unlink()
    written = {path: path.stat().st_mtime_ns for path in (out / "saved").iterdir()}
    again = jf.sweep(["nlf", "ideal"], TASKS, repeats=2, out=out, **SMALL)
    pd.testing.assert_frame_equal(again, table)
    assert written == {path: path.stat().st_mtime_ns for path in written}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed"),
        ({"test_trials": 100}, "test trials"),
        ({"tasks": [jf.BurstTask(k, steps=41, p_emit=0.15) for k in (1, 4)]}, "task"),
    ],
)
def test_a_folder_of_other_results_is_refused(swept, change, message):
    with pytest.raises(jf.InputError, match=f"differs in.*{message}"):
        jf.sweep(["nlf", "ideal"], repeats=2, out=swept[0], **{"tasks": TASKS} | SMALL | change)


@pytest.mark.parametrize("lanes", [1, 3])
def test_own_modules_are_swept_and_a_failure_stays_local(lanes, swept, tmp_path, monkeypatch):
    if lanes > 1:
        monkeypatch.setattr("_multisensory.local.devices", jax.devices)
        monkeypatch.setattr("jaxfusion._analyses.work.lanes_per_call", lambda: lanes)
    observers = {"$x$ <b>": linear_module(0), "broken": linear_module(np.nan)}
    table = jf.sweep(observers, TASKS, recipe=jf.Recipe(updates=50), out=tmp_path, **SMALL)
    good, bad = (table[table["observer"] == name] for name in observers)
    assert (bad["status"] == "failed").all()
    assert bad["accuracy"].isna().all()
    assert bad["error"].str.contains("diverged").all()
    assert (good["accuracy"] > 0.7).all()
    if lanes == 1:
        page = jf.report(tmp_path).read_text(encoding="utf-8")
        assert "4 of 8 rows failed" in page
        assert "$x$ &lt;b&gt;" in page


@pytest.mark.parametrize("recipe", ["labels", "taught"])
def test_networks_trained_together_share_every_call_and_equal_those_trained_alone(
    recipe, monkeypatch
):
    from _multisensory.job import Job
    from jaxfusion._analyses import work
    from jaxfusion._training import lanes
    from jaxfusion._training.train import plan

    stacked, calls = lanes._stacked, []
    monkeypatch.setattr(lanes, "_stacked", lambda *x: calls.append(x[0]) or stacked(*x))
    monkeypatch.setattr(work, "lanes_per_call", lambda: 3)
    how = jf.Recipe.named(recipe, updates=20, batch=8)
    tasks = [jf.BurstTask(3, steps=120, p_emit=p) for p in (0.1, 0.2)]
    plans = [plan("rnn4", task, recipe=how) for task in tasks]
    jobs = [Job((str(i),), work.Training(one, i, None), {}) for i, one in enumerate(plans)]
    for together, job in zip(work.train_together(jobs), jobs, strict=True):
        alone = job.run()
        for name in ("input_weights", "recurrent_weights", "readout_weights"):
            np.testing.assert_allclose(together.result.arrays[name], alone.arrays[name], atol=1e-4)
    # One call each to draw, to make targets and to update: on stretches, if any, and then whole.
    assert len(set(calls)) == 3
    assert len(calls) == (6 if how.stretches else 3)


@pytest.mark.parametrize(
    ("observers", "tasks", "message"),
    [
        ([], TASKS, "at least one"),
        (["lf"], [TASKS[0], TASKS[0]], "called '1'"),
        (["lf"], [TASKS[0], jf.ClassicalTask(channels=3)], "same number of channels"),
        (["nlf3"], [TASKS[0], jf.ClassicalTask(steps=2)], "does not fit"),
        ({"ideal": "lf"}, TASKS, "Choose another"),
    ],
)
def test_bad_sweeps_are_refused_before_any_work(observers, tasks, message, tmp_path):
    with pytest.raises(jf.InputError, match=message):
        jf.sweep(observers, tasks, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_paired_standard_error():
    first, second = np.random.default_rng(0).random((2, 500)) < [[0.8], [0.6]]
    paired = first[:300].astype(float) - second[:300]
    assert difference_of(first, second[:300]) == pytest.approx(
        (paired.mean(), paired.std() / 300**0.5)
    )


def test_mismatch_cost_and_the_span_of_fixed_lengths():
    means = pd.DataFrame(
        [("lf", "1", "1", 0.8), ("lf", "3", "1", 0.7), ("lf", "levy", "1", 0.9)],
        columns=["observer", "train_task", "test_task", "accuracy"],
    )
    cost = tables.mismatch_cost(means)[["length_difference", "below_best"]]
    np.testing.assert_allclose(cost, [[0, 0], [2, -0.1]])
    mixed = tables.mixed_bursts(means)[["accuracy", "fixed_lowest", "fixed_highest"]]
    np.testing.assert_allclose(mixed, [[0.9, 0.7, 0.8]])


def test_scoring_by_the_posterior_keeps_the_mean_and_cuts_the_noise(swept):
    study = Study(
        observers={"nlf": "nlf"},
        tasks={task.name: task for task in TASKS},
        trials=2_000,
        test_trials=3_000,
        repeats=2,
        once=("nlf",),
        by_posterior=True,
    )
    smooth = run_study(study, workers=1, progress=False).accuracy()
    plain = swept[1].query("observer == 'nlf' and repeat == 0").reset_index()
    assert (abs(smooth["accuracy"] - plain["accuracy"]) < 4 * plain["se"]).all()
    assert (abs(smooth["gap"] - plain["gap"]) < 4 * plain["gap_se"]).all()
    assert (smooth["gap"] > 0).all()
    assert (smooth["gap_se"] < 0.7 * plain["gap_se"]).all()
