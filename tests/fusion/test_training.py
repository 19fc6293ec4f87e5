import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfusion as jf
from jaxfusion._training import descent
from jaxfusion._training.learners import is_mirrored
from jaxfusion._training.train import plan

TASK = jf.BurstTask(4, steps=40, p_emit=0.15)
SHORT = jf.Recipe.named("taught", updates=300, batch=32)
SIGNALS = np.zeros((4, 40, 2), np.int8)


class Summed(eqx.Module):
    """Log odds in proportion to the sum of the signals, which is ideal for the classical task."""

    gain: jax.Array

    def __call__(self, trial):
        return jnp.array([0.0, 1.0]) * self.gain * trial.sum()


@pytest.fixture(scope="module")
def rnn():
    return jf.train("rnn22", TASK, recipe=SHORT)


def test_a_small_rnn_gets_close_to_the_ideal_observer_and_is_symmetric(rnn):
    gap, _ = jf.paired_difference(jf.train("ideal", TASK), rnn, TASK, trials=20_000)
    assert gap < 0.01
    signals = TASK.sample(jax.random.key(0), 20).signals
    np.testing.assert_allclose(
        rnn.probability_right(signals), 1 - rnn.probability_right(-signals), atol=1e-5
    )


def test_an_rnn_learns_from_a_users_arrays():
    trials = jax.device_get(TASK.sample(jax.random.key(0), 10_000))
    recipe = jf.Recipe(updates=300, batch=32)
    rnn = jf.train("rnn22", (trials.signals.astype(float), trials.direction), recipe=recipe)
    gap, _ = jf.paired_difference(jf.train("ideal", TASK), rnn, TASK, trials=20_000)
    assert gap < 0.05


def test_an_asymmetric_task_is_not_mirrored():
    table = np.array([[[[0.2, 0.6, 0.2]]], [[[0.4, 0.2, 0.4]]]])
    for task in (jf.ChainTask([[1]], table), jf.ChannelTask(TASK, [jf.Poisson(0, 1, 2)])):
        assert not plan("rnn4", task, recipe="taught").start_descent(0, None).state.learner.mirror


def test_the_default_recipe_knows_only_the_count_observers_trials_and_resumes(
    tmp_path, monkeypatch
):
    task, recipe = jf.BurstTask(4, steps=120), jf.Recipe(updates=10, batch=8)
    from_task = jf.train("rnn4", task, trials=50, recipe=recipe)
    trials = plan("nlf3", task, trials=50)._data(0).take(np.arange(50))
    monkeypatch.setattr(descent, "CHECKPOINT_SECONDS", 0)
    run = plan("rnn4", trials, recipe=recipe).start_descent(0, tmp_path / "saved.npz")
    run.end_block(*descent.run_updates(*descent.next_updates([run], 1)[0]))
    from_arrays = jf.train("rnn4", trials, recipe=recipe, checkpoint=tmp_path / "saved.npz")
    assert eqx.tree_equal(from_task, from_arrays)
    assert not is_mirrored(from_task)


def test_stretches_start_anywhere_and_a_module_of_one_length_gets_whole_trials():
    signals = np.arange(200.0)[None, :, None] + np.array([0, 1000])[:, None, None]
    fixed = eqx.nn.Lambda(lambda trial: trial * jnp.ones((200, 2)))
    (_, stretches, targets, *_), *others = (
        descent.next_updates([plan(observer, (signals, [-1, 1])).start_descent(0, None)], 1)[0]
        for observer in ("rnn4", fixed, Summed(jnp.ones(())))
    )
    assert [stretches.shape[1], *(block[1].shape[1] for block in others)] == [100, 200, 200]
    assert (np.diff(stretches, axis=1) == 1).all()
    side, start = np.divmod(np.ravel(stretches[:, 0]), 1000)
    assert set(start) == set(range(101))
    np.testing.assert_array_equal(side, targets[:, 0, 1])


def test_long_work_says_how_far_it_is(rnn, monkeypatch, caplog):
    monkeypatch.setattr("jaxfusion._pace.QUIET_SECONDS", 0)
    jf.evaluate(jf.train("rnn22", TASK, recipe=SHORT), TASK, trials=20_000)
    assert "250 of 300 updates done" in caplog.text
    assert "of 20,000 test trials done" in caplog.text


@pytest.mark.parametrize("targets", ["posterior", "direction"])
def test_both_targets_lead_a_module_to_the_true_weight(targets, tmp_path):
    recipe = jf.Recipe(updates=500, batch=256, targets=targets)
    observer = jf.train(Summed(jnp.zeros(())), jf.ClassicalTask(), recipe=recipe)
    assert observer.module.gain == pytest.approx(np.log(1.2 / 0.9), abs=0.01)
    jf.save_observer(observer, tmp_path / "own.npz")
    assert eqx.tree_equal(
        jf.load_observer(tmp_path / "own.npz", like=Summed(jnp.ones(()))), observer
    )
    with pytest.raises(jf.InputError, match="like"):
        jf.load_observer(tmp_path / "own.npz")
    with pytest.raises(jf.InputError, match="only for the trial's end"):
        observer.probability_right(SIGNALS)


def test_the_papers_recipe_takes_plain_adam_steps_on_three_classes():
    paper = plan("rnn", TASK, recipe="paper").recipe
    assert (paper.updates, paper.batch, paper.trials, paper.learning_rate) == (
        450_000,
        32,
        16_000,
        1e-6,
    )
    run = plan("rnn5", TASK, recipe=jf.Recipe.named("paper", updates=1)).start_descent(0, None)
    before = run.result()
    descent.descend([run])
    # Adam's first step is the learning rate, and "none" can only be pushed down.
    change = run.result().readout_bias - before.readout_bias
    np.testing.assert_allclose(np.abs(change), 1e-6, rtol=0.05)
    assert change[1] < 0


def test_each_epoch_visits_a_fixed_set_once():
    run = plan("rnn4", TASK, trials=50).start_descent(0, None)
    first, second = descent._trial_numbers(run, first=0, count=100).reshape(2, 50)
    assert sorted(first) == sorted(second) == list(range(50))
    assert list(first) != list(second)


@pytest.mark.parametrize("name", ["default", "paper"])
def test_divergence_is_an_error(name):
    with pytest.raises(jf.TrainingError, match="diverged"):
        jf.train("rnn4", TASK, recipe=jf.Recipe.named(name, updates=50, learning_rate=1e4))


def test_interrupted_training_resumes_to_the_same_weights(rnn, tmp_path, monkeypatch):
    path = tmp_path / "checkpoint.npz"
    monkeypatch.setattr(descent, "CHECKPOINT_SECONDS", 0)
    run = plan("rnn22", TASK, recipe=SHORT).start_descent(0, path)
    run.end_block(*descent.run_updates(*descent.next_updates([run], 1)[0]))
    assert plan("rnn22", TASK, recipe=SHORT).start_descent(0, path).state.done == 50
    with pytest.raises(jf.InputError, match="differs in: seed"):
        jf.train("rnn22", TASK, recipe=SHORT, seed=1, checkpoint=path)
    assert eqx.tree_equal(jf.train("rnn22", TASK, recipe=SHORT, checkpoint=path), rnn)
    assert not path.exists()


def test_a_new_seed_or_task_of_the_same_shape_compiles_nothing(rnn, caplog):
    with jax.log_compiles():
        other = jf.train("rnn22", jf.BurstTask(4, steps=40, p_emit=0.3), seed=5, recipe=SHORT)
    assert not [record for record in caplog.records if "Compiling" in record.getMessage()]
    assert not eqx.tree_equal(other, rnn)


@pytest.mark.parametrize(
    ("observer", "task", "options", "message"),
    [
        ("lf2", TASK, {}, "Unknown observer"),
        (Summed, TASK, {}, "an instance"),
        ("nlf0", TASK, {}, "window"),
        ("nlf9", TASK, {}, r"3\^18 patterns"),
        ("nlf3", jf.ClassicalTask(steps=2), {}, "does not fit"),
        ("rnn99999", TASK, {}, "units"),
        ("rnn5", TASK, {"recipe": jf.Recipe(mirror=True)}, "even"),
        ("rnn", TASK, {"recipe": "fast"}, "Unknown recipe"),
        ("lf", TASK, {"channels": 2}, "from 0 to 1"),
        ("lf@0", TASK, {"channels": 1}, "already"),
        ("lf", TASK, {"seed": -1}, "seed"),
        ("lf", 8, {}, "Give a task"),
        ("ideal", (SIGNALS, [1, -1, 1, -1]), {}, "needs a task"),
        ("lf", (SIGNALS, [0, 1, 0, 1]), {}, "direction -1"),
        ("lf", (SIGNALS, [1, 2, 1, 2]), {}, "may hold only"),
        ("lf", (SIGNALS, [1, -1]), {}, "one value per trial"),
        (Summed(jnp.ones(())), jf.DetectionTask(), {}, r"shape \(3,\)"),
        (eqx.nn.Linear(7, 2, key=jax.random.key(0)), TASK, {}, "must map one trial"),
    ],
)
def test_bad_requests_are_refused(observer, task, options, message):
    with pytest.raises(jf.InputError, match=message):
        jf.train(observer, task, **options)
