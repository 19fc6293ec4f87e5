"""Spread compiled calls that are each too small for XLA's own threads over the CPU's cores."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from itertools import islice
from typing import TypeVar

import jax
from loky import cpu_count

from _multisensory.device import devices

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 16


@cache
def _threads() -> int:
    """Workers of the job runner are held to one thread through XLA's own variable."""
    return 1 if devices() else min(int(os.environ.get("PJRT_NPROC", cpu_count())), _MOST_THREADS)


def thread_map(
    f: Callable[[Item], Result], items: Iterable[Item], *, compiled: bool = False
) -> Iterator[Result]:
    """`map`, in order, with few results held ahead.

    The first call runs alone, to compile once, unless `f` is already `compiled`.
    """
    precise, items = jax.enable_x64.value, iter(items)

    def call(item: Item) -> Result:
        with jax.enable_x64(precise):  # A thread does not inherit the caller's scope.
            return f(item)

    if _threads() == 1:
        yield from map(f, items)
        return
    yield from map(f, islice(items, 0 if compiled else 1))
    with ThreadPoolExecutor(_threads()) as pool:
        ahead: deque[Future[Result]] = deque()
        for item in items:
            ahead.append(pool.submit(call, item))
            if len(ahead) > 2 * _threads():
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)
