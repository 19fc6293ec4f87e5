"""Predictors from files, and populations through `describe`, `compare` and `power`."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import jaxrecal as jr
from benchmarks.recal_baseline import PARAMS
from jaxrecal._analyses.predictors import Question
from jaxrecal._cli import main
from jaxrecal._data.covariates import with_groups, with_table
from jaxrecal._likelihood import pooled
from jaxrecal._likelihood.cropping import cropped
from jaxrecal._likelihood.layout import layout
from tests.recal import ages


@pytest.fixture(scope="module")
def trials():
    table = ages.study((0.0008, 0.0008, 0.2), 0, each=4, varying=False)
    return table.assign(participant=pd.factorize(table["participant"])[0] + 1)


def asked(trials, formula, covariates=None, by_block=False):
    study = jr.read_trials(trials)
    spare = with_table(study.spare, list(study.values()), covariates)
    people = with_groups(list(study.values()), spare)
    return Question.of(people, spare, formula, by_block=by_block)


def test_a_predictor_is_the_same_from_the_trials_or_from_a_second_table(trials, tmp_path):
    each = trials.drop_duplicates("participant")
    expected = np.c_[np.ones(8), each["group"] == "young", each["score"]]
    bids = each.assign(participant_id=each["participant"].map("sub-{:02}".format))
    bids = bids[["participant_id", "group", "score"]].rename(columns={"score": "Score"})[::-1]
    bids.to_csv(tmp_path / "participants.tsv", sep="\t", index=False)
    text = "Our people\n\n" + bids.to_csv(sep=";", decimal=",", index=False) + "sub-99;young;n/a\n"
    (tmp_path / "typed.csv").write_text(text)
    bare, once = (
        trials.drop(columns=["group", "score"]),
        trials["score"].where(trials.index.isin(each.index)),
    )
    for table, covariates in [
        (trials.sample(frac=1, random_state=0).set_axis(np.zeros(len(trials), int)), None),
        (trials.assign(score=once), None),
        *((bare, own) for own in (bids, *tmp_path.iterdir())),
    ]:
        design = asked(table, "group + score", covariates).between(list("12345678"))
        assert design.names == ["Intercept", "group[T.young]", "score"]
        np.testing.assert_allclose(design.matrix, expected)


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("__import__('os').getcwd()", {}, "There is no column"),
        ("(group + score) * phase", {}, "There is no column"),
        ("np.log(score)", {}, "only names"),
        (
            "score",
            {"score": lambda t: t["score"].mask(t["participant"] == 3)},
            "missing for participant '3'",
        ),
        (
            "score",
            {"score": lambda t: t["score"].astype(object).mask(t["participant"] == 3, "89+")},
            "'89\\+' is not a number",
        ),
        ("score", {"score": 4}, "throughout"),
        ("rt", {"rt": lambda t: t.index}, "several values for participant '1'"),
        ("phase", {}, "describe takes more"),
        ("name", {"name": lambda t: "p" + t["participant"].astype(str)}, "needs more than 8"),
    ],
)
def test_a_predictor_that_cannot_be_used_is_refused(trials, formula, change, message):
    with pytest.raises(jr.InputError, match=message):
        asked(trials.assign(**change), formula)


def test_levels_and_participants_are_not_mistaken(trials, tmp_path):
    dose = trials["session"].map({"": "none", "1": "2.5mg", "2": "25mg"})
    table = asked(trials.assign(dose=dose), "dose", by_block=True).table
    assert list(table.loc["1", "dose"]) == ["none", "2.5mg", "25mg"]
    ages = pd.DataFrame({"ppt": range(8, 0, -1), "age": range(80, 0, -10)}, range(1, 9))
    ages.to_csv(tmp_path / "from-r.csv", float_format="%E")
    assert set(asked(trials, "age", tmp_path / "from-r.csv").table.loc["2", "age"]) == {20}


def test_a_second_table_must_have_everyone_and_agree_with_the_trials(trials):
    table = pd.DataFrame({"subject": range(1, 9), "group": "young", "age": range(8)})
    with pytest.raises(jr.InputError, match="no row for participant '8'"):
        asked(trials, "age", table[:7])
    with pytest.raises(jr.InputError, match="must agree"):
        asked(trials, "age", table)


@pytest.mark.usefixtures("quick_compilation")
def test_cropped_data_have_the_same_likelihood(trials):
    data, model = jr.read_trials(trials)["1"], jr.model("correction-independent")
    for problem in (layout(own, data).problem() for own in (model, model.paper())):
        (small,) = cropped([problem])
        assert small.data.tests[-1].soa.size < problem.data.tests[-1].soa.size / 2
        x = problem.prior.scatter(np.random.default_rng(0), 1)[0]
        assert small.log_likelihood_at(x) == pytest.approx(problem.log_likelihood_at(x), abs=1e-4)


@pytest.mark.usefixtures("quick_compilation")
def test_a_causal_model_in_its_pooled_parameters_is_the_same_model(causal_data):
    laid = layout(jr.model("causal-specific"), causal_data)
    params = PARAMS | {"sd_day": 9, "sd_effect": 12, "sd_window": 0.1}
    params |= {"post_window": 0, "sd_noise": 0.1}
    rows = laid.matrix(params)[None]
    moved, (lo, hi) = pooled.to_pooled(laid, rows), jr.decision_bounds(laid.model, PARAMS)
    named = dict(zip(pooled.pooled_parameters(laid), moved[0], strict=True))
    assert (named["sd_total"], named["sd_ratio"]) == pytest.approx((15, 4 / 3))
    assert named["half_window"] == pytest.approx((hi - lo) / 2, abs=0.01)
    assert named["window_bias"] == pytest.approx(PARAMS["bias"] - (lo + hi) / 2, abs=0.01)
    np.testing.assert_allclose(pooled.from_pooled(laid, moved), rows, rtol=1e-3)
    found = pooled.pooled_problem(laid, laid.problem()).log_likelihood_at(moved[0])
    assert found == pytest.approx(jr.log_likelihood(laid.model, params, causal_data), abs=0.01)


def test_describe_pools_each_measure_and_other_predictors_reuse_the_fits(trials, tmp_path):
    trials.to_csv(tmp_path / "trials.csv", index=False)
    out = tmp_path / "out"
    line = [
        "describe",
        tmp_path / "trials.csv",
        "--noise",
        "gaussian",
        "--workers",
        1,
        "--out",
        out,
    ]
    result = CliRunner().invoke(main, list(map(str, line)), catch_exceptions=False)
    assert result.exit_code == 0 and "group: young against older (pre)" in result.output
    table = pd.read_csv(out / "population.csv")
    assert list(table) == ["model", "parameter", "term", "estimate", "lower", "upper"]
    window = table.query("parameter == 'window'").set_index("term")
    assert window["upper"]["group[T.young]"] < 0
    assert window["lower"]["phase[T.post]"] < 0 < window["upper"]["phase[T.post]"]
    effect = table.query("parameter == 'effect'").set_index("term")
    assert list(effect.index) == ["Intercept", "group[T.young]"]
    assert effect["estimate"].sum() > 15  # Toward the adapters, whose effects would cancel.

    saved = {path: path.stat().st_mtime_ns for path in out.glob("*/*.npz")}
    again = jr.describe(jr.read_trials(trials), out=out, noise="gaussian", predictors="score")
    assert set(again.population["term"]) == {"Intercept", "score"}
    assert saved == {path: path.stat().st_mtime_ns for path in saved}
    pd.testing.assert_frame_equal(jr.load_results(out).population, again.population)
    for path in (out / "populations").glob("jnd*"):
        path.unlink()
    result = CliRunner().invoke(main, ["report", str(out)], catch_exceptions=False)
    assert result.exit_code == 3 and "The population of jnd is failed" in result.output


def test_the_power_for_well_measured_people_is_that_of_a_t_test():
    from scipy import stats

    from _inference.power import Arm, Pool, _grid, rejection_rates

    arms = [Arm(np.array([mean]), np.array([0.3])) for mean in (0, 0.2)]
    (means, sds), rng, pools = _grid(arms, 0), np.random.default_rng(0), []
    for arm in arms:
        seen = rng.normal(arm.mean, arm.sd, 600)
        table = stats.norm.logpdf(seen[:, None, None], means[:, None], sds)
        pools.append(Pool(table, np.tile((seen - arm.mean)[:, None, None] / 0.09, (2, 1))))
    power, error, false, _ = rejection_rates(pools, arms, 0, 25, 0.9, rng)
    expected = stats.nct.sf(stats.t.ppf(0.95, 48), 48, 0.2 / 0.3 * (25 / 2) ** 0.5)
    assert error < 0.03 and power == pytest.approx(expected, abs=0.05)
    assert 0.07 < false < 0.12


def test_power_takes_only_a_valid_population_of_its_own_model():
    with pytest.raises(jr.InputError, match="valid population of correction-specific"):
        jr.power({"bias": 20}, parameters_from=jr.Population.failed("correction-specific", ""))
