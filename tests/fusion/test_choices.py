"""Fits to choices, against the model's definition worked out in plain NumPy."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.special import expit, logsumexp
from scipy.stats import qmc

import jaxfusion as jf
from _inference.prior import log_density
from jaxfusion._choices import reference
from jaxfusion._choices.data import answered
from jaxfusion._choices.likelihood import make_problem
from jaxfusion._choices.observers import evidence_by_age
from jaxfusion._choices.parameters import Parameters, parameter_table
from jaxfusion._choices.separation import separation
from jaxfusion._training.train import plan

TASK = jf.BurstTask(3, steps=40, p_emit=0.08, p_correct=0.9, p_noise=0.5)
TRUTH = {"gain": 2.0, "bias": 0.4, "lapse": 0.1, "leak": 0.03}


@pytest.fixture(scope="module")
def signals():
    return np.asarray(TASK.sample(jax.random.key(0), 2000).signals)


def chance_of_right(steps, lengths, gain, bias, lapse, leak):
    z = np.zeros(len(steps))
    for t in range(steps.shape[1]):
        z = np.where(t < lengths, (1 - leak) * z + steps[:, t], z)
    return lapse / 2 + (1 - lapse) * expit(gain * z + bias)


def ideal_subject(signals, task=TASK, seed=0, **values):
    steps = np.diff(jf.train("ideal", task).log_odds(signals), prepend=0)
    chance = chance_of_right(steps, 40, **TRUTH | values)
    return np.random.default_rng(seed).random(len(signals)) < chance


@pytest.mark.parametrize("steps", [1, 7, 500])
def test_the_likelihood_is_the_leaky_sum_for_any_leak_and_lengths(steps):
    rng = np.random.default_rng(steps)
    values, right = rng.normal(size=(200, steps, 2)), rng.random(200) < 0.5
    lengths = np.r_[steps, rng.integers(1, steps + 1, 199)]
    data = answered(jf.Choices(values, right, lengths=lengths))
    given = Parameters.of(parameter_table(steps), {}, {})
    problem = make_problem(evidence_by_age("sum", data.shown), data.right, given)
    for leak in (-3 / steps, 0, 0.3 / steps, 0.5, 0.99):
        own = TRUTH | {"gain": rng.uniform(0.1, 1), "leak": leak}
        p = chance_of_right(values.sum(2), lengths, **own)
        expected = np.log(np.where(right, p, 1 - p)).sum()
        assert problem.log_likelihood_at(given.scaled(own)) == pytest.approx(expected, abs=2e-3)


def test_evidence_and_intervals_match_integration_over_the_documented_priors(signals):
    signals, right = signals[:60], ideal_subject(signals[:60])
    fit = jf.fit_choices("ideal", (signals, right), task=TASK)
    bounds = np.array(
        [
            np.log([0.03, 0.2, 20, 300]),
            [-15, -3, 3, 15],
            [0, 1e-6, 0.2, 1],
            np.arcsinh([-5, -1, 40, 200]),
        ]
    ).T
    x = qmc.scale(qmc.Sobol(4, rng=0).random(2**17), bounds[0], bounds[3])
    gain, bias, lapse, leak = np.exp(x[:, 0]), x[:, 1], x[:, 2], 1 - np.exp(-np.sinh(x[:, 3]) / 40)
    steps = np.diff(jf.train("ideal", TASK).log_odds(signals), prepend=0)
    z = (1 - leak[:, None]) ** np.arange(40)[::-1] @ steps.T
    drive = (gain[:, None] * z + bias[:, None]) * np.where(right, 1, -1)
    height = np.log(lapse[:, None] / 2 + (1 - lapse[:, None]) * expit(drive)).sum(1)
    height += log_density(bounds, x).sum(1)
    volume = np.prod(bounds[3] - bounds[0])
    assert fit.log_evidence == pytest.approx(logsumexp(height) + np.log(volume / len(x)), abs=0.1)
    weights = np.exp(height - height.max())
    for row, values in zip(fit.summary().itertuples(), (gain, bias, lapse, leak), strict=True):
        shares = [
            np.average(values < v, weights=weights) for v in (row.lower, row.estimate, row.upper)
        ]
        np.testing.assert_allclose(shares, [0.05, 0.5, 0.95], atol=0.04)


def test_a_fit_recovers_the_subject_and_its_file_opens(signals, tmp_path):
    fit = jf.fit_choices("ideal", (signals, ideal_subject(signals)), task=TASK, level=0.999)
    assert (fit.status, fit.warnings) == ("ok", ())
    assert all(row.lower < TRUTH[row.parameter] < row.upper for row in fit.summary().itertuples())
    fit.save(tmp_path / "fit.npz")
    assert repr(jf.ChoiceFit.load(tmp_path / "fit.npz")) == repr(fit)


def test_no_leak_is_inside_the_interval_and_can_be_fixed(signals):
    data = signals, ideal_subject(signals, leak=0)
    free = jf.fit_choices("ideal", data, task=TASK)
    assert free.samples["leak"].quantile(0.01) < 0 < free.samples["leak"].quantile(0.99)
    held = jf.fit_choices(
        "ideal", data, task=TASK, fixed={"leak": 0}, priors={"gain": (1, 1.5, 3, 4)}
    )
    assert list(held.estimate) == ["gain", "bias", "lapse"]
    assert held.log_evidence > free.log_evidence + 3


def test_a_belief_about_bursts_is_found(signals):
    data = signals, ideal_subject(signals, replace(TASK, burst=1))
    own, task = (jf.fit_choices(name, data, task=TASK) for name in ("ideal:1", "ideal"))
    assert own.log_evidence > task.log_evidence + 20
    assert task.misfit_p < 0.001 < own.misfit_p


def test_a_deterministic_subject_presses_on_the_gain(signals):
    fit = jf.fit_choices("ideal", (signals, jf.train("ideal", TASK).predict(signals)), task=TASK)
    assert (fit.status, fit.warnings) == ("ok", ("gain presses on its upper bound",))


def test_real_values_with_gaps_reach_the_ideal_observer():
    task, rng = jf.ChannelTask(TASK, [jf.Normal(), jf.Symbols(lag=1)]), np.random.default_rng(0)
    lengths, missing = rng.integers(20, 41, 2000), rng.random((2000, 40, 2)) < 0.2
    values = np.asarray(task.sample(jax.random.key(0), 2000, lengths=lengths).signals)
    log_odds = jf.train("ideal", task).log_odds(values, lengths=lengths, missing=missing)
    right = rng.random(2000) < chance_of_right(np.diff(log_odds, prepend=0), lengths, **TRUTH)
    data = jf.Choices(np.where(missing, np.nan, values), right, lengths=lengths)
    fit = jf.fit_choices("ideal", data, task=task, level=0.999)
    assert all(row.lower < TRUTH[row.parameter] < row.upper for row in fit.summary().itertuples())
    masked = jf.Choices(np.ma.array(values, mask=missing), right, lengths=lengths)
    assert jf.fit_choices("ideal", masked, task=task).log_evidence == fit.log_evidence


def test_training_on_too_few_choices_still_beats_chance(signals):
    choices = np.where(ideal_subject(signals, gain=0.7), 1, -1)
    belief = jf.train("nlf3", (signals[:1000], choices[:1000])).class_probabilities(signals[1000:])
    assert np.log(belief[np.arange(1000), (choices[1000:] + 1) // 2]).mean() > np.log(0.5)


def test_swapped_keys_are_named(signals):
    fit = jf.fit_choices("sum", (signals, ~ideal_subject(signals)))
    assert "reversed" in [caution.kind for caution in fit.cautions]


def test_the_unit_of_the_signals_changes_only_the_gain(signals):
    right = ideal_subject(signals)
    plain, scaled = (jf.fit_choices("sum", (signals * unit, right)) for unit in (1.0, 1e4))
    assert scaled.log_evidence == pytest.approx(plain.log_evidence, abs=0.1)
    assert scaled.estimate["gain"] * 1e4 == pytest.approx(plain.estimate["gain"], rel=0.02)


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("lf", jf.ClassicalTask(0.2)),
        ("nlf", jf.ComodulationTask()),
        ("nlf", jf.BurstTask(1, steps=10, p_emit=0.7, p_correct=(0.9, 0.5), p_incorrect=0.05)),
    ],
)
def test_reference_weights_are_ideal_where_counts_suffice(name, task, monkeypatch):
    monkeypatch.setattr(reference, "_TRIALS", (20_000, 20_000))
    asked, trials = plan(name, task), np.asarray(task.sample(jax.random.key(0), 200).signals)
    observer = reference.reference_observer(task, asked.view, asked.model, 0)
    ideal = jf.train("ideal", task).class_probabilities(trials)
    np.testing.assert_allclose(observer.class_probabilities(trials), ideal, atol=0.003)


def test_an_observer_that_can_learn_nothing_has_no_weights(monkeypatch):
    monkeypatch.setattr(reference, "_TRIALS", (20_000, 20_000))
    asked = plan("lf", task := jf.ComodulationTask())
    assert not reference.reference_observer(task, asked.view, asked.model, 0).weights.any()


def test_the_separation_is_what_a_long_experiment_shows():
    rng = np.random.default_rng(0)
    own = rng.normal(size=(40_000, 3))
    rival = own + 0.5 * rng.normal(size=own.shape)
    chance = chance_of_right(own, 3, **TRUTH)
    assert separation(chance, 3 * own[:, ::-1], TRUTH) < 1e-7
    right = rng.random(len(chance)) < chance
    true, other = (jf.fit_choices("sum", (x[..., None], right)) for x in (own, rival))
    expected = len(right) * separation(chance, rival[:, ::-1], TRUTH)
    assert true.log_evidence - other.log_evidence == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize(
    ("observer", "change", "options", "message"),
    [
        ("lf", {}, {"task": None}, "needs the task"),
        ("lf", {"signals": np.full((4, 40, 2), 0.5)}, {}, "counts the symbols"),
        ("lf", {"signals": np.zeros((4, 40, 3))}, {}, "2 channels"),
        ("sum", {"signals": np.full((4, 40, 2), np.inf)}, {}, "finite"),
        ("sum", {"choices": [1, 2, 1, 2]}, {}, "hold 1, 2"),
        ("sum", {"choices": [-1, 0, 1, 1]}, {}, "no answer"),
        ("sum", {"choices": [1, 0]}, {}, "each of 4 trials"),
        ("sum", {"choices": [np.nan] * 4}, {}, "answered trials"),
        ("sum", {"lengths": [1, 2, 3, 41]}, {}, "from 1 to 40"),
        ("sum", {}, {"fixed": {"lapse": 2}}, "from 0 to 1"),
        ("sum", {}, {"fixed": {"slope": 2}}, "no parameter"),
        ("sum", {}, {"priors": {"gain": (1, 2)}}, "four rising"),
        ("sum", {}, {"level": 90}, "level"),
        ("ideal:2", {}, {"task": "classical"}, "belief about bursts"),
    ],
)
def test_bad_input_is_named(observer, change, options, message):
    data = replace(jf.Choices(np.zeros((4, 40, 2)), [0, 1, 0, 1]), **change)
    with pytest.raises(jf.InputError, match=message):
        jf.fit_choices(observer, data, **{"task": TASK} | options)
