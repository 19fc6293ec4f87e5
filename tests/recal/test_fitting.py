"""The fitters, against quadrature, each other, and known parameters."""

import logging
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

import jaxrecal as jr
from _inference import point, sampling
from benchmarks.recal_baseline import PARAMS

SIMPLE = {"bias": 15.0, "tau": 70.0, "criterion": 90.0, "lapse": 0.02, "learning_rate": 0.0005}
MODEL, CAUSAL = (jr.model(name).paper() for name in ("correction-independent", "causal-specific"))


@pytest.fixture(scope="module")
def simple_data(one_participant):
    return one_participant(MODEL, SIMPLE)


def grid_posterior(model, data, axes):
    grid = dict(zip(axes, (g.ravel() for g in np.meshgrid(*axes.values())), strict=True))
    log_joint = jr.log_likelihood(model, grid, data) + np.asarray(model.log_prior(grid))
    cell = np.prod([x[1] - x[0] for x in axes.values()])
    return grid, np.exp(log_joint - logsumexp(log_joint)), logsumexp(log_joint) + np.log(cell)


def assert_recovered(fit, truth):
    assert fit.status == "ok", fit
    table = fit.summary().set_index("parameter")
    for name, value in truth.items():
        assert abs(table.loc[name, "estimate"] - value) < 3.5 * table.loc[name, "sd"], fit


def test_causal_evidence_and_posterior_equal_quadrature(causal_data):
    """Three free parameters, all of which the bound coordinates replace."""
    free = {"bias": np.linspace(-30, -10, 31), "criterion": np.linspace(92, 108, 31)}
    free["learning_rate"] = np.linspace(0.003, 0.007, 31)
    model = CAUSAL.fix(**{k: v for k, v in PARAMS.items() if k not in free})
    grid, weights, evidence = grid_posterior(model, causal_data, free)
    fit = jr.fit(model, causal_data)
    assert fit.log_evidence == pytest.approx(evidence, abs=4 * fit.log_evidence_se)
    for row in fit.summary().itertuples():
        mean = weights @ grid[row.parameter]
        sd = np.sqrt(weights @ (grid[row.parameter] - mean) ** 2)
        assert row.estimate == pytest.approx(mean, abs=0.1 * sd)
        assert row.sd == pytest.approx(sd, rel=0.06)


def test_evidence_of_the_ridge_and_of_a_simple_model(reference, real_study):
    expected = reference("evidence.csv").set_index(["participant", "model"])["log_evidence"]
    for key in [
        ("2", "causal-specific"),
        ("1", "causal-independent"),
        ("4", "correction-specific"),
    ]:
        fit = jr.fit(jr.model(key[1]).paper(), real_study[key[0]], predictions=False)
        assert fit.log_evidence == pytest.approx(expected[key], abs=0.15)


def test_a_fit_recovers_its_parameters_and_repeats_without_compiling(
    causal_data, one_participant, compilations
):
    fit = jr.fit(CAUSAL, causal_data, seed=3)
    assert_recovered(fit, PARAMS)
    assert fit.predictive_p > 0.01
    other = one_participant(
        "causal-specific", PARAMS, jr.Design(range(-350, 400, 100), range(-300, 301, 50))
    )
    with compilations() as seen:
        again = jr.fit(CAUSAL, causal_data, seed=3)
        jr.fit(jr.model("causal-independent").paper().wide(), other)
    assert seen == []
    assert again.samples.equals(fit.samples)


def test_predictions_are_those_of_the_posterior(simple_data):
    fit = jr.fit(MODEL, simple_data)
    effects, curve, course = fit.predictions.effects, fit.predictions.curve, fit.predictions.course
    for table, trials in (
        (effects, 250),
        (curve.iloc[:10], 250),
        (course.iloc[:6], course["trial"][:6]),
    ):
        draws = -jr.shift_distribution(
            MODEL, dict(fit.samples), table["adapter_soa_ms"], trials
        ).mean
        np.testing.assert_allclose(table["effect_ms"], draws.mean(0), rtol=0.02, atol=0.05)
        np.testing.assert_allclose(
            table["upper"], np.quantile(draws, 0.95, axis=0), rtol=0.04, atol=0.1
        )
    totals = fit.predictions.responses.groupby(["session", "phase", "soa_ms"])["probability"].sum()
    np.testing.assert_allclose(totals, 1, atol=1e-5)


def test_the_predictive_check_sees_a_wrong_model(causal_data):
    fit = jr.fit(MODEL, causal_data)
    assert fit.predictive_p < 0.01
    assert any(warning.startswith("misfit") for warning in fit.warnings)


@pytest.mark.parametrize("prior", [False, True])
def test_optax_reaches_scipys_optimum(prior, simple_data):
    fit = jr.fit(MODEL, simple_data, method="optax", prior=prior)
    scale = np.array(list(SIMPLE.values()))

    def loss(x):
        params = dict(zip(SIMPLE, x * scale, strict=True))
        return -jr.log_likelihood(MODEL, params, simple_data) - prior * float(
            MODEL.log_prior(params)
        )

    best = minimize(loss, np.ones(5), method="Nelder-Mead", options={"fatol": 1e-7})
    assert loss(np.array([fit.estimate[k] for k in SIMPLE]) / scale) <= best.fun + 1e-4
    assert fit.evidence_kind == "bic"
    assert fit.aic == pytest.approx(10 - 2 * fit.max_log_likelihood)
    assert fit.bic == pytest.approx(5 * np.log(5400) - 2 * fit.max_log_likelihood)
    np.testing.assert_allclose(
        fit.summary()["sd"], jr.fit(MODEL, simple_data).summary()["sd"], rtol=0.25
    )


@pytest.mark.parametrize(
    ("method", "engine"),
    [
        ("vbmc", "moments"),
        ("bads", "moments"),
        *(pytest.param(m, "monte-carlo", marks=pytest.mark.slow) for m in ("vbmc", "bads")),
        ("optax", "monte-carlo"),
        ("sampling", "monte-carlo"),
    ],
)
def test_every_fitter_agrees_with_quadrature(method, engine, simple_data):
    free = {"bias": np.linspace(5, 25, 61), "learning_rate": np.linspace(0.0002, 0.0008, 61)}
    model = MODEL.fix(**{k: v for k, v in SIMPLE.items() if k not in free})
    grid, weights, evidence = grid_posterior(model, simple_data, free)
    options = {"starts": 2} if method in ("optax", "bads") else {}
    fit = jr.fit(
        model, simple_data, method=method, engine=engine, runs=100, predictions=False, **options
    )
    assert (fit.status, fit.engine) == ("ok", engine)
    assert fit.estimate["bias"] == pytest.approx(weights @ grid["bias"], abs=0.5)
    if method in ("vbmc", "sampling"):
        assert fit.log_evidence == pytest.approx(evidence, abs=0.15)
        assert fit.evidence_kind == {"vbmc": "elbo", "sampling": "estimate"}[method]
    else:
        top = jr.log_likelihood(model, grid, simple_data).max()
        assert fit.max_log_likelihood == pytest.approx(top, abs=0.15)


def test_bads_on_threads_keeps_each_fits_options_and_leaves_logging_alone(monkeypatch):
    def most_evaluations(size):
        box = np.outer([0.5, 0, 1, 0.1, 0.9], np.ones(size))
        return point._new_bads(np.sum, *box, options={"display": "off"}).options["max_fun_evals"]

    monkeypatch.setattr(logging.root, "handlers", [])
    sizes = [2, 3, 5, 9] * 25
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(most_evaluations, sizes)) == [500 * size for size in sizes]
    assert logging.root.handlers == []


def test_a_fit_that_cannot_converge_has_no_evidence(simple_data, monkeypatch):
    def far_too_wide(mixture, history, _):
        return mixture.widened(6 if len(history) == 1 else 1)

    monkeypatch.setattr(sampling, "_adapt", far_too_wide)
    monkeypatch.setattr(sampling, "_ROUND", 128)
    fit = jr.fit(MODEL, simple_data)
    assert fit.status == "not_converged"
    assert np.isnan(fit.log_evidence)
    assert set(fit.summary()["note"]) == {"not_converged"}


@pytest.mark.parametrize("tasks", ["order", "simultaneity", ("ternary", "order", "simultaneity")])
def test_two_answer_and_mixed_studies_are_recovered(tasks, one_participant):
    truth = PARAMS | ({"guess": 0.65} if "order" in tasks else {})
    soas = range(-400, 401, 200) if len(tasks) == 3 else range(-420, 421, 60)
    design = jr.Design([-700, -300, -200, -100, 100, 200, 300, 700], soas, repeats=30, tasks=tasks)
    assert_recovered(jr.fit(CAUSAL, one_participant("causal-specific", truth, design)), truth)


@pytest.mark.parametrize("pretest", ["shared", "none"])
def test_other_designs_are_recovered(pretest, one_participant):
    soas = np.random.default_rng(0).uniform(-400, 400, 200).round(1)
    design = jr.Design(
        [-300, 300, 300], soas, repeats=2, pretest=pretest, exposure_trials=[100, 250, 40]
    )
    assert_recovered(jr.fit(MODEL, one_participant(MODEL, SIMPLE, design)), SIMPLE)


def test_an_imprecise_participant_is_outside_the_prior_and_fits_the_wide_one(one_participant):
    truth = PARAMS | {
        "bias": 250.0,
        "tau_a": 300.0,
        "tau_v": 300.0,
        "criterion": 200.0,
        "sigma_separate": 600.0,
    }
    design = jr.Design([-700, -300, -200, -100, 0, 100, 200, 300, 700], range(-1400, 1401, 200))
    data = one_participant("causal-specific", truth, design)
    for model in (CAUSAL, MODEL):
        clipped = jr.fit(model, data, predictions=False)
        assert clipped.status == "outside_prior"
        assert np.isnan(clipped.log_evidence)
        assert all(word in clipped.message for word in ("bias", "tau", "--wide"))
    assert_recovered(jr.fit(CAUSAL.wide(), data), truth)


@pytest.mark.parametrize(
    ("bias", "status"), [(250, "outside_prior"), (-200, "outside_prior"), (60, "ok")]
)
def test_guessing_does_not_disguise_a_large_bias_in_an_order_task(bias, status, one_participant):
    truth = SIMPLE | {"bias": bias, "criterion": 60, "guess": 0.5}
    data = one_participant(
        MODEL, truth, jr.Design([-400, 400], range(-600, 601, 80), tasks="order")
    )
    assert jr.fit(MODEL, data, predictions=False).status == status


def test_a_causal_window_wider_than_the_criterions_bound_is_inside_the_prior(one_participant):
    truth = PARAMS | {"criterion": 292.0, "p_common": 0.8}
    assert min(np.abs(jr.decision_bounds("causal-specific", truth))) > 330
    model = CAUSAL.fix(p_common=0.8)
    fit = jr.fit(model, one_participant("causal-specific", truth), predictions=False)
    assert fit.status == "ok"
    assert "criterion presses on its upper bound" in fit.warnings


def test_participant_five_is_outside_the_prior(real_study):
    assert jr.fit(CAUSAL, real_study["5"]).status == "outside_prior"
    assert jr.fit(CAUSAL.wide(), real_study["5"]).status == "ok"
    pressed = jr.fit(CAUSAL, real_study["6"])
    assert pressed.status == "ok"
    assert "lapse presses on its upper bound" in pressed.warnings


def test_one_adapter_leaves_the_causal_parameters_unidentified(one_participant):
    data = one_participant(
        "causal-specific", PARAMS, jr.Design([200], range(-400, 401, 80), repeats=60)
    )
    notes = jr.fit(CAUSAL, data).summary().set_index("parameter")["note"]
    assert set(notes[["p_common", "learning_rate", "sigma_common", "sigma_separate"]]) == {
        "not identified"
    }
    assert notes["tau_a"] == ""


def test_a_saved_fit_opens_whole(simple_data, tmp_path):
    fit = jr.fit(MODEL.fix(lapse=0.02), simple_data)
    fit.save(tmp_path / "fit.npz")
    back = jr.load_fit(tmp_path / "fit.npz")
    assert (repr(back), back.fixed, back.warnings) == (repr(fit), fit.fixed, fit.warnings)
    pd.testing.assert_frame_equal(back.samples, fit.samples)
    pd.testing.assert_frame_equal(jr.to_table(back.data), jr.to_table(fit.data))
    for name in ("effects", "observed", "curve", "course", "responses"):
        pd.testing.assert_frame_equal(
            getattr(back.predictions, name), getattr(fit.predictions, name)
        )
    with zipfile.ZipFile(tmp_path / "fit.npz") as archive:
        assert not any(b"'|O'" in archive.read(name)[:128] for name in archive.namelist())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "mcmc"}, "Unknown method"),
        ({"starts": 3}, "no option 'starts'"),
        ({"level": 90}, "level"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_settings_are_named(options, words, simple_data):
    with pytest.raises(jr.InputError, match=words):
        jr.fit(MODEL, simple_data, **options)


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        (jr.Design([100], np.linspace(-500, 500, 10_001), repeats=1), "20,002 distinct SOAs"),
        (jr.Design([100], [-100, 100], exposure_trials=10_001), "exposure of 10,001 trials"),
    ],
)
def test_a_fit_that_would_run_for_very_long_is_refused(design, cause):
    with pytest.raises(jr.InputError, match=cause):
        jr.fit("causal-specific", jr.Data("1", design.blocks))
