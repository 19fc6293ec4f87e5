"""How many calls would the published study's 54 fits make to a GPU, and how full are they?

The fits run on the CPU, stacked as on a card with 16 GB.
"""

import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

import jaxrecal as jr
from _inference import calls
from _multisensory import device
from benchmarks.recal_study import study_file
from jaxrecal._analyses.fits import fit_jobs, together
from jaxrecal._fitting.fit import Settings
from jaxrecal._likelihood.catalogue import PAPER_MODELS


def main(study):
    made, fill = [], calls._fill_a_call

    def counted(alike):
        done = [len(task.results) for task in alike]
        fill(alike)
        lanes = rows = 0
        for task, before in zip(alike, done, strict=True):
            lanes += len(task.results) - before
            ends = np.minimum([before, len(task.results)], len(task.ask.rows) / task.ask.piece)
            rows += ends[1] - ends[0]
        made.append((lanes, rows))

    card = SimpleNamespace(platform="gpu", memory_stats=lambda: {"bytes_limit": 16 * 10**9})
    with (
        patch.object(calls, "_fill_a_call", counted),
        patch.object(device, "devices", lambda: [card]),
    ):
        models = [jr.model(name).paper() for name in PAPER_MODELS]
        outcomes = list(together(fit_jobs(list(study.values()), models, Settings(), 0)))
    assert [outcome.result.status for outcome in outcomes] == ["ok"] * 54
    lanes, rows = np.mean(made, axis=0) / calls.LANES
    print(f"{len(made)} calls (target 400), with {lanes:.0%} of their lanes in use (target 70%)")
    print(f"{rows:.0%} of their rows are not padding")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        file, excluded = study_file(Path(scratch))
        main(jr.read_trials(file, exclude=excluded or None))
