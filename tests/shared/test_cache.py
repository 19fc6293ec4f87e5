"""The compilation cache: who gets it, whose settings win, and how it heals."""

import json
import os
import subprocess
import sys
import time
import warnings
import zlib
from pathlib import Path

import jax
import numpy as np
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache

import jaxfusion as jf
from _multisensory import cache
from _multisensory.cache import use_compilation_cache, worker_cache_variables

FOLDER, SECONDS = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"

COMMAND = """
import json, sys
import numpy as np
from _multisensory.cache import use_compilation_cache
from _multisensory.job import Job
from _multisensory.jobs import run_jobs

def work():
    import jax
    events, held = [], []
    jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
    for _ in range(2):
        value = float(jax.jit(lambda x: x * 2)(np.float32(1.5)))
        held.append("/jax/compilation_cache/cache_hits" in events)
    return value, held

with use_compilation_cache():
    seen = [run_jobs([Job(("1",), work, {})], progress=False)[0].result, "jax" in sys.modules]
    seen.append(work())
print(json.dumps([*seen, sys.modules["jax"].config.jax_compilation_cache_dir]))
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A process whose user has set nothing but the place of our cache."""
    before = {name: jax.config.values[name] for name in (FOLDER, SECONDS)}
    for name, default in [(FOLDER, None), (SECONDS, 1.0)]:
        monkeypatch.delenv(name.upper())
        jax.config.update(name, default)
    monkeypatch.setenv(cache.VARIABLE, str(tmp_path / "ours"))
    reset_cache()
    warnings.resetwarnings()
    warnings.simplefilter("error")
    yield tmp_path / "ours"
    for name, value in before.items():
        jax.config.update(name, value)
    reset_cache()


def compile_something():
    """Whether the cache held it."""
    events = []

    def listen(event, **_):
        events.append(event)

    jax.monitoring.register_event_listener(listen)
    assert jax.jit(lambda x: x * 2)(np.float32(1.5)) == 3
    jax.monitoring.unregister_event_listener(listen)
    return "/jax/compilation_cache/cache_hits" in events


def entries(folder):
    return list(folder.rglob("*-cache"))


def test_a_caller_has_the_cache_inside_the_block_alone(home):
    before = dict(jax.config.values), dict(os.environ), list(warnings.filters)
    assert not compile_something()
    with use_compilation_cache():
        with use_compilation_cache():
            assert not compile_something()
        assert compile_something()
    assert not compile_something()
    assert (dict(jax.config.values), dict(os.environ), list(warnings.filters)) == before


def test_training_from_python_uses_it(home):
    jax.clear_caches()
    jf.train("ideal", jf.ClassicalTask(steps=3, channels=5))
    assert entries(home)
    assert jax.config.jax_compilation_cache_dir is None


def test_a_users_own_folder_wins(home, tmp_path, monkeypatch):
    jax.config.update(FOLDER, str(tmp_path / "configured"))
    for name in ("configured", "variable"):
        before = dict(jax.config.values)
        with use_compilation_cache():
            assert dict(jax.config.values) == before
            assert worker_cache_variables() == {FOLDER.upper(): str(tmp_path / name / "one-thread")}
        jax.config.update(FOLDER, None)
        monkeypatch.setenv(FOLDER.upper(), str(tmp_path / "variable"))
    assert not home.exists()


def test_a_users_own_threshold_stays(home):
    jax.config.update(SECONDS, 99.0)
    with use_compilation_cache():
        compile_something()
    assert not entries(home)
    assert jax.config.values[SECONDS] == 99


@pytest.mark.parametrize("why", ["off", "off in JAX", "a file in the way"])
def test_a_cache_that_is_off_or_cannot_be_made_is_not_used(home, why, monkeypatch):
    if why == "off":
        monkeypatch.setenv(cache.VARIABLE, "off")
    elif why == "a file in the way":
        home.touch()
    jax.config.update("jax_enable_compilation_cache", why != "off in JAX")
    try:
        with use_compilation_cache():
            assert jax.config.jax_compilation_cache_dir is None
            assert not worker_cache_variables()[FOLDER.upper()]
    finally:
        jax.config.update("jax_enable_compilation_cache", True)


def test_callers_with_other_numbers_of_threads_share_nothing(home, monkeypatch):
    for threads, held in [("2", False), ("16", False), ("2", True)]:
        monkeypatch.setenv("PJRT_NPROC", threads)
        with use_compilation_cache():
            assert compile_something() == held


def test_a_read_only_cache_is_only_read(home, monkeypatch):
    def refuse(*_):
        raise PermissionError("Read-only file system")

    with use_compilation_cache():
        compile_something()
    (entry,) = entries(home)
    monkeypatch.setattr(Path, "write_bytes", refuse)
    with use_compilation_cache():
        assert compile_something()
        assert jax.jit(lambda x: x * 3)(np.float32(1)) == 3
    assert entries(home) == [entry]


def test_old_entries_are_dropped(home):
    folder = Path(worker_cache_variables()[FOLDER.upper()])
    for days in (29, 31):
        (folder / f"{days}-cache").write_bytes(zlib.compress(b"code"))
        os.utime(folder / f"{days}-cache", (0, time.time() - days * 24 * 3600))
    cache._tend.cache_clear()  # As in the next process.
    worker_cache_variables()
    assert entries(home) == [folder / "29-cache"]


def test_a_damaged_cache_entry_is_replaced_in_silence(home):
    def run():
        cache._tend.cache_clear()  # As in the next process.
        with use_compilation_cache():
            return compile_something()

    assert [run(), run()] == [False, True]
    (entry,) = entries(home)
    entry.write_bytes(entry.read_bytes()[:100])
    assert [run(), run()] == [False, True]


def test_a_command_shares_entries_with_python_callers_and_workers_only_with_workers(home):
    with use_compilation_cache():
        compile_something()
    done = subprocess.run([sys.executable, "-c", COMMAND], capture_output=True, timeout=120)
    assert done.stderr == b""
    assert json.loads(done.stdout) == [[3, [False, True]], False, [3, [True, True]], None]
    assert len(entries(Path(worker_cache_variables()[FOLDER.upper()]))) == 1


def test_importing_and_pure_functions_change_no_setting(home):
    script = """
import os, jax
before = dict(jax.config.values), {k: v for k, v in os.environ.items() if "JAX" in k}
import jaxfusion as jf, jaxrecal as jr
jf.sweep, jf.train, jr.compare, jr.fit
jf.ClassicalTask(steps=2).sample(jax.random.key(0), 1)
assert (dict(jax.config.values), {k: v for k, v in os.environ.items() if "JAX" in k}) == before
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not home.exists()
