"""Both engines, against reference values, plain NumPy, and each other."""

import subprocess
import sys
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

import jaxrecal as jr
from benchmarks import recal_baseline as baseline
from benchmarks.recal_baseline import PARAMS

RULES = [
    "causal-specific",
    "causal-update",
    "contingent-specific",
    "contingent-mirrored",
    "correction-specific",
]
FAR_ADAPTERS = [-2000, -700, -450, -300, -100, 0, 50, 200, 700, 1200]
QUICKLY = {"xla_backend_optimization_level": 0}
ENGINES = pytest.mark.parametrize("engine", ["moments", "monte-carlo"])


def from_prior(model, count, seed=0):
    return {
        k: np.asarray(v, float) for k, v in model.sample_prior(jax.random.key(seed), count).items()
    }


@ENGINES
def test_reference_log_likelihoods(engine, reference, real_study):
    for case in reference("log_likelihood.json"):
        arguments = (case["model"], case["parameters"], real_study[case["participant"]])
        se = case["se"] * (1 if engine == "moments" else np.sqrt(1 + 40_000 / 1000))
        found = jr.log_likelihood(*arguments, engine=engine)
        assert found == pytest.approx(case["log_likelihood"], abs=0.05 + 4 * se), case


@ENGINES
def test_the_authors_log_likelihoods(engine, reference, real_study):
    for case in reference("authors_log_likelihood.json"):
        arguments = (case["model"], case["parameters"], real_study[case["participant"]])
        found = jr.log_likelihood(*arguments, engine=engine, runs=10_000)
        assert found == pytest.approx(case["log_likelihood"], abs=0.4), case


@ENGINES
def test_reference_shifts(engine, reference):
    for case in reference("shifts.json"):
        arguments = (
            case["model"],
            case["parameters"],
            case["adapter_soa_ms"],
            case["exposure_trials"],
        )
        mean, sd = jr.shift_distribution(*arguments, engine=engine, runs=20_000)
        expected = np.array(case["shift_sd_ms"])
        assert np.all(abs(mean - case["shift_mean_ms"]) <= 0.1 + 0.03 * expected), case
        assert np.all(abs(sd - expected) <= 0.02 + 0.03 * expected), case


def assert_engines_agree(model, trials, count, runs):
    """Within the reference tolerance plus simulation error.

    A simulation misses the rare far draws that make up a tiny sd, hence the 0.05 ms.
    """
    params = from_prior(model, count, seed=trials)
    mean, sd = jr.shift_distribution(model, params, FAR_ADAPTERS, trials)
    simulated = jr.shift_distribution(
        model, params, FAR_ADAPTERS, trials, engine="monte-carlo", runs=runs
    )
    error = 4 * simulated.sd / np.sqrt(runs)
    assert np.all(abs(mean - simulated.mean) <= 0.1 + 0.03 * simulated.sd + error)
    assert np.all(abs(sd - simulated.sd) <= 0.05 + 0.03 * simulated.sd + error)


@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize(("trials", "count"), [(10, 12), (250, 24), (5000, 3)])
def test_engines_agree_over_the_prior(name, trials, count):
    assert_engines_agree(jr.model(name).paper(), trials, count, runs=1000)


@pytest.mark.slow
@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(("trials", "count"), [(10, 100), (250, 100), (1000, 30), (5000, 12)])
def test_engines_agree_closely_over_both_priors(name, wide, trials, count):
    model = jr.model(name).paper()
    assert_engines_agree(model.wide() if wide else model, trials, count, runs=4000)


def test_both_engines_match_plain_numpy_without_human_data(causal_data):
    expected = baseline.log_likelihood(PARAMS, causal_data, runs=4000)
    assert jr.log_likelihood("causal-specific", PARAMS, causal_data) == pytest.approx(
        expected, abs=0.1
    )
    simulated = jr.log_likelihood(
        "causal-specific", PARAMS, causal_data, engine="monte-carlo", runs=10_000
    )
    assert simulated == pytest.approx(expected, abs=0.1)


def test_the_integral_over_the_shift_holds_when_the_data_are_sharper_than_it(one_participant):
    design = jr.Design([-300, 100, 700], np.arange(-400, 401, 100), repeats=3000, pretest="none")
    p = PARAMS | {"learning_rate": 0.018}
    data = one_participant("causal-specific", p, design)
    mean, sd = jr.shift_distribution("causal-specific", p, [-300, 100, 700])
    z, expected = np.linspace(-8, 8, 4001), 0
    for block, m, s in zip(data.blocks, mean, sd, strict=True):
        terms = baseline.block_log_likelihood(block, m + s * z, *baseline.bounds(p), p)
        expected += logsumexp(terms - z**2 / 2) - logsumexp(-(z**2) / 2)
    assert jr.log_likelihood("causal-specific", p, data) == pytest.approx(expected, abs=0.01)


def test_simulated_runs_are_the_shift_distribution():
    adapters, lengths = [-200.0, 300.0, 300.0], [40, 120, 0]
    runs = jr.simulate_exposure(
        "causal-specific", PARAMS, adapters, jax.random.key(0), exposure_trials=120, runs=4000
    )
    assert runs.shape == (3, 4000, 120)
    for engine in ("moments", "monte-carlo"):
        mean, sd = jr.shift_distribution(
            "causal-specific", PARAMS, adapters, lengths, engine=engine
        )
        ends = np.stack([runs[0, :, 39], runs[1, :, 119], np.zeros(4000)])
        np.testing.assert_allclose(mean, ends.mean(1), atol=0.15)
        np.testing.assert_allclose(sd, ends.std(1), rtol=0.08)


@cache
def with_gradients(name, data):
    f = jax.vmap(jax.value_and_grad(jr.make_log_likelihood(name, data)))
    return jax.jit(f, compiler_options=QUICKLY if name in RULES[::2] else None)


# Gradients take long to compile, so two variants, fully optimised, are left to the slow tests.
@pytest.mark.parametrize(
    "name", [*RULES[::2], *(pytest.param(name, marks=pytest.mark.slow) for name in RULES[1::2])]
)
def test_values_and_gradients_over_the_prior_in_both_precisions(name, causal_data):
    model = jr.model(name).paper()
    corners = np.random.default_rng(0).choice([0, 3], (len(model.names), 64))
    corners = np.take_along_axis(model.prior_bounds(model.names), corners, axis=1)
    drawn = from_prior(model, 192)
    params = {
        k: np.append(drawn[k], corner) for k, corner in zip(model.names, corners, strict=True)
    }
    f = with_gradients(name, causal_data)
    single = jax.device_get(f(params))
    with jax.enable_x64(True):
        double = jax.device_get(f(params))
    assert (single[0].dtype, double[0].dtype) == (np.float32, np.float64)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((single, double)))
    np.testing.assert_allclose(single[0][:192], double[0][:192], atol=0.05, rtol=0)
    np.testing.assert_allclose(jr.log_likelihood(model, params, causal_data), double[0], atol=1e-6)
    for key in model.names:
        step = 1e-6 * np.ptp(model.parameter(key).bounds)
        ahead, behind = (
            jr.log_likelihood(model, drawn | {key: drawn[key] + s}, causal_data)
            for s in (step, -step)
        )
        np.testing.assert_allclose(
            double[1][key][:192] * step, (ahead - behind) / 2, rtol=2e-3, atol=2e-7
        )


@pytest.mark.parametrize("edge", [{"p_common": 0.0}, {"p_common": 1.0}, {"learning_rate": 0.0}])
def test_edge_cases_are_ordinary(edge, causal_data):
    p = PARAMS | edge
    found = with_gradients("causal-specific", causal_data)(
        {k: np.full(256, v) for k, v in p.items()}
    )
    value, gradient = jax.tree.map(lambda x: float(x[0]), found)
    assert np.isfinite([value, *gradient.values()]).all()
    nearby = {k: np.clip(v, 1e-12, 1 - 1e-12) for k, v in edge.items()}
    assert value == pytest.approx(
        jr.log_likelihood("causal-specific", p | nearby, causal_data), abs=0.05
    )


def test_monte_carlo_is_pure_and_differentiable(causal_data):
    g = jr.make_log_likelihood("causal-specific", causal_data, engine="monte-carlo", runs=200)
    values = jax.jit(jax.vmap(g, (None, 0)))(PARAMS, jax.vmap(jax.random.key)(jnp.array([0, 0, 1])))
    assert values[0] == values[1] != values[2]
    found = jax.jit(jax.grad(g), compiler_options=QUICKLY)(PARAMS, jax.random.key(0))
    batch = {k: np.full(256, v) for k, v in PARAMS.items()}
    smooth = with_gradients("causal-specific", causal_data)(batch)[1]
    assert found["p_common"] == pytest.approx(float(smooth["p_common"][0]), abs=3)
    assert found["criterion"] == pytest.approx(float(smooth["criterion"][0]), abs=0.02)


@ENGINES
def test_a_batch_is_its_members(engine, causal_data):
    taus = np.linspace(50, 90, 300 if engine == "moments" else 5)
    batch = jr.log_likelihood(
        "causal-specific", PARAMS | {"tau_a": taus}, causal_data, engine=engine
    )
    for i in (0, 3, -1):
        alone = jr.log_likelihood(
            "causal-specific", PARAMS | {"tau_a": taus[i]}, causal_data, engine=engine
        )
        assert isinstance(alone, np.float64)
        assert batch[i] == pytest.approx(alone, abs=1e-8 if engine == "moments" else 1e-3)


def test_other_designs_priors_and_tied_taus_compile_nothing(
    causal_data, one_participant, compilations
):
    design = jr.Design(
        [-250, -250, 0, 90, 400, 410, 500],
        np.arange(-330, 331, 60),
        exposure_trials=[200, 50, 0, 9, 250, 30, 31],
    )
    other = one_participant("causal-specific", PARAMS, design)
    jr.log_likelihood("causal-specific", PARAMS, causal_data)
    tied = {k: v for k, v in PARAMS.items() if not k.startswith("tau")} | {"tau": 70.0}
    with compilations() as seen:
        specific = jr.log_likelihood(
            jr.model("causal-specific").wide(), PARAMS | {"tau_v": 70.0}, other
        )
        independent = jr.log_likelihood("causal-independent", tied, other)
    assert seen == []
    assert specific == independent


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"tau_a": -5.0}, "tau_a is -5"),
        ({"lapse": np.nan}, "lapse is nan"),
        ({"p_common": [0.5, 1.5]}, "p_common is 1.5"),
        ({"tua": 3.0}, "no parameter 'tua'"),
        ({"bias": [1, 2], "lapse": [0.1, 0.1, 0.1]}, "one length"),
        ({"bias": "ten"}, "numbers"),
    ],
)
def test_bad_parameters_are_named(change, words, causal_data):
    with pytest.raises(jr.InputError, match=words):
        jr.log_likelihood("causal-specific", PARAMS | change, causal_data)


def test_unknown_names_are_named(causal_data):
    with pytest.raises(jr.InputError, match="Did you mean causal-specific"):
        jr.model("casual-specific")
    with pytest.raises(jr.InputError, match="Unknown engine"):
        jr.log_likelihood("causal-specific", PARAMS, causal_data, engine="exact")
    with pytest.raises(jr.InputError, match="tau is missing"):
        jr.log_likelihood("correction-independent", {"bias": 0}, causal_data)


def test_help_imports_nothing_heavy_and_use_changes_no_jax_setting():
    script = """
import sys, jaxrecal as jr, jaxrecal._cli
assert not {"jax", "pandas", "numpy", "matplotlib"} & set(sys.modules)
import jax
before = dict(jax.config.values)
jr.decision_bounds("correction-independent", {"bias": 0, "tau": 50, "criterion": 80, "lapse": 0})
assert dict(jax.config.values) == before
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
