"""The observer and the priors, against numerical integration and other libraries."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pyvbmc.priors import SplineTrapezoidal
from scipy import integrate, stats

import jaxrecal as jr
from _inference.prior import standard_deviation
from benchmarks import recal_baseline as baseline
from benchmarks.recal_baseline import PARAMS

CAUSAL = jr.model("causal-specific").paper()


def prior_draws(model, count, seed=0):
    draws = model.sample_prior(jax.random.key(seed), count)
    return [{k: float(v[i]) for k, v in draws.items()} for i in range(count)]


def test_percept_equals_inference_on_a_grid():
    s = np.linspace(-4000, 4000, 400_001)
    for p in prior_draws(CAUSAL, 3):
        for m in (-420.0, -60.0, 15.0, 230.0):
            e = m - s
            likelihood = np.exp(-np.where(e > 0, e / p["tau_a"], -e / p["tau_v"]))
            one = p["p_common"] * likelihood * stats.norm.pdf(s, 0, p["sigma_common"])
            two = (1 - p["p_common"]) * likelihood * stats.norm.pdf(s, 0, p["sigma_separate"])
            w = one.sum() / (one.sum() + two.sum())
            expected = w * s[one.argmax()] + (1 - w) * s[two.argmax()]
            assert jr.causal_percept(jnp.array(m), p) == pytest.approx(expected, abs=0.02)


def test_percept_equals_the_log_space_formula_over_the_wide_prior():
    m = np.linspace(-6000, 6000, 1201)
    with jax.enable_x64(True):
        for p in prior_draws(CAUSAL.wide(), 20):
            np.testing.assert_allclose(jr.causal_percept(m, p), baseline.percept(m, p), atol=1e-5)


def test_bounds_match_the_reference(reference):
    for case in reference("shifts.json"):
        found = jr.decision_bounds(case["model"], case["parameters"])
        np.testing.assert_allclose(found, case["decision_bounds_ms"], atol=0.1)


def test_a_bound_that_the_percept_never_reaches_is_infinite(causal_data):
    p = PARAMS | {"tau_a": 150.0, "tau_v": 20.0, "sigma_separate": 200.0, "criterion": 290.0}
    lo, hi = jr.decision_bounds(CAUSAL, p)
    assert hi == np.inf
    assert baseline.percept(lo, p) == pytest.approx(-290, abs=1e-3)
    assert np.isfinite(jr.log_likelihood(CAUSAL, p, causal_data))


@pytest.mark.parametrize("task", ["ternary", "order", "simultaneity"])
def test_simulated_answers_and_likelihood_follow_the_measurement_rule(task, one_participant):
    p = {"bias": 30.0, "tau_a": 90.0, "tau_v": 40.0, "criterion": 70.0, "lapse": 0.05}
    p |= {"learning_rate": 0.0, "guess": 0.8}
    soas = np.array([-200, -60, 0, 40, 150])
    data = one_participant("correction-specific", p, jr.Design([0], soas, repeats=5000, tasks=task))
    below = baseline.cdf(-70 - soas - 30.0, p)
    above = 1 - baseline.cdf(70 - soas - 30.0, p)
    between, none = 1 - below - above, np.zeros(5)
    chances = {
        "ternary": 0.05 / 3 + 0.95 * np.array([below, between, above]),
        "order": [
            0.025 + 0.95 * (below + 0.2 * between),
            none,
            0.025 + 0.95 * (above + 0.8 * between),
        ],
        "simultaneity": [0.025 + 0.95 * (below + above), 0.025 + 0.95 * between, none],
    }[task]
    chances, counts = np.transpose(chances), sum(block.counts for block in data.blocks)
    np.testing.assert_allclose(counts / 10_000, chances, atol=0.02)
    expected = np.sum(counts * np.log(np.where(counts > 0, chances, 1)))
    assert jr.log_likelihood("correction-specific", p, data) == pytest.approx(expected, abs=1e-7)


def test_prior_is_pyvbmcs_spline_trapezoid():
    bounds = CAUSAL.prior_bounds(CAUSAL.names)
    x = np.random.default_rng(0).uniform(bounds[:, 0], bounds[:, 3], (200, len(bounds)))
    with jax.enable_x64(True):
        ours = CAUSAL.log_prior(dict(zip(CAUSAL.names, x.T, strict=True)))
    np.testing.assert_allclose(ours, SplineTrapezoidal(*bounds.T).log_pdf(x).ravel(), atol=1e-9)
    assert CAUSAL.log_prior({"bias": 101.0}) == -np.inf


def test_prior_draws_and_sds_follow_the_density():
    draws = CAUSAL.sample_prior(jax.random.key(1), 40_000)
    for name, bounds in zip(CAUSAL.names, CAUSAL.prior_bounds(CAUSAL.names), strict=True):
        x = np.linspace(bounds[0], bounds[3], 4001)
        density = SplineTrapezoidal(*bounds).pdf(x[:, None]).ravel()
        cdf = integrate.cumulative_trapezoid(density, x, initial=0)
        assert stats.kstest(np.interp(draws[name], x, cdf), "uniform").pvalue > 1e-3
        sd = np.sqrt(np.cov(x, aweights=density, ddof=0))
        assert standard_deviation(bounds[None])[0] == pytest.approx(sd, rel=1e-4)


def test_unbounded_transform_inverts_and_keeps_the_priors_mass():
    back = CAUSAL.from_unbounded(CAUSAL.to_unbounded(PARAMS))
    assert {k: float(v) for k, v in back.items()} == pytest.approx(PARAMS, rel=1e-5)
    z = {"tau_a": np.linspace(-12, 12, 2001)}
    density = np.exp(CAUSAL.log_prior(CAUSAL.from_unbounded(z)) + CAUSAL.log_jacobian(z))
    assert np.trapezoid(density, z["tau_a"]) == pytest.approx(1, abs=1e-4)
