"""Jobs that share their calls to a device: how they are dealt out, and how a share is run."""

from collections.abc import Callable, Iterator, Sequence

from _multisensory.job import Job, Outcome
from _multisensory.workers import attempt

Together = Callable[[Sequence[Job]], Iterator[Outcome]]
Deliver = Callable[[Outcome], None]


def shares(jobs: Sequence[Job], count: int) -> list[list[Job]]:
    """Up to `count` shares of like cost. A group is split only where there would be fewer."""

    def cost(some: list[Job]) -> float:
        return sum(job.cost for job in some)

    names = dict.fromkeys(job.group for job in jobs)
    groups = [[job for job in jobs if job.group == name] for name in names]
    while len(groups) < min(count, len(jobs)):
        groups.sort(key=len)
        groups[-1:] = groups[-1][::2], groups[-1][1::2]
    found: list[list[Job]] = [[] for _ in range(min(count, len(groups)))]
    for group in sorted(groups, key=cost, reverse=True):
        min(found, key=cost).extend(group)
    return found


def run_share(together: Together, share: Sequence[Job], deliver: Deliver) -> None:
    """Deliver an outcome for every job, even if `together` raises or forgets one."""
    left = {job.name for job in share}

    def run() -> None:
        for outcome in together(share):
            left.remove(outcome.name)
            deliver(outcome)

    error = attempt(run).error
    for name in left:
        deliver(Outcome(name, error=error or "The job gave no result."))
