"""What trial-by-trial comparisons conclude, about simulated people and the real ones."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import jaxrecal as jr
from jaxrecal._analyses.rapid import WITH, WITHOUT, rapid
from tests.recal import in_order
from tests.recal.in_order import PERSON, RATES
from tests.test_docs import BLOCK, ROOT, run_command

pytestmark = pytest.mark.slow
RUN = {"workers": 1, "progress": False}


@pytest.mark.parametrize(
    ("task", "fast", "habit"),
    [
        ("ternary", 0, {}),
        ("order", 0, {"repeat": 0.2}),
        ("ternary", 0, {"wander": 50}),
        ("simultaneity", 0, {"wander": 35, "repeat": 0.1}),
        ("ternary", 0.08, {"wander": 35, "repeat": 0.1}),
    ],
)
def test_rapid_recalibration_is_found_only_where_it_is(task, fast, habit):
    rng = np.random.default_rng(1)
    p = PERSON | {"guess": 0.5, "fast_rate": fast, "retention": 0.6}
    trials = in_order.run("correction", p, in_order.stimuli(rng, 64), 6, rng, task=task, **habit)
    found = jr.compare(jr.read_trials(trials), "correction-specific", trial_by_trial=True, **RUN)
    print(task, fast, habit, rapid(found).fast, found.ranking.iloc[:, :4], sep="\n")
    assert not found.dropped
    assert rapid(found).fast.winner == (WITH if fast else WITHOUT)


@pytest.mark.parametrize("learns", [False, True])
def test_the_learning_rate_comes_back_with_or_without_learning_from_top_ups(learns):
    p = PERSON | {"learning_rate": 0.0005, "fast_rate": 0.03, "retention": 0.5}
    p |= {"leak": 0.0005} if learns else {}
    design = {"adapters": (-300, 300, -400, 400), "repeats": 15, "exposure": 250, "sd_day": 10}
    study = jr.read_trials(in_order.sessions("correction", p, 4, 2, **design))
    found = jr.compare(study, "correction-specific+fast", **RUN)
    rates = found.parameters.query("parameter == 'learning_rate'")
    print(learns, rapid(found), rates.groupby("model")["estimate"].mean() / 0.0005, sep="\n")
    # A state that levels off early looks like one that stops, so only learning can be decisive.
    assert rapid(found).leak.winner == WITH if learns else rapid(found).leak.first == WITHOUT
    own = rates[rates["model"] == rapid(found).shown]
    assert own["estimate"].mean() == pytest.approx(0.0005, rel=0.25)
    assert ((own["lower"] < 0.0005) & (own["upper"] > 0.0005)).sum() >= 3


@pytest.mark.parametrize("family", RATES)
def test_the_engines_agree_near_a_fit_of_real_trials(real_study, family):
    data = replace(real_study["2"], blocks=real_study["2"].blocks[::2])
    model = jr.model(f"{family}-specific").trial_by_trial(habits=True)
    fit = jr.fit(model, data, predictions=False)
    assert (data.trials, fit.status, fit.engine) == (2700, "ok", "moments")
    draws = dict(fit.samples[:8].items())
    gaps = jr.log_likelihood(model, draws, data, engine="monte-carlo")
    gaps -= jr.log_likelihood(model, draws, data)
    print(family, gaps)
    assert abs(gaps).max() < 2


def test_the_how_to_ends_in_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    design, *commands = list(BLOCK.finditer((ROOT / "docs" / "trial-by-trial.md").read_text()))[:3]
    Path("session.toml").write_text(design["code"])
    for line in "".join(block["code"] for block in commands).splitlines():
        run_command(line + " --participants 1" * line.startswith("jaxrecal compare"))
    assert "Is there rapid recalibration?" in Path("rapid/report.html").read_text()
    assert Path("rapid/figures/states.png").exists()
