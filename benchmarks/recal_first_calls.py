"""How long does the first call from Python take, with an empty cache and in a second process?

Each is a fresh process that has read its data. The time includes the imports that the call makes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import jaxrecal as jr
from benchmarks import recal_baseline as baseline
from benchmarks.recal_study import study_file
from benchmarks.timing import best_seconds, seconds

ROUNDS = 3


def first_call(what, file, form):
    import jax

    data = jr.read_trials(file, participants=["3"])["3"]

    def call():
        model = jr.model("causal-specific")
        model = model.paper() if form == "paper" else model
        if what == "fit":
            assert jr.fit(model, data).status == "ok"
        else:
            params = dict.fromkeys(model.names, 0.1) | baseline.PARAMS
            jax.block_until_ready(jax.jit(jax.grad(jr.make_log_likelihood(model, data)))(params))

    return seconds(call)


def main(folder):
    file, _ = study_file(folder)
    data = jr.read_trials(file)["3"]
    base = best_seconds(lambda: baseline.log_likelihood(baseline.PARAMS, data))
    print(f"One baseline evaluation takes {base:.3f} s")

    def timed(what, form, cache):
        line = [sys.executable, "-m", "benchmarks.recal_first_calls", what, file, form]
        variables = os.environ | {"MULTISENSORY_JAX_CACHE": str(folder / f"{form}-{cache}")}
        return float(subprocess.check_output(line, env=variables))

    for form, rounds in (("paper", range(ROUNDS)), ("default", range(1))):
        for label, what, target in (
            ("first fit", "fit", 10),
            ("fit in a second process", "fit", 6),
            ("first gradient", "gradient", 12),
        ):
            best = min(timed(what, form, cache) for cache in rounds)
            goal = f"  (target {target})" * (form == "paper")
            print(f"{form:8} {label:24} {best:5.1f} s = {best / base:4.1f} evaluations{goal}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(first_call(*sys.argv[1:]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
