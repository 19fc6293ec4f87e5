"""Graded channels, lags, missing values, trials of any length, and traced tasks."""

import itertools
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.special import expit, logsumexp, softmax

import jaxfusion as jf
from jaxfusion._observers.base import make_view
from jaxfusion._observers.counts import Patterns
from jaxfusion._observers.saving import Record, to_record

KEY = jax.random.key(0)
VIEW = make_view((-1, 1), 2, None)
BURSTS = jf.BurstTask(2, steps=5, p_emit=0.4)
CHANNELS = [jf.Normal(0.8, 1.5), jf.Poisson(0.3, 1, 2.5, lag=1), jf.Symbols(0.6, 0.1, 0.3, lag=2)]
MIXED = jf.ChannelTask(BURSTS, CHANNELS)


def paths_of(chain, steps):
    """Every path of states, and log P(class, path) after redrawing."""
    paths = np.array(list(itertools.product(range(len(chain.emitting)), repeat=steps)))
    chance = chain.initial[:, paths[:, 0]] * chain.transition[:, paths[:, :-1], paths[:, 1:]].prod(
        2
    )
    chance *= chain.emitting[paths].any(axis=1) | (not chain.redraw)
    with np.errstate(divide="ignore"):
        return paths, np.log(chain.prior[:, None] * chance / chance.sum(axis=1, keepdims=True))


def log_density(channel, signal, drive):
    if isinstance(channel, jf.Normal):
        return stats.norm.logpdf(signal, drive * channel.mean, channel.sd)
    if isinstance(channel, jf.Poisson):
        rates = np.array([channel.left, channel.silent, channel.right])
        return stats.poisson.logpmf(signal, rates[drive + 1])
    correct, incorrect, noise = channel.p_correct, channel.p_incorrect, channel.p_noise
    if signal == 0:
        return np.log(np.where(drive == 0, 1 - noise, 1 - correct - incorrect))
    return np.log(np.select([drive == 0, drive == signal], [noise / 2, correct], incorrect))


def enumerated_logits(chain, channels, trial, missing, length):
    """log P(class, the signals so far) after each step of one trial, by summing over all paths."""
    paths, total = paths_of(chain, length)
    drive, logits = np.multiply.outer(chain.classes, chain.emitting[paths]), []
    for step, shown in enumerate(trial):
        for channel, signal, absent in zip(channels, shown, missing[step], strict=True):
            if channel.lag <= step < length and not absent:
                total = total + log_density(channel, signal, drive[..., step - channel.lag])
        logits.append(logsumexp(total, axis=1))
    return np.array(logits)


@pytest.mark.parametrize(
    "task",
    [MIXED, jf.ChannelTask(jf.DetectionTask(steps=5), CHANNELS[:2]), BURSTS],
    ids=["mixed", "three classes", "tables"],
)
def test_ideal_equals_enumeration_with_lags_gaps_and_any_lengths(task):
    signals = np.array(task.sample(KEY, 14).signals, float)
    missing = np.random.default_rng(0).random(signals.shape) < 0.25
    lengths = 1 + np.arange(14) % 7
    channels = getattr(task, "shown_by", [jf.Symbols()] * 2)
    given = zip(signals, missing, lengths, strict=True)
    expected = np.array([enumerated_logits(task.chain, channels, *trial) for trial in given])
    signals[missing | (np.arange(5) >= lengths[:, None])[..., None]] = np.nan
    ideal, gaps = jf.train("ideal", task), {"lengths": lengths, "missing": missing}
    odds = expected[..., -1] - expected[..., 0]
    np.testing.assert_allclose(ideal.log_odds(signals, **gaps), odds, atol=1e-5)
    final = ideal.class_probabilities(np.ma.masked_array(signals, missing), lengths=lengths)
    np.testing.assert_allclose(final, softmax(expected[:, -1], axis=1), atol=2e-6)


def test_ideal_keeps_its_digits_where_likelihoods_underflow():
    task = jf.ChannelTask(BURSTS, [jf.Normal(1, 0.05), jf.Poisson(1000, 3000, 5000)])
    signals = np.array(task.sample(KEY, 4).signals)
    signals[0] = [0.001, 3000]  # Plain silence, which redrawing all but rules out.
    shown = np.zeros((5, 2), bool)
    expected = np.array(
        [enumerated_logits(task.chain, task.shown_by, s, shown, 5) for s in signals]
    )
    odds = jf.train("ideal", task).log_odds(signals)
    assert np.abs(odds).max() > 1000
    np.testing.assert_allclose(odds, np.diff(expected)[..., 0], rtol=1e-5, atol=2e-3)


def test_a_missing_normal_value_is_integrated_out():
    task = jf.ChannelTask(replace(BURSTS, steps=3, p_emit=0.6), CHANNELS[:1])

    def joint(value, side):
        trial, shown = [[0.7], [value], [1.9]], np.zeros((3, 1), bool)
        return np.exp(enumerated_logits(task.chain, task.shown_by, trial, shown, 3)[-1, side])

    left, right = (quad(joint, -15, 15, args=side, epsabs=1e-8)[0] for side in (0, 1))
    belief = jf.train("ideal", task).class_probabilities(
        np.ma.masked_invalid([[[0.7], [np.nan], [1.9]]])
    )
    assert belief[0, 1] == pytest.approx(right / (left + right), abs=1e-6)


@pytest.mark.parametrize(
    "task",
    [
        jf.BurstTask(8, p_correct=[0.3, 0.6]),
        jf.ComodulationTask(),
        jf.ChannelTask(jf.BurstTask(4), [jf.Poisson(0, 1, 2), jf.Normal(lag=3)]),
    ],
    ids=["bursts", "joint table", "graded"],
)
def test_with_a_channel_missing_ideal_equals_the_one_channel_ideal(task):
    signals = task.sample(KEY, 20).signals
    np.testing.assert_allclose(
        jf.train("ideal", task).log_odds(signals, missing=[True, False]),
        jf.train("ideal@1", task).log_odds(signals),
        atol=1e-4,
    )


def test_sampled_channels_follow_their_distributions_and_ideal_is_calibrated():
    signals, direction, emitting = jax.device_get(MIXED.sample(KEY, 20_000))
    drive = np.pad(direction[:, None] * emitting, ((0, 0), (2, 0)))
    assert stats.kstest((signals[..., 0] - 0.8 * drive[:, 2:]).ravel() / 1.5, "norm").pvalue > 1e-3
    for channel, values in ((1, (0, 1, 2, 3)), (2, (-1, 0, 1))):
        late = drive[:, 2 - channel : 7 - channel]
        for side, value in itertools.product((-1, 0, 1), values):
            hits = signals[..., channel][late == side] == value
            chance = np.exp(log_density(CHANNELS[channel], value, np.array(side)))
            assert stats.binomtest(hits.sum(), hits.size, chance).pvalue > 1e-4
    right = jf.train("ideal", MIXED).class_probabilities(signals)[:, 1]
    error = ((direction == 1) - right) * (right - 0.5)
    assert abs(error.mean()) < 4 * stats.sem(error)
    np.testing.assert_array_equal(MIXED.sampler.draw(KEY, np.array([7])).signals[0], signals[7])


@pytest.mark.parametrize("rate", [0.05, 40, 700, 5000])
def test_poisson_counts_follow_their_distribution_at_any_rate(rate):
    drive = jnp.repeat(jnp.array([0, 1], jnp.int8), 100_000)
    none, counts = np.asarray(jax.jit(jf.Poisson.draw)(jf.Poisson(1, 0, rate), KEY, drive)).reshape(
        2, -1
    )
    assert not none.any()
    values, times = np.unique(counts, return_counts=True)
    assert np.abs(times.cumsum() / 1e5 - stats.poisson.cdf(values, rate)).max() < 0.006
    assert stats.poisson.pmf(values, rate).min() > 1e-10


def test_hidden_states_of_trials_of_any_length_follow_the_redrawn_chain():
    lengths = np.tile([1, 3, 5], 10_000)
    signals, _, emitting = jax.device_get(BURSTS.sample(KEY, 30_000, lengths=lengths))
    states = np.asarray(BURSTS.hidden_states(KEY, 30_000, lengths=lengths))
    np.testing.assert_array_equal(states > 0, emitting)
    for length in (1, 3, 5):
        own = lengths == length
        assert not signals[own, length:].any()
        counts = np.bincount(np.polyval(states[own, :length].T.astype(int), 3), minlength=3**length)
        expected = 10_000 * np.exp(paths_of(BURSTS.chain, length)[1]).sum(axis=0)
        assert not counts[expected == 0].any()
        assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-3


def test_other_observers_judge_a_padded_trial_as_they_do_the_trial_itself():
    signals = np.random.default_rng(0).integers(-1, 2, (2, 5, 2))
    weights = jax.random.normal(KEY, (1, 81))
    counts = jf.CountObserver(VIEW, Patterns(2, 2, True), weights, jnp.ones(1), 5)
    for observer in (counts, jf.RNNObserver.untrained(4, VIEW, KEY)):
        short, whole = (observer.class_probabilities(s) for s in (signals[:, :3], signals))
        padded = jax.jit(lambda n, o=observer: o.class_probabilities(signals, lengths=n))
        np.testing.assert_allclose(padded(jnp.array([3, 5])), [short[0], whole[1]], atol=1e-6)
        assert np.isnan(padded(jnp.array([0, 6]))).all()


@pytest.mark.parametrize(
    ("window", "joint", "seen"), [(1, False, [1, 1.5, 2.5, 3.5]), (2, True, [0, 0, 0, 1])]
)
def test_a_count_observer_leaves_out_patterns_with_a_missing_value(window, joint, seen):
    patterns = Patterns(2, window, joint)
    weights = jnp.full((1, patterns.size), 1 if joint else 0.5)
    observer = jf.CountObserver(VIEW, patterns, weights, jnp.array([patterns.windows(4) * 1.0]), 4)
    signals = np.ma.masked_equal([[[1, 0], [9, -1], [0, 0], [1, 1]]], 9)
    np.testing.assert_allclose(observer.log_odds(signals), 2 * np.array([seen]))


@pytest.mark.parametrize(
    ("make", "at"),
    [
        (lambda p: replace(BURSTS, p_correct=p), 0.45),
        (lambda p: jf.DetectionTask(steps=5, p_noise=[p, 0.2], p_incorrect=0), 0.3),
        (lambda p: jf.ChannelTask(BURSTS, [jf.Normal(sd=p), jf.Symbols(p, lag=1)]), 0.7),
    ],
    ids=["p_correct", "p_noise", "channels"],
)
def test_grad_and_vmap_over_a_tasks_settings(make, at):
    signals = make(at).sample(KEY, 6).signals

    def belief(p):
        return jf.train("ideal", make(p)).class_probabilities(signals)[:, -1].sum()

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(belief)))(jnp.array([at, -0.1]))
    assert values[0] == pytest.approx(belief(at), abs=1e-5)
    assert slopes[0] == pytest.approx((belief(at + 0.005) - belief(at - 0.005)) / 0.01, rel=2e-3)
    assert np.isnan(values[1])
    drawn = jax.vmap(lambda p: make(p).sample(KEY, 6).signals)(jnp.array([0.1, at]))
    np.testing.assert_allclose(drawn[1], signals, atol=1e-6)
    assert not np.allclose(drawn[0], signals)


def test_gradients_pass_through_normal_signals():
    def task(mean):
        return jf.ChannelTask(jf.ClassicalTask(steps=3), [jf.Normal(mean, 2)])

    def log_odds(mean):
        signals, direction, _ = task(mean).sample(KEY, 1)
        return direction[0] * jf.train("ideal", task(0.5)).log_odds(signals)[0, -1]

    # Each of 3 steps adds 2 * 0.5 * signal / 2^2.
    assert jax.jit(jax.grad(log_odds))(1.0) == pytest.approx(0.75, abs=1e-5)


@pytest.mark.slow
def test_graded_ideal_observers_are_saved_and_swept(tmp_path):
    tasks = {
        str(sd): jf.ChannelTask(jf.ClassicalTask(steps=4), [jf.Normal(1, sd)]) for sd in (2, 4)
    }
    table = jf.sweep("ideal", tasks, test_trials=4000, out=tmp_path, workers=1, progress=False)
    exact = stats.norm.cdf(2 / table["test_task"].astype(int))
    assert (np.abs(table["accuracy"] - exact) < 4 * table["se"]).all()
    loaded = jf.load_observer(tmp_path / "saved/train__ideal__4__0.npz")
    assert loaded.probability_right([[[3.0]]])[0, 0] == pytest.approx(expit(2 * 3 / 16))
    tasks["4"] = replace(tasks["4"], shown_by=[jf.Normal(1, 4, lag=1)])
    with pytest.raises(jf.InputError, match="differs in"):
        jf.sweep("ideal", tasks, test_trials=4000, out=tmp_path, workers=1, progress=False)


def test_a_saved_ideal_observer_without_its_scales_refuses_missing_values(tmp_path):
    header, arrays = to_record(jf.train("ideal", BURSTS))
    del header["shown_by"], arrays["peaks.0"]
    Record(header, arrays).save(tmp_path / "ideal.npz")
    with pytest.raises(jf.InputError, match="Make it again"):
        jf.load_observer(tmp_path / "ideal.npz").predict(np.ones((1, 5, 2)), missing=[True, False])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jf.Normal(sd=0), "sd must be"),
        (lambda: jf.Poisson(1, -1, 1), "silent must be"),
        (lambda: jf.Symbols(0.9, 0.2), "add up to 1.1"),
        (lambda: jf.Normal(lag=-1), "lag"),
        (lambda: jf.ChannelTask(BURSTS, [jf.Normal(lag=5)]), "In 5 steps, a lag"),
        (lambda: jf.ChannelTask(BURSTS, jf.Normal()), "list of channels"),
        (lambda: jf.train("nlf", MIXED), "shows other values"),
        (lambda: jf.train("ideal", MIXED).predict([[[0, 0.5, 0]]]), "Channel 1 shows only whole"),
        (
            lambda: jf.evaluate(jf.train("ideal", replace(BURSTS, channels=3)), MIXED, trials=2),
            "only -1",
        ),
        (lambda: jf.train("lf", (np.ma.masked_equal([[[1]], [[0]]], 0), [1, -1])), "masked"),
        (lambda: jf.train("ideal", BURSTS).predict([[[0, 0]]], missing=[[True]]), "three axes"),
        (lambda: BURSTS.sample(KEY, 2, lengths=[1, 6]), "from 1 to 5"),
        (lambda: jax.jit(lambda p: jf.BurstTask(p_emit=p).p_start)(0.1), "cannot be traced"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(jf.InputError, match=message):
        call()
