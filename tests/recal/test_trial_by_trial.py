"""Trial-by-trial models: their likelihood against independent answers, and their sequences."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxrecal as jr
from jaxrecal._analyses.configure import Setup
from jaxrecal._data.runs import stretches
from jaxrecal._likelihood.lanes import Seats
from tests.recal import in_order, people
from tests.recal.in_order import PERSON, RATES

pytestmark = pytest.mark.usefixtures("quick_compilation")
slow = pytest.mark.slow
FAST = PERSON | RATES["correction"] | {"retention": 0.6}
MODEL = jr.model("correction-specific").trial_by_trial()


@pytest.fixture(scope="module")
def trials():
    return in_order.sessions("correction", FAST, 1, 0, (-250, 300), repeats=4)


@pytest.fixture(scope="module")
def data(trials):
    return jr.read_trials(trials)["1"]


def proportional(m, shift, p):
    """Its `leak` is no leak of the slow state."""
    return -m + 0 * p["leak"] * jnp.tanh(shift)


@pytest.mark.parametrize(
    ("family", "leak"),
    [
        ("correction", False),
        *(pytest.param(k, True, marks=slow) for k in ("correction", "contingent", "causal")),
        *(pytest.param(k, False, marks=slow) for k in ("contingent", "causal", "own")),
    ],
)
def test_both_engines_give_the_likelihood_of_a_blind_filter(family, leak):
    p = PERSON | RATES.get(family, RATES["correction"]) | {"retention": 0.6}
    p |= {"leak": 0.004} if leak else {}
    rows = [jr.Parameter(name, (0, 1e-4, 1e-3, 0.01)) for name in ("learning_rate", "leak")]
    own = jr.Model("own", proportional, rows).fix(leak=0.5)
    model = (own if family == "own" else jr.model(f"{family}-specific")).trial_by_trial(leak=leak)
    trials = in_order.sessions(family, p, 1, 0, (-250, 300), repeats=4)
    data, expected = jr.read_trials(trials)["1"], in_order.log_likelihood(family, p, trials, 10_000)
    assert jr.log_likelihood(model, p, data) == pytest.approx(expected, abs=0.6)
    found = jr.log_likelihood(model, p, data, engine="monte-carlo")
    assert found == pytest.approx(expected, abs=0.5)
    assert jr.log_likelihood(model, p | {"fast_rate": 0}, data) < expected - 1


@slow
@pytest.mark.parametrize("name", ["causal", "contingent", "correction", "widening", "unchanged"])
def test_with_no_history_it_is_the_block_model(name, data):
    model = jr.model(f"{name}-specific")
    p = PERSON | RATES.get(name, {"widening": 60, "reach": 300}) | people.REAL
    p = {k: x for k, x in p.items() if k in model.names}
    still = {"last_answer": 0, "drift": 0} | (
        {"fast_rate": 0, "retention": 0.5} if model.update else {}
    )
    found = jr.log_likelihood(model.trial_by_trial(habits=True), p | still, data)
    assert found == pytest.approx(jr.log_likelihood(model, p, data), abs=0.05)


def test_the_simulator_agrees_with_independent_people():
    def statistics(table):
        tests = table[table["response"] != ""]
        said = tests["response"].map(in_order.WORDS) - 1
        before = np.sign(tests["soa_ms"]).shift().where(tests["phase"] == "pre")
        side = np.sign(tests["adapter_soa_ms"]).where(tests["phase"] == "post")
        each = pd.DataFrame({"after": said * before, "toward": said * side, "same": said == 0})
        return each.groupby(tests["participant"].astype(int)).mean()

    theirs = in_order.sessions("correction", FAST, 150, 0, (-250, 300), repeats=4)
    data = jr.read_trials(theirs, participants=1)["1"]
    ours = jr.simulate(MODEL, FAST | {"bias": np.full(150, FAST["bias"])}, data.design)
    a, b = statistics(theirs.sort_values("participant", kind="stable")), statistics(ours)
    assert (abs(a.mean() - b.mean()) < 3.5 * np.hypot(a.sem(), b.sem())).all()
    assert (b.sem() < 0.004).all()
    again = jr.read_trials(ours)["1"]
    assert all(
        np.array_equal(x.sequence.soa, y.sequence.soa)
        for x, y in zip(again.blocks, data.blocks, strict=True)
    )


@slow
def test_pure_functions_take_a_study_a_gradient_and_a_design(data):
    short = jr.read_trials(jr.simulate(MODEL, FAST, jr.Design([200], people.SOAS, repeats=2)))["1"]
    p = FAST | people.REAL
    with jax.enable_x64(True):
        f = jr.make_log_likelihood(MODEL, {"1": data, "2": short})
        assert np.allclose(f(p), [jr.log_likelihood(MODEL, p, x) for x in (data, short)], atol=0.02)
        slope = jax.grad(lambda rate: f(p | {"fast_rate": rate}).sum())(0.05)
        ends = [f(p | {"fast_rate": 0.05 + step}).sum() for step in (-1e-4, 1e-4)]
    assert slope == pytest.approx((ends[1] - ends[0]) / 2e-4, rel=0.02)
    simulate = jr.make_simulator(MODEL, jr.Design([300], people.SOAS, top_ups=3))
    counts = jax.vmap(simulate, (None, 0))(FAST, jax.random.split(jax.random.key(0), 20)).mean(0)
    visual = (
        simulate.cells.assign(share=counts[:, 2]).query("soa_ms == 150").groupby("phase")["share"]
    )
    assert np.allclose(counts.sum(1), 1)
    assert visual.mean()["post"] < visual.mean()["pre"] - 0.2


def test_top_ups_by_number_are_the_same_as_their_rows(trials, data):
    bare = trials[trials["response"] != ""]
    counted = jr.read_trials(bare, top_ups=3, exposure_trials=100)["1"]
    assert counted.topped_up
    assert not jr.read_trials(bare)["1"].topped_up
    for ours, theirs in zip(stretches(counted, ""), stretches(data, ""), strict=True):
        assert all(np.array_equal(a, b) for a, b in zip(ours[2:], theirs[2:], strict=True))


def test_an_adapter_may_change_within_a_session(trials):
    post = trials[trials["phase"] != "pre"].assign(session=1)
    data = jr.read_trials(post)["1"]
    (run,) = stretches(data, "")
    assert np.array_equal(run.soa, post["soa_ms"])
    assert np.array_equal(run.kind == 1, post["phase"] == "exposure")
    assert all(
        m.history or not m.needs_adapter for m in Setup.taken_from({}).models(None, people=[data])
    )
    with pytest.raises(jr.InputError, match="two adapters"):
        jr.read_trials(trials.assign(session=1))


@pytest.mark.parametrize("seed", range(20))
def test_every_stimulus_has_its_own_seat_in_order(seed):
    rng, parts = np.random.default_rng(seed), []
    for session in range(3):
        runs = rng.choice([0, 1, 2, 5, 60], 12, p=rng.dirichlet(np.ones(5)))
        phases = [x for run in runs for x in [*["top_up"] * run, "post"]]
        table = pd.DataFrame({"phase": phases, "soa_ms": rng.uniform(-300, 300, len(phases))})
        said = np.where(table["soa_ms"] > 0, "visual_first", "simultaneous")
        parts.append(
            table.assign(
                participant=1,
                trial=table.index,
                session=session,
                response=np.where(table["phase"] == "post", said, ""),
            )
        )
    found = stretches(jr.read_trials(pd.concat(parts), adapter_soa=100)["1"], "")
    seats = Seats.find(found, answered_only=False)
    for run, own in zip(found, seats.of, strict=True):
        assert own[0] >= 0
        assert (np.diff(own) > 0).all()
        is_test = (own >= seats.lead) & ((own - seats.lead) % (seats.width + 1) == seats.width)
        assert np.array_equal(is_test, run.answer >= 0)


def test_what_cannot_be_followed_is_refused(trials, data):
    for table in (jr.to_table(data, counts=True), jr.to_table(data).sort_values("soa_ms")):
        with pytest.raises(jr.InputError, match="counts, or are sorted"):
            jr.compare(jr.read_trials(table), trial_by_trial=True)
        with pytest.raises(jr.InputError, match="--paper fits such data without their top-ups"):
            jr.compare(jr.read_trials(table, top_ups=3))
    with pytest.raises(jr.InputError, match="would ignore the top-ups"):
        jr.fit("causal-specific", data)
    with pytest.raises(jr.InputError, match="but there is none"):
        jr.read_trials(trials[trials["phase"] == "pre"], top_ups=3)
    with pytest.raises(jr.InputError, match="no trial-by-trial form"):
        jr.model("population-code").trial_by_trial()
    with pytest.raises(jr.InputError, match="order of the stimuli"):
        jr.answer_probabilities(MODEL, FAST, [0])


def test_the_data_choose_the_models(data):
    def names(data, models=None, **options):
        return {m.name for m in Setup.taken_from(options).models(models, people=[data])}

    both = {"causal-specific+habits", "causal-specific+leak+habits"}
    both |= {"causal-specific+fast+habits", "causal-specific+fast+leak+habits"}
    assert names(data, "causal-specific") == both
    assert names(data, "causal-specific+fast") == {
        "causal-specific+fast",
        "causal-specific+fast+leak",
    }
    assert both < names(data)
    assert "causal-specific" in names(data, trial_by_trial=True) - names(data)
    assert not any("+" in name for name in names(data, paper=True))
    pre = replace(data, blocks=data.blocks[::2])
    assert {name for name in names(pre) if "+fast" not in name} == {
        f"unchanged-{form}{habits}"
        for form in ("specific", "independent")
        for habits in ("", "+habits")
    }
    assert len(names(pre)) == 16
    assert names(pre, "causal-specific") == {"causal-specific"}


@slow
def test_a_fit_by_particles_is_saved_whole_and_predicts_held_out_sessions(data, tmp_path):
    model = MODEL.fix(lapse=0.02, tau_a=55, tau_v=70, sd_window=0.1, sd_noise=0.1, post_window=0)
    fit = jr.compare(
        data, [model, "unchanged-specific"], cross_validate=True, workers=1, out=tmp_path
    )
    assert fit.cross_validation["sessions"].tolist() == [2] * len(fit.models)
    saved = jr.load_results(tmp_path).fits["1", model.name]
    assert saved.parts == ["fast"]
    again = jr.fit(model, saved.data, engine="monte-carlo", runs=100)
    assert (again.engine, again.status) == ("monte-carlo", "ok")
    assert again.log_evidence == pytest.approx(saved.log_evidence, abs=0.5)


@slow
def test_interleaved_conditions_share_one_history(trials):
    conditions = np.random.default_rng(0).choice(["a", "b"], len(trials))
    mixed = jr.read_trials(
        trials.assign(condition=np.where(trials["response"] == "", "", conditions))
    )
    model, p = MODEL.trial_by_trial(habits=True), FAST | {"last_answer": -30, "drift": 5}
    whole = jr.log_likelihood(model, p, jr.read_trials(trials)["1"])
    assert len(mixed["1"].blocks) == 8
    assert jr.log_likelihood(model, p, mixed["1"]) == pytest.approx(whole, abs=0.3)
