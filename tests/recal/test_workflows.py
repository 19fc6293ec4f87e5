"""Whole analyses through Python and the command, with their folders and reports."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import jaxrecal as jr
from jaxrecal._cli import main

LABELS = ["<b>A&B</b>", "=1+1", "../x", "$01$"]
BASE, VARIANT = "correction-independent", "correction-independent+learning_rate@exposure"
TRUTH = {"bias": [0, 10, 40, 50], "tau": 60, "criterion": 80, "lapse": 0.02}
TRUTH |= {"learning_rate[ignore]": 0.0002, "learning_rate[attend]": 0.0008}
DESIGN = jr.Design([-700, 700], range(-400, 401, 80), repeats=30, conditions=["attend", "ignore"])


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def trials():
    """Two groups of two, and a fifth participant whose bias is far outside the prior."""
    table = jr.simulate(VARIANT, TRUTH, DESIGN)
    number = table["participant"].astype(int) - 1
    table = table.assign(
        participant=np.take(LABELS, number), group=np.where(number < 2, "old", "young")
    )
    far = jr.simulate(VARIANT, TRUTH | {"bias": 220}, DESIGN).assign(participant="far", group="old")
    return pd.concat([table, far])


@pytest.fixture(scope="module")
def compared(trials, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "out"
    return folder, jr.compare(
        jr.read_trials(trials), [BASE, VARIANT], out=folder, workers=1, paper=True
    )


def test_the_variant_wins_and_its_contrast_holds_the_truth(compared):
    _, comparison = compared
    assert comparison.best == VARIANT
    assert comparison.dropped == ["far"]
    assert comparison.ranking["wins"].tolist() == [4, 0]
    assert comparison.by_group.groupby("group")["wins"].sum().to_dict() == {"old": 2, "young": 2}
    contrasts = comparison.contrasts
    assert set(zip(contrasts["condition"], contrasts["versus"], strict=True)) == {
        ("ignore", "attend")
    }
    np.testing.assert_allclose(contrasts["difference"], -0.0006, atol=0.00015)
    expected = stats.ttest_1samp(contrasts["difference"], 0).confidence_interval(0.9)
    np.testing.assert_allclose(comparison.mean_contrasts[["lower", "upper"]].iloc[0], expected)


def test_the_population_reaches_beyond_the_prior_and_gives_the_group_differences(compared):
    folder, comparison = compared
    population = comparison.populations[VARIANT]
    pooled = population.parameters.query("parameter == 'bias'")
    np.testing.assert_allclose(sorted(pooled["estimate"]), [*TRUTH["bias"], 220], atol=12)
    row = comparison.group_differences.query("model == @VARIANT and parameter == 'bias'").iloc[0]
    assert (row["group"], row["versus"]) == ("young", "old")
    saved = pd.read_csv(folder / "population.csv").query(
        "model == @VARIANT and parameter == 'bias'"
    )
    assert saved["estimate"].iloc[1] == pytest.approx(row["difference"])
    assert row["lower"] < 45 - 230 / 3 < row["upper"]
    assert population.log_evidence > comparison.populations[BASE].log_evidence + 20


def test_tables_have_their_columns_and_no_number_from_a_failed_fit(compared):
    folder, _ = compared
    evidence, parameters = (
        pd.read_csv(folder / f"{name}.csv") for name in ("evidence", "parameters")
    )
    assert (
        " ".join(evidence.columns[:7])
        == "participant model log_evidence log_evidence_se evidence_kind status warnings"
    )
    assert " ".join(parameters.columns[:7]) == "participant model parameter estimate sd lower upper"
    failed = evidence[evidence["participant"] == "far"]
    assert set(failed["status"]) == {"outside_prior"}
    assert failed["log_evidence"].isna().all()
    assert "far" not in set(parameters["participant"])
    assert "'=1+1" in set(evidence["participant"])
    assert set(parameters["condition"].dropna()) == {"attend", "ignore"}


def test_the_page_keeps_labels_as_text_and_needs_no_other_file(compared, browser_dom):
    folder, _ = compared
    page = browser_dom(folder / "report.html")
    assert html.escape(LABELS[0]) in page
    assert LABELS[0] not in page
    assert (
        page.index("has the highest evidence") < page.index("participant far") < page.index("<img")
    )
    assert all(source.startswith("data:") for source in re.findall(r'src="([^"]{1,20})', page))
    figures = {path.stem for path in (folder / "figures").glob("*.png")}
    assert len(figures) == page.count("<img") >= 7
    assert all(
        (folder / "figures" / f"{name}.{kind}").exists()
        for name in figures
        for kind in ("pdf", "csv")
    )
    assert [path.name for path in folder.parent.iterdir()] == ["out"]


def test_report_needs_only_the_saved_fits(compared):
    folder, _ = compared
    before = {
        name: (folder / name).read_bytes()
        for name in ("evidence.csv", "parameters.csv", "report.html")
    }
    for name in before:
        (folder / name).unlink()
    assert run("report", folder).exit_code == 3
    assert before == {name: (folder / name).read_bytes() for name in before}


def test_a_fit_does_not_depend_on_what_else_was_asked(trials, compared):
    alone = jr.compare(
        jr.read_trials(trials, participants=["=1+1"]), VARIANT, workers=1, paper=True
    )
    assert alone.fits["=1+1", VARIANT].samples.equals(compared[1].fits["=1+1", VARIANT].samples)


@pytest.mark.parametrize(
    ("change", "word"),
    [
        ({"seed": 1}, "seed"),
        ({"wide": True}, "prior"),
        ({"method": "optax"}, "method"),
        ({"paper": False}, "variation"),
    ],
)
def test_other_settings_are_not_mixed_into_a_folder(change, word, trials, compared):
    with pytest.raises(jr.InputError, match=word):
        jr.compare(
            jr.read_trials(trials), [BASE, VARIANT], out=compared[0], **{"paper": True} | change
        )


def test_simulate_compare_and_recover_a_users_model_from_the_command(tmp_path):
    source = """
import jax.numpy as jnp, jaxrecal as jr
rate = jr.Parameter("learning_rate", (0.002, 0.003, 0.005, 0.006))
mine = jr.Model("mine", lambda m, p: -jnp.clip(m, -80, 80), [rate], noise="independent")
"""
    (tmp_path / "mine.py").write_text(source)
    (tmp_path / "design.toml").write_text(
        "adapter_soas = [-700, -100, 100, 700]\n"
        "test_soas = [-300, -150, -75, 0, 75, 150, 300]\nrepeats = 40"
    )
    mine, file, design = (
        f"{tmp_path}/mine.py:mine",
        tmp_path / "trials.csv",
        tmp_path / "design.toml",
    )
    assert (
        run(
            "simulate",
            "--out",
            file,
            "--model",
            mine,
            "--participants",
            1,
            "--design",
            design,
            "--paper",
        ).exit_code
        == 0
    )
    common = ("--models", f"{mine},{BASE}", "--workers", 1, "--paper")
    result = run("compare", file, "--out", tmp_path / "fits", *common)
    assert result.exit_code == 0
    assert "mine has the highest evidence" in result.output
    options = ("--design", design, "--participants", 2, "--parameters-from", tmp_path / "fits")
    assert (
        run("recover", "models", "--out", tmp_path / "recovery", *options, *common).exit_code == 0
    )
    confusion = pd.read_csv(tmp_path / "recovery" / "confusion.csv", index_col="true_model")
    np.testing.assert_array_equal(confusion, np.eye(2))
    (tmp_path / "mine.py").write_text(source.replace("-80, 80", "-90, 90"))
    refused = run("compare", file, "--out", tmp_path / "fits", *common)
    assert refused.exit_code == 1
    assert "differs in: model" in refused.output


def test_describe_with_unknown_adapters_and_a_two_answer_task(tmp_path):
    truth = {"bias": 0, "sigma": 70, "criterion": 100, "lapse": 0.02, "bias[post 2]": -60}
    design = jr.Design(
        [0, 0], range(-300, 301, 60), repeats=100, tasks="simultaneity", pretest="shared"
    )
    table = jr.simulate("gaussian-bias-shift", truth, design).drop(columns="adapter_soa_ms")
    table.to_csv(tmp_path / "trials.csv", index=False)
    result = run(
        "describe", tmp_path / "trials.csv", "--out", tmp_path / "out", "--workers", 1, "--paper"
    )
    assert result.exit_code == 0
    assert "gaussian-bias-shift has the highest evidence" in result.output
    effects = pd.read_csv(tmp_path / "out" / "effects.csv")
    assert " ".join(effects.columns) == "participant session adapter_soa_ms effect_ms lower upper"
    np.testing.assert_allclose(effects["effect_ms"], [0, 60], atol=15)
    assert len(pd.read_csv(tmp_path / "out" / "psychometric.csv")) == 3


def test_sweep_writes_its_table_and_figure(tmp_path):
    assert run("sweep", "--vary", "p_common", "--out", tmp_path).exit_code == 0
    assert pd.read_csv(tmp_path / "sweep.csv")["value"].agg(["min", "max"]).tolist() == [0, 1]
    assert (tmp_path / "figures" / "sweep.pdf").exists()


def test_simulate_does_not_overwrite_a_users_file(tmp_path):
    (tmp_path / "trials.csv").write_text("mine")
    assert run("simulate", "--out", tmp_path / "trials.csv", "--model", BASE).exit_code == 1
    assert (tmp_path / "trials.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--models", "causal"], "Unknown model"),
        (["--fix", "lapse=2"], "lapse is 2"),
        (["--prior", "bias=1,2"], "four numbers"),
        (["--level", "90"], "level"),
        (["--models", VARIANT], "no condition labels"),
    ],
)
def test_bad_options_end_the_command_before_any_work(options, words, tmp_path):
    result = run("compare", "tests/data/awkward/clean.csv", "--out", tmp_path / "out", *options)
    assert result.exit_code == 1
    assert words in result.output
    assert not (tmp_path / "out").exists()
