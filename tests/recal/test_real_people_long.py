"""Conclusions about whole groups of people who vary, most of them from an independent simulator."""

from itertools import product

import numpy as np
import pytest

import jaxrecal as jr
from jaxrecal._analyses.verdict import verdict
from jaxrecal._report.findings import comparison_finding
from tests.recal import ages, people

pytestmark = pytest.mark.slow

CAUSAL = {"p_common": 0.6, "learning_rate": 0.005, "sigma_common": 55.0, "sigma_separate": 280.0}
FAMILIES = ("causal", "contingent", "correction", "widening", "unchanged")


def compared(trials):
    comparison = jr.compare(jr.read_trials(trials), progress=False)
    print(*comparison_finding(comparison), sep="\n")
    assert comparison.dropped == []
    return comparison


def test_people_who_do_not_recalibrate_are_not_said_to():
    comparison = compared(people.study("unchanged", people.group(20)))
    assert verdict(comparison).adaptation.winner == "unchanged"
    assert comparison_finding(comparison)[0].startswith("Do people adapt? No.")


def test_people_who_only_widen_are_said_to():
    found = verdict(
        compared(people.study("widening", people.group(12, widening=90.0, reach=300.0)))
    )
    assert (found.adaptation.winner, found.mechanism.winner) == ("adapt", "widening")


def test_people_who_recalibrate_the_opposite_way_get_no_mechanism():
    trials = people.study("causal", people.group(12, **CAUSAL))
    first, second, *_ = comparison_finding(
        compared(trials.assign(adapter_soa_ms=-trials["adapter_soa_ms"]))
    )
    assert "run against the adapters" in first and "adapter's sign" in first
    assert "None is named" in second


def test_studies_with_no_recalibration_seldom_claim_any():
    """Ten have equal taus, and ten unequal ones."""
    claims, leads = 0, []
    for seed in range(20):
        group = people.group(6, seed, equal_taus=seed < 10)
        trials = people.study("unchanged", group, seed, adapters=(-700, -200, 0, 200, 700))
        found = verdict(compared(trials)).adaptation
        claims += found.winner == "adapt"
        leads.append(found.lead * (1 if found.first == "adapt" else -1))
    print(f"{claims} claims; log Bayes factors from {min(leads):.1f} to {max(leads):.1f}")
    assert claims <= 1


def test_intervals_hold_for_people_who_vary_as_the_real_ones_do():
    rates = np.random.default_rng(0).lognormal(np.log(0.0008), 0.35, 100)
    group = [p | {"learning_rate": x} for p, x in zip(people.group(100), rates, strict=True)]
    study = jr.read_trials(people.study("correction", group))
    table = jr.compare(study, "correction-specific", progress=False).parameters
    truth = [group[int(row.participant) - 1][row.parameter] for row in table.itertuples()]
    inside = (table["lower"] <= truth) & (table["upper"] >= truth)
    coverage = inside.groupby(table["parameter"]).mean()
    print(coverage.to_dict())
    assert len(table) == 100 * 11
    assert coverage[["learning_rate", "criterion"]].between(0.83, 0.97).all()


def test_older_adults_are_all_kept_and_their_difference_is_not_shrunk():
    rng = np.random.default_rng(0)
    taus = np.r_[rng.lognormal(np.log(60), 0.25, 20), rng.lognormal(np.log(150), 0.4, 19), 393]
    group = [
        p | {"tau_a": tau, "tau_v": tau, "criterion": 2 * tau**0.5 * 9, "learning_rate": 0.0008}
        for p, tau in zip(people.group(40), taus, strict=True)
    ]
    design = {"adapters": (-300, -150, 150, 300), "soas": range(-900, 901, 120), "repeats": 15}
    study = jr.read_trials(people.study("correction", group, **design))
    comparison = jr.compare(study, "correction-independent", progress=False)
    found = comparison.parameters.query("parameter == 'tau'")
    ratio = np.diff(found["estimate"].to_numpy().reshape(2, 20).mean(1)) / np.diff(
        taus.reshape(2, 20).mean(1)
    )
    print(found.iloc[-1].to_dict(), ratio)
    assert comparison.dropped == []
    assert abs(found["estimate"].iloc[-1] - 393) < 3 * found["sd"].iloc[-1]
    assert ratio == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("family", FAMILIES[:3])
def test_calibration_on_typical_people(family):
    recovery = jr.recover_parameters(f"{family}-specific", participants=100, progress=False)
    coverage = recovery.accuracy.set_index("parameter")["coverage"]
    print(f"{coverage.mean():.3f}", coverage.to_dict(), recovery.problems)
    assert len(recovery.kept) == 100
    assert 0.86 <= coverage.mean() <= 0.97
    # The data say little of sigma_separate, and its prior's own interval holds 78% of these people.
    assert coverage.drop("sigma_separate", errors="ignore").min() >= 0.8
    assert coverage.get("sigma_separate", 1) >= 0.78 - 3 * 0.041


@pytest.mark.parametrize("family", FAMILIES)
def test_the_true_family_wins_in_a_group_of_twelve(family):
    model = f"{family}-specific"
    comparison = compared(jr.simulate(model, jr.draw_parameters(model, 12)))
    ranking = comparison.families
    print(ranking[["family", "summed"]].round(1).to_numpy().tolist())
    assert ranking["family"].iloc[0] == family
    assert family == "unchanged" or verdict(comparison).mechanism.winner == family


def test_few_adapters_seldom_name_a_wrong_mechanism():
    """By the evidence alone, contingent wins many studies of people who have another rule."""
    rules = {"causal": CAUSAL, "contingent": {"learning_rate": 2.5}}
    rules["correction"] = {"learning_rate": 0.0008}
    designs = [(-250, 250), (-300, -150, 150, 300), (-500, -200, 200, 500)]
    models, right, wrong, misled = [f"{family}-independent" for family in FAMILIES], 0, 0, 0
    for seed, (family, adapters) in enumerate(product(rules, designs), 10):
        group = people.group(20, seed, sd_effect=15.0, **rules[family])
        design = {"adapters": adapters, "soas": ages.SOAS, "repeats": 10, "task": "simultaneity"}
        study = jr.read_trials(people.study(family, group, seed, **design))
        found = verdict(jr.compare(study, models, progress=False)).mechanism
        print(family, adapters, found)
        right += found.winner == family
        wrong += found.winner not in ("", family)
        misled += found._replace(mimic="").winner not in ("", family)
    print(f"{right} right and {wrong} wrong; by the evidence alone, {misled} wrong")
    assert wrong == 0 < misled and right > 0


def test_held_out_sessions_of_the_real_study_lie_inside_their_intervals(real_study):
    nine = {label: data for label, data in real_study.items() if label != "5"}
    models = [f"{family}-specific" for family in FAMILIES]
    table = jr.compare(nine, models, cross_validate=True, progress=False).cross_validation
    inside = table.set_index("model").filter(like="coverage") * 81
    print(table.round(2).to_string(), inside.to_string(), sep="\n")
    assert (table["sessions"] == 81).all()
    assert inside.loc["causal-specific"].round().between(68, 78).all()
