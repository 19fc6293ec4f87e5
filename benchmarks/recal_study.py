"""How long does a whole study take from the command line, and how does it use the cores?

Nine simulated participants stand in for the real study unless JAXRECAL_TEST_DATA names its folder.
"""

import os
import tempfile
from pathlib import Path

import jaxrecal as jr
from benchmarks import recal_baseline as baseline
from benchmarks.timing import best_seconds, run_command


def study_file(folder):
    """The table of trials, and the participants to leave out."""
    real = Path(os.environ.get("JAXRECAL_TEST_DATA", ""), "li2025_trials.csv")
    if real.exists():
        return real, ["5"]
    params = jr.draw_parameters("causal-specific", 9)
    jr.simulate("causal-specific", params).to_csv(folder / "trials.csv", index=False)
    return folder / "trials.csv", []


def main(folder):
    file, excluded = study_file(folder)
    data = jr.read_trials(file)["1"]
    base = best_seconds(lambda: baseline.log_likelihood(baseline.PARAMS, data))
    print(f"{file.name}; one baseline evaluation takes {base:.3f} s")

    def timed(label, command, *options, **how):
        source = [file, *(f"--exclude={label}" for label in excluded)]
        usage = run_command("jaxrecal", command, *source, "--out", folder / label, *options, **how)
        print(
            f"{label:32} {usage.seconds:5.1f} s = {usage.seconds / base:3.0f} evaluations, "
            f"{usage.gigabytes:.2f} GB"
        )
        return usage.seconds

    print("Targets: compare, cold, 150 evaluations and 2 GB; describe 60 s")
    two = timed("compare, cold", "compare", "--workers=2", cache=folder / "cache")
    timed("compare, compilation cached", "compare", "--workers=2", cache=folder / "cache")
    one = timed("compare, cold, on one core", "compare", "--workers=1", cores=1)
    print(f"Two workers against one: {one / two:.2f}x  (target 1.7x)")
    timed("describe, cold", "describe")
    timed("describe by optax, cold", "describe", "--method=optax")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
