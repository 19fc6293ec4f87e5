"""Tables that parse well and would give wrong results, and honest ones that resemble them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from _multisensory.errors import InputError
from jaxrecal._data.read import read_trials
from jaxrecal._data.table import to_table

CLEAN = pd.read_csv(Path(__file__).parents[1] / "data" / "awkward" / "clean.csv")
NUMBERED = CLEAN.assign(trial=CLEAN.groupby(["session", "phase"]).cumcount() + 1)
SINGLE = CLEAN[:72][["participant", "soa_ms", "response"]]


def assert_clean(study):
    assert to_table(study, counts=True).equals(to_table(read_trials(CLEAN), counts=True))


def order_trials(soa, sd, seed=0, **labels):
    seen = soa + np.random.default_rng(seed).normal(0, sd, len(soa))
    response = np.where(seen > 0, "visual_first", "auditory_first")
    columns = {"participant": "1", "task": "order", "soa": soa, "response": response}
    return pd.DataFrame(columns | labels)


def test_small_whole_soas_are_ms_if_an_observer_could_answer_so():
    soa = np.repeat(np.arange(-30, 31, 6), 30)
    for sd in (12, 30, 1000):
        assert read_trials(order_trials(soa, sd))["1"].trials == 330
    with pytest.raises(InputError, match="--frame-rate"):
        read_trials(order_trials(soa, 4))


COUNTERS = {
    "by test": NUMBERED.rename(columns={"trial": "count"}),
    "sorted": NUMBERED.rename(columns={"trial": "count"}).sort_values("soa_ms"),
    "by SOA": CLEAN.assign(count=CLEAN.groupby(["session", "phase", "soa_ms"]).cumcount()),
    "with gaps": CLEAN.assign(count=3 * CLEAN.index),
}


@pytest.mark.parametrize("name", COUNTERS)
def test_a_trial_counter_is_not_taken_for_counts(name):
    with pytest.raises(InputError, match="--columns trial=count"):
        read_trials(COUNTERS[name])
    assert_clean(read_trials(COUNTERS[name], columns={"trial": "count"}))


def test_counts_may_be_ones_or_come_in_several_runs():
    assert_clean(read_trials(CLEAN.assign(count=1)))
    assert_clean(read_trials(CLEAN.assign(run=CLEAN.index % 3).value_counts().reset_index()))


def test_the_documented_names_win():
    assert_clean(read_trials(CLEAN.assign(soa=CLEAN.soa_ms // 50, adapter_soa=CLEAN.session)))


@pytest.mark.parametrize("kept", [CLEAN.index != 7, CLEAN.index % 5 > 0, CLEAN.session == 2])
def test_a_cleaned_version_does_not_count_twice(kept):
    with pytest.raises(InputError, match="count twice"):
        read_trials([CLEAN, CLEAN[kept]])


def test_a_sorted_or_counted_version_does_not_count_twice():
    for version in (CLEAN.drop(7).sort_values("soa_ms"), CLEAN.value_counts().reset_index()):
        with pytest.raises(InputError, match="count twice"):
            read_trials([CLEAN, version])


def test_a_cleaned_version_is_no_second_participant(tmp_path):
    for name, table in (("P1", CLEAN), ("P1_cleaned", CLEAN.drop(7))):
        table.drop(columns="participant").to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(InputError, match=r"P1.csv and .*P1_cleaned.csv hold the same"):
        read_trials(tmp_path, name_pattern="{participant}")


@pytest.mark.parametrize("parts", [[NUMBERED] * 2, [NUMBERED, NUMBERED[30:70]], [CLEAN] * 2])
def test_a_table_pasted_twice(parts):
    table = pd.concat(parts, ignore_index=True)
    with pytest.raises(InputError, match=r"those from 288 .* count twice"):
        read_trials(table)
    assert read_trials(table, skip_checks="copies")["P01"].trials == len(table)


def test_runs_with_one_order_of_soas_are_no_copies():
    soa = np.tile([-200, -50, 0, 50, 200], 6)
    runs = [order_trials(soa, 60, seed, trial=range(30)) for seed in range(6)]
    assert read_trials(runs)["1"].trials == read_trials(pd.concat(runs))["1"].trials == 180


@pytest.mark.parametrize("row", [3, 100])
@pytest.mark.parametrize("cell", ["NaN", "n/a", "None", "#REF!", "#DIV/0!", None])
def test_a_lost_session_label_makes_no_session(row, cell):
    table = CLEAN.drop(columns="adapter_soa_ms").astype({"session": object})
    table.loc[row, "session"] = cell
    with pytest.raises(InputError, match=rf"row {row}\b.* no session"):
        read_trials(table)
    assert read_trials(table, drop={"session": cell})["P01"].trials == 287


def test_a_whole_test_without_its_session_label():
    table = CLEAN.drop(columns="adapter_soa_ms").astype({"session": str})
    with pytest.raises(InputError, match="'NaN' is no session"):
        read_trials(table.replace({"session": {"2": "NaN"}}))
    named = table.replace({"session": {"2": "none"}})
    shared = table.assign(session=table.session.where(table.phase == "post", "NA"))
    for source, sessions in ((named, ["1", "1", "none", "none"]), (shared, ["", "1", "2"])):
        assert [block.session for block in read_trials(source)["P01"].blocks] == sessions


def test_a_single_session_needs_no_phase():
    table = SINGLE.assign(condition=["loud", "soft"] * 36, key="pressed", pre_stim=range(72))
    assert [block.phase for block in read_trials(table)["P01"].blocks] == ["pre", "pre"]


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"block": ["Pre-test", "PostTest"] * 36}, {}),
        ({"session": ["baseline", "adapt1"] * 36}, {}),
        ({"is_post": [0, 1] * 36}, {}),
        ({"adapter_soa_ms": 100}, {}),
        ({}, {"adapter_soa": 100}),
        ({}, {"exposure_trials": 60}),
    ],
)
def test_phases_under_another_name_are_not_taken_for_pre_tests(columns, options):
    with pytest.raises(InputError, match=r"no column for phase.*--columns phase=.*--phase pre"):
        read_trials(SINGLE.assign(**columns), **options)


def test_phases_in_file_names_or_in_other_tables_are_noticed(tmp_path):
    SINGLE.to_csv(tmp_path / "P01_after.csv", index=False)
    with pytest.raises(InputError, match=r"name holds 'P01_after'.*--name-pattern"):
        read_trials(tmp_path)
    with pytest.raises(InputError, match="though other tables have"):
        read_trials([CLEAN, SINGLE.assign(participant="2")])


@pytest.mark.parametrize("out", ["results", "."])
def test_our_own_results_are_not_data(tmp_path, out):
    CLEAN.to_csv(tmp_path / "trials.csv", index=False)
    (tmp_path / "trials.parameters.csv").write_text("participant,bias\n1,20\n")
    (tmp_path / out / "figures").mkdir(parents=True)
    (tmp_path / out / "run.json").write_text('{"multisensory_jax_format": 1}')
    (tmp_path / out / "evidence.csv").write_text("participant,model\n1,causal-specific\n")
    CLEAN.to_csv(tmp_path / out / "figures" / "curves.csv", index=False)
    assert_clean(read_trials(tmp_path))
    (tmp_path / out / "run.json").write_text('{"monitor": "left"}')
    with pytest.raises(InputError, match=r"evidence\.csv has no column"):
        read_trials(tmp_path)
