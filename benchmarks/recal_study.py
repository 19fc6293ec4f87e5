"""How long does a whole study take from the command line, and how does it use the cores?

Nine simulated participants stand in for the real study unless JAXRECAL_TEST_DATA names its folder.
"""

import os
import tempfile
from pathlib import Path

import jaxrecal as jr
from benchmarks import recal_baseline as baseline
from benchmarks.timing import best_seconds, run_command

ROUNDS = 2  # One and two workers take turns, and the best time of each counts.


def study_file(folder):
    """The table of trials, and the participants to leave out."""
    real = Path(os.environ.get("JAXRECAL_TEST_DATA", ""), "li2025_trials.csv")
    if real.exists():
        return real, ["5"]
    params = jr.draw_parameters(jr.model("causal-specific").paper(), 9)
    jr.simulate("causal-specific", params).to_csv(folder / "trials.csv", index=False)
    return folder / "trials.csv", []


def main(folder):
    file, excluded = study_file(folder)
    data = jr.read_trials(file)["1"]
    base = best_seconds(lambda: baseline.log_likelihood(baseline.PARAMS, data))
    print(f"{file.name}; one baseline evaluation takes {base:.3f} s")

    def run(command, *options, cores=None, cache=None):
        out = Path(tempfile.mkdtemp(dir=folder))
        source = [file, *(f"--exclude={label}" for label in excluded), "--out", out]
        cache = cache or tempfile.mkdtemp(dir=folder)
        return run_command("jaxrecal", command, *source, *options, cache=cache, cores=cores)

    def alone():
        return run("compare", "--paper", "--workers=1", cores=1)

    def show(label, usage):
        print(
            f"{label:38} {usage.seconds:5.1f} s = {usage.seconds / base:3.0f} evaluations, "
            f"{usage.gigabytes:.2f} GB"
        )

    print("Targets, cold: compare 150 evaluations and 2 GB, or 50 with --paper; describe 60 s")
    show("compare, cold", run("compare"))
    rounds = [
        (run("compare", "--paper", "--workers=2", cache=folder / f"cache-{i}"), alone())
        for i in range(ROUNDS)
    ]
    two, one = map(min, zip(*rounds, strict=True))
    show("compare --paper, cold", two)
    show(
        "compare --paper, compilation cached",
        run("compare", "--paper", "--workers=2", cache=folder / "cache-0"),
    )
    show("compare --paper, cold, on one core", one)
    each = ", ".join(f"{b.seconds / a.seconds:.2f}x" for a, b in rounds)
    print(f"Two workers against one: {one.seconds / two.seconds:.2f}x ({each}; target 1.7x)")
    show("describe, cold", run("describe"))
    show("describe --paper, cold", run("describe", "--paper"))
    show("describe --paper by optax, cold", run("describe", "--paper", "--method=optax"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
