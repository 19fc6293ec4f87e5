"""Calls from several threads that share a device."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from _multisensory import lanes
from _multisensory.lanes import LANES, Call, in_lanes
from _multisensory.workers import DeviceWorker


def power_sum(power, x, weights):
    return {"sum": jnp.sum(weights * x**power), "first": x[0]}


def call(seed, power=2, size=5):
    return Call(power_sum, (power,), tuple(np.random.default_rng(seed).random((2, size), "f")))


def test_unlike_calls_each_get_their_own_result():
    calls = [call(seed, 1 + seed % 2, 3 + seed % 3) for seed in range(2 * LANES + 3)]
    for one, found in zip(calls, in_lanes(calls), strict=True):
        x, weights = one.arrays
        expected = {"sum": weights @ x ** one.static[0], "first": x[0]}
        assert found == pytest.approx(expected, rel=1e-6)


def test_calls_that_wait_go_together_and_company_changes_nothing(monkeypatch):
    alone = [next(in_lanes([call(seed)])) for seed in range(LANES + 1)]
    merged, made, busy, queued = lanes._merged, [], threading.Event(), threading.Event()

    def held(*arguments):
        busy.set()
        assert queued.wait(60)
        made.append(arguments)
        return merged(*arguments)

    monkeypatch.setattr(lanes, "_merged", held)
    with ThreadPoolExecutor(LANES + 1) as pool:
        futures = [pool.submit(next, in_lanes([call(0)]))]
        assert busy.wait(60)
        futures += [pool.submit(next, in_lanes([call(seed)])) for seed in range(1, LANES + 1)]
        while sum(map(len, list(lanes._waiting.values()))) < LANES:
            queued.wait(0.01)
        queued.set()
    assert [future.result() for future in futures] == alone
    assert len(made) == 2


def test_a_stopped_job_withdraws_its_waiting_calls(monkeypatch):
    merged, made, busy, stopped = lanes._merged, [], threading.Event(), threading.Event()

    def held(*arguments):
        busy.set()
        assert stopped.wait(60)
        made.append(arguments)
        return merged(*arguments)

    monkeypatch.setattr(lanes, "_merged", held)
    worker = DeviceWorker(None)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(next, in_lanes([call(0)]))
        assert busy.wait(60)
        second = pool.submit(worker.run, lambda: next(in_lanes([call(1)])))
        while not any(list(lanes._waiting.values())):
            time.sleep(0.01)
        time.sleep(0.05)
        worker.stop()
        try:
            assert isinstance(second.exception(10), KeyboardInterrupt)
        finally:
            stopped.set()
    while lanes._waiting:
        time.sleep(0.01)
    assert first.result()["first"] == call(0).arrays[0][0]
    assert len(made) == 1


def test_the_callers_precision_holds():
    tiny = Call(power_sum, (1,), (np.array([1, 1e-12]), np.ones(2)))
    with jax.enable_x64(True):
        assert next(in_lanes([tiny]))["sum"] == 1 + 1e-12


def test_an_error_reaches_its_caller_and_later_calls_are_served():
    with pytest.raises(TypeError, match="incompatible shapes"):
        next(in_lanes([Call(power_sum, (2,), (np.ones(2, "f"), np.ones(3, "f")))]))
    assert next(in_lanes([call(0)]))["first"] == call(0).arrays[0][0]
