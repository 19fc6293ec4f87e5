"""The report, its figures, and what the commands print."""

import errno
import os
import re
import subprocess
import sys
import time
from functools import partial

import click
import matplotlib
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from _multisensory.command import Commands, print_table
from _multisensory.drawing import draw_all
from _multisensory.errors import InputError
from _multisensory.formatting import MISSING, format_columns
from _multisensory.options import comma_list, runner_options
from _multisensory.page import Section, write_report
from _multisensory.plotting import literal, panels

MARKUP = "<b>A&B</b>"


def line(top=1):
    figure, axes = panels()
    axes[0, 0].plot([0, top], label=literal(r"_$\nonsense$"))
    axes[0, 0].legend()
    return figure


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    small = pd.DataFrame({MARKUP: [MARKUP, "=1+1"], "x": [-1.23456, np.nan]})
    sections = [
        Section(MARKUP, MARKUP, "../x", partial(line), small),
        Section("Long", table=pd.DataFrame({"n": range(5001)})),
        Section("Long", table=small.head(0)),
    ]
    return write_report(
        tmp_path_factory.mktemp("report") / "out",
        title=MARKUP,
        finding=[f"{MARKUP} wins."],
        sections=sections,
        settings={MARKUP: [MARKUP], "seed": 0},
    )


def test_the_page_is_self_contained_and_starts_with_the_finding(report):
    page = report.read_text(encoding="utf-8")
    assert page.index("wins.") < page.index("data:image/png") < page.index("jaxlib")
    assert "http:" not in page
    assert "https:" not in page
    assert "<b>" not in page
    assert page.count("<details>") == 1


def test_figures_and_tables_stay_in_their_folder(report):
    assert list(report.parent.parent.iterdir()) == [report.parent]
    figures = report.parent / "figures"
    (png,) = figures.glob("*.png")
    assert png.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    assert pd.read_csv(png.with_suffix(".csv"))["x"][0] == -1.23456
    assert len(pd.read_csv(figures / "long.csv")) == 5001


def test_labels_stay_text_in_a_browser(report, browser_dom):
    dom = browser_dom(report)
    assert "<td>&lt;b&gt;A&amp;B&lt;/b&gt;</td>" in dom
    assert "<td>=1+1</td>" in dom


def test_a_figure_is_drawn_once_for_each_file_and_no_setting_changes(tmp_path):
    before = dict(matplotlib.rcParams.copy().items())
    figure, _ = panels()
    draws = []
    figure.canvas.mpl_connect("draw_event", draws.append)
    write_report(
        tmp_path,
        title="",
        finding=[],
        sections=[Section("A", figure=partial(lambda: figure))],
        settings={},
    )
    assert len(draws) == 2
    assert dict(matplotlib.rcParams.copy().items()) == before


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """Figures from Python, which the caller's own process draws."""
    folder, drawn = tmp_path_factory.mktemp("alone"), []
    pictures = draw_all(
        {str(i): partial(lambda i: drawn.append(i) or line(i), i) for i in range(3)}, folder
    )
    assert drawn == [0, 1, 2]
    return folder, pictures


@pytest.mark.parametrize("helper_fails", [False, True])
def test_figures_are_the_same_whoever_draws_them(helper_fails, alone, tmp_path):
    folder, pictures = alone

    def watched(top, owner):
        if os.getpid() != owner:
            (tmp_path / "helped").touch()
            assert not helper_fails
        for _ in range(3000):
            time.sleep(0 if (tmp_path / "helped").exists() else 0.02)
        return line(top)

    @click.command()
    @runner_options
    def draw(**_):
        drawings = {str(i): partial(watched, i, os.getpid()) for i in range(3)}
        return draw_all(drawings, tmp_path / "shared")

    assert Commands(commands=[draw])(["draw", "--workers=2"], standalone_mode=False) == pictures
    assert (tmp_path / "helped").exists()
    for file in folder.iterdir():
        assert (tmp_path / "shared" / file.name).read_bytes() == file.read_bytes()


def test_numbers_are_rounded_for_reading():
    table = pd.DataFrame(
        {
            "x": [-4321.987, 12.3456, 0.12345, 0.00123, 1e-12, np.nan],
            "soa": [-700.0, -0.0, 100.0, 1e6, np.nan, 5.0],
        }
    )
    x, soa = format_columns(table)
    assert x.cells == ["-4322.0", "12.35", "0.123", "0.00123", "1.00e-12", MISSING]
    assert soa.cells == ["-700", "0", "100", "1000000", MISSING, "5"]


def test_printed_tables_are_whole_and_literal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    print_table(pd.DataFrame({"model": ["[bold]causal-specific"], "x": [-1234.56]}), title="[/t]")
    printed = capsys.readouterr().out
    assert all(text in printed for text in ("[/t]", "[bold]causal-specific", "-1234.6"))


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (InputError("No trials."), "Error: No trials.\n"),
        (OSError(errno.ENOSPC, "No space left on device", "out/a"), "out/a.* The disk is full"),
        (PermissionError(errno.EACCES, "Permission denied", "out"), "out: Permission denied"),
    ],
)
def test_errors_end_with_one_message(error, message):
    def fail():
        raise error

    main = Commands(commands=[click.Command("fail", callback=fail)])
    result = CliRunner().invoke(main, ["fail"], env={"MULTISENSORY_JAX_CACHE": "off"})
    assert result.exit_code == 1
    assert result.stderr.count("\n") == 1
    assert re.search(message, result.stderr)


def test_comma_lists():
    assert comma_list(None, None, "a, b,") == ("a", "b")
    assert comma_list(None, None, None) is None
    with pytest.raises(click.BadParameter):
        comma_list(None, None, " , ")


def test_importing_loads_no_heavy_library():
    modules = ("command", "device", "files", "folder", "jobs", "page", "plotting")
    script = "".join(f"import _multisensory.{name}\n" for name in modules)
    script += "import sys; print({'jax', 'numpy', 'pandas', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
