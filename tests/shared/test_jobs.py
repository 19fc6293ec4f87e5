"""The runner on this machine's cores."""

import importlib.util
import os
import random
import signal
import sys
import threading
from functools import partial
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import pytest

from _multisensory.errors import InputError
from _multisensory.job import Job, job_seed
from _multisensory.jobs import run_jobs
from _multisensory.local import Backlog

run = partial(run_jobs, progress=False)


def jobs_of(*functions):
    return [Job((str(i),), function, {}) for i, function in enumerate(functions)]


def big_sums(seed):
    """Sums whose last bits depend on how many threads XLA splits them over."""
    x = np.random.default_rng(seed).normal(size=(150_000, 10)).astype("float32")
    return np.asarray(jax.jit(lambda x: x.T @ x)(x))


def test_results_are_bit_identical_for_any_workers_and_order():
    jobs = jobs_of(*(partial(big_sums, seed) for seed in range(3)))
    two, one = run(jobs, workers=2), run(jobs[::-1], workers=1)[::-1]
    assert [outcome.name for outcome in two] == [job.name for job in jobs]
    for seed, (a, b) in enumerate(zip(one, two, strict=True)):
        np.testing.assert_array_equal(a.result, b.result)
        np.testing.assert_allclose(a.result, big_sums(seed), rtol=1e-3, atol=0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_worker_has_one_compute_thread_and_is_not_pinned():
    def look():
        big_sums(0)
        names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
        return sum("XLAEigen" in name for name in names), os.sched_getaffinity(0)

    assert run(jobs_of(look))[0].result == (1, os.sched_getaffinity(0))


def test_a_second_run_finds_its_worker_warm():
    first, second = (run(jobs_of(os.getpid))[0].result for _ in range(2))
    assert first == second != os.getpid()


class Gain(eqx.Module):
    weight: np.ndarray

    def __call__(self, x):
        return self.weight * x


def test_a_users_function_and_module_compile_once_per_worker():
    def rule(x):
        os.environ["TRACES"] = os.environ.get("TRACES", "") + "x"
        return x + 1

    def job(gain, rule):
        value = jax.jit(rule)(gain(np.float32(2)))
        return float(value), os.environ["TRACES"]

    jobs = jobs_of(*(partial(job, Gain(np.float32(w)), rule) for w in range(3)))
    assert [outcome.result for outcome in run(jobs, workers=1)] == [(1, "x"), (3, "x"), (5, "x")]


def test_a_users_modules_keep_their_weights_and_one_class_inside_a_librarys():
    def job(chain):
        return jax.tree.leaves(chain), len({type(layer) for layer in chain})

    chain = eqx.nn.Sequential([Gain(np.float32(2)), Gain(np.float32(3))])
    assert run(jobs_of(partial(job, chain)))[0].result == ([2, 3], 1)


def test_workers_run_a_users_module_as_it_is_in_memory(tmp_path, monkeypatch):
    def load(source):
        (tmp_path / "edited_rule.py").write_text(source)
        spec = importlib.util.spec_from_file_location("edited_rule", tmp_path / "edited_rule.py")
        monkeypatch.setitem(sys.modules, "edited_rule", importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules["edited_rule"])
        return sys.modules["edited_rule"].rule

    for rate in (1, 22):
        rule = load(f"RATE = {rate}\ndef rule():\n    return RATE\n")
        assert run(jobs_of(rule))[0].result == rate


def test_faults_cost_only_their_own_job(tmp_path):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def die_once():
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            die()
        return "second try"

    def refuse():
        raise InputError("No trials.")

    lock = threading.Lock()
    jobs = jobs_of(
        lambda: 1 / 0, die, die_once, sys.exit, threading.Lock, lock.locked, refuse, lambda: 7
    )
    raised, dead, retried, exited, no_result, no_job, refused, fine = run(jobs, workers=2)
    assert raised.error == "ZeroDivisionError: division by zero"
    assert "died twice" in dead.error
    assert dead.result is None
    assert (retried.result, retried.error) == ("second try", None)
    assert "SystemExit" in exited.error
    assert "pickle" in no_result.error
    assert "cannot be sent" in no_job.error
    assert refused.error == "No trials."
    assert (fine.result, fine.error) == (7, None)


@pytest.mark.parametrize("workers", [0, -1, 1.5, "2", 10**6])
def test_bad_worker_counts_are_refused(workers):
    with pytest.raises(InputError, match="workers must be"):
        run(jobs_of(int), workers=workers)


def test_a_repeated_name_is_refused_and_no_jobs_are_fine():
    with pytest.raises(InputError, match="2 times"):
        run(jobs_of(int) * 2)
    assert run([]) == []


def test_progress_names_the_device(capsys):
    run_jobs(jobs_of(int), description="Fitting [bold]")
    assert "Fitting [bold] on CPU: 1 of 1 done" in capsys.readouterr().err


def test_seeds_follow_identity():
    identities = [(0, "1", "23"), (0, "12", "3"), (1, "1", "23"), (0, "23", "1"), (0,)]
    seeds = [job_seed(*identity) for identity in identities]
    assert len(set(seeds)) == len(seeds)
    assert all(0 <= seed < 2**31 for seed in seeds)
    assert job_seed(np.int64(0), "1", "23") == seeds[0]


def test_workers_keep_to_a_group_and_steal_last():
    costs = {"cheap": 1, "dear": 9, "middling": 4}
    backlog = Backlog([Job((g, i), int, {}, g, cost) for g, cost in costs.items() for i in "ab"])
    assert backlog.take(None, set()).group == "dear"
    taken = [None]
    while job := backlog.take(taken[-1], set(taken)):
        taken.append(job.group)
    assert taken[1:] == ["middling", "middling", "cheap", "cheap", "dear"]


@pytest.mark.parametrize("seed", range(5))
def test_every_job_is_handed_out_once(seed):
    rng = random.Random(seed)
    jobs = [Job((str(i),), int, {}, rng.choice("abcd"), rng.random()) for i in range(50)]
    backlog, groups, names = Backlog(jobs), [None] * 3, []
    while job := backlog.take(groups[worker := rng.randrange(3)], set()):
        groups[worker] = job.group
        names.append(job.name)
    assert sorted(names) == sorted(job.name for job in jobs)
