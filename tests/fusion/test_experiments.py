"""From a plan to a report: `jaxfusion plan`, `sample`, `fit` and `report`."""

import json
from contextlib import chdir
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import jaxfusion as jf
from jaxfusion._analyses.export import recorded_task
from jaxfusion._choices.checks import unlike_task
from jaxfusion._choices.data import shown
from jaxfusion._cli import main

SETTINGS = "--steps 40 --p-emit 0.08 --p-correct 0.9 --p-noise 0.5"
TASK = jf.BurstTask(3, steps=40, p_emit=0.08, p_correct=0.9, p_noise=0.5)
FIT = "fit choices.npz --out fit --observers sum,ideal --workers 1"


@pytest.fixture(scope="module", autouse=True)
def folder(tmp_path_factory):
    """One for all the tests, since a worker is kept only while it stays the same."""
    with chdir(tmp_path_factory.mktemp("experiment")):
        assert run(f"sample --out trials.npz --task 3 {SETTINGS} --trials 3000").exit_code == 0
        arrays = dict(np.load("trials.npz"))
        ideal, _, middle = np.split(arrays["signals"], 3)
        rng = np.random.default_rng(0)
        choices = [
            jf.simulate_choices("ideal", ideal, task=TASK, gain=2, lapse=0.1) > 0,
            rng.random(1000) < 0.6,
            middle[:, 15:25].sum((1, 2)) > rng.logistic(size=1000),
        ]
        subject = np.repeat(["<b>able", "=guessing", "middle $x$"], 1000)
        np.savez("choices.npz", **arrays, choices=np.concatenate(choices), subject=subject)
        yield


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_fit_tells_subjects_apart_resumes_and_reports_what_is_unfinished():
    result = run(FIT)
    assert result.exit_code == 0, result.output
    assert pd.read_csv("fit/subjects.csv")["best"].tolist() == ["ideal", "guesser", "sum"]
    assert "(middle $x$), even the best observer" in result.output
    assert "(=guessing), no observer does better than guessing" in result.output
    assert "unlike" not in result.output
    assert "&lt;b&gt;able" in Path("fit/report.html").read_text(encoding="utf-8")

    tables = {path: path.read_bytes() for path in Path("fit").glob("*.csv")}
    lost, *others = sorted(Path("fit/saved").glob("fit*"))
    times = [path.stat().st_mtime_ns for path in others]
    lost.unlink()
    result = run("report fit")
    assert result.exit_code == 3
    assert "the ranking leaves their choices out" in result.output
    assert pd.read_csv("fit/evidence.csv")["log_evidence"].isna().sum() == 1

    options = {"out": "fit", "workers": 1, "progress": False}
    assert jf.compare_choices(["sum", "ideal"], "choices.npz", **options).problems.empty
    assert tables == {path: path.read_bytes() for path in tables}
    assert times == [path.stat().st_mtime_ns for path in others]
    assert "differs in: observer and task" in run(f"{FIT} --p-noise 0.4").output


def test_plan_ranks_every_possible_task_and_recovers_on_the_best():
    settings = SETTINGS.replace("0.9", "0.3,0.9").replace("0.08", "0.01,0.08")
    options = "--observers sum,ideal --trials 1000 --repeats 1 --workers 1"
    result = run(f"plan --out plan --task 3 {settings} {options}")
    assert result.exit_code == 0, result.output
    assert result.output.count("is left out") == 2
    ranking = pd.read_csv("plan/ranking.csv")
    assert ranking["task"].str[-3:].tolist() == ["0.9", "0.3"]
    assert "2 of 2 simulated subjects were identified" in result.output
    leads = pd.read_csv("plan/recovery.csv").set_index("observer")["lead"]
    assert leads[ranking["observer"][0]] == pytest.approx(ranking["nats"][0], rel=0.4)


@pytest.mark.parametrize("name", ["any.npz", "any.csv"])
def test_sample_records_every_setting_and_the_seed(name):
    options = "--burst 0.5,0,0.5 --steps 40 --p-emit 0.2 --p-correct 0.9,0.5 --p-incorrect 0.1"
    assert run(f"sample --out {name} {options} --trials 4 --seed 9").exit_code == 0
    task = jf.BurstTask([0.5, 0, 0.5], steps=40, p_emit=0.2, p_correct=(0.9, 0.5), p_incorrect=0.1)
    assert recorded_task(Path(name)).settings() == task.settings()
    if name.endswith(".csv"):
        record = json.loads(Path("any.settings.json").read_text())
        assert (record["seed"], record["trials"]) == (9, 4)
        found = jf.read_choices(pd.read_csv(name), columns={"choice": "direction"})["1"]
        np.testing.assert_array_equal(found.signals, task.sample(jax.random.key(9), 4).signals)


def test_signals_of_another_task_are_noticed():
    trials = shown(np.load("trials.npz")["signals"], None, None)
    assert not unlike_task(trials, TASK)
    assert unlike_task(trials, jf.BurstTask(3, steps=40, p_emit=0.08, p_correct=0.9))
    assert unlike_task(trials, jf.BurstTask(3, steps=40, p_emit=0.2, p_correct=0.5, p_noise=0.5))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv", "Cannot read"),
        ("fit trials.npz", "no 'choice'"),
        ("fit choices.npz --observers nlf,nlf", "called 'nlf'"),
        ("fit choices.npz --observers ideal:8", "could believe in"),
        ("fit choices.npz --strength 0.5", "has no strength"),
        ("fit choices.npz --task absent.json", "no record"),
        ("fit choices.npz --fix lapse=2", "from 0 to 1"),
        ("plan --task 8 --steps 40", "floor"),
        ("plan --task 1 --trials many", "whole number"),
        ("plan --task 1 --subject speed=1", "no parameter"),
    ],
)
def test_bad_input_gives_one_message_and_no_folder(line, message):
    result = run(f"{line} --out none --workers 1")
    assert result.exit_code == 1
    assert message in result.output
    assert not Path("none").exists()
