"""What the analyses say: about single blocks, about bad answers, and about summed evidence."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxrecal as jr
from _inference.calls import run
from jaxrecal._analyses.curves import group_mean
from jaxrecal._analyses.describe import describing
from jaxrecal._analyses.screening import screen
from jaxrecal._fitting.fit import Settings
from jaxrecal._likelihood.catalogue import DEFAULT_MODELS
from jaxrecal._report.findings import comparison_finding, description_finding
from tests.recal import people

LABS = Path(__file__).parents[1] / "data" / "labs"


def described(study, noise="gaussian"):
    """Without workers, so that these tests share their compiled code."""
    model = jr.model(f"{noise}-by-block")
    fits = {(k, model.name): run(describing(model, d, Settings(), 0)) for k, d in study.items()}
    return jr.Description(fits)


def test_copies_of_pre_tests_have_no_effect_whatever_the_days_baseline():
    p = people.PERSON | people.STEADY | {"sd_day": 40.0}
    pre = people.study("unchanged", [p], adapters=(-200, 200, 300)).query("phase == 'pre'")
    description = described(jr.read_trials(pd.concat([pre, pre.assign(phase="post")])))
    assert np.ptp(description.psychometric["pss_ms"]) > 40
    assert abs(description.effects["effect_ms"]).max() < 1
    assert abs(description.asymmetry["asymmetry_ms"]).max() < 1.5


def test_each_condition_of_a_single_session_has_its_own_window_and_panel(tmp_path):
    rng = np.random.default_rng(0)
    each = [
        people.person(
            "unchanged",
            people.PERSON | people.STEADY | {"criterion": half},
            rng,
            adapters=[0],
            repeats=60,
            task="simultaneity",
        ).assign(condition=name)
        for name, half in (("bright", 75), ("dim", 225))
    ]
    table = pd.concat(each).assign(participant=1)[
        ["participant", "condition", "soa_ms", "response"]
    ]
    description = jr.describe(jr.read_trials(table), out=tmp_path, workers=1)
    np.testing.assert_allclose(description.psychometric["window_ms"], [150, 450], atol=20)
    assert set(description.psychometric["noise"]) == {"exponential"}
    assert "(bright) and" in description_finding(description)[0]
    panels = pd.read_csv(tmp_path / "figures" / "psychometric.csv")["panel"]
    assert set(panels) == {"pre-test, bright", "pre-test, dim"}


def test_the_lab_file_with_two_windows():
    table = described(jr.read_trials(LABS / "window_differs_by_condition.csv")).psychometric
    found = table.groupby("condition")["window_ms"].mean().to_dict()
    assert found == pytest.approx({"bright": 150, "dim": 450}, abs=25)


def test_an_order_task_has_a_probits_measures_and_no_window():
    soas, rng = np.repeat(np.arange(-280, 281, 40), 200), np.random.default_rng(0)
    said = np.where(rng.normal(soas, 70) > 30, "visual_first", "auditory_first")
    table = pd.DataFrame({"participant": 1, "soa_ms": soas, "response": said, "task": "order"})
    description = described(jr.read_trials(table))
    row = description.psychometric.iloc[0]
    assert (row["pss_ms"], row["jnd_ms"]) == pytest.approx((30, 70 * stats.norm.ppf(0.75)), abs=6)
    assert np.isnan(row["window_ms"])
    assert "window" not in " ".join(description_finding(description))


def test_a_block_on_one_key_is_named_and_left_out():
    study = jr.read_trials(LABS / "one_key_block.csv")
    description = jr.describe(study, noise="gaussian", workers=1)
    assert description.left_out["participant"].tolist() == ["p3"]
    assert description.dropped == []
    assert description.effects["participant"].tolist() == ["p1", "p2"]
    for row in description.effects.itertuples():
        # The area under "auditory first" moves with the PSS. SOAs are 100 ms apart.
        before, after = (
            b.counts[:, 0] @ (100 / b.counts.sum(1)) for b in study[row.participant].blocks
        )
        assert row.lower < after - before < row.upper
    assert "of participant p3" in description_finding(description)[-1]


@pytest.mark.parametrize("task", ["ternary", "order", "simultaneity"])
def test_guessers_are_left_out_and_imprecise_people_are_not(task):
    design = {"adapters": [200], "soas": range(-600, 601, 100), "repeats": 10, "task": task}
    vague = (
        people.PERSON | people.REAL | {"tau_a": 300, "tau_v": 300, "criterion": 400, "guess": 0.5}
    )
    study = jr.read_trials(
        people.study("unchanged", [vague] * 30 + [vague | {"lapse": 1}] * 30, **design),
        skip_checks="sign",
    )
    kept = [int(data.participant) for data in screen(list(study.values()))[0]]
    assert kept[:30] == list(range(1, 31))
    assert len(kept) <= 33


def comparison_of(gains, effects=0.0, models=DEFAULT_MODELS, trials=250, fitting=None):
    """Made-up evidences: each model has the gains of every key that is part of its name.

    `fitting` gives the mean log likelihoods likewise, where they differ from the evidences.
    """
    count, fits = len(next(iter(gains.values()))), {}
    data = jr.Data(
        "", jr.Design([-300, 100], [0], exposure_trials=trials, conditions=["a", "b"]).blocks
    )
    for i in range(count):
        observed = pd.DataFrame(
            {"adapter_soa_ms": [-300, 100], "effect_ms": [-effects - i, effects - i / 2]}
        )
        for name in models:
            model = jr.model(name)
            fits[str(i + 1), name] = jr.Fit(
                data=jr.Data(str(i + 1), data.blocks),
                model=name,
                family=model.family,
                **{"method": "sampling", "engine": "moments", "evidence_kind": "estimate"},
                **{"seed": 0, "level": 0.9, "status": "ok"},
                log_evidence=sum(own[i] for key, own in gains.items() if key in name),
                mean_log_likelihood=sum(x[i] for k, x in (fitting or gains).items() if k in name),
                samples=pd.DataFrame(columns=jr.parameter_names(model, data)),
                predictions=jr.Predictions(observed=observed),
            )
    return jr.Comparison(fits)


@pytest.mark.parametrize(
    ("gains", "effects", "words"),
    [
        ({"causal": [2] * 6, "specific": [1] * 6}, 30, ["Yes. ", "The causal family", "Yes: "]),
        ({"unchanged": [1] * 6, "independent": [1] * 6}, 0, ["No. ", "None is named", "No: "]),
        ({"causal": [0.3] * 6}, 0, ["Undecided. ", "None is named", "Undecided"]),
        ({"causal": [2] * 6, "widening": [1.8] * 6}, 30, ["Yes", "Undecided", "Und"]),
        (
            {"unchanged": [-3] * 6, "widening": [0, 0, 20, 0, 0, 0]},
            30,
            ["Yes", "participant 3 car", "Und"],
        ),
        ({"causal": [0, 15, 0, 0, 0, 0]}, 30, ["participant 2 carries", "None is named", "Und"]),
        ({"causal": [2] * 6}, -30, ["adapter's sign", "None is named", "Undecided"]),
    ],
)
def test_the_finding_claims_what_the_evidence_supports(gains, effects, words):
    finding = comparison_finding(comparison_of(gains, effects))
    assert len(finding) == 3
    assert all(word in line for word, line in zip(words, finding, strict=True)), finding


@pytest.mark.parametrize(
    ("rival", "words"),
    [(1.6, "Undecided: contingent leads by 12.0 nats, but causal"), (1.4, "The")],
)
def test_a_mechanism_must_fit_better_and_not_only_have_better_priors(rival, words):
    fitting = {"contingent": [2] * 6, "causal-specific": [rival] * 6}
    finding = comparison_finding(comparison_of({"contingent": [2] * 6}, 30, fitting=fitting))
    assert finding[1].startswith(f"By which mechanism? {words}")


def test_a_groups_interval_is_the_stated_one():
    values = [10.0, 25.0, 18.0, 40.0]
    table = pd.DataFrame({"participant": range(4), "x": 1, "y": values, "lower": 0, "upper": 99})
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.8)
    np.testing.assert_allclose(
        group_mean(table, ["x"], "y", 0.8)[["lower", "upper"]].iloc[0], expected
    )


def test_only_a_matched_null_and_an_exposure_can_show_adaptation():
    def finding(gains, models=DEFAULT_MODELS, trials=250):
        return " ".join(comparison_finding(comparison_of(gains, 0, models, trials)))

    variant = "correction-specific+criterion@tests"
    text = finding({"criterion": [5] * 6}, [*DEFAULT_MODELS, variant])
    assert "adapt? Undecided" in text and f"{variant} has the highest evidence" in text
    text = finding({"specific": [5] * 6}, ["correction-specific", "unchanged-independent"])
    assert "adapt?" not in text and "No null here matches" in text
    text = finding({"unchanged": [1] * 6}, trials=0)
    assert "adapt?" not in text and "No test follows an exposure" in text


@pytest.mark.parametrize("step", [10, 20, 40])
def test_someone_on_a_staircase_is_not_taken_for_a_guesser(step):
    rng, rows = np.random.default_rng(step), []
    for participant in range(30):
        soa = 0
        for _ in range(100):
            late = rng.normal(soa, 80) > 0
            rows.append((participant, soa, "visual_first" if late else "auditory_first"))
            soa += -step if late else step
    table = pd.DataFrame(rows, columns=["participant", "soa_ms", "response"])
    assert screen(list(jr.read_trials(table, task="order").values()))[1] == []
