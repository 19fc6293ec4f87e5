"""Made-up files in the shapes that labs have. The expected counts come from pandas alone."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.io import loadmat, savemat

from _multisensory.errors import InputError
from jaxrecal._cli.check import check
from jaxrecal._data.read import read_trials
from jaxrecal._data.table import to_table

LABS = Path(__file__).parents[1] / "data" / "labs"
SAME = {1: "simultaneous", 0: "asynchronous"}
ORDER = {1: "visual_first", 0: "auditory_first"}


def assert_read(study, soa, response):
    """The study holds these trials, in this order."""
    table = to_table(study)
    np.testing.assert_allclose(table.soa_ms, soa, atol=5e-4)
    assert table.response.tolist() == list(response)


@pytest.mark.parametrize(
    ("name", "column", "options"),
    [
        ("frames", "lag in frames", {"columns": {"soa": "lag in frames"}}),
        ("frames_small", "soa", {"task": "order"}),
    ],
)
def test_frames_need_a_frame_rate_whatever_the_header(name, column, options):
    table = pd.read_csv(LABS / f"{name}.csv")
    with pytest.raises(InputError, match=r"frames.*--frame-rate"):
        read_trials(LABS / f"{name}.csv", **options)
    study = read_trials(LABS / f"{name}.csv", frame_rate=60, **options)
    assert_read(study, table[column] * 1000 / 60, table.response)
    mislabelled, task = table.rename(columns={column: "soa_ms"}), options.get("task")
    for rate in (None, 60):
        with pytest.raises(InputError, match="--unit frames"):
            read_trials(mislabelled, frame_rate=rate, task=task)
    study = read_trials(mislabelled, unit="frames", frame_rate=100, task=task)
    assert_read(study, table[column] * 10, table.response)


@pytest.mark.parametrize("name", ["window_differs_by_condition", "one_key_block"])
def test_files_for_the_analyses_to_judge_are_read_whole(name):
    table, study = pd.read_csv(LABS / f"{name}.csv"), read_trials(LABS / f"{name}.csv")
    assert to_table(study).value_counts(list(table)).to_dict() == table.value_counts().to_dict()


def test_a_condition_that_numbers_the_soas():
    path = LABS / "condition_is_trial_code.csv"
    table = pd.read_csv(path)
    for source in (path, table.assign(Condition=table.soa_ms.abs())):
        with pytest.raises(InputError, match=r"each condition .* has one SOA.*condition="):
            read_trials(source, task="order")
    study = read_trials(path, task="order", columns={"condition": ""})
    assert_read(study, table.soa_ms, table.response)


BY_POSITION = {
    "columns": {"soa": "#1", "response": "#3"},
    "responses": SAME,
    "name_pattern": "{participant}",
}


def test_no_header():
    with pytest.raises(InputError, match=r"by position.*soa=#1"):
        read_trials(LABS / "no_header", phase="pre", name_pattern="{participant}")
    table = pd.read_csv(LABS / "no_header" / "p1.txt", header=None)
    assert len(table) == 72
    assert_read(read_trials(LABS / "no_header", **BY_POSITION), table[0], table[2].map(SAME))


@pytest.mark.parametrize("top", ["", "Run 1\n\n", "lag{0}rt{0}key\n"])
@pytest.mark.parametrize(("separator", "mark"), [(";", ","), ("\t", ","), (" ", "."), (",", ".")])
def test_columns_by_position_lose_no_row(tmp_path, top, separator, mark):
    table = pd.read_csv(LABS / "no_header" / "p1.txt", header=None).astype({0: float})
    text = table.to_csv(header=False, index=False, sep=separator, decimal=mark)
    (tmp_path / "p1.txt").write_text(top.format(separator) + text)
    (tmp_path / "README.txt").write_text("Collected in spring.\nAsk Ann, or Bo.\n")
    assert_read(read_trials(tmp_path, **BY_POSITION), table[0], table[2].map(SAME))


def test_a_plain_matrix(tmp_path):
    matrix = loadmat(LABS / "plain_matrix" / "p1_before.mat")["results"]
    options = {"name_pattern": "{participant}_{phase}", "phases": {"before": "pre"}}
    with pytest.raises(InputError, match="by position"):
        read_trials(LABS / "plain_matrix", **options)
    options |= {"columns": {"soa": "#1", "response": "#2"}, "responses": ORDER}
    expected = matrix[:, 0], [ORDER[code] for code in matrix[:, 1]]
    assert_read(read_trials(LABS / "plain_matrix", **options), *expected)
    savemat(tmp_path / "p1_before.mat", {"practice": matrix[:9], "results": matrix, "rate": 60})
    with pytest.raises(InputError, match=r"'practice', 'results'.*--sheets"):
        read_trials(tmp_path, **options)
    assert_read(read_trials(tmp_path, sheets="results", **options), *expected)


def test_a_column_of_counts_for_each_answer():
    path = LABS / "counts_per_answer.csv"
    with pytest.raises(InputError, match=r"column of counts.*auditory_first=NAME"):
        read_trials(path)
    columns = {"auditory_first": "n_sound", "simultaneous": "n_same", "visual_first": "n_flash"}
    data, table = read_trials(path, columns=columns)["p1"], pd.read_csv(path)
    assert (data.trials, data.tasks, data.ordered) == (180, ("ternary",), False)
    np.testing.assert_array_equal(data.blocks[0].counts, table[list(columns.values())])
    with pytest.raises(InputError, match="for every answer"):
        read_trials(path, columns={"simultaneous": "n_same"})
    with pytest.raises(InputError, match=r"row 4, .*n_same.* not a whole number"):
        read_trials(table.replace({"n_same": {18: None}}), columns=columns)


def test_the_melt_call_for_soas_as_columns_works():
    path = LABS / "soas_as_columns.csv"
    with pytest.raises(InputError, match="one column for each SOA") as refusal:
        read_trials(path)
    call = re.search(r"pandas\.read_csv.*?value_name='n'\)", str(refusal.value))[0]
    table = eval(call, {"pandas": pd, "FILE": path})
    table["soa_ms"] = table.soa_ms.str.replace("lag_neg_", "-").str.removeprefix("lag_pos_")
    columns = {"participant": "id", "simultaneous": "n", "asynchronous": "rest"}
    (block,) = read_trials(table.assign(rest=12 - table.n), columns=columns)["p1"].blocks
    assert block.counts[:, 1].tolist() == [0, 1, 0, 7, 11, 10, 5, 1, 1]


def test_correct_and_incorrect():
    table = pd.read_csv(LABS / "correct_incorrect.csv")
    options = {
        "columns": {"response": "hit", "leading": "first"},
        "responses": {1: "correct", 0: "incorrect"},
        "leading": {"tone": "auditory_first"},
    }
    study, flash = read_trials(LABS / "correct_incorrect.csv", **options), table["first"] == "flash"
    soa = table.soa_ms.where(flash, -table.soa_ms)
    assert (study["p1"].trials, study["p1"].tasks) == (96, ("order",))
    assert_read(study, soa, (flash == table.hit).astype(int).map(ORDER))
    with pytest.raises(InputError, match="only in the order task"):
        read_trials(table, task="ternary", **options)
    with pytest.raises(InputError, match="'0' has no correct order"):
        read_trials(
            table.assign(soa_ms=soa.replace(75, 0)), **options | {"columns": {"response": "hit"}}
        )


@pytest.mark.parametrize(
    "rows",
    [
        {"keep": {"kind": ["flash-lead", "flash-lag"]}},
        {"drop": {"leading": ["touch-lead", "touch-lag"]}},
    ],
)
def test_other_trial_types(rows):
    path = LABS / "other_trial_types.csv"
    sides = {"flash-lead": "visual_first", "flash-lag": "auditory_first"}
    options = {"columns": {"soa": "gap", "leading": "kind"}, "leading": sides}
    with pytest.raises(InputError, match="--drop kind=touch-lead"):
        read_trials(path, **options)
    study, table = read_trials(path, **options, **rows), pd.read_csv(path).query("kind < 't'")
    assert_read(study, table.gap.where(table.kind == "flash-lead", -table.gap), table.response)
    assert len(study.set_aside) == 54
    with pytest.raises(InputError, match="names 'flash-lga', but no 'kind' has it"):
        read_trials(path, keep={"kind": ["flash-lead", "flash-lga"]}, **options)


def test_a_code_for_a_missing_soa():
    with pytest.raises(InputError, match=r"--drop soa_ms=88888"):
        read_trials(LABS / "sentinel_soa.csv", task="order")
    study = read_trials(LABS / "sentinel_soa.csv", task="order", drop={"soa_ms": 88888})
    assert (study["p1"].trials, len(study.set_aside)) == (87, 3)
    table = pd.read_csv(LABS / "sentinel_soa.csv")
    for form in ("{:.4E}", "{:g} ms"):
        typed = table.assign(soa_ms=table.soa_ms.map(form.format))
        assert read_trials(typed, task="order", drop={"soa": 88888})["p1"].trials == 87


def test_the_task_in_the_files_name():
    options = {
        "name_pattern": "{participant}_{task}",
        "responses": SAME | {f"order:{code}": answer for code, answer in ORDER.items()},
    }
    with pytest.raises(InputError, match="--values task:Same=TASK"):
        read_trials(LABS / "task_in_name", **options)
    study = read_trials(LABS / "task_in_name", values={"task": {"Same": "sj"}}, **options)
    order, same = (pd.read_csv(LABS / "task_in_name" / f"p1_{x}.csv") for x in ("Order", "Same"))
    answers = [*order.response.map(ORDER), *same.response.map(SAME)]
    assert_read(study, [*order.soa_ms, *same.soa_ms], answers)
    assert to_table(study).task.value_counts().to_dict() == {"order": 90, "simultaneity": 90}


def test_an_aborted_run():
    study = read_trials(LABS / "aborted_run")
    assert {label: data.trials for label, data in study.items()} == {"p1": 72}
    assert any("p2.csv is empty" in note for note in study.notes)


def test_a_long_name_can_be_pasted_back():
    with pytest.raises(InputError) as refusal:
        read_trials(LABS / "long_header.csv")
    name = re.search("'(Delay.*?)'", str(refusal.value))[1]
    assert read_trials(LABS / "long_header.csv", columns={"soa": name})["p1"].trials == 72


def test_a_phase_column_that_means_something_else():
    with pytest.raises(InputError, match="--columns phase= "):
        read_trials(LABS / "phase_is_trial_stage.tsv", phase="pre")
    assert read_trials(LABS / "phase_is_trial_stage.tsv", columns={"phase": ""})["p1"].trials == 72


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "other_trial_types.csv --columns soa=#4,leading=kind --keep kind=flash-lead,flash-lag "
            "--leading flash-lead=visual_first,flash-lag=auditory_first",
            "54 trials",
        ),
        (
            "task_in_name --name-pattern {participant}_{task} --values task:Same=sj --responses "
            "order:1=visual_first,order:0=auditory_first,1=simultaneous,0=asynchronous",
            "180 trials",
        ),
        ("frames_small.csv --task order --frame-rate 60 --drop soa=4,soa=-4", "-50 to 50"),
    ],
)
def test_the_options_on_the_command_line(line, expected):
    name, *arguments = line.split()
    result = CliRunner().invoke(check, [str(LABS / name), *arguments], catch_exceptions=False)
    assert expected in result.output
