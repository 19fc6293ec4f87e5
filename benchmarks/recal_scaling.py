"""How do time and memory grow at ten times the usual size? Ratios should be about 10 or less."""

import tempfile
from itertools import count
from pathlib import Path

import numpy as np

import jaxrecal as jr
from benchmarks.recal_baseline import PARAMS
from benchmarks.timing import best_seconds, run_command

ADAPTERS, SOAS = np.linspace(-700, 700, 9), np.linspace(-500, 500, 15)
DESIGNS = {
    "usual": jr.Design(ADAPTERS, SOAS),
    "10 x sessions": jr.Design(np.linspace(-700, 700, 90), SOAS),
    "10 x SOAs": jr.Design(ADAPTERS, np.linspace(-500, 500, 150)),
    "10 x exposure": jr.Design(ADAPTERS, SOAS, exposure_trials=2500),
}


def designs():
    batch = PARAMS | {"bias": np.linspace(-30, 0, 1024)}
    seeds = count()  # A fixed seed would keep its draws, but only those of a short exposure.
    work = {
        "moments": lambda data: jr.log_likelihood("causal-specific", batch, data),
        "monte-carlo": lambda data: jr.log_likelihood(
            "causal-specific", PARAMS, data, engine="monte-carlo", seed=next(seeds)
        ),
        "fit": lambda data: jr.fit("causal-specific", data),
        "published fit": lambda data: jr.fit(jr.model("causal-specific").paper(), data),
    }
    usual = None
    for label, design in DESIGNS.items():
        data = jr.read_trials(jr.simulate("causal-specific", PARAMS, design))["1"]
        seconds = np.array(
            [best_seconds(lambda f=f, d=data: f(d), budget=0.3, least=1) for f in work.values()]
        )
        usual = seconds if usual is None else usual
        print(
            f"{label:14}",
            *(f"{name} {x:.1f}x " for name, x in zip(work, seconds / usual, strict=True)),
        )


def participants(folder):
    found = []
    for size in (9, 90):
        file = folder / f"{size}.csv"
        params = jr.draw_parameters(jr.model("causal-specific").paper(), size)
        jr.simulate("causal-specific", params).to_csv(file, index=False)
        found.append(
            run_command("jaxrecal", "compare", file, "--paper", "--out", folder / str(size))
        )
        print(f"{size} participants: {found[-1].seconds:.0f} s, {found[-1].gigabytes:.2f} GB")
    print("90 against 9: {:.1f}x the time, {:.2f}x the memory".format(*np.divide(*found[::-1])))


if __name__ == "__main__":
    designs()
    with tempfile.TemporaryDirectory() as scratch:
        participants(Path(scratch))
