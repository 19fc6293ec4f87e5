"""Calibration of the fits to choices, on many simulated subjects. `-s` prints the figures."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jaxfusion as jf
from jaxfusion._choices.reference import reference_observer
from jaxfusion._training.train import plan

pytestmark = pytest.mark.slow

PLANNED = jf.BurstTask(3, steps=40, p_emit=0.08, p_correct=0.9, p_noise=0.5)
OBSERVERS = ["lf", "nlf", "nlf2", "nlf3", "ideal"]


def stimuli(seed, trials=2000, task=PLANNED):
    return np.asarray(task.sample(jax.random.key(seed), trials).signals)


def compare(observers, data):
    return jf.compare_choices(observers, data, task=PLANNED, workers=1, progress=False)


def draw_subject(rng):
    low, high = [0, -0.7, 0.01, 0], [np.log(4), 0.7, 0.2, 0.06]
    log_gain, bias, lapse, leak = rng.uniform(low, high)
    return {"gain": np.exp(log_gain), "bias": bias, "lapse": lapse, "leak": leak}


def test_subjects_are_identified_and_intervals_cover():
    """The subjects' weights come from labels, and so owe nothing to those that are fitted."""
    rng, data, truth = np.random.default_rng(0), {}, {}
    trained = {name: jf.train(name, PLANNED, seed=7, trials=1_000_000) for name in OBSERVERS}
    for number in range(100):
        name, signals = OBSERVERS[number % 5], stimuli(number)
        own = draw_subject(rng)
        data[number] = signals, jf.simulate_choices(trained[name], signals, seed=number, **own)
        truth[str(number)] = own | {"observer": name}
    found = compare(OBSERVERS, data)
    assert found.problems.empty
    truth = pd.DataFrame(truth).T.rename_axis("subject").reset_index()
    right = (found.subjects["best"] == truth["observer"]).groupby(truth["observer"]).mean()
    rows = found.parameters.merge(truth.melt(["subject", "observer"], var_name="parameter"))
    covered = rows["value"].between(rows["lower"], rows["upper"]).groupby(rows["parameter"]).mean()
    misfits = (found.subjects["misfit_p"] < 0.001).sum()
    print(right.to_dict(), covered.to_dict(), covered.mean(), f"{misfits} misfits")
    assert right.min() >= 0.9
    assert 0.86 <= covered.mean() <= 0.97
    assert misfits <= 2


def test_the_intervals_of_each_parameter_cover():
    """One parameter's coverage has an sd of 3 points in 100 subjects, so this takes 500."""
    rng, rows = np.random.default_rng(5), []
    for number in range(500):
        name, signals, own = OBSERVERS[number % 5], stimuli(1000 + number), draw_subject(rng)
        choices = jf.simulate_choices(name, signals, task=PLANNED, seed=number, **own)
        table = jf.fit_choices(name, (signals, choices), task=PLANNED, seed=number).summary()
        rows.append({r.parameter: r.lower < own[r.parameter] < r.upper for r in table.itertuples()})
    print((covered := pd.DataFrame(rows).mean()).to_dict())
    assert covered.between(0.86, 0.97).all()


def test_guessers_are_called_guessers():
    rng = np.random.default_rng(0)
    data = [(stimuli(i, 1000), rng.random(1000) < rng.uniform(0.3, 0.7)) for i in range(40)]
    found = compare(["lf", "ideal"], data)
    called = (found.subjects["best"] == "guesser").sum()
    print(f"{called} of 40", found.log_bayes_factors.mean().to_dict())
    assert found.best == found.ranking["observer"][0] == "guesser"
    assert called >= 38


@pytest.mark.parametrize("task", [PLANNED, jf.BurstTask(8)], ids=["planned", "paper"])
def test_another_seed_for_the_weights_hardly_moves_the_evidence(task):
    signals, asked = stimuli(0, 10_000, task), plan("nlf3", task)
    observers = [reference_observer(task, asked.view, asked.model, seed) for seed in range(4)]
    for truth in (observers[0], "ideal"):
        data = signals, jf.simulate_choices(truth, signals, task=task, gain=2, lapse=0.05)
        evidence = [jf.fit_choices(one, data).log_evidence for one in observers]
        lead = np.array(evidence) - jf.fit_choices("ideal", data, task=task).log_evidence
        print(lead.round(1))
        assert np.ptp(lead) < 0.03 * abs(lead).min()


def adds_up(kind, rng):
    """The signals and the chances of right, for subjects who give pairs no weight."""
    if kind in ("noise grows with length", "pulses with lapses"):
        lengths = rng.integers(1, 6, 3000)
        signals = rng.normal(rng.choice([-0.4, 0.4], (3000, 1, 1)), 0.6, (3000, 5, 1))
        signals[np.arange(5) >= lengths[:, None]] = np.nan
        total = 4 * np.nansum(signals, (1, 2))
        lapses = kind == "pulses with lapses"
        return signals, 0.1 + 0.8 * expit(total) if lapses else expit(total / np.sqrt(lengths))
    signals = stimuli(rng.integers(10**6))
    leak = {"strong leak": 0.4}.get(kind, 0.02)
    total = signals.sum(2) @ (1 - leak) ** np.arange(40)[::-1]
    chances = {"guesses": 0.5, "deterministic": total > 0, "lapses": 0.15 + 0.7 * expit(total)}
    return signals, chances.get(kind, expit(total))


@pytest.mark.parametrize(
    "kind",
    [
        "guesses",
        "deterministic",
        "lapses",
        "strong leak",
        "pulses with lapses",
        "noise grows with length",
    ],
)
def test_those_who_add_signals_up_get_no_weights_on_pairs(kind):
    rng, factors = np.random.default_rng(0), []
    for _ in range(40):
        signals, chances = adds_up(kind, rng)
        found = jf.fit_weights((signals, rng.random(len(signals)) < chances))
        factors.append(found.pairs_log_bayes_factor)
    print(kind, np.sum(np.array(factors) >= 3), max(factors))
    assert np.sum(np.array(factors) >= 3) <= 2


def test_the_intervals_of_a_kernel_cover():
    rng, inside = np.random.default_rng(0), []
    kernel = np.stack([np.linspace(0, 0.5, 10), np.full(10, 0.1)])
    for seed in range(100):
        signals = stimuli(seed, 1000)
        total = np.einsum("nsc,cs->n", signals, kernel.repeat(4, axis=1))
        table = jf.fit_weights((signals, rng.random(1000) < expit(total))).kernel
        inside.append((table["lower"] < kernel.ravel()) & (kernel.ravel() < table["upper"]))
    print(np.mean(inside))
    assert 0.86 < np.mean(inside) < 0.95
