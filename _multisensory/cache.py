"""JAX's cache of compiled code, kept in the user's cache folder for the commands."""

import hashlib
import os
import platform
import re
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

VARIABLE = "MULTISENSORY_JAX_CACHE"
_JAX_VARIABLE = "JAX_COMPILATION_CACHE_DIR"
_KEEP_SECONDS = 30 * 24 * 3600
_FAULT = r"Error (reading|writing) persistent compilation cache entry for '([\w.-]*)"


def use_compilation_cache() -> None:
    """Turn the cache on, for workers and, if JAX is not imported yet, for this process.

    The variable MULTISENSORY_JAX_CACHE names another folder, or is `off`. A cache that the
    user has set up through JAX's own variable is left as it is.
    """
    import platformdirs

    chosen = os.environ.get(VARIABLE)
    if chosen == "off" or _JAX_VARIABLE in os.environ:
        return
    root = Path(chosen or platformdirs.user_cache_dir("multisensory-jax")).absolute()
    folder = root / f"compiled-{_processor()}"
    try:
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    except OSError:
        return
    os.environ[_JAX_VARIABLE] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # XLA keeps these files itself, outside JAX's handling of read and write errors.
    os.environ.setdefault("JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES", "none")
    tend_cache()


def worker_cache_variables() -> dict[str, str]:
    """The environment that gives one-thread workers a cache of their own.

    Compiled code fixes how sums are split over threads, which JAX's cache key leaves out.
    """
    if not os.environ.get(_JAX_VARIABLE):
        return {}
    folder = Path(os.environ[_JAX_VARIABLE], "one-thread")
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return {_JAX_VARIABLE: str(folder) if os.access(folder, os.R_OK | os.X_OK) else ""}


def tend_cache() -> None:
    """Drop old entries now, and damaged ones when JAX meets them.

    JAX does not write entries atomically, and never replaces one: it would warn and compile
    again in every later run.
    """
    if not os.environ.get(_JAX_VARIABLE):
        return
    folder, show = Path(os.environ[_JAX_VARIABLE]), warnings.showwarning

    def drop(pattern: str, *, before: float) -> None:
        with suppress(OSError):
            for entry in folder.glob(pattern):
                if entry.stat().st_mtime < before:
                    entry.unlink()

    def repair_or_show(message: Warning | str, *where: Any, **options: Any) -> None:
        fault = re.match(_FAULT, str(message))
        if not fault:
            show(message, *where, **options)
        elif fault[1] == "reading":
            drop(f"{fault[2]}-*-cache", before=float("inf"))

    if any(part.startswith("compiled-") for part in folder.parts[-2:]):
        drop("*-cache", before=time.time() - _KEEP_SECONDS)
    warnings.filterwarnings("always", message=_FAULT)
    warnings.showwarning = repair_or_show


def _processor() -> str:
    """A name for this kind of processor, since a cluster's machines share one home folder."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else [f"flags {platform.node()}"]
    traits = {line for line in lines if line.startswith(("model name", "flags", "Features"))}
    return hashlib.sha256(repr([platform.machine(), *sorted(traits)]).encode()).hexdigest()[:12]
