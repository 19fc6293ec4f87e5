import json
from pathlib import Path

import pandas as pd
import pytest

import jaxrecal as jr
from benchmarks.recal_baseline import PARAMS

REFERENCE = Path(__file__).parents[1] / "reference"


@pytest.fixture(scope="session")
def real_study(human_data):
    return jr.read_trials(human_data / "li2025_trials.csv")


@pytest.fixture(scope="session")
def reference():
    def load(name):
        if name.endswith(".json"):
            return json.loads((REFERENCE / name).read_text())
        return pd.read_csv(REFERENCE / name, dtype={"participant": str})

    return load


@pytest.fixture(scope="session")
def one_participant():
    def make(model, params, design=None, seed=0):
        return jr.read_trials(jr.simulate(model, params, design, seed=seed))["1"]

    return make


@pytest.fixture(scope="session")
def causal_data(one_participant):
    return one_participant("causal-specific", PARAMS)
