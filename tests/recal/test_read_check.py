"""The `check` command, the reading options, and the figure of raw proportions."""

import inspect
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from _multisensory.errors import InputError
from jaxrecal._cli.check import check
from jaxrecal._data.options import ReadOptions
from jaxrecal._data.proportions import BINS, proportions
from jaxrecal._data.read import read_trials
from jaxrecal._report.raw import raw_proportions

AWKWARD = Path(__file__).parents[1] / "data" / "awkward"
CLEAN = pd.read_csv(AWKWARD / "clean.csv")


def run(*arguments):
    return CliRunner().invoke(check, list(map(str, arguments)))


def test_python_and_the_command_line_have_the_same_options():
    names = {option.name for option in fields(ReadOptions)} | {"options"}
    assert set(inspect.signature(read_trials).parameters) - {"source"} == names
    assert {parameter.name for parameter in check.params} - {"files", "plot"} == names


def test_check_lists_the_rows_set_aside_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run(
        AWKWARD / "experiment_log.csv",
        *("--columns", "phase=block", "--columns", "response=key_resp.keys", "--unit", "s"),
        *("--responses", "left=auditory_first, down=simultaneous, right=visual_first"),
        *("--exposure-trials", "001=40,002=60"),
    )
    assert result.exit_code == 0, result.output
    for text in ("2 sessions and 288 trials", "Set aside 8 rows", "rows 3-6", "rows 13, 49, 210"):
        assert text in result.output
    assert "default" not in result.output
    assert f"400 ms |{'V' * 40}| n=32" in result.output
    assert not list(tmp_path.iterdir())


def test_check_saves_a_plot(tmp_path):
    assert run(AWKWARD / "clean.csv", "--plot", tmp_path / "raw.png").exit_code == 0
    assert (tmp_path / "raw.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "arguments",
    [("--columns", "soa"), ("--responses", "1=ignore,1=simultaneous"), ("--plot", "raw.csv")],
)
def test_malformed_options_are_usage_errors(arguments):
    result = run(AWKWARD / "clean.csv", *arguments)
    assert result.exit_code == 2
    assert arguments[0] in result.output


def test_values_are_checked_by_the_reader():
    error = run(AWKWARD / "clean.csv", "--adapter-soa", "soon").exception
    assert isinstance(error, InputError)
    assert "'soon' is not a number" in str(error)


def test_the_figure_shows_the_proportions_under_literal_labels():
    table = pd.concat([CLEAN.assign(participant=label) for label in (r"$\bad$", "_b")])
    figure = raw_proportions(table)
    figure.draw_without_rendering()
    pre = CLEAN[CLEAN.phase == "pre"]
    expected = pd.crosstab(pre.soa_ms, pre.response, normalize="index")
    assert len(figure.axes) == 2
    for line, response in zip(figure.axes[0].lines[1:4], expected, strict=True):
        np.testing.assert_allclose(line.get_xydata(), expected[response].reset_index())


def test_continuous_soas_are_binned():
    table = CLEAN.assign(soa_ms=CLEAN.soa_ms + np.linspace(0, 1, len(CLEAN)))
    same = proportions(table, by=["task"]).query("response == 'simultaneous'")
    assert len(same) == BINS
    assert same.trials.sum() == len(CLEAN)
    assert same.proportion @ same.trials == pytest.approx((CLEAN.response == "simultaneous").sum())
