import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

import jaxfusion as jf
from jaxfusion._training import design
from jaxfusion._training.train import purpose_key

TASK = jf.BurstTask(4, steps=60, p_emit=0.2)


def counts_of(name, signals):
    digits = np.asarray(signals).astype(np.int16) + 1
    if name == "lf":
        return (digits[..., None] == np.arange(3)).sum(axis=1).reshape(len(digits), -1)
    window, channels = int(name[3:] or 1), digits.shape[2]
    powers = 3 ** np.arange(window * channels)[::-1].reshape(window, channels)
    windows = (np.lib.stride_tricks.sliding_window_view(trial, powers.shape) for trial in digits)
    codes = ((part * powers).sum(axis=(1, 2, 3)) for part in windows)
    return np.array([np.bincount(code, minlength=3**powers.size) for code in codes])


def assert_matches_scikit_learn(name, observer, trials):
    counts = counts_of(name, trials.signals)
    scaler = StandardScaler().fit(counts)
    standard = scaler.transform(counts)
    fit = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(standard, trials.direction)
    raw = fit.coef_ / scaler.scale_
    error = np.linalg.norm(np.asarray(observer.weights) - raw) / np.linalg.norm(raw)
    print(f"{name}: relative error {error:.2e}")
    assert error < 0.01
    belief = observer.class_probabilities(trials.signals)
    np.testing.assert_allclose(belief, fit.predict_proba(standard), atol=0.005)


@pytest.mark.parametrize(
    ("name", "task", "size"),
    [
        ("lf", TASK, 12_000),
        ("nlf2", TASK, 12_000),
        ("nlf3", TASK, 300),
        ("nlf", jf.DetectionTask(), 3_000),
        ("nlf", jf.ComodulationTask(), 3_000),
        ("nlf", jf.ClassicalTask(0.9), 3_000),
    ],
    ids=["lf", "nlf2", "few trials", "three classes", "constant counts", "separable"],
)
def test_weights_match_a_converged_scikit_learn_fit(name, task, size):
    trials = task.sample(jax.random.key(0), size)
    assert_matches_scikit_learn(name, jf.train(name, trials), trials)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lf", "nlf", "nlf2", "nlf3"])
def test_weights_match_at_full_size(name):
    trials = jf.BurstTask(8).sample(jax.random.key(0), 100_000)
    assert_matches_scikit_learn(name, jf.train(name, trials), trials)


def test_wide_windows_reach_the_same_weights_without_a_hessian(monkeypatch):
    monkeypatch.setattr(design, "DENSE_PATTERNS", 10)
    trials = TASK.sample(jax.random.key(0), 3_000)
    assert_matches_scikit_learn("nlf2", jf.train("nlf2", trials), trials)


def test_trials_that_are_drawn_again_on_each_pass_give_the_same_weights(monkeypatch):
    monkeypatch.setattr(design, "HELD_BYTES", 0)
    trials = TASK.sample(purpose_key(3, "training trials"), 12_000)
    assert_matches_scikit_learn("nlf2", jf.train("nlf2", TASK, seed=3, trials=12_000), trials)


def test_a_unisensory_observer_ignores_the_other_channel():
    signals, direction, _ = jax.device_get(TASK.sample(jax.random.key(0), 300))
    observer = jf.train("nlf2", (signals, direction), channels=1)
    alone = jf.train("nlf2", (signals[..., 1:], direction))
    np.testing.assert_allclose(observer.weights, alone.weights, atol=1e-5)
    np.testing.assert_array_equal(observer.predict(signals), alone.predict(signals[..., 1:]))
