"""How the benchmarks measure: the best of several calls, and whole commands with their memory."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


def seconds(call):
    """The time of one call."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_of_each(*calls, budget=1.5, least=3):
    """Each call's shortest time after a warm-up. They take turns, so drift hits them alike."""
    for call in calls:
        call()
    rounds, end = [], time.perf_counter() + budget
    while len(rounds) < least or time.perf_counter() < end:
        rounds.append([seconds(call) for call in calls])
    return [min(times) for times in zip(*rounds, strict=True)]


def best_seconds(call, **how):
    """The same for one call."""
    return best_of_each(call, **how)[0]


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
