import os
import random
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pandas as pd
import psutil
import pytest
from click.testing import CliRunner

import jaxfusion as jf
from jaxfusion._cli import main

COMMAND = [sys.executable, "-c", "from jaxfusion._cli import main; main()"]
SHORT = "--steps 40 --p-emit 0.15 --trials 2000 --test-trials 3000"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_help_imports_nothing_heavy():
    code = "import sys, jaxfusion._cli; print({'jax', 'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_sweep_then_report_then_report_of_an_unfinished_run(tmp_path):
    result = run(f"sweep --out out --observers lf@0,ideal --tasks 4,detection --workers 1 {SHORT}")
    assert result.exit_code == 0, result.output
    out = tmp_path / "out"
    table = (out / "accuracy.csv").read_bytes()
    assert len(pd.read_csv(out / "accuracy.csv")) == 8
    for name in ("accuracy.csv", "report.html", "figures/matrices.pdf", "figures/accuracy.png"):
        (out / name).unlink()
    assert run("report out").exit_code == 0
    assert (out / "accuracy.csv").read_bytes() == table
    assert "data:image/png" in (out / "report.html").read_text(encoding="utf-8")

    for path in (out / "saved").glob("test*"):
        path.unlink()
    result = run("report out")
    assert result.exit_code == 3
    assert "Results that are not ok: 8." in result.output


def test_sample_writes_the_trials_of_the_python_call():
    trials = jf.BurstTask("levy", steps=60).sample(jax.random.key(3), 5)
    for name in ("trials.npz", "trials.csv"):
        assert run(f"sample --out {name} --task levy --steps 60 --trials 5 --seed 3").exit_code == 0
    with np.load("trials.npz") as saved:
        for name, array in trials._asdict().items():
            np.testing.assert_array_equal(saved[name], array)
    rows = pd.read_csv("trials.csv")
    np.testing.assert_array_equal(rows[["channel_0", "channel_1"]], trials.signals.reshape(-1, 2))
    np.testing.assert_array_equal(rows["direction"][::60], trials.direction)
    assert "--overwrite" in run("sample --out trials.csv").output


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sweep --out out --p-emit 0.01", "floor"),
        ("sweep --out out --observers nlf7", "patterns"),
        ("sweep --out out --tasks 1,1", "called '1'"),
        ("sweep --out out --repeats 0", "repeats"),
        ("sample --out out.txt", ".npz or .csv"),
        ("sample --out out.csv --trials 100000000", "at most"),
        ("report out", "run.json"),
    ],
)
def test_bad_input_gives_one_message_and_writes_nothing(line, message, tmp_path):
    result = run(line)
    assert result.exit_code == 1
    assert message in result.output
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_demo_runs_twice(tmp_path):
    assert [run("demo").exit_code for _ in range(2)] == [0, 0]
    table = pd.read_csv(tmp_path / "demo-results/fusion/accuracy.csv")
    at_8 = table.query("train_task == test_task == 8").set_index("observer")["accuracy"]
    assert at_8["lf"] < at_8["nlf2"] < at_8["rnn22"] < at_8["ideal"]


@pytest.mark.slow
def test_quick_reproduction_makes_every_figure(tmp_path):
    assert run("reproduce --quick --out out").exit_code == 0
    for name in ("1g", "2a", "2bc", "2d", "3", "4", "s1", "s2", "s3", "s4"):
        for suffix in ("png", "pdf", "csv"):
            assert (tmp_path / f"out/figures/figure-{name}.{suffix}").stat().st_size > 100


def sweep_line(out, *more):
    return [
        *COMMAND,
        *f"sweep --out {out} --observers nlf2,ideal --tasks 1,4 --repeats 3 {SHORT}".split(),
        *more,
    ]


def wait_for_results(process, folder, count):
    while process.poll() is None and len(list(folder.glob("saved/t*.npz"))) < count:
        time.sleep(0.005)


@pytest.mark.slow
def test_killed_and_resumed_gives_the_table_of_an_unbroken_run(tmp_path):
    subprocess.run(sweep_line("whole", "--workers", "1"), check=True)
    for workers, count in zip("213", sorted(random.Random(0).sample(range(1, 18), 3)), strict=True):
        with subprocess.Popen(
            sweep_line("broken", "--workers", workers), start_new_session=True
        ) as process:
            wait_for_results(process, tmp_path / "broken", count)
            os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode == -signal.SIGKILL
    subprocess.run(sweep_line("broken", "--workers", "2"), check=True)
    tables = [(tmp_path / name / "accuracy.csv").read_bytes() for name in ("whole", "broken")]
    assert tables[0] == tables[1]


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_table(tmp_path):
    from distributed import Client, LocalCluster

    subprocess.run(sweep_line("whole", "--workers", "1"), check=True)
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **settings) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))
        with subprocess.Popen(
            sweep_line("dask", "--scheduler", cluster.scheduler_address)
        ) as process:
            wait_for_results(process, tmp_path / "dask", 2)
            psutil.Process(victim).kill()
    assert process.returncode == 0
    tables = [(tmp_path / name / "accuracy.csv").read_bytes() for name in ("whole", "dask")]
    assert tables[0] == tables[1]
