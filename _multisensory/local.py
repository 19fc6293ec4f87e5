"""Running jobs on this machine: which worker takes which job."""

import queue
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Sequence, Set
from contextlib import suppress
from functools import partial

from loky import cpu_count

from _multisensory.device import CALLS_PER_DEVICE, devices
from _multisensory.job import Job, Outcome
from _multisensory.shares import Deliver, Together, run_share, shares
from _multisensory.workers import DeviceWorker, ProcessWorker, ThreadWorker, Worker

# A run may turn out to have few jobs, or bad input.
_EARLY_WORKERS = 4


class Backlog:
    """Jobs that wait, handed out so that few workers have to compile each group."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self._waiting: dict[str, deque[Job]] = {}
        for job in sorted(jobs, key=lambda job: -job.cost):
            self._waiting.setdefault(job.group, deque()).append(job)
        self._cost = {name: sum(job.cost for job in group) for name, group in self._waiting.items()}
        self._takers: Counter[str] = Counter()
        self._lock = threading.Lock()

    def take(self, current: str | None, compiled: Set[str]) -> Job | None:
        """The next job for a worker that is on group `current` and has `compiled` those.

        That is the costliest job of its own group; or else of an untouched group; or else of
        the group with the most work left for each of its workers. Groups that it has compiled
        come first in both cases.
        """
        with self._lock:
            if not self._waiting:
                return None
            if current is None or current not in self._waiting:
                current = max(
                    self._waiting,
                    key=lambda group: (
                        not self._takers[group],
                        group in compiled,
                        self._cost[group] / (1 + self._takers[group]),
                    ),
                )
                self._takers[current] += 1
            job = self._waiting[current].popleft()
            self._cost[current] -= job.cost
            if not self._waiting[current]:
                del self._waiting[current]
            return job


def start_workers(
    module: str, workers: int | None, scheduler: object, *, on_host: bool = False
) -> None:
    """Start the first processes of a run that will be local, before its jobs are known."""
    if scheduler is None and (on_host or not devices()):
        ProcessWorker.start_early(module, min(workers or cpu_count(), _EARLY_WORKERS))


def run_locally(
    jobs: Sequence[Job],
    workers: int | None,
    together: Together | None,
    on_host: bool,
    here: bool,
) -> Generator[Outcome, None, None]:
    """Outcomes as they arrive. Closing the generator early stops the workers."""
    found = [] if on_host else devices()
    if found and together:
        dealt = zip(found, shares(jobs, len(found)), strict=False)
        feeds = [(DeviceWorker(d), partial(_feed_share, together, share)) for d, share in dealt]
        return _arrivals(feeds, len(jobs))
    if here and not found:
        return run_on([ThreadWorker()], jobs)
    count = min(len(jobs), int(workers or CALLS_PER_DEVICE * len(found) or cpu_count()))
    team: list[Worker] = [
        DeviceWorker(found[i % len(found)]) if found else ProcessWorker.borrow()
        for i in range(count)
    ]
    return run_on(team, jobs)


def run_on(team: Sequence[Worker], jobs: Sequence[Job]) -> Generator[Outcome, None, None]:
    """Outcomes as they arrive from workers that take one job at a time."""
    feed = partial(_feed_singly, Backlog(jobs))
    return _arrivals([(worker, feed) for worker in team], len(jobs))


def _feed_singly(backlog: Backlog, worker: Worker, deliver: Deliver) -> None:
    group = None
    while not worker.stopped and (job := backlog.take(group, worker.groups)):
        group = job.group
        worker.groups.add(group)
        deliver(Outcome(job.name, *worker.run(job.run)))


def _feed_share(together: Together, share: list[Job], worker: Worker, deliver: Deliver) -> None:
    worker.run(partial(run_share, together, share, deliver))


def _arrivals(
    feeds: Sequence[tuple[Worker, Callable[[Worker, Deliver], None]]], total: int
) -> Generator[Outcome, None, None]:
    """Feed each worker from a thread of its own, until `total` outcomes have arrived."""
    arrived: queue.SimpleQueue[Outcome | BaseException] = queue.SimpleQueue()

    def work(worker: Worker, feed: Callable[[Worker, Deliver], None]) -> None:
        try:
            feed(worker, arrived.put)
        except BaseException as error:  # Otherwise the run would wait for this job for ever.
            arrived.put(error)

    def wait() -> Outcome | BaseException:
        while True:
            with suppress(queue.Empty):  # Windows sees Ctrl-C only between waits.
                return arrived.get(timeout=0.2)

    try:
        for pair in feeds:
            # Not a daemon: Python aborts if it exits while a thread is inside XLA.
            threading.Thread(target=work, args=pair).start()
        for _ in range(total):
            if isinstance(outcome := wait(), BaseException):
                raise outcome
            yield outcome
    except BaseException:
        for worker, _feed in feeds:
            worker.stop()
        raise
    for worker, _feed in feeds:
        worker.release()
