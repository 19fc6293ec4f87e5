"""The GPU's way of fitting, in which participants and seeds share calls, on two host devices."""

import json
import os
import subprocess
import sys

import numpy as np

SCRIPT = """
import json
import jax
import jaxrecal as jr
from _multisensory import lanes
from jaxrecal._likelihood import batches

model = jr.model("correction-independent")
design = jr.Design([-200, 0, 200], range(-400, 401, 100), repeats=10)
study = jr.read_trials(jr.simulate(model, jr.draw_parameters(model, 6, design), design))
batch = jr.draw_parameters(model, 150, design)

def results(**options):
    fits = jr.compare(study, model, progress=False, **options).evidence
    simulated = jr.log_likelihood(model, batch, study["1"], engine="monte-carlo", runs=50)
    return [fits["log_evidence"].tolist(), simulated.tolist()]

found = {"plain": results()}
merged, company = lanes._merged, {}

def watched(kernel, static, calls):
    device = getattr(jax.default_device.value, "id", "")
    company[device] = max(company.get(device, 0), len({id(call[0]) for call in calls}))
    return merged(kernel, static, calls)

batches.accelerated, lanes._merged = lambda: True, watched
found["together"] = results(workers=6)
found["company"] = dict(company)
found["alone"] = results(workers=1)
print(json.dumps(found))
"""


def test_participants_share_calls_on_each_device_and_get_their_own_results():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"},
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["company"]["0"] > 1 and found["company"]["1"] > 1
    assert found["together"] == found["alone"]
    # Other rounding sends the sampler another way, so evidences differ by their errors of 0.015.
    np.testing.assert_allclose(found["together"][0], found["plain"][0], atol=0.1)
    np.testing.assert_allclose(found["together"][1], found["plain"][1], atol=0.01)
