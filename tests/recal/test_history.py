"""The effect of earlier trials, on people who are simulated without the package."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import jaxrecal as jr
from _inference import panel
from _inference.calls import run
from jaxrecal._analyses.history import History, history_jobs
from jaxrecal._data.lags import lagged
from jaxrecal._data.runs import stretches
from tests.recal.sequences import sequences

KERNEL = (30, 12, 5)
TERMS = ["stimulus[1]", "stimulus[2]", "stimulus[3]", "answer[1]"]
NINE = {"exclude": ["5"]}


def measured(source, lags=3, **options):
    people = list(jr.read_trials(source, **options).values())
    history = History({job.name: job.run() for job in history_jobs(people, lags, None, 0.9)})
    assert history.problems.empty
    return history.table


def means(table):
    return table.groupby(["phase", "term"], sort=False)["estimate"].agg(["mean", "sem"])


def test_history_follows_interleaved_conditions_and_stops_at_breaks():
    rows = [
        ("1", "pre", "a", 300, "visual_first"),
        ("1", "pre", "b", -300, "auditory_first"),
        ("1", "pre", "a", 100, ""),
        ("1", "pre", "b", 0, "simultaneous"),
        ("1", "pre", "a", -200, "auditory_first"),
        ("2", "pre", "c", 200, "visual_first"),
        ("2", "pre", "c", -100, "simultaneous"),
        ("2", "pre", "a", 50, "visual_first"),
        ("2", "pre", "a", -50, "auditory_first"),
    ]
    table = pd.DataFrame(rows, columns=["session", "phase", "condition", "soa_ms", "response"])
    data = jr.read_trials(table.assign(participant="1", trial=range(9)))["1"]
    found = lagged(stretches(data, ""), 2)
    assert found.soa.tolist() == [300, -300, 0, -200, 200, -100, 50, -50]
    assert found.stimuli.T.tolist() == [[0, 1, 1, 0, 0, 1, 0, 1], [0, 0, -1, 1, 0, 0, 0, 0]]
    assert found.side.tolist() == [0, 1, 0, 0, 0, 1, 0, 1]
    assert found.together.tolist() == [0, -1, 0, 1, 0, -1, 0, -1]


def logistic(predictors, _):
    return jax.nn.softmax(predictors[0] * np.arange(2))


def test_the_mode_and_its_covariance_are_those_of_a_dense_fit():
    rng = np.random.default_rng(0)
    x, segment, choice = (
        rng.normal(size=(90, 2)),
        rng.integers(5, size=90),
        rng.integers(2, size=90),
    )
    sd = np.array([2, 3, *[0.7] * 5])
    dense = np.c_[x, np.eye(5)[segment]]

    def loss(w):
        return np.logaddexp(0, dense @ w * (1 - 2 * choice)).sum() + np.sum((w / sd) ** 2) / 2

    best = optimize.minimize(loss, 0 * sd)
    p = special.expit(dense @ best.x)
    precision = dense.T * p * (1 - p) @ dense + np.diag(sd**-2)
    own = panel.Panel(logistic, x[:, None], x, choice, segment, np.zeros(2), sd[:2], sd[2:3])
    mode, converged = run(panel._mode(own))
    assert converged
    np.testing.assert_allclose(mode.point, best.x, atol=1e-4)
    np.testing.assert_allclose(mode.covariance, np.linalg.inv(precision)[:2, :2], rtol=1e-3)
    evidence = -best.fun - np.linalg.slogdet(precision)[1] / 2 - np.log(sd).sum()
    assert mode.log_evidence == pytest.approx(evidence, abs=1e-3)


@pytest.mark.parametrize("task", ["ternary", "order", "simultaneity"])
def test_a_planted_kernel_is_recovered_from_soas_that_never_repeat(task):
    person = {"kernel": KERNEL, "answer": -40, "soas": "continuous"}
    table = measured(sequences(1, task, blocks=20, seed=1, **person))
    assert table["term"].tolist() == TERMS
    assert (table["sd"] < 10).all()
    assert (abs(table["estimate"] - [*KERNEL, -40]) < 3 * table["sd"]).all()


def test_the_correction_removes_most_of_the_alternation_that_short_blocks_feign(monkeypatch):
    trials = sequences(12, "order", trials=20, blocks=100)
    corrected = means(measured(trials, 1))["mean"]
    monkeypatch.setattr(panel, "_CORRECTIONS", 0)
    assert (abs(corrected) < abs(means(measured(trials, 1))["mean"]) / 2).all()


def test_a_staircase_does_not_pass_for_history():
    """The earlier signs follow the SOA closely here, so an error in the slope spills into them."""
    found = means(measured(sequences(40, "order", soas="staircase")))
    assert (abs(found["mean"]) < 12).all()


def test_the_window_has_its_own_term_beside_another_task():
    order = sequences(1, "order", answer=-80, blocks=4)
    same = sequences(1, "simultaneity", answer=60, blocks=4, seed=1)
    table = measured(pd.concat([order, same.assign(session=same["session"] + 4)]), 1)
    assert table["term"].tolist() == ["stimulus[1]", "answer[1]", "window[1]"]
    assert (abs(table["estimate"] - [0, -80, 60]) < 3 * table["sd"]).all()


def test_an_effect_that_no_trial_shows_is_blank():
    table = measured(sequences(1, blocks=40, trials=3), 4).set_index("term")
    assert table["estimate"].isna().tolist() == [False, False, True, True, False]


def test_a_search_that_does_not_settle_gives_no_estimates(monkeypatch):
    monkeypatch.setattr(panel, "_STEPS", 1)
    (job,) = history_jobs(list(jr.read_trials(sequences(1)).values()), 1, None, 0.9)
    history = History({job.name: job.run()})
    assert history.problems["status"].tolist() == ["not_converged"]
    assert history.table.empty


def test_trials_with_no_order_and_bad_lengths_are_refused():
    table = sequences(1)
    unnumbered = table.drop(columns="trial")
    for lost in (unnumbered.sort_values("soa_ms"), unnumbered.value_counts().reset_index()):
        with pytest.raises(jr.InputError, match="counts, or are sorted by SOA"):
            measured(lost)
    for lags in (0, 2.5, 21, [1, 2]):
        with pytest.raises(jr.InputError, match="history"):
            measured(table, lags)
    pd.testing.assert_frame_equal(measured(table.sort_values("soa_ms")), measured(table))


PEOPLE = {
    "permuted sets": {"kernel": KERNEL, "answer": -20},
    "staircase": {"kernel": KERNEL, "answer": -20, "soas": "staircase"},
    "staircase, no effect": {"soas": "staircase"},
    "short blocks": {"kernel": KERNEL, "answer": -20, "blocks": 10, "trials": 30},
    "repetition": {"repeat": 0.2},
    "drift": {"drift": 30},
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", PEOPLE)
@pytest.mark.parametrize("task", ["ternary", "order", "simultaneity"])
def test_intervals_cover_the_truth(task, kind):
    """Run with -s for the manual's table. Pressing a key again has no true value in ms."""
    person = PEOPLE[kind]
    answer = np.nan if "repeat" in person else person.get("answer", 0)
    truth = dict(zip(TERMS, [*person.get("kernel", (0, 0, 0)), answer], strict=True))
    table = measured(sequences(200, task, seed=7, **person))
    table = table.assign(true=table["term"].map(truth)).dropna()
    covered = table["true"].between(table["lower"], table["upper"])
    error = (table["estimate"] - table["true"]).groupby(table["term"], sort=False)
    found = error.agg(["mean", "sem", "std"]).assign(covered=covered.groupby(table["term"]).mean())
    print(f"\n{task}, {kind}: {covered.mean():.1%}\n{found.round(3)}")
    assert 0.85 <= covered.mean() <= 0.96
    assert (abs(found["mean"]) < 0.3 * found["std"]).all()


@pytest.mark.slow
def test_the_real_study_has_a_kernel_until_it_is_shuffled(human_data):
    trials = pd.read_csv(human_data / "li2025_trials.csv")
    found = means(measured(trials, **NINE))
    orders = (np.random.default_rng(seed).permutation(len(trials)) for seed in range(5))
    nothing = means(pd.concat(measured(trials.assign(trial=order), **NINE) for order in orders))
    print(found.round(1), nothing.round(1), sep="\n")
    # From an independent maximum-likelihood fit, with a curve for each block.
    expected, sem = [25, 10, 5, -1, 9, 3, 2, -2], [5, 2, 2, 6, 4, 2, 2, 6]
    assert (abs(found["mean"] - expected) < sem).all()
    assert (abs(nothing["mean"]) < sem).all()
