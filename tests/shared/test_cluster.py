"""A real Dask scheduler and two workers on loopback."""

import os
import signal
import threading
import time
from functools import partial

import numpy as np
import pytest

from _multisensory.errors import InputError
from _multisensory.folder import ResultFolder
from _multisensory.job import Job, Outcome
from _multisensory.jobs import run_jobs
from _multisensory.versions import package_identity

distributed = pytest.importorskip("distributed")

LOOPBACK = {
    "threads_per_worker": 1,
    "host": "127.0.0.1",
    "protocol": "tcp://",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("dask"))
    with distributed.LocalCluster(n_workers=2, local_directory=folder, **LOOPBACK) as cluster:
        yield cluster


def product(seed):
    import jax

    x = np.random.default_rng(seed).normal(size=(150_000, 10)).astype("float32")
    return np.asarray(jax.jit(lambda x: x.T @ x)(x))


def test_a_run_that_loses_a_worker_gives_the_local_results(cluster, tmp_path):
    def kill_dask_worker_once(seed):
        if not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)
        return product(seed)

    local = run_jobs([Job((str(i),), partial(product, i), {}) for i in range(4)], workers=1)
    runs = [product, kill_dask_worker_once, product, product]
    jobs = [Job((str(i),), partial(run, i), {}) for i, run in enumerate(runs)]
    with ResultFolder(
        tmp_path / "out",
        command="test",
        save=lambda result, path: np.savez(path, result),
        load=np.load,
    ) as folder:
        remote = run_jobs(jobs, scheduler=cluster.scheduler_address, folder=folder)
    assert (tmp_path / "killed").exists()
    assert len(list(tmp_path.glob("out/results/*.npz"))) == 4
    for here, there in zip(local, remote, strict=True):
        np.testing.assert_array_equal(here.result, there.result)


def test_faults_stay_local_and_the_users_client_stays_open(cluster):
    runs = [lambda: 1 / 0, partial(os._exit, 3), threading.Lock().locked, lambda: 7]
    jobs = [Job((str(i),), run, {}) for i, run in enumerate(runs)]
    with distributed.Client(cluster, set_as_default=False) as client:
        raised, dead, unsent, fine = run_jobs(jobs, scheduler=client)
        assert client.submit(abs, -1).result() == 1
    assert "ZeroDivisionError" in raised.error
    assert "exit code 3" in dead.error
    assert "cannot be sent" in unsent.error
    assert fine.result == 7


@pytest.mark.parametrize(
    ("key", "message"), [("package version", "multisensory-jax 99"), ("package code", ".* code 99")]
)
def test_workers_of_another_version_are_refused(cluster, key, message, monkeypatch):
    other = package_identity() | {key: "99"}
    monkeypatch.setattr("_multisensory.cluster.package_identity", lambda: other)
    with pytest.raises(ConnectionError, match=f"need {message}"):
        run_jobs([Job(("1",), int, {})], scheduler=cluster.scheduler_address)


def test_host_jobs_leave_a_workers_devices_alone(monkeypatch):
    import jax

    monkeypatch.setattr("_multisensory.cluster.devices", jax.devices)
    jobs = [Job(("1",), os.getpid, {})]
    with distributed.LocalCluster(n_workers=1, processes=False, **LOOPBACK) as here:
        run = partial(run_jobs, jobs, scheduler=here.scheduler_address)
        pids = [run(on_host=on_host)[0].result for on_host in (False, True)]
    assert pids[0] == os.getpid() != pids[1]


@pytest.mark.parametrize("cards", [0, 1])
def test_workers_with_devices_take_shares_of_the_jobs(cards, monkeypatch):
    import jax

    def together(share):
        yield from (Outcome(job.name, len(share)) for job in share if job.name != ("2",))

    monkeypatch.setattr("_multisensory.cluster.devices", lambda: jax.devices()[:cards])
    monkeypatch.setattr("_multisensory.cluster._SHARE", 3)
    jobs = [Job((str(i),), int, {}, group) for i, group in enumerate("aaabb")]
    with distributed.LocalCluster(n_workers=1, processes=False, **LOOPBACK) as here:
        outcomes = run_jobs(jobs, together=together, scheduler=here.scheduler_address)
    found = [outcome.error or outcome.result for outcome in outcomes]
    assert found == ([3, 3, "The job gave no result.", 2, 2] if cards else [0] * 5)


@pytest.mark.parametrize("scheduler", ["", 8786])
def test_what_is_no_address_is_refused(scheduler):
    with pytest.raises(InputError, match="must be an address"):
        run_jobs([Job(("1",), int, {})], scheduler=scheduler)
