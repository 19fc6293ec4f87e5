"""People who vary between sessions: the likelihood, the priors and what is simulated."""

import json
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxrecal as jr
from tests.recal import people
from tests.recal.test_likelihood import FAR_ADAPTERS, from_prior

CASES = json.loads((Path(__file__).parents[1] / "reference" / "variation.json").read_text())
PERSON = people.PERSON | people.REAL | {"tau_a": 50.0}
OWN = {"correction": {"learning_rate": 0.001}, "widening": {"widening": 80.0, "reach": 300.0}}


def test_the_reference_likelihoods(real_study):
    for case in CASES:
        found = jr.log_likelihood(
            case["model"], case["parameters"], real_study[case["participant"]]
        )
        assert found == pytest.approx(case["log_likelihood"], abs=1.2), case


@pytest.mark.parametrize("family", OWN)
@pytest.mark.parametrize("task", ["ternary", "order", "simultaneity"])
@pytest.mark.parametrize("repeats", [1, 3])
def test_sparse_designs_agree_with_brute_force(family, task, repeats):
    p = PERSON | OWN[family] | ({"guess": 0.6} if task == "order" else {})
    design = {"soas": range(-300, 301, 100), "repeats": repeats, "task": task}
    data = jr.read_trials(people.study(family, [p], **design))["1"]
    model, shifts = f"{family}-specific", np.zeros((2, 9))
    if family == "correction":
        shifts = jr.shift_distribution(model, p, people.ADAPTERS)
    expected = people.log_likelihood(family, p, data, shifts, draws=8000)
    assert jr.log_likelihood(model, p, data) == pytest.approx(expected, abs=1.2)


def test_blocks_of_a_session_share_its_day_and_its_shift():
    """Two conditions in each of two sessions, a shared pre-test, and little else that varies."""
    p = people.PERSON | people.STEADY | {"sd_day": 50.0, "learning_rate": 0.03}
    trials = people.study("correction", [p], adapters=[-150, 150], repeats=2, trials=20)
    trials["condition"] = np.resize(["a", "b"], len(trials))
    data = jr.read_trials(trials)["1"]
    data = replace(data, blocks=(replace(data.blocks[0], session=""), *data.blocks[1:]))
    shifts = np.repeat(jr.shift_distribution("correction-specific", p, [-150, 150], 20), 2, axis=1)
    expected = people.log_likelihood("correction", p, data, shifts, draws=20_000)
    assert jr.log_likelihood("correction-specific", p, data) == pytest.approx(expected, abs=0.3)


def test_no_variation_is_a_steady_person_and_both_engines_agree(one_participant):
    p, model = people.PERSON | OWN["correction"], jr.model("correction-specific")
    data = one_participant(model, p)
    steady = jr.log_likelihood(model.paper(), p, data)
    assert jr.log_likelihood(model, p, data) == steady
    assert jr.log_likelihood(model, p | {"sd_day": 0.0}, data) == pytest.approx(steady, abs=0.02)
    simulated = jr.log_likelihood(model, p | people.REAL, data, engine="monte-carlo")
    assert simulated == pytest.approx(jr.log_likelihood(model, p | people.REAL, data), abs=0.05)


def test_the_host_simulates_the_variation_that_it_is_given():
    p = people.PERSON | {
        "lapse": 0.0,
        "tau_a": 20.0,
        "tau_v": 20.0,
        "sd_day": 30.0,
        "sd_effect": 20.0,
    }
    p |= {"post_window": 0.2, "sd_window": 0.1}
    table = jr.simulate(
        "unchanged-specific", p, jr.Design([0] * 300, range(-500, 501, 25), repeats=5)
    )
    inside = table[table["response"] == "simultaneous"].groupby(["session", "phase"])["soa_ms"]
    centre, width = inside.mean().unstack(), np.log(inside.count().unstack() * 5 / 260)
    assert centre["pre"].std() == pytest.approx(30, rel=0.15)
    assert (centre["post"] - centre["pre"]).std() == pytest.approx(
        22, rel=0.15
    )  # With the trials'.
    assert width.mean()[["pre", "post"]].tolist() == pytest.approx([0, 0.2], abs=0.025)
    assert width.corr().iloc[0, 1] == pytest.approx(0.45, abs=0.15)


def test_a_learning_rates_prior_follows_the_exposure_unless_it_is_the_users():
    model, own = jr.model("correction-specific"), (0.001, 0.002, 0.003, 0.004)

    def bounds(model, trials):
        return model.prior_bounds(["learning_rate"], trials)[0].tolist()

    assert bounds(model, 250) == [0.00001, 0.0001, 0.0005, 0.005]
    assert bounds(model, 5000) == pytest.approx(np.divide(bounds(model, 250), 20))
    assert bounds(model, 1) == pytest.approx([0.0025, 0.025, 0.125, 1])
    assert bounds(model.with_priors(learning_rate=own), 1) == list(own)
    assert bounds(model.paper(), 1) == [0.00001, 0.0001, 0.0005, 0.001]
    assert model.with_priors(bias=own).paper().parameter("bias").bounds == own
    for family in ("causal", "contingent"):
        assert np.all(np.diff(bounds(jr.model(f"{family}-specific"), 1)) > 0)


def test_typical_people_have_the_authors_priors_and_plausible_variation():
    model = jr.model("causal-specific")
    drawn, steady = (jr.draw_parameters(form, 400) for form in (model, model.paper()))
    assert all((drawn[name] == values).all() for name, values in steady.items())
    for name in people.REAL:
        _, low, high, _ = model.parameter(name).bounds
        shares = (drawn[name] - low) / (high - low)
        assert np.quantile(shares, [0, 0.5, 1]) == pytest.approx([0, 0.5, 1], abs=0.08)
        assert shares.min() >= 0 and shares.max() <= 1


def test_a_fit_of_a_varying_person_holds_the_truth_and_its_held_out_sessions():
    p = PERSON | OWN["correction"]
    study = jr.read_trials(people.study("correction", [p]).drop(columns="exposure_trials"))
    comparison = jr.compare(study, "correction-specific", cross_validate=True, workers=1)
    fit = comparison.fits["1", "correction-specific"]
    for row in fit.summary().itertuples():
        assert abs(row.estimate - p[row.parameter]) < 3 * row.sd
        assert ("assumes 250 exposure trials" in row.note) == (row.parameter == "learning_rate")
    assert fit.predictive_p > 0.01
    table = comparison.held_out
    assert len(table) == 27
    assert table["observed"].between(table["lower"], table["upper"]).sum() >= 21
    # A session's score is the ratio of the evidences with and without it.
    rest = replace(fit.data, blocks=tuple(b for b in fit.data.blocks if b.session != "4"))
    expected = (
        fit.log_evidence - jr.fit("correction-specific", rest, predictions=False).log_evidence
    )
    assert table.query("session == '4'")["score"].iloc[0] == pytest.approx(expected, abs=0.25)


@pytest.mark.slow
@pytest.mark.parametrize("trials", [1, 10, 5000])
@pytest.mark.parametrize("family", ["correction", "causal"])
def test_a_large_effect_comes_back_after_any_exposure(family, trials):
    causal = {"p_common": 0.9, "sigma_common": 40.0, "sigma_separate": 500.0, "criterion": 60.0}
    p = (
        PERSON
        | {"learning_rate": 0.5 / trials, "sd_effect": 10.0}
        | (causal if family == "causal" else {})
    )
    data = jr.read_trials(people.study(family, [p], trials=trials))["1"]
    fit = jr.fit(f"{family}-specific", data)
    row = fit.summary().set_index("parameter").loc["learning_rate"]
    print(fit.engine, row.to_dict())
    assert fit.status == "ok"
    assert abs(row["estimate"] - p["learning_rate"]) < 3 * row["sd"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["causal-specific", "contingent-specific", "correction-specific"])
def test_the_engines_agree_over_the_default_prior(name):
    """Where 4,000 runs disagree, they have missed a rare draw or not: 100,000 decide."""
    model, adapters = jr.model(name).given(()), np.array(FAR_ADAPTERS)

    def misses(params, adapters, runs):
        fast = jr.shift_distribution(model, params, adapters)
        mean, sd = jr.shift_distribution(model, params, adapters, engine="monte-carlo", runs=runs)
        slack = (0.03 + 4 / runs**0.5) * sd
        return (abs(fast.mean - mean) > 0.1 + slack) | (abs(fast.sd - sd) > 0.05 + slack)

    params = from_prior(model, 100, seed=250)
    for i, j in np.argwhere(misses(params, adapters, 4000)):
        assert not misses({k: v[i] for k, v in params.items()}, adapters[[j]], 100_000).any()


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["moments", "monte-carlo"])
@pytest.mark.parametrize("method", ["sampling", "vbmc", "optax", "bads"])
def test_every_fitter_and_engine_agrees_with_quadrature_on_a_users_rule(method, engine):
    p = PERSON | OWN["correction"]
    data = jr.read_trials(people.study("correction", [p]))["1"]
    rate = jr.Parameter("learning_rate", (0.0001, 0.0005, 0.002, 0.004))
    model = jr.Model("own", lambda m, p: -m, [rate])
    axes = {"learning_rate": np.linspace(0.0001, 0.002, 60), "sd_effect": np.linspace(2, 118, 60)}
    model = model.fix(**{name: value for name, value in p.items() if name not in axes})
    grid = dict(zip(axes, (x.ravel() for x in np.meshgrid(*axes.values())), strict=True))
    values = jr.log_likelihood(model, grid, data)
    cell = np.prod([x[1] - x[0] for x in axes.values()])
    evidence = np.logaddexp.reduce(values + np.asarray(model.log_prior(grid))) + np.log(cell)
    fit = jr.fit(model, data, method=method, engine=engine, runs=100, predictions=False)
    assert (fit.status, fit.engine) == ("ok", engine)
    weights = np.exp(values + np.asarray(model.log_prior(grid)) - evidence) * cell
    assert fit.mean_log_likelihood == pytest.approx(weights @ values, abs=0.25)
    if fit.evidence_kind == "bic":
        assert fit.max_log_likelihood == pytest.approx(values.max(), abs=0.15)
    else:
        assert fit.log_evidence == pytest.approx(evidence, abs=0.15)


@pytest.mark.slow
def test_gradients_match_differences():
    p = PERSON | OWN["widening"]
    data = jr.read_trials(people.study("widening", [p]))["1"]
    with jax.enable_x64(True):
        found = jax.jit(jax.grad(jr.make_log_likelihood("widening-specific", data)))(p)
    for name, value in p.items():
        moved = p | {name: value * np.array([1 - 1e-6, 1 + 1e-6])}
        expected = np.diff(jr.log_likelihood("widening-specific", moved, data)) / (2e-6 * value)
        assert float(found[name]) == pytest.approx(expected.item(), rel=1e-3, abs=1e-5)


@pytest.mark.slow
def test_the_reference_differences_in_evidence(real_study):
    expected = {
        "causal": [1.1, 1.0, 7.3, 1.9],
        "contingent": [2.2, 1.7, 1.5, 2.0],
        "correction": [2.3, 1.6, 4.8, 2.8],
        "widening": [0.6, 2.7, 20.6, 2.9],
    }
    models = [jr.model(f"{family}-specific") for family in (*expected, "unchanged")]
    for i, model in enumerate(models[:3]):
        models[i] = model.with_priors(learning_rate=model.paper().parameter("learning_rate").bounds)
    found = jr.compare({k: real_study[k] for k in "1234"}, models).log_bayes_factors
    print(abs(found.T[:4] - list(expected.values())).max(axis=None))
    np.testing.assert_allclose(found.T[:4], list(expected.values()), atol=0.4, rtol=0)


@pytest.mark.parametrize(("bias", "status"), [(180, "outside_prior"), (80, "ok")])
def test_variation_does_not_disguise_a_bias_outside_the_users_prior(bias, status):
    data = jr.read_trials(people.study("unchanged", [PERSON | {"bias": bias}]))["1"]
    model = jr.model("unchanged-specific").with_priors(bias=(-100, -40, 40, 100))
    assert jr.fit(model, data, predictions=False).status == status


def test_wide_changes_nothing_by_default_and_the_rivals_have_bounds():
    model = jr.model("causal-specific")
    assert model.wide().parameters == model.parameters
    assert jr.decision_bounds("widening-specific", PERSON | OWN["widening"]) == (-130, 130)
