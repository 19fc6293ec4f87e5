"""Several devices, and piece sizes."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from _multisensory import device

ON_DEVICES = """
import json, os, threading
import jax, jax.numpy as jnp
from _multisensory.device import device_name, devices
from _multisensory.job import Job, Outcome
from _multisensory.jobs import run_jobs

everyone = threading.Barrier(8, timeout=60)

def where():
    x = jax.jit(lambda x: x @ x)(jnp.ones(3))
    return x.device.id, float(x), os.getpid(), jax.config.jax_default_matmul_precision

def work():
    everyone.wait()
    return where()

def together(share):
    for job in share:
        if job.name != ("forgotten",):
            yield Outcome(job.name, [job.run(), "".join(one.group for one in share)])

def shared(groups):
    return [Job((str(i),), where, {}, group) for i, group in enumerate(groups)]

runs = {
    "threads": run_jobs(
        [Job((str(i),), work, {}) for i in range(8)] + [Job(("bad",), lambda: 1 / 0, {}, cost=0)]
    ),
    "groups": run_jobs(shared("abacab"), together=together, workers=1),
    "one group": run_jobs(shared("aaa"), together=together),
    "faults": run_jobs(
        [*shared("ab"), Job(("bad",), lambda: 1 / 0, {}, "a"), Job(("forgotten",), int, {}, "b")],
        together=together,
    ),
    "host": run_jobs(
        [Job(("1",), lambda: (os.getpid(), len(devices())), {})], together=together, on_host=True
    ),
}
seen = {name: [o.error or o.result for o in outcomes] for name, outcomes in runs.items()}
print(json.dumps(seen | {"name": device_name(), "pid": os.getpid()}))
"""

INTERRUPTED = """
import os, signal, threading
import jax.numpy as jnp
from _multisensory.job import Job
from _multisensory.jobs import run_jobs

signal.signal(signal.SIGINT, signal.default_int_handler)
together = threading.Barrier(2, action=lambda: os.kill(os.getpid(), signal.SIGINT))

def endless():
    together.wait()
    while True:
        jnp.sin(jnp.ones(100_000)).block_until_ready()

try:
    run_jobs([Job((name,), endless, {}) for name in "ab"], progress=False)
except KeyboardInterrupt:
    print("stopped")
"""


def python(script, **variables):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", **variables}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def on_devices():
    done = python(ON_DEVICES, XLA_FLAGS="--xla_force_host_platform_device_count=2")
    return json.loads(done.stdout)


def test_several_devices_share_the_jobs_in_one_process(on_devices):
    (*results, error), pid = on_devices["threads"], on_devices["pid"]
    assert on_devices["name"] == "2 x CPU"
    assert sorted(results) == [[0, 3, pid, "highest"]] * 4 + [[1, 3, pid, "highest"]] * 4
    assert "ZeroDivisionError" in error


def test_each_device_runs_whole_groups_together(on_devices):
    first, second = ([i, 3, on_devices["pid"], "highest"] for i in range(2))
    a, b = [first, "aaa"], [second, "bbc"]
    assert on_devices["groups"] == [a, b, a, b, a, b]
    assert on_devices["one group"] == [[first, "aa"], [second, "a"], [first, "aa"]]


def test_a_share_that_breaks_off_keeps_what_it_gave(on_devices):
    a, b, raised, forgotten = on_devices["faults"]
    assert (a[1], b[1]) == ("aa", "bb")
    assert "ZeroDivisionError" in raised
    assert "no result" in forgotten


def test_host_jobs_keep_off_the_devices(on_devices):
    ((pid, devices),) = on_devices["host"]
    assert pid != on_devices["pid"]
    assert devices == 0


def test_ctrl_c_stops_jobs_on_devices():
    done = python(INTERRUPTED, JAX_NUM_CPU_DEVICES="2")
    assert (done.stdout, done.stderr) == ("stopped\n", "")


def test_piece_sizes(monkeypatch):
    monkeypatch.setattr(device, "devices", list)
    assert device.piece_size(10, cpu_bytes=105) == 10
    assert device.piece_size(1000, cpu_bytes=105) == 1
    card = SimpleNamespace(
        platform="gpu", device_kind="Card", memory_stats=lambda: {"bytes_limit": 16_000}
    )
    monkeypatch.setattr(device, "devices", lambda: [card])
    assert device.piece_size(10, cpu_bytes=105) == 100
    assert device.device_name() == "Card"
