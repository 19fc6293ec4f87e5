"""The reference checks and the headline benchmarks on this machine's device, as one table.

It is meant for a GPU, where it should end within 20 minutes, with status 1 if a part failed.
Each part has a time limit, and runs in a process of its own,
since a JAX process holds most of a card's memory.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import jax
import numpy as np

import jaxfusion as jf
import jaxrecal as jr
from _multisensory.device import device_name
from benchmarks.recal_baseline import PARAMS
from benchmarks.recal_study import study_file
from benchmarks.timing import best_seconds

FAILED = "FAILED: "
CHECKS = {
    "inference/test_toy.py": "sampling_finds or fits_share",
    "recal/test_variation.py": "sparse_designs or no_variation",
    "recal/test_population_code.py": "reference_probabilities",
    "recal/test_backend.py": "simulator_matches",
    "recal/test_likelihood.py": "reference_log or authors or reference_shifts or plain_numpy",
    "recal/test_fitting.py": "causal_evidence",
    "inference/test_population.py": "exact_ones",
    "recal/test_populations.py": "cropped_data",
    "recal/test_trial_by_trial.py": "blind_filter",
    "fusion/test_choices.py": "leaky_sum or match_integration",
    "fusion/test_forward.py": "leaps_shorten",
    "fusion/test_observers.py": "plain_rollout",
    "fusion/test_sweep.py": "trained_together",
}


def monte_carlo():
    """Milliseconds per parameter set in a batch."""
    data = jr.read_trials(jr.simulate("causal-specific", PARAMS))["1"]
    batch = PARAMS | {"bias": np.linspace(-40, 0, 1024)}
    simulated = partial(jr.log_likelihood, "causal-specific", batch, data, engine="monte-carlo")
    np.testing.assert_allclose(
        simulated(), jr.log_likelihood("causal-specific", batch, data), atol=1
    )
    return best_seconds(simulated, least=1) / 1.024


def fits():
    """Seconds for the default comparison of the published study, warm."""
    with tempfile.TemporaryDirectory() as folder:
        file, excluded = study_file(Path(folder))
        study = jr.read_trials(file, exclude=excluded or None)

    def compare():
        comparison = jr.compare(study, progress=False)
        assert len(comparison.kept) >= 7, f"{len(comparison.problems)} fits are not ok."
        assert comparison.ranking["summed"].iloc[0] > 10, "No model beats the null."

    return best_seconds(compare, budget=0, least=1)


def thousand():
    """Seconds to simulate and fit 1,000 participants. Their intervals must hold the truth."""
    start = time.perf_counter()
    recovery = jr.recover_parameters(participants=1000, progress=False)
    assert len(recovery.kept) >= 950, f"{len(recovery.problems)} fits are not ok."
    coverage = recovery.accuracy["coverage"].mean()
    assert coverage > 0.83, f"The 90% intervals hold {coverage:.0%} of the true values."
    return time.perf_counter() - start


def networks():
    """Seconds to train 50 networks and test them briefly. Each must be near its ceiling."""
    start = time.perf_counter()
    table = jf.sweep(
        ["rnn"], [*map(str, range(1, 9)), "uniform", "levy"], repeats=5, test_trials=4000
    )
    gap = table.loc[table["train_task"] == table["test_task"], "gap"].mean(skipna=False)
    assert gap < 0.01, f"The networks are {100 * gap:.1f} points short of ideal."
    return time.perf_counter() - start


def name():
    return f"{device_name()}, JAX {jax.__version__}"


def last_line(limit, *arguments, **variables):
    try:
        done = subprocess.run(
            [sys.executable, "-m", *arguments],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=limit,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return f"{FAILED}not finished in {limit} s"
    return (FAILED if done.returncode else "") + (
        done.stdout.strip() or done.stderr.strip()
    ).rpartition("\n")[2]


def main():
    this = "benchmarks.gpu_check"
    tests = (
        "pytest",
        "-q",
        *(f"tests/{file}" for file in CHECKS),
        "-k",
        " or ".join(CHECKS.values()),
    )
    rows = [
        ("device", "", 15, (this, "name"), {}),
        ("reference checks", "pass", 400, tests, {}),
        ("monte-carlo, ms per set, CPU", "", 25, (this, "monte_carlo"), {"JAX_PLATFORMS": "cpu"}),
        ("monte-carlo, ms per set, device", "CPU / 100", 25, (this, "monte_carlo"), {}),
        ("90 fits, warm, s", "10", 200, (this, "fits"), {}),
        ("1,000 participants, s", "60", 200, (this, "thousand"), {}),
        ("50 networks, s", "300", 310, (this, "networks"), {}),
    ]
    print(f"{'check':34} {'target':10} result")
    results = []
    for label, target, limit, arguments, variables in rows:
        results.append(last_line(limit, *arguments, **variables))
        print(f"{label:34} {target:10} {results[-1]}", flush=True)
    sys.exit(any(result.startswith(FAILED) for result in results))


if __name__ == "__main__":
    if len(sys.argv) > 1:
        found = globals()[sys.argv[1]]()
        print(found if isinstance(found, str) else f"{found:.4g}")
    else:
        main()
