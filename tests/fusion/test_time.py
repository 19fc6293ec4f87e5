"""Beliefs and decisions as a trial unfolds."""

import numpy as np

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
