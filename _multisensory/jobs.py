"""Run independent jobs on this machine or a cluster, saving each result as it arrives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, cast

from _multisensory.device import device_name
from _multisensory.errors import InputError
from _multisensory.job import Job, Outcome

if TYPE_CHECKING:
    from distributed import Client

    from _multisensory.folder import ResultFolder
    from _multisensory.shares import Deliver, Together

MAX_WORKERS = 1024


def run_jobs(
    jobs: Iterable[Job],
    *,
    workers: int | None = None,
    together: Together | None = None,
    on_host: bool = False,
    here: bool = False,
    scheduler: str | Client | None = None,
    folder: ResultFolder | None = None,
    arrived: Deliver | None = None,
    last: bool = False,
    progress: bool = True,
    description: str = "",
) -> list[Outcome]:
    """The outcome of each job, in the order given. A job that fails does not stop the others.

    Args:
        jobs: The work, under distinct names.
        workers: Jobs at a time. By default one for each usable core, or a few for each GPU.
        together: Runs a share of the jobs, and yields each outcome as it is ready. It is used
            where there are devices, here or on the cluster, and `workers` then has no effect.
            If it raises, the jobs that it has not answered fail.
        on_host: Use one-thread CPU processes even where there are devices.
        here: On a CPU, run one job at a time in this process, where it can use every core.
        scheduler: A Dask client or its scheduler's address, to use in place of this machine.
        folder: An open folder. Its results are reused, and new ones are saved in it.
        arrived: Is called with each new outcome.
        last: No other run follows. Workers then end with this one, and results wait in the
            folder until they have, so that the two are never in memory together.
        progress: Whether to show progress on standard error.
        description: What the progress display calls the work.
    """
    from _multisensory.cluster import run_on_cluster
    from _multisensory.local import run_locally
    from _multisensory.progress import progress_display
    from _multisensory.workers import ProcessWorker

    jobs = list(jobs)
    _check(jobs, workers)
    outcomes: dict[tuple[str, ...], Outcome | None] = {}

    def kept(outcome: Outcome) -> Outcome | None:
        return None if folder and last else outcome

    if folder:
        folder.claim(jobs)
        outcomes = {outcome.name: kept(outcome) for outcome in folder.finished(jobs)}
    if missing := [job for job in jobs if job.name not in outcomes]:
        if scheduler is None:
            arrivals = run_locally(missing, workers, together, on_host, here)
            place = "CPU" if on_host else device_name()
        else:
            arrivals = run_on_cluster(missing, scheduler, together, on_host)
            place = "a Dask cluster"
        label = f"{description or 'Running'} on {place}"
        display = progress_display(label, total=len(jobs), done=len(outcomes), shown=progress)
        with display as advance, closing(arrivals):
            for outcome in arrivals:
                if folder:
                    folder.store(outcome)
                if arrived:
                    arrived(outcome)
                outcomes[outcome.name] = kept(outcome)
                advance()
    if last:
        ProcessWorker.retire_idle()
    return [outcomes[job.name] or cast("ResultFolder", folder).outcome(job.name) for job in jobs]


def _check(jobs: list[Job], workers: int | None) -> None:
    if workers is not None and workers not in range(1, MAX_WORKERS + 1):
        raise InputError(
            f"workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}. "
            "Leave it out to use every core."
        )
    for name, count in Counter(job.name for job in jobs).items():
        if count > 1:
            raise InputError(f"{' / '.join(name)} is asked for {count} times. Name it once.")
