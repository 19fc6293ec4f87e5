"""Running jobs on a Dask cluster, which needs the package but none of the caller's files."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import cloudpickle

from _multisensory.device import devices
from _multisensory.errors import InputError
from _multisensory.job import Job, Outcome
from _multisensory.shares import Together, run_share, shares
from _multisensory.versions import package_identity
from _multisensory.workers import DeviceWorker, ProcessWorker, Reply, try_pack

if TYPE_CHECKING:
    from distributed import Client, Future

_IN_FLIGHT = 2000
"""Jobs that the scheduler holds at a time, which bounds its memory."""
_SHARE = 100
"""About the most jobs in one task, whose results are saved only when it ends."""
_calls = itertools.count()


@contextmanager
def connect(scheduler: str | Client) -> Iterator[Client]:
    """The caller's client, which stays open, or a client of our own for an address."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("A scheduler needs Dask: pip install 'multisensory-jax[dask]'.") from error
    if isinstance(scheduler, Client):
        yield scheduler
        return
    if not isinstance(scheduler, str) or not scheduler:
        raise InputError(f"scheduler must be an address or a Dask client, not {scheduler!r}.")
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}: {error}. Give the address that "
            "`dask scheduler` prints, such as tcp://HOST:8786."
        ) from error
    with client:
        yield client


def run_on_cluster(
    jobs: Sequence[Job], scheduler: str | Client, together: Together | None, on_host: bool
) -> Generator[Outcome, None, None]:
    """Outcomes as they arrive. Where workers have devices, a task is a share of the jobs."""
    with connect(scheduler) as client:
        cards = _cards(client) if together and not on_host else 0
        if not (together and cards):
            yield from _run_tasks(client, jobs, on_host)
            return
        dealt = shares(jobs, max(cards, -(-len(jobs) // _SHARE)))
        by_name = {share[0].name: share for share in dealt}
        tasks = [Job(name, partial(_outcomes, together, own), {}) for name, own in by_name.items()]
        with closing(_run_tasks(client, tasks, on_host)) as ends:
            for end in ends:
                yield from end.result or (replace(end, name=job.name) for job in by_name[end.name])


def _cards(client: Client) -> int:
    """The cluster's devices, if its workers are all like the first to answer."""
    each = _result(client.submit(_count_devices, pure=False)).result or 0
    return each * len(client.nthreads())


def _count_devices() -> bytes:
    return cloudpickle.dumps(Reply(len(devices())))


def _outcomes(together: Together, share: Sequence[Job]) -> list[Outcome]:
    found: list[Outcome] = []
    run_share(together, share, found.append)
    return found


def _run_tasks(
    client: Client, jobs: Sequence[Job], on_host: bool
) -> Generator[Outcome, None, None]:
    """Dask itself redoes the jobs of a worker that is lost."""
    from distributed import as_completed

    waiting = iter(sorted(jobs, key=lambda job: (-job.cost, job.group)))
    release = _release()
    running: dict[Future, Job] = {}
    arrivals = as_completed(loop=client.loop)
    try:
        while True:
            while len(running) < _IN_FLIGHT and (job := next(waiting, None)):
                payload, reason = try_pack(job.run)
                if reason:
                    yield Outcome(job.name, error=reason)
                    continue
                task = partial(_run_task, payload, job.group, on_host, release)
                future = client.submit(task, pure=False)
                running[future] = job
                arrivals.add(future)
            if not running:
                return
            reply = _result(future := next(arrivals))
            yield Outcome(running.pop(future).name, *reply)
            future.release()
    finally:
        for future in running:
            future.release()


def _result(future: Future) -> Reply:
    from distributed import KilledWorker

    try:
        return pickle.loads(future.result())
    except KilledWorker:
        return Reply(error="Every Dask worker that took this job died.")
    except Exception as error:
        raise ConnectionError(
            f"The Dask cluster cannot run the jobs ({' '.join(str(error).split())}). "
            "Its scheduler must be up, and its workers need multisensory-jax "
            f"{_release()}. Then run the same command again."
        ) from error


def _release() -> str:
    return "{package version} with code {package code}".format_map(package_identity())


def _run_task(payload: bytes, group: str, on_host: bool, release: str) -> bytes:
    """Run a job as a local run would, so that its result is the same to the last bit."""
    if release != _release():
        raise RuntimeError(f"a worker has version {_release()}")
    if not on_host and (found := devices()):
        on_device = DeviceWorker(found[next(_calls) % len(found)])
        return cloudpickle.dumps(on_device.run(lambda: pickle.loads(payload)()))
    worker = ProcessWorker.borrow(group)
    try:
        worker.groups.add(group)
        return cloudpickle.dumps(worker.run_packed(payload))
    finally:
        worker.release()
