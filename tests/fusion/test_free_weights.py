"""Kernels and pairs, against scikit-learn and against known weights."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import jaxfusion as jf

# scikit-learn 1.10 renames C, and the versions before it know no other name.
pytestmark = pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning")


def assert_matches_regression(kernel, features, right):
    """Close to plain regression, and the same as the regression with some one penalty."""
    scale = np.sqrt(np.mean(features**2))
    fits = [
        LogisticRegression(C=c, solver="newton-cholesky", tol=1e-10).fit(features / scale, right)
        for c in [np.inf, *np.geomspace(0.003, 3, 20)]
    ]
    x, p = np.c_[features, np.ones(len(right))], fits[0].predict_proba(features / scale)[:, 1]
    se = np.sqrt(np.diag(np.linalg.inv(x.T * (p * (1 - p)) @ x)))[:-1]
    apart = [np.max(abs(kernel["weight"] - fit.coef_[0] / scale) / se) for fit in fits]
    print(f"{apart[0]:.2f} se from the plain weights, {min(apart):.2f} from the penalised")
    assert apart[0] < 1
    assert min(apart) < 0.15
    assert (kernel["sd"] / se).between(0.75, 1.02).all()


def test_a_kernel_is_a_logistic_regression_on_stretches():
    rng = np.random.default_rng(0)
    signals = rng.normal(size=(4000, 6, 2)) * [1, 100]
    sums = signals.reshape(4000, 3, 2, 2).sum(2).swapaxes(1, 2).reshape(4000, 6)
    right = rng.random(4000) < expit(0.3 + sums @ [0.2, 0.5, 0.8, 0.004, 0, -0.004])
    kernel = jf.fit_weights((signals, right), bins=3).kernel
    assert kernel[["channel", "first_step", "last_step"]].iloc[4].tolist() == [1, 3, 4]
    unit = np.repeat([1, 100], 3)
    kernel = kernel.assign(weight=kernel["weight"] * unit, sd=kernel["sd"] * unit)
    assert_matches_regression(kernel, sums / unit, right)


def test_one_pair_is_found_among_many(tmp_path):
    rng = np.random.default_rng(0)
    signals = rng.integers(-1, 2, (6000, 10, 2))
    early, late = signals[:, :-2, 1], signals[:, 2:, 0]
    drive = 0.2 * signals.sum((1, 2)) + 0.7 * np.where(early == late, early, 0).sum(1)
    found = jf.fit_weights((signals, rng.random(6000) < expit(drive)))
    pairs = found.pairs.set_index(["lag", "first_channel", "second_channel"])
    truth = 0.7 * (pairs.index == (2, 1, 0))
    assert found.pairs_log_bayes_factor > 10
    assert (abs(pairs["weight"] - truth) < 3.5 * pairs["sd"]).all()
    assert pairs["sd"].max() < 0.1
    found.save(tmp_path / "weights.npz")
    assert repr(jf.FreeWeights.load(tmp_path / "weights.npz")) == repr(found)


def test_noise_that_grows_with_length_is_no_preference_for_early_steps():
    rng = np.random.default_rng(0)
    signals, lengths = rng.normal(size=(9000, 5, 1)), rng.choice([1, 5], 9000)
    signals[np.arange(5) >= lengths[:, None]] = np.nan
    right = rng.random(9000) < expit(2 * np.nansum(signals, (1, 2)) / np.sqrt(lengths))
    found = jf.fit_weights((signals, right))
    kernel = found.kernel
    assert kernel["up_to_steps"].tolist() == [1, 5, 5, 5, 5, 5]
    assert (abs(kernel["weight"] - 2 / np.sqrt(kernel["up_to_steps"])) < 3 * kernel["sd"]).all()
    assert found.pairs_log_bayes_factor < 3
    assert "the trial's length" in jf.fit_choices("sum", (signals, right)).warnings[-1]


def test_a_channel_with_no_signal_has_no_weight():
    signals = np.random.default_rng(0).normal(size=(50, 1, 2)) * [1, 0]
    kernel = jf.fit_weights((signals, signals[:, 0, 0] > 0)).kernel
    assert kernel["lower"][0] > 0
    assert np.isnan(kernel["weight"][1])


def test_the_kernel_of_people_who_judge_pulses(human_data):
    table = pd.read_csv(human_data / "choices/waskom2018_pulses.csv").drop(columns="subject")
    (data,) = jf.read_choices(table, signals="llr").values()
    for length, kernel in jf.fit_weights(data).kernel.groupby("up_to_steps"):
        rows = table[table["pulse_count"] == length]
        pulses = rows[[f"llr{i + 1}" for i in range(length)]].to_numpy()
        assert_matches_regression(kernel, pulses, rows["response"])
    np.testing.assert_allclose(kernel["weight"], [1.36, 1.38, 1.29, 1.48, 1.56], atol=0.05)


def test_the_kernel_of_a_rat_that_judges_clicks(human_data):
    trials = pd.read_csv(human_data / "choices/pbups_rat_trials.csv")
    clicks = pd.read_csv(human_data / "choices/pbups_rat_clicks.csv")
    signals = np.zeros((len(trials), 11, 1))
    np.add.at(signals, (clicks["id"] - 1, (clicks["time_s"] / 0.1).astype(int), 0), clicks["side"])
    lengths = (trials["duration_s"] / 0.1).astype(int) + 1
    found = jf.fit_weights(jf.Choices(signals, trials["chose_right"], lengths=lengths), bins=4)
    shorter = 0
    for longest, kernel in found.kernel.groupby("up_to_steps"):
        own = lengths.between(shorter + 1, longest)
        sums = [signals[own, r.first_step - 1 : r.last_step, 0].sum(1) for r in kernel.itertuples()]
        assert_matches_regression(kernel, np.array(sums).T, trials["chose_right"][own])
        shorter = longest
