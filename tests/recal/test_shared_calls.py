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
from _inference import calls

model = jr.model("correction-independent").paper()
design = jr.Design([-200, 0, 200], range(-400, 401, 100), repeats=10)
study = jr.read_trials(jr.simulate(model, jr.draw_parameters(model, 6, design), design))
batch = jr.draw_parameters(model, 150, design)
stacked, company = calls._stacked, {}

def watched(kernel, static, lanes):
    device = getattr(jax.default_device.value, "id", "")
    company[device] = max(company.get(device, 0), len({id(lane[0]) for lane in lanes}))
    return stacked(kernel, static, lanes)

def evidences(people):
    return jr.compare(people, model, progress=False).evidence["log_evidence"].tolist()

def simulated():
    return jr.log_likelihood(model, batch, study["1"], engine="monte-carlo", runs=50).tolist()

calls._stacked = watched
found = {"together": evidences(study), "company": dict(company), "alone": evidences(study["4"])}
found["plain"] = [jr.fit(model, data, predictions=False).log_evidence for data in study.values()]
found["simulated"] = [simulated()]
calls.accelerated = lambda: True
found["simulated"].append(simulated())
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
    assert found["together"][3:4] == found["alone"]
    # Other seeds send the sampler another way, so evidences differ by their errors of 0.015.
    np.testing.assert_allclose(found["together"], found["plain"], atol=0.1)
    np.testing.assert_allclose(*found["simulated"], atol=0.01)
