"""The pure JAX functions, against the host's and against an independent simulator."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import jaxrecal as jr
from tests.recal import people

pytestmark = pytest.mark.usefixtures("quick_compilation")

MODEL = "correction-specific"
STEADY = people.PERSON | {"learning_rate": 0.001, "tau_a": 45.0}
SOAS = [-250, -120, 0, 120, 250]


@pytest.fixture(scope="module")
def study(one_participant):
    """Unlike designs: other tasks, sizes and exposures, and no post-test."""
    designs = [
        jr.Design([-300, 300], SOAS, exposure_trials=100),
        jr.Design([200], range(-450, 451, 50), tasks="order", pretest="shared"),
        jr.Design([100], SOAS, tasks="simultaneity"),
    ]
    found = [one_participant(MODEL, STEADY | {"guess": 0.4}, design) for design in designs]
    found[2] = replace(found[2], blocks=found[2].blocks[:1])
    return dict(zip("abc", found, strict=True))


@pytest.mark.parametrize("variation", [{}, people.REAL])
def test_a_study_is_its_participants(variation, study):
    params = STEADY | variation | {"guess": 0.4}
    biases = np.array([-30.0, 0.0, 20.0])
    found = jax.jit(jr.make_log_likelihood(MODEL, study))(params | {"bias": biases})
    for value, bias, data in zip(found, biases, study.values(), strict=True):
        assert value == pytest.approx(
            jr.log_likelihood(MODEL, params | {"bias": bias}, data), abs=2e-3
        )


def test_a_study_by_simulation_and_its_shapes(study):
    params = STEADY | {"guess": 0.4}
    f = jr.make_log_likelihood(MODEL, study, engine="monte-carlo", runs=300)
    expected = [jr.log_likelihood(MODEL, params, data) for data in study.values()]
    np.testing.assert_allclose(jax.jit(f)(params, jax.random.key(0)), expected, atol=0.1)
    with pytest.raises(jr.InputError, match="each of 3 participants"):
        f(params | {"bias": np.zeros(2)}, jax.random.key(0))
    with pytest.raises(jr.InputError, match="compare"):
        jr.fit(MODEL, study)


@pytest.mark.parametrize(
    ("task", "repeats"), [("ternary", 20), ("order", 100), ("simultaneity", 7)]
)
def test_the_simulator_matches_an_independent_one(task, repeats):
    """In every cell's mean, and in the covariances that the variation brings."""
    p, count = STEADY | people.REAL | {"guess": 0.3, "sd_day": 40.0}, 500
    simulate = jr.make_simulator(MODEL, jr.Design([400], SOAS, repeats=repeats, tasks=task))
    keys = jax.random.split(jax.random.key(0), 4 * count)
    counts = np.asarray(jax.jit(jax.vmap(simulate, (None, 0)))(p, keys))
    assert (counts.sum(2) == simulate.cells["trials"].to_numpy()).all()
    assert not counts[..., {"order": [1], "simultaneity": [2]}.get(task, [])].any()
    design = {"adapters": [400] * count, "soas": SOAS, "repeats": repeats, "task": task}
    table = people.study("correction", [p], **design)
    word, column = ("simultaneous", 1) if task == "simultaneity" else ("visual_first", 2)
    theirs = (table["response"] == word).groupby([table[k] for k in ("session", "phase", "soa_ms")])
    cells = pd.MultiIndex.from_frame(simulate.cells[["phase", "soa_ms"]].astype({"soa_ms": int}))
    theirs, ours = theirs.sum().unstack([1, 2])[cells].to_numpy(), counts[..., column]
    sd = np.maximum(theirs.std(0), ours.std(0))
    assert np.all(abs(ours.mean(0) - theirs.mean(0)) < 4.5 * sd / count**0.5)
    assert np.all(abs(np.cov(ours.T) - np.cov(theirs.T)) < 0.3 * np.outer(sd, sd))
    if task == "ternary":
        chances = jax.jit(
            lambda p: [jr.answer_probabilities(MODEL, p, SOAS, a) for a in (None, 400)]
        )
        np.testing.assert_allclose(np.vstack(chances(p)), counts.mean(0) / repeats, atol=0.015)


def test_data_cannot_be_edited_under_a_likelihood(study):
    with pytest.raises(ValueError, match="read-only"):
        study["a"].blocks[0].counts[0, 0] += 1
