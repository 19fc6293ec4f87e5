import json
from contextlib import contextmanager
from pathlib import Path

import jax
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


@pytest.fixture
def compilations():
    """A context that gives a list with an entry for each compilation inside it."""

    @contextmanager
    def count():
        seen = []

        def listen(event, _seconds, **details):
            if event.endswith("backend_compile_duration"):
                seen.append(details.get("fun_name"))

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return count
