"""Progress on standard error: a bar on a terminal, and a few plain lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_LOG_SECONDS = 30


@contextmanager
def progress_display(
    label: str, *, total: int, done: int, shown: bool
) -> Iterator[Callable[[], None]]:
    """A function to call after each job."""
    if not shown:
        yield lambda: None
        return
    console = Console(stderr=True, force_jupyter=False)
    live = console.is_terminal
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bar = Progress(*columns, TimeElapsedColumn(), console=console, refresh_per_second=2)
    task = bar.add_task(label, total=total, completed=done)
    logged = -float("inf")

    def advance(by: int = 1) -> None:
        nonlocal done, logged
        done += by
        bar.advance(task, by)
        if not live and (done == total or time.monotonic() - logged > _LOG_SECONDS):
            print(f"{label}: {done} of {total} done", file=sys.stderr, flush=True)
            logged = time.monotonic()

    advance(0)
    with bar if live else nullcontext():
        yield advance
