"""Designs, tasks and the guards against misreading, on simulated observers."""

import numpy as np
import pandas as pd
import pytest

from _multisensory.errors import InputError
from jaxrecal._data.read import read_trials
from jaxrecal._data.records import MAX_BLOCKS, MAX_CELLS, TASKS
from jaxrecal._data.table import to_table

SOAS = np.linspace(-400, 400, 9)


def block(seed=0, *, task="ternary", soas=SOAS, repeats=10, bias=0, noise=60, **labels):
    """One test of an observer with logistic noise and a window of 100 ms either side."""
    soa = np.repeat(soas, repeats)
    seen = soa + bias + np.random.default_rng(seed).logistic(0, noise, len(soa))
    order = np.where(seen > 0, "visual_first", "auditory_first")
    apart = "asynchronous" if task == "simultaneity" else order
    response = order if task == "order" else np.where(abs(seen) < 100, "simultaneous", apart)
    columns = {"participant": "1", "phase": "pre", "task": task, **labels}
    return pd.DataFrame({**columns, "soa_ms": soa, "response": response})


def join(*blocks):
    return pd.concat(blocks, ignore_index=True)


def layout(table, **options):
    (data,) = read_trials(table, **options).values()
    return [
        (b.session, b.phase, None if np.isnan(b.adapter_soa) else b.adapter_soa, b.exposure_trials)
        for b in data.blocks
    ]


def random_study(seed):
    rng = np.random.default_rng(seed)
    blocks = []
    for person in ("s10", "s9"):
        labels = {"participant": person, "group": f"g{person}"}
        blocks.append(block(seed, **labels))
        for session in range(rng.integers(1, 4)):
            labels |= {
                "session": f"day {session + 9}",
                "adapter_soa_ms": rng.choice([-100, 100, np.nan]),
                "exposure_trials": rng.choice([0, 40, 250]),
            }
            for phase in ("pre", "post")[rng.integers(2) :]:
                for task in rng.choice(TASKS, 2):
                    soas, condition = rng.uniform(-500, 500, 12), rng.choice(["", "loud"])
                    own = {"task": task, "soas": soas, "phase": phase, "condition": condition}
                    blocks.append(block(seed, repeats=2, **own, **labels))
    return join(*blocks)


@pytest.mark.parametrize("seed", range(5))
def test_row_order_unit_and_a_round_trip_change_nothing(seed):
    table = random_study(seed)
    study = read_trials(table)
    expected = to_table(study, counts=True)
    assert list(study) == ["s9", "s10"]
    assert study["s9"].group == "gs9"
    assert expected["count"].sum() == len(table)
    seconds = table.assign(soa_ms=table.soa_ms / 1000).rename(columns={"soa_ms": "soa_s"})
    for other in (table.sample(frac=1, random_state=seed), seconds, to_table(study), expected):
        assert to_table(read_trials(other), counts=True).equals(expected)


def test_cells_are_sorted_and_counted_in_the_columns_of_their_task():
    rows = [
        ("simultaneity", 50, "asynchronous", 2),
        ("order", 50, "visual_first", 3),
        ("ternary", 50, "simultaneous", 1),
        ("ternary", -50, "auditory_first", 4),
        ("simultaneity", 50, "simultaneous", 5),
        ("order", 70, "visual_first", 0),
    ]
    table = pd.DataFrame(rows, columns=["task", "soa_ms", "response", "count"])
    (only,) = read_trials(table.assign(participant=1.0), phase="pre")["1"].blocks
    assert only.task.tolist() == [0, 0, 1, 2]
    assert only.soa.tolist() == [-50, 50, 50, 50]
    assert only.counts.tolist() == [[4, 0, 0], [0, 1, 0], [0, 0, 3], [2, 5, 0]]


def test_adapters_label_sessions_that_share_a_baseline():
    table = join(*(block(phase="post", adapter_soa_ms=a) for a in (100, -100, -700)), block())
    assert layout(table) == [
        ("", "pre", None, 0),
        *((str(a), "post", a, 250) for a in (-700, -100, 100)),
    ]
    assert any("default of 250" in note for note in read_trials(table).notes)
    assert not any("default" in note for note in read_trials(table, exposure_trials=250).notes)


def test_one_column_gives_phase_and_session_and_options_fill_in_the_rest():
    table = join(*(block(phase=name) for name in ("before", "a", "b")))
    options = {
        "columns": {"session": "phase", "phase": "phase"},
        "phases": {"before": "pre", "a": "post", "b": "post"},
    }
    assert layout(table, adapter_soa={"a": -90}, exposure_trials={"b": 0}, **options) == [
        ("", "pre", None, 0),
        ("a", "post", -90, 250),
        ("b", "post", None, 0),
    ]
    with pytest.raises(InputError, match="names the session 'c'"):
        read_trials(table, adapter_soa={"c": 90}, **options)
    with pytest.raises(InputError, match="always in ms"):
        read_trials(table, adapter_soa=0.1, **options)


def test_a_pre_test_takes_its_sessions_adapter():
    table = join(block(session=1), block(session=1, phase="post", adapter_soa_ms=80))
    assert layout(table) == [("1", "pre", 80, 0), ("1", "post", 80, 250)]


def test_conditions_keep_unlabelled_sessions_apart():
    table = join(*(block(phase="post", adapter_soa_ms=80, condition=c) for c in "ba"))
    assert [row[0] for row in layout(table)] == ["80 a", "80 b"]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"group": "a"}, {"group": "b"}, "two groups"),
        ({"exposure_trials": 10}, {"exposure_trials": 20}, "two exposure lengths"),
        ({"session": "1"}, {"session": "1.0"}, "one session spelt in two ways"),
        ({"session": "a"}, {}, "names no session"),
        ({"adapter_soa_ms": 100}, {}, "neither a session nor an adapter"),
        ({"count": 1}, {"count": 0.5}, "not a whole number"),
    ],
)
def test_contradictions(first, second, message):
    with pytest.raises(InputError, match=message):
        read_trials(join(block(phase="post", **first), block(phase="post", **second)))


def test_checks_apply_to_the_selected_participants_alone():
    table = join(block(), block(participant="2").assign(response="junk"))
    assert list(read_trials(table, exclude=[2])) == list(read_trials(table, participants="1"))
    with pytest.raises(InputError, match="names '3', but the participants are '1', '2'"):
        read_trials(table, exclude=["2", "3"])
    with pytest.raises(InputError, match="leave no participant"):
        read_trials(table, participants=[1], exclude=[1])


def test_a_two_answer_task_is_never_taken_for_ternary():
    order, same = (block(task=task).drop(columns="task") for task in TASKS[1:])
    with pytest.raises(InputError, match="--task order"):
        read_trials(order)
    assert read_trials(order, task="order")["1"].tasks == ("order",)
    assert read_trials(same)["1"].tasks == ("simultaneity",)
    with pytest.raises(InputError, match="need a `task` column"):
        read_trials(join(order, same))
    with pytest.raises(InputError, match="not an answer of the order task"):
        read_trials(same, task="order")


def test_a_code_may_mean_something_else_in_each_task():
    table = join(block(task="order"), block(task="simultaneity"))
    coded = table.assign(response=table.response.isin(["visual_first", "simultaneous"]) * 2 - 1)
    codes = {
        "order:1": "visual_first",
        "order:-1": "auditory_first",
        1: "simultaneous",
        -1: "asynchronous",
    }
    assert to_table(read_trials(coded, responses=codes)).equals(to_table(read_trials(table)))


def test_counts_under_another_name_are_not_read_as_single_trials():
    table = to_table(read_trials(block()), counts=True).rename(columns={"count": "N"})
    with pytest.raises(InputError, match="--columns count=N"):
        read_trials(table)
    assert read_trials(table, columns={"count": "N"})["1"].trials == 90


@pytest.mark.parametrize("task", TASKS)
def test_honest_observers_are_not_refused(task):
    rng = np.random.default_rng(1)
    people = [
        block(
            seed,
            task=task,
            participant=seed,
            bias=rng.uniform(-600, 600),
            noise=10 ** rng.uniform(1, 4),
            repeats=rng.choice([1, 3, 40]),
            phase=rng.choice(["pre", "post"]),
            adapter_soa_ms=200,
        )
        for seed in range(100)
    ]
    assert len(read_trials(join(*people))) == 100


@pytest.mark.parametrize("task", TASKS)
def test_soas_of_one_sign_around_a_far_off_bias_are_not_refused(task):
    soas = np.linspace(0, 700, 15) if task != "order" else np.linspace(250, 430, 15)
    table = block(task=task, soas=soas, repeats=30, bias=-340, noise=90)
    assert read_trials(table)["1"].trials == 450


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("bias", [-80, 0, 80])
def test_unsigned_soas_are_refused(task, bias):
    table = block(task=task, bias=bias, repeats=20)
    with pytest.raises(InputError, match="unsigned"):
        read_trials(table.assign(soa_ms=table.soa_ms.abs()))


def test_one_reversed_participant_or_session_is_named():
    flipped = block(session="b", participant="7")
    flipped["soa_ms"] *= -1
    for others in (block(session="a"), block(session="a", participant="7")):
        with pytest.raises(InputError, match=r"participant '7' run against.*--exclude 7"):
            read_trials(join(others, flipped))
    assert read_trials(flipped, skip_checks="sign")["7"].trials == 90


def test_a_reversal_too_weak_to_see_in_one_participant_is_seen_in_the_study():
    table = join(*(block(i, participant=i, repeats=1, noise=200) for i in range(30)))
    with pytest.raises(InputError, match="--positive auditory_first"):
        read_trials(table.assign(soa_ms=-table.soa_ms))


@pytest.mark.parametrize("phase", ["pre", "post"])
def test_swapped_simultaneity_codes_are_refused(phase):
    swapped = {"simultaneous": "asynchronous", "asynchronous": "simultaneous"}
    with pytest.raises(InputError, match="codes seem swapped"):
        read_trials(block(task="simultaneity", phase=phase, repeats=20), responses=swapped)


def test_seconds_in_part_of_a_study_are_refused():
    table = block(phase="post", adapter_soa_ms=-0.2)
    with pytest.raises(InputError, match="--adapter-unit s"):
        read_trials(table)
    assert layout(table, adapter_unit="s") == [("-200", "post", -200, 250)]
    late = block(session=2).assign(soa_ms=lambda own: own.soa_ms / 1000)
    with pytest.raises(InputError, match="--unit s"):
        read_trials(join(block(session=1), late))
    with pytest.raises(InputError, match="--unit ms"):
        read_trials(block(), unit="s")


def test_limits():
    table = block(soas=np.linspace(-500, 500, MAX_CELLS + 1), repeats=1)
    with pytest.raises(InputError, match="limit of 200,000 distinct SOAs"):
        read_trials(table)
    with pytest.raises(InputError, match="limit of 10,000 different values for the participant"):
        read_trials(table.assign(participant=table.index))
    with pytest.raises(InputError, match="limit of 2,000 test blocks"):
        read_trials(table[: MAX_BLOCKS + 1].assign(session=np.arange(MAX_BLOCKS + 1)))
