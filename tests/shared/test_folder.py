"""Resuming, and refusing to mix or overwrite results."""

import errno
import os
import shutil
import weakref
from functools import partial
from pathlib import Path

import pytest

from _multisensory import folder as folder_module
from _multisensory.errors import InputError
from _multisensory.files import load_arrays, save_arrays
from _multisensory.folder import ResultFolder, read_folder
from _multisensory.job import Job
from _multisensory.jobs import run_jobs


def save(result, path):
    save_arrays(path, kind="number", version=1, header={"value": result}, arrays={})


def load(path):
    return load_arrays(path, kind="number", version=1)[0]["value"]


def negated(label):
    """Other work under the same fingerprint, which shows which jobs were run."""
    return -int(label)


def open_folder(path, *, command="compare", save=save, load=load):
    return ResultFolder(
        path, command=command, subfolder="fits", save=save, load=load, outputs=["evidence.csv"]
    )


def run(path, labels="12", *, seed="0", work=int, **options):
    jobs = [Job((label, "m"), partial(work, label), {"seed": seed}) for label in labels]
    with open_folder(path, **options) as folder:
        folder.record({"seed": seed})
        return run_jobs(jobs, workers=1, folder=folder, progress=False)


def contents(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_a_larger_run_does_only_what_is_missing(tmp_path):
    (tmp_path / "trials.csv").write_text("the user's data")
    run(tmp_path)
    assert [outcome.result for outcome in run(tmp_path, "321", work=negated)] == [-3, 2, 1]
    saved = read_folder(tmp_path, load)
    assert (saved.command, saved.settings) == ("compare", {"seed": "0"})
    assert [outcome.result for outcome in saved.outcomes] == [-3, 2, 1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": "1"}, r"1 / m that differs in: seed \(was 0, now 1\)"),
        ({"command": "describe"}, "results of `compare`"),
        ({"labels": "13"}, r"did not ask for \(1: 2 / m\)"),
    ],
)
def test_another_run_is_refused_and_changes_nothing(tmp_path, change, message):
    run(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message + ".*another folder"):
        run(tmp_path, **change)
    assert contents(tmp_path) == before


def test_another_version_is_refused(tmp_path, monkeypatch):
    run(tmp_path)
    monkeypatch.setattr(folder_module, "package_identity", lambda: {"package version": "99"})
    with pytest.raises(InputError, match="package version"):
        run(tmp_path)


@pytest.mark.parametrize(
    "name", ["report.html", "evidence.csv", "figures/mine.png", "fits/1__m.npz", "run.json"]
)
def test_foreign_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("5")
    for _ in range(2):
        with pytest.raises(InputError, match=Path(name).parts[0]):
            run(tmp_path)
    assert (tmp_path / name).read_text() == "5"


def test_a_folder_in_use_is_refused(tmp_path):
    with open_folder(tmp_path), pytest.raises(InputError, match="Another run is using"):
        run(tmp_path)
    assert run(tmp_path)[0].result == 1


def test_failed_and_damaged_results_are_reported_and_redone(tmp_path):
    run(tmp_path, "123", work=lambda label: 6 // (int(label) - 1))
    (tmp_path / "fits" / "2__m.npz").write_text("damaged")
    failed, damaged, fine = read_folder(tmp_path, load).outcomes
    assert "ZeroDivisionError" in failed.error
    assert "cannot be read" in damaged.error
    assert fine.result == 3
    assert [outcome.result for outcome in run(tmp_path, "123", work=negated)] == [-1, -2, 3]
    assert [outcome.result for outcome in read_folder(tmp_path, load).outcomes] == [-1, -2, 3]


def test_a_last_run_holds_no_result_while_its_workers_live(tmp_path):
    run(tmp_path)
    loaded, held = [], []

    def watched_load(path):
        loaded.append(weakref.ref(result := {load(path)}))
        return result

    def watched_save(result, path):
        held.extend(one() for one in loaded)
        save(result, path)

    jobs = [Job((label, "m"), partial(int, label), {"seed": "0"}) for label in "123"]
    with open_folder(tmp_path, save=watched_save, load=watched_load) as folder:
        outcomes = run_jobs(jobs, folder=folder, last=True, progress=False)
    assert held == [None, None]
    assert [outcome.result for outcome in outcomes] == [{1}, {2}, {3}]


def test_a_full_disk_leaves_no_part_of_a_file(tmp_path):
    def fill(result, path):
        path.write_text("9")
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match=r"No space left.*1__m\.npz"):
        run(tmp_path, save=fill)
    assert not list((tmp_path / "fits").iterdir())
    assert "Not finished" in read_folder(tmp_path, load).outcomes[0].error


def test_a_path_that_cannot_be_a_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    for path in (tmp_path / "file", tmp_path / "file" / "out"):
        with pytest.raises(InputError, match="Cannot write to the folder"):
            run(path)
    with pytest.raises(InputError, match=r"has no run\.json"):
        read_folder(tmp_path, load)


@pytest.mark.skipif(os.geteuid() == 0, reason="root can write anywhere")
def test_a_read_only_folder_is_refused(tmp_path):
    (tmp_path / "out").mkdir(mode=0o500)
    with pytest.raises(InputError, match="Permission denied"):
        run(tmp_path / "out")


def test_a_command_without_jobs_is_told_apart_by_its_settings(tmp_path):
    def sweep(vary):
        with ResultFolder(tmp_path, command="sweep") as folder:
            folder.record({"vary": vary, "values": (1, 2)})
            (tmp_path / "report.html").write_text(vary)

    sweep("tau")
    sweep("tau")
    with pytest.raises(InputError, match=r"vary \(was tau, now bias\)"):
        sweep("bias")
    assert (tmp_path / "report.html").read_text() == "tau"
    assert read_folder(tmp_path, load).settings == {"vary": "tau", "values": [1, 2]}


def test_rounds_of_jobs_resume_if_claimed_together(tmp_path):
    for work in (int, negated):
        jobs = [Job((label,), partial(work, label), {}) for label in "12"]
        with open_folder(tmp_path) as folder:
            folder.claim(jobs)
            for job in jobs:
                assert run_jobs([job], folder=folder, progress=False)[0].result > 0
    assert len(read_folder(tmp_path, load).outcomes) == 2


@pytest.mark.parametrize("damage", [b"", b'{"multisensory_jax_format": 2, "comm', b"\xff", None])
def test_a_damaged_record_costs_nothing(tmp_path, damage):
    run(tmp_path)
    (tmp_path / "report.html").write_text("ours")
    before, record = read_folder(tmp_path, load), tmp_path / "run.json"
    whole = record.read_bytes()
    record.unlink() if damage is None else record.write_bytes(damage)
    assert read_folder(tmp_path, load) == before
    assert [outcome.result for outcome in run(tmp_path, work=negated)] == [1, 2]
    assert record.read_bytes() == whole


def test_results_vouch_for_themselves_when_the_records_copy_is_lost_too(tmp_path):
    run(tmp_path)
    whole = (tmp_path / "run.json").read_bytes()
    for record in tmp_path.glob("*.json"):
        record.write_text("damaged")
    for change, message in [({"seed": "1"}, "seed"), ({"command": "describe"}, "of `compare`")]:
        with pytest.raises(InputError, match=message):
            run(tmp_path, **change)
    with pytest.raises(InputError, match=r"damaged.*Run the command"):
        read_folder(tmp_path, load)
    assert [outcome.result for outcome in run(tmp_path, work=negated)] == [1, 2]
    assert (tmp_path / "run.json").read_bytes() == whole


def test_a_wrong_letter_in_the_record_does_not_refuse_a_result(tmp_path):
    run(tmp_path)
    record = tmp_path / "run.json"
    record.write_text(record.read_text().replace('"seed": "0"', '"seed": "8"'))
    assert [outcome.result for outcome in run(tmp_path, work=negated)] == [1, 2]


def test_an_emptied_folder_forgets_its_run(tmp_path):
    run(tmp_path)
    shutil.rmtree(tmp_path / "fits")
    (tmp_path / "run.json").unlink()
    assert run(tmp_path, command="describe", work=negated)[0].result == -1


@pytest.mark.parametrize("source", ["out/fits/1__m.npz", "other/fits/2__m.npz"])
def test_a_result_copied_over_another_is_not_taken_for_it(tmp_path, source):
    run(tmp_path / "out")
    run(tmp_path / "other", seed="1")
    shutil.copy(tmp_path / source, tmp_path / "out/fits/2__m.npz")
    assert "not this job's result" in read_folder(tmp_path / "out", load).outcomes[1].error
    assert [outcome.result for outcome in run(tmp_path / "out", work=negated)] == [1, -2]
