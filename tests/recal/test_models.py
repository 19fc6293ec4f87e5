"""Users' own rules, priors and conditions."""

import pickle

import jax.numpy as jnp
import numpy as np
import pytest

import jaxrecal as jr
from _multisensory.user_code import pack
from benchmarks.recal_baseline import PARAMS
from jaxrecal._analyses.configure import configure
from jaxrecal._likelihood.catalogue import BUILT_IN

SHARED = {"bias": 15.0, "tau": 70.0, "criterion": 90.0, "lapse": 0.02}
RATE = jr.Parameter("learning_rate", (0.0001, 0.001, 0.004, 0.01))
SOAS = range(-300, 301, 50)


def leaky(measurement, shift, p):
    return -100 * jnp.tanh(measurement / 100) - p["leak"] * shift


LEAK = jr.Parameter("leak", (0, 0.5, 2, 5))
LEAKY = jr.Model("leaky", leaky, [RATE, LEAK], noise="independent").paper()


def test_a_users_copy_of_a_rule_without_hints_gives_the_built_in_likelihood(causal_data):
    def contingent(m, shift, p):
        return -m * jr.noise_density(m - p["bias"] - shift, p)

    def causal(m, p):
        return jr.causal_percept(m, p) - m

    shared = {k: PARAMS[k] for k in ("bias", "tau_a", "tau_v", "criterion", "lapse")}
    for name, rule, params in (
        ("contingent", contingent, shared | {"learning_rate": 2.0}),
        ("causal", causal, PARAMS),
    ):
        built_in = jr.model(f"{name}-specific")
        own = jr.Model("own", rule, built_in.parameters, percept=built_in.percept)
        expected = jr.log_likelihood(built_in, params, causal_data)
        assert jr.log_likelihood(own, params, causal_data) == pytest.approx(expected, abs=0.03)


def test_a_rule_of_the_shift_agrees_between_engines_and_is_recovered(one_participant):
    truth = SHARED | {"learning_rate": 0.004, "leak": 1.0}
    fast = jr.shift_distribution(LEAKY, truth, [-300, 0, 150])
    simulated = jr.shift_distribution(
        LEAKY, truth, [-300, 0, 150], engine="monte-carlo", runs=20_000
    )
    np.testing.assert_allclose(fast, simulated, atol=0.08)
    model = LEAKY.fix(lapse=0.02, leak=1.0)
    fit = jr.fit(model, one_participant(LEAKY, truth, jr.Design([-300, -100, 100, 300], SOAS)))
    assert (fit.status, fit.engine) == ("ok", "moments")
    assert fit.estimate["learning_rate"] == pytest.approx(
        0.004, abs=3.5 * fit.samples["learning_rate"].std()
    )


def test_a_rule_that_moments_gets_wrong_is_fitted_by_monte_carlo(one_participant):
    """Runs are pushed away from zero in either direction, which no local recursion follows."""

    def splitting(m, shift, p):
        return jnp.where(jnp.abs(shift) < 30, 100 * jnp.sign(shift) - 0.5 * m, 0)

    model = jr.Model("splitting", splitting, [RATE], noise="independent").paper()
    model = model.fix(**{k: v for k, v in SHARED.items() if k != "bias"}, learning_rate=0.005)
    data = one_participant(model, {"bias": 5.0}, jr.Design([0], SOAS))
    fit = jr.fit(model, data, runs=200, predictions=False)
    assert (fit.status, fit.engine) == ("ok", "monte-carlo")
    grid = {"bias": np.linspace(-40, 50, 91)}
    joint = jr.log_likelihood(model, grid, data, engine="monte-carlo", runs=4000) + model.log_prior(
        grid
    )
    assert fit.log_evidence == pytest.approx(
        np.logaddexp.reduce(np.asarray(joint, float)), abs=0.15
    )


def test_a_model_that_reaches_a_worker_is_the_one_already_compiled():
    for model in [*BUILT_IN.values(), LEAKY]:
        assert model.observer
        first, second = (pickle.loads(pack(model)) for _ in range(2))
        assert first.observer == second.observer
        assert model is LEAKY or first.observer == model.observer


def test_a_rule_that_is_never_finite_fails(causal_data):
    model = jr.Model("broken", lambda m, p: jnp.log(-jnp.abs(m) - 1), [RATE]).paper()
    fit = jr.fit(model, causal_data, runs=10)
    assert fit.status == "failed"
    assert np.isnan(fit.log_evidence)


@pytest.mark.parametrize(
    ("rule", "extra", "words"),
    [
        (lambda m, p: -m * p["gain"], [], "reads 'gain'"),
        (lambda m, p: -m if m > 0 else 0, [], "jnp.where"),
        (lambda m: -m, [], r"update\(measurement, p\)"),
        (lambda m, p: -m, [jr.Parameter("gian", (0, 1, 2, 3))], "reads gian"),
    ],
)
def test_mistakes_in_a_rule_are_named(rule, extra, words, causal_data):
    with pytest.raises(jr.InputError, match=words):
        jr.fit(jr.Model("mine", rule, [RATE, *extra]), causal_data)


@pytest.mark.parametrize(
    ("during", "labels"),
    [
        ("exposure", ["tau", "tau[a]", "tau[b]"]),
        ("tests", ["tau", "tau[a]", "tau[b]"]),
        ("both", ["tau[a]", "tau[b]"]),
    ],
)
def test_a_condition_acts_only_where_it_is_said_to(during, labels, one_participant):
    base, rate = jr.model("contingent-independent"), {"learning_rate": 2.0}
    data = one_participant(base, SHARED | rate, jr.Design([200], SOAS, conditions=["a", "b"]))
    model = base.by_condition("tau", during=during)
    assert [name for name in jr.parameter_names(model, data) if "tau" in name] == labels
    params = SHARED | rate | {"tau[a]": 70.0, "tau[b]": 40.0}
    halves = [jr.Data("1", tuple(b for b in data.blocks if b.condition == c)) for c in "ab"]
    if during == "both":
        expected = sum(
            jr.log_likelihood(base, SHARED | rate | {"tau": t}, d)
            for t, d in zip((70, 40), halves, strict=True)
        )
        assert jr.log_likelihood(model, params, data) == pytest.approx(expected, abs=1e-8)
    # With no learning, a condition that acts during exposure alone can change nothing.
    still = {"learning_rate": 0.0}
    change = jr.log_likelihood(model, params | still, data) - jr.log_likelihood(
        base, SHARED | still, data
    )
    assert (abs(change) < 1e-8) == (during == "exposure")


def test_a_condition_cannot_act_where_its_parameter_does_not():
    with pytest.raises(jr.InputError, match="no part in the tests"):
        jr.model("causal-specific+learning_rate@tests")


def test_priors_from_a_file_and_from_keywords(tmp_path):
    (tmp_path / "study.toml").write_text("""
[priors]
preset = "wide"
"causal:learning_rate" = [0.001, 0.002, 0.01, 0.05]
tau = [5, 10, 200, 400]
[fixed]
lapse = 0.01
[[variants]]
model = "causal-specific"
vary = ["p_common"]
during = "exposure"
name = "attention"
""")
    models = configure(
        "causal-specific,correction-independent",
        (),
        options=tmp_path / "study.toml",
        fixed={"lapse": 0.03},
        paper=True,
    )
    causal, correction, variant = models
    assert variant.name == "attention"
    assert configure("gaussian-bias-shift", (), options=tmp_path / "study.toml")
    assert (
        causal.parameter("tau_v").bounds == correction.parameter("tau").bounds == (5, 10, 200, 400)
    )
    assert variant.parameter("learning_rate").bounds[3] == 0.05
    assert correction.parameter("learning_rate").bounds[3] == 0.001
    assert all(
        m.parameter("bias").bounds[3] == 600 and m.parameter("lapse").fixed == 0.03 for m in models
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"priors": {"bias": (5, 1, 2, 3)}}, "must rise"),
        ({"priors": {"bias": (1, 2)}}, "four numbers"),
        ({"priors": {"lapse": (0, 0.1, 0.5, 2)}}, "lapse is 2"),
        ({"fixed": {"laps": 0.1}}, "has a parameter laps"),
        ({"fixed": {"learning_rate": 0.001}}, "causal:learning_rate"),
    ],
)
def test_bad_priors_are_named(options, words):
    with pytest.raises(jr.InputError, match=words):
        configure(["causal-specific", "contingent-specific"], (), **options)
