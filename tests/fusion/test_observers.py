import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit, logsumexp

import jaxfusion as jf
from jaxfusion._observers.base import make_view
from jaxfusion._observers.counts import Patterns

VIEW = make_view((-1, 1), 2, None)
SIGNALS = np.random.default_rng(0).integers(-1, 2, (32, 47, 2)).astype(np.int8)
RNN = jf.RNNObserver.untrained(100, VIEW, jax.random.key(0))


def count_observer(window=2, joint=True):
    patterns = Patterns(2, window, joint)
    weights = np.random.default_rng(1).normal(0, 0.2, (1, patterns.size))
    return jf.CountObserver(VIEW, patterns, jnp.asarray(weights), jnp.array([0.7]), steps=47)


def test_ideal_posterior_equals_brute_force_at_every_step(enumerated):
    task, signals, _, joint = enumerated
    ideal, joint = jf.train("ideal", task), joint.sum(axis=1)
    posterior = (joint / joint.sum(axis=0)).T
    np.testing.assert_allclose(ideal.class_probabilities(signals), posterior, atol=2e-6)
    belief = ideal.probability_right(signals)
    for step in range(task.steps):
        so_far = joint.reshape(len(joint), 3 ** (task.channels * (step + 1)), -1).sum(axis=2)
        expected = np.repeat(so_far[-1] / so_far.sum(axis=0), len(signals) // so_far.shape[1])
        np.testing.assert_allclose(belief[:, step], expected, atol=2e-6)


def test_unisensory_ideal_sums_the_other_channels_out():
    settings = {"steps": 47, "p_emit": 0.2}
    three = jf.BurstTask(3, channels=3, p_correct=[0.2, 0.4, 0.6], **settings)
    signals = np.asarray(three.sample(jax.random.key(0), 20).signals)
    for channels in ([1], [0, 2]):
        few = jf.BurstTask(
            3, channels=len(channels), p_correct=0.2 + 0.2 * np.array(channels), **settings
        )
        np.testing.assert_allclose(
            jf.train("ideal", three, channels=channels).class_probabilities(signals),
            jf.train("ideal", few).class_probabilities(signals[..., channels]),
            atol=1e-5,
        )


def test_ideal_does_not_underflow_on_long_trials_with_many_channels():
    task = jf.ClassicalTask(0.004, steps=5000, channels=12)
    signals = np.asarray(task.sample(jax.random.key(0), 8).signals)
    log_odds = signals.sum(axis=(1, 2)) * np.log(1.008 / 0.996)
    belief = jf.train("ideal", task).class_probabilities(signals)[:, 1]
    np.testing.assert_allclose(belief, expit(log_odds), atol=1e-3)


def test_impossible_signals_leave_the_prior_and_a_tie_is_not_answered_with_0():
    ideal, zeros = jf.train("ideal", jf.ComodulationTask()), np.zeros((1, 10, 2))
    np.testing.assert_allclose(ideal.class_probabilities(zeros), 0.5)
    assert ideal.predict(zeros).tolist() == [-1]


@pytest.mark.parametrize(("window", "joint"), [(1, False), (1, True), (3, True)])
def test_count_beliefs_follow_the_labelled_weights(window, joint):
    observer = count_observer(window, joint)
    weight = dict(zip(observer.patterns.labels, observer.weights[0].tolist(), strict=True))
    steps = ["".join("L0R"[symbol + 1] for symbol in step) for step in SIGNALS[0]]
    if joint:
        terms = [weight[" ".join(steps[t : t + window])] for t in range(48 - window)]
    else:
        terms = [weight[f"{a}-"] + weight[f"-{b}"] for a, b in steps]
    log_odds = np.cumsum(np.array(terms) + 0.7 / len(terms))
    expected = expit(np.append(np.zeros(window - 1), log_odds))
    np.testing.assert_allclose(observer.probability_right(SIGNALS)[0], expected, atol=1e-5)
    assert observer.class_probabilities(SIGNALS)[0, 1] == pytest.approx(expected[-1], abs=1e-5)


def plain_states(rnn, signals):
    """The network as the paper writes it, with no blocks and no custom gradient."""
    shown = jnp.stack([signals[..., c] == side for c in (0, 1) for side in (-1, 1)], axis=-1)

    def advance(hidden, x):
        drive = x @ rnn.input_weights + rnn.input_bias + hidden @ rnn.recurrent_weights
        return 2 * (jax.nn.relu(drive + rnn.recurrent_bias),)

    return jax.vmap(lambda x: jax.lax.scan(advance, jnp.zeros(100), x)[1])(shown.astype(float))


def test_rnn_states_and_gradients_equal_those_of_a_plain_rollout():
    def plain(rnn):
        evidence = plain_states(rnn, SIGNALS) @ rnn.readout_weights + rnn.readout_bias[None, None]
        return evidence.cumsum(axis=1)[..., ::2]

    def gradient(logits):
        return jax.jit(jax.grad(lambda rnn: jnp.sin(logits(rnn) / 10).mean()))(RNN)

    np.testing.assert_allclose(RNN.hidden_states(SIGNALS), plain_states(RNN, SIGNALS), atol=1e-6)
    last = np.asarray(plain(RNN))[:, -1]
    expected = np.exp(last - logsumexp(last, axis=1, keepdims=True))
    np.testing.assert_allclose(RNN.class_probabilities(SIGNALS), expected, atol=1e-5)
    ours = gradient(lambda rnn: rnn.running_logits(jnp.asarray(SIGNALS)))
    for mine, theirs in zip(*map(jax.tree.leaves, (ours, gradient(plain))), strict=True):
        np.testing.assert_allclose(mine, theirs, atol=1e-4 * np.abs(theirs).max())


@pytest.mark.parametrize(("units", "weights"), [(100, 10_903), (22, 685)])
def test_number_of_weights(units, weights):
    rnn = jf.RNNObserver.untrained(units, VIEW, jax.random.key(0))
    assert sum(leaf.size for leaf in jax.tree.leaves(rnn)) == weights


def test_pieces_and_a_callers_jit_change_nothing(monkeypatch):
    observer = count_observer()
    whole = observer.probability_right(SIGNALS)
    np.testing.assert_allclose(
        jax.jit(lambda s: observer.probability_right(s))(SIGNALS), whole, atol=1e-6
    )
    np.testing.assert_allclose(
        jax.jit(lambda: observer.probability_right(SIGNALS))(), whole, atol=1e-6
    )
    monkeypatch.setattr("jaxfusion._observers.base.piece_size", lambda *_, **__: 5)
    np.testing.assert_allclose(observer.probability_right(SIGNALS), whole, atol=1e-6)


@pytest.mark.parametrize(
    "make", [count_observer, lambda: RNN, lambda: jf.train("ideal@1", jf.DetectionTask())]
)
def test_saved_observers_come_back_the_same(make, tmp_path):
    jf.save_observer(make(), tmp_path / "observer.npz")
    assert eqx.tree_equal(jf.load_observer(tmp_path / "observer.npz"), make())


def test_other_files_are_not_taken_for_observers(tmp_path):
    np.savez(tmp_path / "other.npz", x=np.zeros(3))
    with pytest.raises(jf.InputError, match="not a saved"):
        jf.load_observer(tmp_path / "other.npz")


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        (SIGNALS[0], r"signals\[None\]"),
        (SIGNALS.swapaxes(1, 2), "47 channels"),
        (SIGNALS + 1, "2 occurs"),
        (SIGNALS * 0.5, "0.5 occurs"),
        (SIGNALS.astype(int) + 256, "Recode"),
        (np.full((1, 5, 2), np.nan), "nan occurs"),
        (SIGNALS > 0, "not bool"),
        (SIGNALS[:, :1], "does not fit"),
        ([[[0, 0]], [[0, 0], [1, 1]]], "same shape"),
    ],
)
def test_bad_signals_are_refused(signals, message):
    with pytest.raises(jf.InputError, match=message):
        count_observer().predict(signals)


def test_a_network_that_blows_up_gives_no_answers():
    wild = eqx.tree_at(lambda r: r.recurrent_weights, RNN, 100 * jnp.eye(100))
    with pytest.raises(jf.InputError, match="not numbers"):
        jf.evaluate(wild, jf.BurstTask(steps=47), trials=32)
    with pytest.raises(jf.InputError, match="not numbers"):
        wild.predict(SIGNALS)
