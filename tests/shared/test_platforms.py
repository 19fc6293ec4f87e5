"""Windows, macOS and network file systems, each through a stand-in for how they differ."""

import errno
import io
import os
import queue
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import click
import pandas as pd
import pytest
from click.testing import CliRunner

import jaxrecal as jr
from _multisensory import drawing, local
from _multisensory.command import Commands, print_table
from _multisensory.errors import InputError
from _multisensory.files import write_table
from _multisensory.folder import ResultFolder
from _multisensory.job import Job
from _multisensory.jobs import run_jobs
from _multisensory.plotting import panels

KILLED_WITHOUT_LOCKS = """
import errno, fcntl, os, sys
from _multisensory.folder import ResultFolder

def flock(*_):
    raise OSError(errno.ENOLCK, "No locks available")

fcntl.flock = flock
with ResultFolder(sys.argv[1], command="go"):
    os._exit(0)
"""


def test_output_in_a_code_page_keeps_labels_apart(monkeypatch):
    def show():
        print_table(pd.DataFrame({"participant": ["Łukasz", "Zoë"]}), title="Ł")
        click.echo("Best: Łukasz")

    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    Commands(commands=[click.Command("show", callback=show)])(["show"], standalone_mode=False)
    printed = sys.stdout.buffer.getvalue().decode("cp1252")
    assert printed.count(r"\u0141ukasz") == 2
    assert "Zoë" in printed


@pytest.mark.parametrize("label", ["Łukasz", "Luke"])
def test_excel_and_we_read_the_same_labels(label, tmp_path):
    answers = ["auditory_first", "simultaneous", "visual_first"]
    table = pd.DataFrame({"participant": label, "soa_ms": [-300, 0, 300], "response": answers})
    table = table.assign(phase="pre", adapter_soa_ms=0)
    write_table(table, tmp_path / "t.csv")
    written = (tmp_path / "t.csv").read_bytes()
    as_in_excel = written.decode("utf-8-sig" if written[:3] == b"\xef\xbb\xbf" else "cp1252")
    assert as_in_excel.splitlines()[1].startswith(label)
    assert written.isascii() == label.isascii()
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "t.csv"), table)
    assert list(jr.read_trials(tmp_path / "t.csv")) == [label]


def titled(title):
    figure, axes = panels(size=(1, 1))
    axes[0, 0].set_title(title)
    axes[0, 0].set_axis_off()
    return figure


def test_letters_come_from_a_spare_font_or_are_boxes_without_a_warning(tmp_path, monkeypatch):
    # Of Matplotlib's own fonts, STIX has this letter and DejaVu has not. None has the Hindi one.
    title = "Łukasz \N{CIRCLED LATIN CAPITAL LETTER A} \N{DEVANAGARI LETTER KA}"
    monkeypatch.setattr(drawing, "_SPARE_FONTS", ("Not installed", "STIXGeneral"))
    drawing.draw_all({"a": partial(titled, title)}, tmp_path)
    assert b"STIXGeneral" in (tmp_path / "a.pdf").read_bytes()
    with pytest.warns(UserWarning):
        titled(title).savefig(tmp_path / "plain.png")


def test_a_run_never_waits_where_windows_would_miss_ctrl_c(monkeypatch):
    waits = []

    class Watched(queue.SimpleQueue):
        def get(self, block=True, timeout=None):
            waits.append(timeout)
            return super().get(block, timeout)

    monkeypatch.setattr(local, "queue", SimpleNamespace(SimpleQueue=Watched, Empty=queue.Empty))
    assert run_jobs([Job(("1",), int, {})], progress=False)[0].result == 0
    assert waits
    assert all(wait is not None and wait < 1 for wait in waits)


def test_a_table_that_is_open_in_excel_is_kept_and_named(tmp_path, monkeypatch):
    def held_open(source, target):
        raise PermissionError(errno.EACCES, "Access is denied", str(source))

    (tmp_path / "evidence.csv").write_text("old")
    monkeypatch.setattr(Path, "replace", held_open)
    write = partial(write_table, pd.DataFrame({"a": [1]}), tmp_path / "evidence.csv")
    result = CliRunner().invoke(Commands(commands=[click.Command("go", callback=write)]), ["go"])
    assert result.exit_code == 1
    assert "evidence.csv: Access is denied. If it is open in Excel" in result.stderr
    assert "close it" in result.stderr
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_still_takes_one_run_at_a_time(number, tmp_path, monkeypatch):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    subprocess.run([sys.executable, "-c", KILLED_WITHOUT_LOCKS, tmp_path], check=True)
    assert (tmp_path / ".run.busy").exists()
    monkeypatch.setattr("fcntl.flock", flock)
    with ResultFolder(tmp_path, command="go"), pytest.raises(InputError, match="Another run"):
        ResultFolder(tmp_path, command="go").__enter__()
    assert not (tmp_path / ".run.busy").exists()
