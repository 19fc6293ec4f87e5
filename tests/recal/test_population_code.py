"""A model with no shift: the population code, and a user's own function of the three answers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrecal as jr
from jaxrecal._analyses.sweep import decoding_table

MODEL = jr.model("population-code")
AUTHORS = {"span": 500.0, "width": 220.6, "depth": 0.41, "reach": 122.6}
POINT = AUTHORS | {"spikes": 10.0, "bias": -20.0, "criterion": 100.0, "lapse": 0.02}
EFFECTS = {0: 0, 100: 17.653, 175: 27.302, 200: 29.379, 261: 31.527, 350: 27.357, 700: 0.951}


def exact(p, adapter, soa):
    """The sum over every spike count, with no lapses."""
    x, c = np.linspace(-p["span"], p["span"], 29), p["criterion"]

    def tuning(s):
        return np.exp(-((s - x) ** 2) / (2 * p["width"] ** 2))

    scale = p["spikes"] / tuning(0).sum()
    gain = 1 - p["depth"] * np.exp(-((adapter + p["bias"] - x) ** 2) / (2 * p["reach"] ** 2))
    rates, n = scale * gain * tuning(soa + p["bias"]), np.arange(1, 300)
    mean, variance = np.average(x, weights=rates), np.cov(x, aweights=rates, ddof=0)

    def below(edge):
        z = (edge + scale * (x - edge) @ tuning(edge) / n - mean) / np.sqrt(variance / n)
        return np.exp(-rates.sum()) / 2 + stats.poisson.pmf(n, rates.sum()) @ stats.norm.cdf(z)

    return below(-c), max(below(c) - below(-c), 0), 1 - below(c)


def test_the_reference_probabilities():
    before = [[0.60125, 0.38612, 0.01263], [0.16073, 0.76523, 0.07403], [0.02269, 0.57608, 0.40123]]
    after = [[0.73491, 0.25393, 0.01115], [0.29578, 0.64619, 0.05803], [0.06294, 0.60004, 0.33702]]
    for adapter, expected in ((None, before), (200, after)):
        found = jr.answer_probabilities(MODEL, POINT, [-100, 0, 100], adapter)
        np.testing.assert_allclose(found, expected, atol=2e-5)


def test_the_quadrature_over_spike_counts_holds_over_the_prior():
    drawn = jr.draw_parameters(MODEL.paper(), 30) | {"lapse": np.zeros(30)}
    soas, adapters = np.linspace(-600, 600, 7), np.linspace(-700, 700, 30)
    found = jax.jit(jax.vmap(lambda p, a: jr.answer_probabilities(MODEL, p, soas, a)))(
        drawn, adapters
    )
    for i, adapter in enumerate(adapters):
        p = {name: values[i] for name, values in drawn.items()}
        np.testing.assert_allclose(found[i], [exact(p, adapter, soa) for soa in soas], atol=5e-4)


def test_the_reference_likelihoods(real_study):
    expected = [-2344.444, -4710.971, -5710.705, -4207.535]
    found = [jr.log_likelihood(MODEL, POINT, real_study[label]) for label in "1234"]
    np.testing.assert_allclose(found, expected, atol=0.2, rtol=0)


def test_sweep_gives_the_papers_effects_and_the_decoder_agrees(tmp_path):
    table = jr.sweep("depth", MODEL, values=[0.41], adapter_soas=list(EFFECTS), out=tmp_path)
    np.testing.assert_allclose(table["effect_ms"], list(EFFECTS.values()), atol=0.002)
    assert (tmp_path / "figures" / "population.png").exists()
    decoded = decoding_table(POINT | {"bias": 0}, [200])
    zero = np.interp(0, decoded["soa_ms"] + decoded["bias_ms"], decoded["soa_ms"])
    assert zero == pytest.approx(EFFECTS[200], abs=0.3)


def test_variation_scales_the_criterion_and_the_spikes():
    z, weights = np.polynomial.hermite_e.hermegauss(15)
    p = POINT | {"lapse": 0.0, "post_window": 0.3, "sd_noise": 0.25}
    wider = p | {"criterion": 100 * np.exp(0.3)}
    each = [exact(wider | {"spikes": 10 / np.exp(0.25 * x) ** 2}, 200, 50) for x in z]
    found = jax.jit(lambda p: jr.answer_probabilities(MODEL, p, 50, 200))(p)
    np.testing.assert_allclose(found, np.average(each, 0, weights), atol=1e-4)


def attracted(p, adapter_soa, soa):
    x = soa + p["bias"] - p["exposed"] * p["offset"] * adapter_soa
    below = jax.nn.sigmoid((-p["criterion"] - x) / 40)
    above = jax.nn.sigmoid((x - p["criterion"]) / 40)
    return below, 1 - below - above, above


PULL = jr.Parameter("offset", (0, 0.05, 0.3, 0.6))


def test_a_users_answers_are_fitted_with_variation(one_participant):
    model = jr.Model("attracted", None, [PULL], answers=attracted)
    truth = {"bias": 15.0, "criterion": 110.0, "lapse": 0.02, "offset": 0.2, "sd_effect": 15.0}
    truth |= {"sd_day": 10.0, "sd_window": 0.15, "post_window": 0.1}
    assert set(model.names) == set(truth)
    design = jr.Design([-400, -200, 0, 200, 400], range(-400, 401, 80))
    fit = jr.fit(model, one_participant(model, truth, design))
    assert fit.status == "ok"
    for row in fit.summary().itertuples():
        assert abs(row.estimate - truth[row.parameter]) < 3.5 * row.sd
    effects = fit.predictions.effects
    expected = fit.estimate["offset"] * effects["adapter_soa_ms"]
    np.testing.assert_allclose(effects["effect_ms"], expected, rtol=0.04, atol=0.01)


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        (lambda p, a, s: (s + p["bias"], p["criterion"], p["offset"]), "exposed"),
        (lambda p, a, s: jnp.exp(s * p["exposed"]), "three probabilities"),
        (lambda p, a, s: (p["tau"],) * 3, "reads 'tau'"),
    ],
)
def test_mistakes_in_answers_are_named(answers, words):
    with pytest.raises(jr.InputError, match=words):
        jr.simulate(jr.Model("mine", None, [PULL], answers=answers), {})


@pytest.mark.slow
def test_the_reference_evidences(real_study):
    study = {label: real_study[label] for label in "1234"}
    found = jr.compare(study, MODEL, paper=True).evidence["log_evidence"]
    print(found.tolist())
    np.testing.assert_allclose(found, [-2115.8, -3227.3, -2579.1, -3643.2], atol=0.3, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sampling", "vbmc", "optax", "bads"])
@pytest.mark.parametrize("variation", [{}, {"sd_day": 8.0, "sd_effect": 5.0, "sd_noise": 0.1}])
def test_every_fitter_recovers_it(method, variation, one_participant):
    truth, free = POINT | variation, ("depth", "criterion")
    design = jr.Design([-250, 250], range(-300, 301, 60), repeats=100)
    model = MODEL.fix(sd_window=0, post_window=0) if variation else MODEL.paper()
    model = model.fix(**{name: value for name, value in truth.items() if name not in free})
    fit = jr.fit(model, one_participant(MODEL, truth, design), method=method)
    assert fit.status == "ok"
    for row in fit.summary().itertuples():
        assert abs(row.estimate - truth[row.parameter]) < 3.5 * row.sd < 0.8 * row.estimate


@pytest.mark.slow
def test_recovery_tells_it_from_a_shift():
    models = [MODEL, "correction-independent"]
    recovery = jr.recover_models(models, participants=2, paper=True)
    np.testing.assert_array_equal(recovery.confusion, np.eye(2))
