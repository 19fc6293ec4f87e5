"""Our own code is part of every fingerprint, and a report names what made its results."""

import os
import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from _multisensory import folder as folder_module
from _multisensory import versions, workers
from _multisensory.errors import InputError
from _multisensory.folder import ResultFolder, read_folder
from _multisensory.job import Job
from _multisensory.jobs import run_jobs
from _multisensory.page import write_report

FORMAT_1 = """{
 "multisensory_jax_format": 1, "command": "compare", "subfolder": "results",
 "settings": {"seed": 0},
 "jobs": [{"name": ["1"], "fingerprint": {"package version": "0.0.7"}}]
}"""


def load(path):
    with np.load(path) as archive:
        return archive["arr_0"].item()


def opened(path):
    return ResultFolder(path, command="compare", save=lambda x, to: np.savez(to, x), load=load)


def run(path, labels):
    jobs = [Job((label,), partial(int, label), {}) for label in labels]
    with opened(path) as folder:
        run_jobs(jobs, workers=1, folder=folder, progress=False)


def reported(path):
    with opened(path):
        page = write_report(path, title="", finding=[], sections=[], settings={})
    shown = page.read_text(encoding="utf-8").partition("<h3>Versions")[2]
    words = re.findall(r">([^<>\n]+)</d[dt]>", shown)
    return dict(zip(words[::2], words[1::2], strict=True))


@pytest.mark.parametrize("package", versions.PACKAGES)
def test_an_edit_of_any_package_changes_the_hash(package, tmp_path):
    (tmp_path / package / "deep").mkdir(parents=True)
    hashes = set()
    for rate in "12":
        (tmp_path / package / "deep" / "rule.py").write_text(f"RATE = {rate}")
        hashes.add(versions.source_hash(tmp_path))
    assert len(hashes) == 2


def test_place_line_ends_and_stray_files_do_not(tmp_path):
    root = Path(versions.__file__).parents[1]
    for package in versions.PACKAGES:
        for file in (root / package).rglob("*.py"):
            copy = tmp_path / file.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_text(file.read_text(encoding="utf-8"), encoding="utf-8", newline="\r\n")
    (tmp_path / "jaxrecal" / ".#rule.py").touch()
    (tmp_path / "other_library.py").touch()
    assert versions.source_hash(tmp_path) == versions.source_hash()


def test_an_edit_while_python_runs_is_neither_the_old_code_nor_the_new(tmp_path, monkeypatch):
    run(tmp_path, "1")
    old = versions.package_identity()["package code"]
    monkeypatch.setattr(versions, "source_hash", lambda: "edited")
    assert versions.package_identity()["package code"] not in (old, "edited")
    with pytest.raises(InputError, match="differs in: package code"):
        run(tmp_path, "1")


def test_an_edit_ends_the_workers_that_hold_the_old_code(monkeypatch):
    before = run_jobs([Job(("1",), os.getpid, {})], progress=False)[0].result
    monkeypatch.setattr(workers, "source_hash", lambda: "edited")
    assert run_jobs([Job(("1",), os.getpid, {})], progress=False)[0].result != before


def test_a_report_shows_the_versions_that_made_the_results(tmp_path, monkeypatch):
    today = versions.current_versions()
    with monkeypatch.context() as patch:
        patch.setattr(folder_module, "current_versions", lambda: today | {"jax": "0.0.1"})
        run(tmp_path, "1")
    assert reported(tmp_path) == today | {"jax": "0.0.1"}
    run(tmp_path, "1")
    assert reported(tmp_path)["jax"] == "0.0.1"
    run(tmp_path, "12")
    assert reported(tmp_path)["jax"] == f"0.0.1, {today['jax']}"


def test_a_folder_of_format_1_opens_under_its_own_version(tmp_path):
    (tmp_path / "results").mkdir()
    np.savez(tmp_path / "results" / "1.npz", 5)
    (tmp_path / "run.json").write_text(FORMAT_1)
    for _ in range(2):
        saved = read_folder(tmp_path, load)
        assert (saved.settings, saved.outcomes[0].result) == ({"seed": 0}, 5)
        shown = reported(tmp_path)
        assert (shown["multisensory-jax"], shown["jax"]) == ("0.0.7", "not recorded")
        with pytest.raises(InputError, match=r"package version \(was 0.0.7"):
            run(tmp_path, "1")
        (tmp_path / "run.json").write_text("")  # The report has left a copy.


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "run.json").write_text('{"multisensory_jax_format": 99}')
    with pytest.raises(InputError, match="Upgrade"):
        read_folder(tmp_path, load)
