"""Populations in many simulated studies, and against NUTS. These take about two hours."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from scipy.special import ndtr

import jaxrecal as jr
from _inference import pooling
from benchmarks import recal_population as joint
from jaxrecal._analyses.power import Plan
from tests.recal import ages

pytestmark = pytest.mark.slow
SLOPE = 0.02


def approximate_power():
    """What `power` gives for the studies in which one rate is half the other."""
    design = jr.Design([-250, 250], ages.SOAS, repeats=10, tasks="simultaneity", pretest="shared")
    shared = {"bias": (-10, 25), "lapse": (0.02, 0), "post_window": (-0.1, 0.025)}
    shared |= {"sd_total": (16.8, 0.18), "sd_ratio": (0.77, 0.35), "learning_rate": (0.0008, 0.35)}
    shared |= {"sd_window": (0.2, 0.25), "sd_noise": (0.2, 0.25)}
    model, halved = jr.model("correction-independent"), {"learning_rate": 0.5}
    older, young = (
        Plan.of(model, design, halved, shared | {"tau": (tau, 0.2), "criterion": (c, 0.2)}, None)
        for tau, c in ages.GROUPS.values()
    )
    plan = replace(young, arms=(young.arms[0], older.arms[1]))
    return plan.table([job.run() for job in plan.jobs(0)], [20], 0.9, 0).iloc[0]


def test_null_studies_show_no_difference_and_a_slope_is_covered(monkeypatch):
    # A fifth of the usual effort, which can only add noise to the intervals' ends.
    monkeypatch.setattr(pooling, "LEAST_EFFECTIVE", 40)
    monkeypatch.setattr(pooling, "_evidence", lambda *_: (np.nan, np.nan))
    parts = []
    for seed in range(100):
        for k, (row, rates) in enumerate(ages.ROWS.items()):
            study = jr.read_trials(ages.study(rates, [k, seed], slope=SLOPE * (row == "halved")))
            formula = "group + score" if row == "halved" else "group"
            found = jr.fit_population("correction-independent", study, formula)
            parts.append(found.coefficients.query("parameter == 'learning_rate'").assign(row=row))
    table = pd.concat(parts)
    groups, slopes = (table[table["term"] == term] for term in ("group[T.young]", "score"))
    shown = ((groups["lower"] > 0) | (groups["upper"] < 0)).groupby(groups["row"]).mean()
    covered = np.mean((slopes["lower"] < SLOPE) & (slopes["upper"] > SLOPE))
    print(shown, covered)
    assert len(groups) == 300
    assert shown[["equal", "equal and high"]].mean() <= 0.18
    assert 0.83 <= covered <= 0.96
    assert approximate_power()["power"] == pytest.approx(shown["halved"], abs=0.12)


@pytest.mark.parametrize("seed", [1, 2])
def test_coefficients_and_sds_are_those_of_nuts(seed, monkeypatch):
    monkeypatch.setattr(pooling, "LEAST_EFFECTIVE", 1000)
    study = joint.study(seed)
    ours, theirs = joint.fitted(study)[0].samples, pd.DataFrame(joint.nuts(study, 2000)[0])
    gaps = abs(ours.mean() - theirs.mean()) / theirs.std()
    print(gaps.max(), (ours.std() / theirs.std()).agg(["min", "max"]))
    assert len(gaps.dropna()) == 20 and gaps.max() < 0.2


def test_eighty_people_with_one_pre_test_converge():
    study = jr.read_trials(ages.study(ages.ROWS["halved"], 0, each=40))
    found = jr.fit_population("correction-independent", study)
    assert found.status == "ok", found.message
    rate = found.differences.set_index("parameter").loc["learning_rate"]
    assert 1 < rate["ratio_lower"] < 2 < rate["ratio_upper"]


def test_shorter_post_tests_show_no_change_in_the_jnd():
    rng, tables = np.random.default_rng(0), []
    for i in range(100):
        sd, pss = (70, 140)[i % 2] * rng.lognormal(0, 0.25), rng.normal(-30, 40)
        for session, phase, repeats in (("b", "pre", 5), ("a", "post", 3)):
            soa = np.repeat(np.arange(-500, 501, 50), repeats)
            p = 0.01 + 0.98 * ndtr((soa - pss - 30 * (phase == "post") - rng.normal(0, 15)) / sd)
            said = np.where(rng.random(len(p)) < p, "visual_first", "auditory_first")
            head = {"participant": i, "group": "ab"[i % 2], "session": session, "phase": phase}
            tables.append(pd.DataFrame(head | {"soa_ms": soa, "response": said}))
    found = jr.describe(jr.read_trials(pd.concat(tables), task="order"), noise="gaussian")
    changes = found.pooled("differences").query("parameter == 'jnd' and predictor == 'phase'")
    assert len(changes) == 2 and ((changes["lower"] < 0) & (changes["upper"] > 0)).all()
    effects = found.pooled("typical").query("parameter == 'effect'")
    assert ((effects["lower"] < 30) & (effects["upper"] > 30)).all()


def test_a_population_is_the_same_on_a_cluster_and_a_resume_reuses_it(tmp_path):
    study, model = joint.study(each=4), joint.MODEL
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "n_workers": 1}
    with LocalCluster(**options) as cluster:
        there = jr.compare(study, model, out=tmp_path, scheduler=cluster.scheduler_address)
    here = jr.fit_population(model, study).coefficients
    assert len(here) == 10
    assert all(
        abs(there.population["estimate"] - here["estimate"]) < 0.1 * (here["upper"] - here["lower"])
    )
    (saved,) = (tmp_path / "populations").iterdir()
    written = saved.stat().st_mtime_ns
    pd.testing.assert_frame_equal(
        jr.compare(study, model, out=tmp_path).population, there.population
    )
    assert saved.stat().st_mtime_ns == written
