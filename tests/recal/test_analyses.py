"""Group inference, description, sweeps and recovery, against independent calculations."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import digamma, gammaln, logsumexp, softmax

import jaxrecal as jr
from _inference.calls import run
from benchmarks import recal_baseline as baseline
from jaxrecal._analyses.curves import psychometric_table
from jaxrecal._analyses.describe import describing
from jaxrecal._fitting.fit import Settings

SOAS = range(-400, 401, 80)
SHAPE = {"bias": 20.0, "tau_a": 80.0, "tau_v": 50.0, "criterion": 90.0, "lapse": 0.02}
OBSERVED = jr.model("exponential-bias-shift")


@pytest.mark.parametrize("seed", range(3))
def test_selection_matches_sampling_and_the_full_free_energy(seed):
    rng = np.random.default_rng(seed)
    evidence = (
        rng.normal(0, 3, (12, 4)) + np.array([1.5, 0, 0, -1]) - rng.uniform(1000, 3000, (12, 1))
    )
    found = jr.select_models(evidence)
    alpha = found.frequency * 16
    expected_log = digamma(alpha) - digamma(16)
    owned = softmax(evidence + expected_log, axis=1)
    np.testing.assert_allclose(alpha, 1 + owned.sum(0), atol=1e-6)
    wins = np.bincount(rng.dirichlet(alpha, 400_000).argmax(1), minlength=4) / 400_000
    np.testing.assert_allclose(found.exceedance, wins, atol=0.003)
    # Rigoux et al. (2014): expected log joint, plus the entropies of both factors.
    varied = np.sum(owned * (evidence + expected_log)) + gammaln(4)
    varied += stats.entropy(owned, axis=1).sum() + stats.dirichlet(alpha).entropy()
    risk = 1 / (1 + np.exp(varied - np.sum(logsumexp(evidence, axis=1) - np.log(4))))
    assert found.omnibus_risk == pytest.approx(risk, abs=1e-6)
    np.testing.assert_allclose(found.protected_exceedance, (1 - risk) * wins + risk / 4, atol=0.003)


def test_selection_with_certain_winners_is_exact():
    found = jr.select_models(np.array([[0, -900.0]] * 7 + [[-900.0, 0]] * 2))
    assert found.exceedance[0] == pytest.approx(stats.beta(8, 3).sf(0.5), abs=1e-8)
    equal, varied = 0.5**9, np.exp(gammaln(8) + gammaln(3) - gammaln(11))
    assert found.omnibus_risk == pytest.approx(equal / (equal + varied))


@pytest.fixture(scope="module")
def shifted(one_participant):
    """Effects of -40, 10 and 70 ms, so the asymmetry index is 40."""
    posts = {"bias[post 1]": 60.0, "bias[post 2]": 10.0, "bias[post 3]": -50.0}
    return one_participant(OBSERVED, SHAPE | posts, jr.Design([-200, 0, 200], SOAS, repeats=200))


@pytest.mark.parametrize("method", ["sampling", "optax"])
def test_description_measures_what_was_simulated(method, shifted):
    fit = run(describing(OBSERVED, shifted, Settings.of(method=method), 0))
    effects = fit.predictions.effects
    sd = (effects["upper"] - effects["lower"]) / 3.29
    assert all(abs(effects["effect_ms"] - [-40, 10, 70]) < 3.5 * sd) and all(sd < 4)
    e = np.linspace(-600, 600, 24001)
    low, median, high = np.interp([0.25, 0.5, 0.75], baseline.cdf(e, fit.estimate), e)
    pre = fit.predictions.psychometric.iloc[0]
    assert pre["pss_ms"] == pytest.approx(-fit.estimate["bias"] - median, abs=0.1)
    assert pre["jnd_ms"] == pytest.approx((high - low) / 2, abs=0.1)
    assert pre["window_ms"] == pytest.approx(2 * fit.estimate["criterion"], abs=0.1)
    # With this many trials the bootstrap and the posterior agree.
    index = 3 * fit.samples["bias"] - fit.samples.filter(like="post").sum(axis=1)
    found = fit.predictions.asymmetry.iloc[0]
    expected = [index.mean(), *index.quantile([0.05, 0.95])]
    np.testing.assert_allclose(
        found[["asymmetry_ms", "lower", "upper"]].astype(float), expected, atol=1.5
    )


def test_different_baselines_are_not_taken_for_effects(one_participant):
    """Nobody recalibrates, but conditions and participants differ in bias."""
    model, fits = jr.model("correction-specific+bias@both"), {}
    for label, adapter, offset in (("1", -400, -50), ("2", 400, 50)):
        truth = SHAPE | {"learning_rate": 0, "bias[a]": offset - 40, "bias[b]": offset + 40}
        design = jr.Design([adapter], SOAS, repeats=200, conditions=["a", "b"])
        data = replace(one_participant(model, truth, design), participant=label)
        fits[label, OBSERVED.name] = jr.fit(OBSERVED, data)
    description = jr.Description(fits)
    assert abs(description.effects["effect_ms"]).max() < 12
    table = psychometric_table(description, OBSERVED.name, ["1", "2"])
    for value in ("probability", "proportion"):
        curves = table.pivot_table(value, ["panel", "response", "soa_ms"], "phase")
        assert curves.index.get_level_values("panel").nunique() == 4
        assert abs(curves["post"] - curves["pre"]).mean() < 0.025


def test_the_bootstrap_does_not_collapse_with_one_trial_in_a_cell(one_participant):
    design = jr.Design([-200, 200], np.linspace(-400, 400, 120), repeats=1, pretest="shared")
    fit = run(describing(OBSERVED, one_participant(OBSERVED, SHAPE, design), Settings(), 0))
    index = 2 * fit.samples["bias"] - fit.samples.filter(like="post").sum(axis=1)
    found = fit.predictions.asymmetry.iloc[0]
    assert found["upper"] - found["lower"] == pytest.approx(3.29 * index.std(), rel=0.2)


def test_criterion_shift_moves_only_the_bound_beyond_which_the_adapter_lies(one_participant):
    p = {"bias": 20.0, "sigma": 60.0, "criterion": 90.0, "lapse": 0.03, "widening": 50.0}
    data = one_participant("gaussian-criterion-shift", p, jr.Design([-200, 50, 80], SOAS))
    expected = 0
    for block in data.blocks:
        lo, hi = {-200: (-140, 90), 50: (-90, 90), 80: (-90, 140)}[
            block.adapter_soa if block.phase == "post" else 50
        ]
        edges = stats.norm.cdf([[-np.inf], [lo], [hi], [np.inf]], block.soa + 20, 60)
        expected += np.sum(block.counts * np.log(0.01 + 0.97 * np.diff(edges, axis=0).T))
    assert jr.log_likelihood("gaussian-criterion-shift", p, data) == pytest.approx(expected)


def test_order_task_intervals_hold_the_probit_points(human_data):
    study = jr.read_trials(
        human_data / "order_task_trials.csv",
        columns={"phase": "Block", "session": "Block"},
        phases={"adapt1": "post", "adapt2": "post"},
        responses={1: "auditory_first", 0: "visual_first"},
        positive="auditory_first",
    )
    inside = []
    for data in study.values():
        table = jr.fit(OBSERVED, data).predictions.psychometric
        for block, row in zip(data.blocks, table.itertuples(), strict=True):

            def loss(x, block=block):
                z = (block.soa - 100 * x[0]) / (100 * np.exp(x[1]))
                return -block.counts[:, 2] @ stats.norm.logcdf(z) - block.counts[
                    :, 0
                ] @ stats.norm.logsf(z)

            inside.append(row.pss_lower <= 100 * minimize(loss, [0, 0]).x[0] <= row.pss_upper)
    assert len(inside) == 42
    assert sum(inside) >= 36
    with pytest.raises(jr.InputError, match="--adapter-soa"):
        jr.fit("causal-specific", data)


def test_sweep_shows_the_papers_patterns():
    table = jr.sweep(adapter_soas=[-700, -200, 0, 200, 700]).set_index(
        ["parameter", "value", "adapter_soa_ms"]
    )
    effect = table["effect_ms"].sort_index()
    # With no common cause, only measurements beyond 854 ms, where the percept saturates, count.
    assert abs(effect["p_common", 0].loc[[-200, 0, 200]]).max() < 0.1
    assert effect["p_common", 1, 700] > effect["p_common", 1, 200] > 0
    assert effect["p_common", 0.4, 200] > effect["p_common", 0.4, 700]
    np.testing.assert_allclose(effect["tau", 60], -effect["tau", 60][::-1], atol=1e-6)
    assert effect["tau_a", 40, 700] < -effect["tau_a", 40, -700]
    assert effect["bias", 100, 0] > 0


def test_simulated_parameters_follow_a_fitted_group():
    model = jr.model("correction-independent").paper()
    means = {"bias": 30, "tau": 90, "criterion": 120, "lapse": 0.055, "learning_rate": 0.0005}
    rows = [(model.name, k, v * f, 0.0) for (k, v), f in product(means.items(), (0.9, 1, 1.1))]
    fitted = pd.DataFrame(rows, columns=["model", "parameter", "estimate", "sd"])
    drawn = jr.draw_parameters(model, 2000, fitted=fitted)
    assert (drawn["tau"].mean(), drawn["tau"].std()) == pytest.approx((90, 9), abs=0.6)
    assert drawn["lapse"].max() < 0.06
    assert jr.draw_parameters(model, 3, fitted=fitted)["tau"].tolist() == drawn["tau"][:3].tolist()


def test_a_group_outside_the_prior_is_not_squeezed_into_it():
    model = (
        jr.model("correction-independent")
        .paper()
        .fix(tau=70, criterion=90, lapse=0.02, learning_rate=0)
    )
    fitted = pd.DataFrame(
        {"model": model.name, "parameter": "bias", "estimate": [230, 260], "sd": 5}
    )
    with pytest.raises(jr.InputError, match="--wide"):
        jr.draw_parameters(model, 4, fitted=fitted)
    assert jr.draw_parameters(model.wide(), 4, fitted=fitted)["bias"].min() > 150


def test_designs_with_other_tasks_meet_the_same_participants():
    ternary, order = (
        jr.draw_parameters("causal-specific", 3, jr.Design([100], SOAS, tasks=task))
        for task in ("ternary", "order")
    )
    assert all((order[name] == values).all() for name, values in ternary.items())


def test_a_participants_design_simulates_the_same_cells(shifted, one_participant):
    again = one_participant(OBSERVED, SHAPE, shifted.design, seed=5)
    cells = ["session", "adapter_soa_ms", "phase", "soa_ms"]
    sizes = [jr.to_table(data).groupby(cells).size() for data in (shifted, again)]
    pd.testing.assert_series_equal(*sizes)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"repeats": 0}, "repeats"),
        ({"tasks": "toj"}, "tasks"),
        ({"exposure_trials": [1, 2, 3]}, "one for each"),
        ({"exposure_trials": 10**7}, "100000"),
    ],
)
def test_bad_designs_are_named(options, words):
    with pytest.raises(jr.InputError, match=words):
        jr.Design([-100, 100], SOAS, **options)
