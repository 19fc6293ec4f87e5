"""JAX's cache of compiled code, kept in the user's cache folder.

Compiled code fixes how sums are split over threads, which JAX's cache key leaves out. So each
number of threads has a folder of its own, and so do the one-thread workers.
"""

import functools
import hashlib
import importlib
import os
import platform
import sys
import time
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

VARIABLE = "MULTISENSORY_JAX_CACHE"
FAULT = "Error (reading|writing) persistent compilation cache entry"
"""JAX's warning where the cache is read-only, or another process is still writing an entry."""

_FOLDER = "jax_compilation_cache_dir"
_DEFAULT_AND_OURS = {
    "jax_persistent_cache_min_compile_time_secs": (1.0, 0.0),
    # XLA keeps these files itself, outside JAX's handling of read and write errors.
    "jax_persistent_cache_enable_xla_caches": ("xla_gpu_per_fusion_autotune_cache_dir", "none"),
}
_KEEP_SECONDS = 30 * 24 * 3600


def use_compilation_cache() -> ExitStack:
    """Turn the cache on. As a `with` block, put JAX's settings back at the end.

    The variable MULTISENSORY_JAX_CACHE names another folder, or is `off`. Whatever the user has
    set through JAX is left as it is, and so is a cache that is on already.
    """
    undo = ExitStack()
    home = _home()
    if not home or _setting(_FOLDER) is not None:
        return undo
    if folder := _prepared(home / f"{_threads()}-threads"):
        for name, (default, ours) in ({_FOLDER: (None, folder)} | _DEFAULT_AND_OURS).items():
            if _setting(name) in (None, default):
                undo.callback(_update, name, default)
                if not _update(name, ours):
                    os.environ[name.upper()] = str(ours)
                    undo.callback(os.environ.pop, name.upper(), None)
        warnings.filterwarnings("ignore", message=FAULT)
        undo.callback(_drop_filter, warnings.filters[0])
    return undo


def worker_cache_variables() -> dict[str, str]:
    """The environment that gives one-thread workers their cache, inside the user's or ours."""
    home, chosen = _home(), _setting(_FOLDER)
    if home and (chosen is None or Path(chosen).parent == home):
        ours = {name.upper(): str(value) for name, (_, value) in _DEFAULT_AND_OURS.items()}
        settings = {name: os.environ.get(name, value) for name, value in ours.items()}
        return settings | {_FOLDER.upper(): _prepared(home / "one-thread")}
    if chosen and _enabled() and "://" not in str(chosen):
        return {_FOLDER.upper(): _prepared(Path(chosen, "one-thread"))}
    return {_FOLDER.upper(): ""}


def _setting(name: str) -> Any:
    """A setting of JAX's, from its variable or else from JAX, which is not imported for this."""
    return os.environ.get(name.upper(), getattr(_config(), name, None))


def _config() -> Any:
    return getattr(sys.modules.get("jax"), "config", None)


def _enabled() -> bool:
    return getattr(_config(), "jax_enable_compilation_cache", True)


def _update(name: str, value: Any) -> bool:
    """Change a setting of JAX's, if JAX is imported."""
    if config := _config():
        from jax.experimental.compilation_cache import compilation_cache

        config.update(name, value)
        compilation_cache.reset_cache()  # JAX keeps to the first folder that it has used.
    return bool(config)


def _drop_filter(entry: Any) -> None:
    with suppress(ValueError):
        warnings.filters.remove(entry)  # type: ignore[attr-defined]


def _home() -> Path | None:
    import platformdirs

    chosen = os.environ.get(VARIABLE)
    if chosen == "off" or not _enabled():
        return None
    root = Path(chosen or platformdirs.user_cache_dir("multisensory-jax"))
    return root.absolute() / f"compiled-{_processor()}"


def _prepared(folder: Path) -> str:
    """The folder, ready for JAX, or "" if it cannot be read."""
    with suppress(OSError):
        folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        folder.mkdir(exist_ok=True)
        if os.access(folder, os.W_OK):
            _tend(folder)
    return str(folder) if os.access(folder, os.R_OK | os.X_OK) else ""


@functools.cache
def _tend(folder: Path) -> None:
    """Drop old entries, and damaged ones among those written since the last look.

    JAX does not write entries atomically, and never replaces one.
    """
    mark, oldest = folder / "checked", time.time() - _KEEP_SECONDS
    with suppress(OSError):
        checked = mark.stat().st_mtime if mark.exists() else 0
        times = {entry: entry.stat().st_mtime for entry in folder.glob("*-cache")}
        for entry, written in times.items():
            if written < oldest or (written >= checked and not _whole(entry)):
                entry.unlink()
        mark.touch()
        os.utime(mark, (0, max(times.values(), default=0)))


def _whole(entry: Path) -> bool:
    for codec in ("zlib", "compression.zstd", "zstandard"):  # Those that JAX chooses from.
        with suppress(Exception):
            return bool(importlib.import_module(codec).decompress(entry.read_bytes()))
    return False


def _threads() -> str:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return os.environ.get("PJRT_NPROC") or os.environ.get("NPROC") or str(cores)


@functools.cache
def _processor() -> str:
    """A name for this kind of processor, since a cluster's machines share one home folder."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else [f"flags {platform.node()}"]
    traits = {line for line in lines if line.startswith(("model name", "flags", "Features"))}
    return hashlib.sha256(repr([platform.machine(), *sorted(traits)]).encode()).hexdigest()[:12]
