"""Beliefs and decisions as a trial unfolds."""

import jax
import numpy as np
import pytest
from scipy import stats

import jaxfusion as jf


def test_log_odds_keep_their_digits_where_probabilities_round_to_one():
    ideal = jf.train("ideal", jf.ClassicalTask(0.5, steps=300))
    signals = np.ones((2, 300, 2)) * [[[1]], [[-1]]]
    expected = signals.sum(axis=2).cumsum(axis=1) * np.log(4)
    np.testing.assert_allclose(ideal.log_odds(signals), expected, rtol=1e-5)


def test_log_odds_stay_finite_where_a_direction_is_ruled_out():
    ideal = jf.train("ideal", jf.DetectionTask(steps=2, p_noise=0, p_incorrect=0))
    signals = np.array([[[0, 0], [1, 0]], [[-1, 0], [0, 0]]])
    np.testing.assert_allclose(ideal.log_odds(signals), [[0, 1e6], [-1e6, -1e6]], atol=1e-6)


# One channel of this task is a random walk: each +1 adds log 2 to the log odds.
WALK = jf.ClassicalTask(0.25, steps=120, channels=1)


def test_accuracy_over_time_is_that_of_a_sum_of_normal_steps():
    task = jf.ChannelTask(jf.ClassicalTask(steps=9), [jf.Normal(0.3), jf.Normal(0.4, lag=3)])
    ideal = jf.train("ideal", task)
    table = jf.accuracy_over_time({"ideal": ideal}, task, trials=20_000)
    steps = table["steps"]
    exact = stats.norm.cdf(np.sqrt(0.3**2 * steps + 0.4**2 * (steps - 3).clip(0)))
    assert (np.abs(table["accuracy"] - exact) < 4 * table["se"]).all()
    assert table["accuracy"].iloc[-1] == jf.evaluate(ideal, task, trials=20_000).accuracy
    np.testing.assert_allclose(
        jf.plot_accuracy_over_time(table).axes[0].lines[0].get_xdata(), steps
    )


def test_speed_and_accuracy_at_a_bound_are_the_gamblers_ruin():
    net = np.array([1, 2, 3])
    observers = {"ideal": jf.train("ideal", WALK)}
    table = jf.speed_accuracy(observers, WALK, (net - 0.5) * np.log(2), trials=10_000)
    accuracy = 1 / (1 + 0.5**net)
    steps = net * (2 * accuracy - 1) / 0.25
    assert (np.abs(table["accuracy"] - accuracy) < 4 * table["se"]).all()
    assert (np.abs(table["steps"] - steps) < 4 * table["steps_se"]).all()
    np.testing.assert_allclose(table["steps_wrong"], table["steps_correct"], rtol=0.08)
    assert (table["reached"] > 0.999).all()
    assert jf.plot_speed_accuracy(table).axes[0].get_xlabel() == "Mean reaction time (steps)"


def test_a_decision_stands_and_a_trial_may_end_first():
    signals = np.array([[1, 1, -1, -1, -1], [0, -1, 0, -1, -1], [1, 0, 0, 0, 0]])[..., None]
    ideal = jf.train("ideal", WALK)
    decided = ideal.decide(signals, 1.0, lengths=[5, 3, 5])
    np.testing.assert_array_equal(decided, [[1, -1, 1], [2, 3, 5], [True, False, False]])
    falling = jax.jit(lambda bound: ideal.decide(signals, bound))(np.array([2, 2, 0.5, 0.5, 0.5]))
    np.testing.assert_array_equal(falling, [[1, -1, 1], [3, 3, 3], [True] * 3])


def test_with_three_classes_the_best_must_lead_the_next():
    task = jf.DetectionTask(steps=30, p_emit=0.5)
    ideal, signals = jf.train("ideal", task), task.sample(jax.random.key(0), 40).signals
    logits = np.asarray(ideal.running_logits(signals))
    crossed = np.diff(np.sort(logits))[..., -1] >= 2
    choice, steps, reached = ideal.decide(signals, 2)
    np.testing.assert_array_equal(steps, np.where(crossed.any(1), crossed.argmax(1) + 1, 30))
    np.testing.assert_array_equal(choice, logits[np.arange(40), steps - 1].argmax(axis=1) - 1)
    assert set(choice[reached]) == {-1, 0, 1}


@pytest.mark.parametrize("bound", [-1, np.nan, [1, 2], "high", None])
def test_a_bad_bound_is_refused(bound):
    with pytest.raises(jf.InputError, match="A bound must be"):
        jf.train("ideal", WALK).decide(np.zeros((1, 3, 1)), bound)
