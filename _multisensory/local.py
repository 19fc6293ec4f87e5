"""Running jobs on this machine: which worker takes which job."""

import queue
import threading
from collections import Counter, deque
from collections.abc import Generator, Sequence, Set

from loky import cpu_count

from _multisensory.device import devices
from _multisensory.job import Job, Outcome
from _multisensory.workers import DeviceWorker, ProcessWorker, Worker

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

    def clear(self) -> None:
        with self._lock:
            self._waiting.clear()


def start_workers(module: str, workers: int | None, scheduler: object) -> None:
    """Start the first processes of a run that will be local, before its jobs are known."""
    if scheduler is None and not devices():
        ProcessWorker.start_early(module, min(workers or cpu_count(), _EARLY_WORKERS))


def run_locally(
    jobs: Sequence[Job], workers: int | None, per_device: int
) -> Generator[Outcome, None, None]:
    """Outcomes as they arrive. Closing the generator early stops the workers."""
    backlog = Backlog(jobs)
    arrived: queue.SimpleQueue[Outcome | BaseException] = queue.SimpleQueue()

    def feed(worker: Worker) -> None:
        group = None
        try:
            while job := backlog.take(group, worker.groups):
                group = job.group
                worker.groups.add(group)
                arrived.put(Outcome(job.name, *worker.run(job.run)))
        except BaseException as error:  # Otherwise the run would wait for this job for ever.
            arrived.put(error)

    found = devices()
    count = min(len(jobs), int(workers or per_device * len(found) or cpu_count()))
    team: list[Worker] = []
    try:
        for i in range(count):
            team.append(DeviceWorker(found[i % len(found)]) if found else ProcessWorker.borrow())
            # Not a daemon: Python aborts if it exits while a thread is inside XLA.
            threading.Thread(target=feed, args=(team[-1],)).start()
        for _ in jobs:
            outcome = arrived.get()
            if isinstance(outcome, BaseException):
                raise outcome
            yield outcome
    except BaseException:
        backlog.clear()
        for worker in team:
            worker.stop()
        raise
    for worker in team:
        worker.release()
