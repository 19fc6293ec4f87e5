"""How the benchmarks measure: the best of several calls, and whole commands with their memory."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


def best_seconds(call, *, budget=1.5, least=3):
    """The shortest of repeated calls, after one that warms up."""
    call()
    times, end = [], time.perf_counter() + budget
    while len(times) < least or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


class Usage(NamedTuple):
    seconds: float
    gigabytes: float


def run_command(package, *arguments, cache="off", cores=None):
    """Run `jaxrecal` or `jaxfusion`. Memory is the peak of all its processes' resident sets."""
    line = [sys.executable, "-c", f"from {package}._cli import main; main()", *map(str, arguments)]
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        line,
        env=os.environ | {"MULTISENSORY_JAX_CACHE": str(cache)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    if cores:
        process.cpu_affinity(process.cpu_affinity()[:cores])
    while True:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        with suppress(psutil.TimeoutExpired):
            status = process.wait(0.2)
            break
    if status not in (0, 3):
        raise RuntimeError(f"{package} {' '.join(line[3:])} ended with status {status}")
    return Usage(time.perf_counter() - start, peak / 1e9)
