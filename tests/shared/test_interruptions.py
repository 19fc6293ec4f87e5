"""A user's script, with no `__main__` guard, that is killed or interrupted."""

import os
import random
import signal
import subprocess
import sys
import time

import psutil
import pytest

from _multisensory.job import job_seed

SCRIPT = """
import functools, os, pathlib, signal, sys, time, zipfile
import click
from _multisensory.command import Commands
from _multisensory.folder import ResultFolder
from _multisensory.job import Job, job_seed
from _multisensory.jobs import run_jobs
from _multisensory.options import runner_options

def work(seed, seconds):
    os.getppid = lambda parent=os.getppid(): parent  # As on Windows, where it never changes.
    pathlib.Path(f"started-{os.getpid()}").touch()
    time.sleep(seconds)
    return seed if seconds else -seed  # The sign shows which run did the job.

def save(result, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("result", str(result))

def load(path):
    return int(zipfile.Path(path, "result").read_text())

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell ignores it.
main = Commands()

@main.command()
@click.argument("seconds", type=float)
@runner_options
def go(seconds, workers, scheduler, seed):
    names = map(str, range(40))
    jobs = [Job((n,), functools.partial(work, job_seed(seed, n), seconds), {}) for n in names]
    with ResultFolder("out", command="go", save=save, load=load) as folder:
        outcomes = run_jobs(jobs, workers=workers, folder=folder)
    print(sum(o.result > 0 for o in outcomes), "jax" in sys.modules)
    print(*(abs(o.result) for o in outcomes))

main()
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    started = []

    def start(seconds, workers):
        process = subprocess.Popen(
            [sys.executable, "script.py", "go", str(seconds), "--workers", str(workers)],
            cwd=tmp_path,
            env=os.environ | {"MULTISENSORY_JAX_CACHE": "off", "JAX_PLATFORMS": "cpu"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_killed_runs_resume_to_the_results_of_an_unbroken_one(start, tmp_path):
    rng = random.Random(0)
    for workers, saved in [(2, 0), (1, 3), (3, 10)]:
        process = start(0.1, workers)
        wait_for((tmp_path / "out").exists)
        wait_for(lambda saved=saved: len(list(tmp_path.glob("out/results/[0-9]*"))) >= saved)
        time.sleep(rng.uniform(0, 0.1))
        process.kill()
        process.wait()
    reused, imported_jax, *results = start(0, 2).communicate(timeout=60)[0].split()
    assert int(reused) >= 10
    assert imported_jax == "False"
    assert results == [str(job_seed(0, str(n))) for n in range(40)]
    assert not list(tmp_path.rglob(".partial*"))


@pytest.mark.parametrize("how", ["kill", "interrupt"])
def test_busy_workers_end_with_their_parent(start, tmp_path, how):
    process = start(600, 2)
    wait_for(lambda: len(list(tmp_path.glob("started-*"))) == 2)
    children = [child.pid for child in psutil.Process(process.pid).children()]
    if how == "kill":
        process.kill()
    else:
        os.killpg(process.pid, signal.SIGINT)
    message = process.communicate(timeout=60)[1]
    wait_for(lambda: all(map(ended, children)))
    assert "Traceback" not in message
    if how == "interrupt":
        assert process.returncode == 130
        assert "run the same command again" in message
