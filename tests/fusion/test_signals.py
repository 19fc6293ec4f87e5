"""Signals that are not symbols, and signals that are not a whole trial."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

import jaxfusion as jf
from jaxfusion._observers.base import make_view
from jaxfusion._observers.counts import Patterns
from jaxfusion._observers.saving import Record, to_record

VIEW = make_view((-1, 1), 2, None)
RNN = jf.RNNObserver.untrained(6, VIEW, jax.random.key(0))
COUNTS = jf.CountObserver(VIEW, Patterns(2, 1, True), jnp.arange(9.0)[None] / 9, -jnp.ones(1), 3)
TASK = jf.BurstTask(2, steps=3, p_emit=0.6)
SYMBOLS = np.random.default_rng(0).integers(-1, 2, (4, 3, 2)).astype(np.int8)
REAL = SYMBOLS * np.random.default_rng(1).uniform(0.1, 3, SYMBOLS.shape)


class Summed(eqx.Module):
    gain: jax.Array

    def __call__(self, trial):
        return jnp.array([0.0, 1.0]) * self.gain * trial.sum()


def numpy_rnn(signals):
    """P(right) at the end, in float64."""
    w_in, b_in, w_rec, b_rec, w_out, b_out = (np.float64(leaf) for leaf in jax.tree.leaves(RNN))
    hidden, logits = np.zeros((len(signals), 6)), 0
    for shown in signals.swapaxes(0, 1):
        x = np.stack([-shown, shown], axis=-1).clip(0).reshape(-1, 4)
        hidden = (x @ w_in + b_in + hidden @ w_rec + b_rec).clip(0)
        logits += hidden @ w_out + b_out
    return expit(logits[:, 2] - logits[:, 0])


def test_an_rnn_takes_real_values_and_its_gradient_equals_central_differences():
    np.testing.assert_allclose(RNN.class_probabilities(REAL)[:, 1], numpy_rnn(REAL), atol=1e-6)
    nudges = 1e-6 * np.eye(6).reshape(6, 1, 3, 2)
    slopes = np.transpose([(numpy_rnn(REAL + h) - numpy_rnn(REAL - h)) / 2e-6 for h in nudges])
    assert (REAL == 0).any()
    for derivative in (jax.grad, jax.jacfwd):
        ours = jax.jit(derivative(lambda s: RNN.class_probabilities(s)[:, 1].sum()))(REAL)
        np.testing.assert_allclose(ours.reshape(4, 6), slopes, atol=1e-6)


def test_a_module_is_trained_on_real_values():
    signals, direction = np.abs(REAL) / 4, np.array([1, -1, 1, -1])
    signals *= direction[:, None, None]
    recipe = jf.Recipe(updates=1, batch=4, plain=True)
    observer = jf.train(Summed(jnp.zeros(())), (signals, direction), recipe=recipe)
    # Adam's first step is the learning rate. Signals cut to whole numbers would give no step.
    expected = expit(recipe.learning_rate * signals.sum(axis=(1, 2)))
    np.testing.assert_allclose(observer.class_probabilities(signals)[:, 1], expected, atol=1e-6)
    with pytest.raises(jf.InputError, match="Recode"):
        jf.train("lf", (signals, direction))


@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e300])
def test_a_network_refuses_values_that_are_not_finite(bad):
    with pytest.raises(jf.InputError, match="must be finite"):
        RNN.predict(np.where(SYMBOLS == 1, bad, REAL))


@pytest.mark.parametrize(
    ("make", "bad"),
    [
        (lambda: jf.train("ideal", TASK), np.float32([0.99, np.nan])),
        (lambda: COUNTS, np.int8([2, -128])),
        (lambda: COUNTS, np.int32([257, 256])),
        (lambda: RNN, np.float32([np.inf, np.nan])),
    ],
)
def test_under_jit_a_bad_value_spoils_its_own_trial_alone(make, bad):
    observer, signals = make(), SYMBOLS.astype(bad.dtype)
    signals[:2, 1, 0] = bad
    belief, answer = jax.jit(lambda s: (observer.probability_right(s), observer.predict(s)))(
        signals
    )
    assert np.isnan(np.asarray(belief)[:2]).all()
    expected = observer.probability_right(SYMBOLS)[2:]
    np.testing.assert_allclose(np.asarray(belief)[2:], expected, atol=1e-6)
    assert answer.tolist() == [-128, -128, *np.where(expected[:, -1] > 0.5, 1, -1)]


@pytest.mark.parametrize("enumerated", ["two silent states"], indirect=True)
def test_short_signals_are_the_start_of_a_trial(enumerated):
    task, signals, _, joint = enumerated
    so_far = joint.sum(axis=1).reshape(len(joint), 3 ** (2 * task.channels), -1).sum(axis=2)
    starts = signals[:: len(signals) // so_far.shape[1], :2]
    belief = jf.train("ideal", task).class_probabilities(starts)
    np.testing.assert_allclose(belief, (so_far / so_far.sum(axis=0)).T, atol=2e-6)


def test_lengths_make_short_signals_whole_and_tests_are_always_whole(tmp_path):
    # An emitting step shows the direction 9 times in 10, and noise favours right in both classes.
    table = [[[[0.1, 0.1, 0.8]], [[0.9, 0, 0.1]]], [[[0.1, 0.1, 0.8]], [[0.1, 0, 0.9]]]]
    settings = {"transition": [[0.9, 0.1]] * 2, "table": table, "prior": [0.7, 0.3], "redraw": True}
    ideal, right = jf.train("ideal", jf.ChainTask(steps=9, **settings)), np.ones((1, 1, 1))
    whole = 0.3 * 0.9 / (0.3 * 0.9 + 0.7 * 0.1)
    for lengths in (1, [1]):
        assert ideal.class_probabilities(right, lengths=lengths)[0, 1] == pytest.approx(whole)
    assert ideal.class_probabilities(right)[0, 1] < 0.5
    accuracy, se = jf.evaluate(ideal, jf.ChainTask(steps=1, **settings), trials=1000)
    assert accuracy == pytest.approx(0.9, abs=4 * se)

    header, arrays = to_record(ideal)
    del header["steps"]
    Record(header, arrays).save(tmp_path / "no-steps.npz")
    loaded = jf.load_observer(tmp_path / "no-steps.npz")
    assert loaded.class_probabilities(right)[0, 1] == pytest.approx(whole)
    assert loaded.class_probabilities(right, lengths=9)[0, 1] < 0.5


@pytest.mark.parametrize(
    ("lengths", "message"),
    [(0, "from 1 to"), (3.5, "whole number"), ([3, 3], "one number"), (10**6, "to 100,000")],
)
def test_bad_lengths_are_refused(lengths, message):
    with pytest.raises(jf.InputError, match=message):
        COUNTS.predict(SYMBOLS, lengths=lengths)
