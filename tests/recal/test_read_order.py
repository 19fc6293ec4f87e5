"""The order of trials, exposure rows, and arrays that cannot go stale."""

import copy
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from jaxrecal._data.read import read_trials
from jaxrecal._data.records import RESPONSES, Block, Design
from jaxrecal._data.sequence import KINDS
from jaxrecal._data.table import to_table

CLEAN = pd.read_csv(Path(__file__).parents[1] / "data" / "awkward" / "clean.csv")
NUMBERED = CLEAN.assign(trial=CLEAN.groupby(["session", "phase"]).cumcount() + 1)


def blocks(table, **options):
    return read_trials(table, **options)["P01"].blocks


def log(lengths=(60, 40), top_ups=0, name="exposure"):
    """`CLEAN` as it was run, with exposure rows, and top-ups before every post-test trial."""
    rows = []
    for (_, own), length in zip(CLEAN.groupby("session"), lengths, strict=True):
        pre, post = (own[own.phase == phase].to_dict("records") for phase in ("pre", "post"))
        adapter = post[0] | {"phase": "exposure", "soa_ms": None, "response": None}
        rows += pre + [adapter] * length
        for row in post:
            rows += [adapter | {"phase": name}] * top_ups + [row]
    return pd.DataFrame(rows)


def test_rows_give_the_order_unless_trial_numbers_do():
    expected = list(CLEAN.groupby(["session", CLEAN.phase == "post"]))
    for table in (CLEAN, NUMBERED.sample(frac=1, random_state=0), NUMBERED.sort_values("soa_ms")):
        for block, (_, own) in zip(blocks(table), expected, strict=True):
            assert block.sequence.soa.tolist() == own.soa_ms.tolist()
            assert [RESPONSES["ternary"][i] for i in block.sequence.answer] == own.response.tolist()


@pytest.mark.parametrize("trial", [np.arange(len(CLEAN)) % 24, "test"])
def test_numbers_that_repeat_or_are_none_leave_the_rows_order(trial):
    assert to_table(read_trials(CLEAN.assign(trial=trial))).equals(to_table(read_trials(CLEAN)))


def test_counts_and_sorted_rows_have_no_order():
    study = read_trials(CLEAN)
    counted = read_trials(to_table(study, counts=True))
    assert study["P01"].ordered
    assert not counted["P01"].ordered
    by_answer = CLEAN.sort_values(["response", "soa_ms"])
    for table in (to_table(counted), CLEAN.sort_values("soa_ms", ascending=False), by_answer):
        assert [block.sequence for block in blocks(table)] == [None] * 4


def test_interleaved_conditions_and_missed_trials_keep_their_places():
    table = CLEAN[:72].assign(condition=["a", "b"] * 36)
    table.loc[2, "response"] = None
    study = read_trials(table)
    a, b = study["P01"].blocks
    assert a.sequence.position.tolist() == list(range(0, 72, 2))
    assert b.sequence.position.tolist() == list(range(1, 72, 2))
    assert (a.sequence.answer[1], a.sequence.soa[1], a.counts.sum()) == (-1, table.soa_ms[2], 35)
    assert to_table(study).soa_ms.tolist() == table.soa_ms.drop(2).tolist()
    assert to_table(study, unanswered=True).soa_ms.tolist() == table.soa_ms.tolist()


@pytest.mark.parametrize(("top_ups", "name"), [(0, ""), (3, "top-up"), (3, "exposure")])
def test_exposure_rows_are_counted_and_top_ups_are_not(top_ups, name):
    table = log(top_ups=top_ups, name=name)
    study = read_trials(table)
    assert study.set_aside.empty
    assert study["P01"].trials == len(CLEAN)
    shuffled = table.assign(trial=table.index).sample(frac=1, random_state=0)
    for found in (study["P01"].blocks, blocks(to_table(study, unanswered=True)), blocks(shuffled)):
        assert [(b.exposure_trials, b.exposure_assumed) for b in found[1::2]] == [
            (60, False),
            (40, False),
        ]
        kinds = [KINDS[kind] for kind in found[1].sequence.kind]
        assert kinds == ["exposure"] * 60 + (["top_up"] * top_ups + ["test"]) * 72
        assert set(found[1].sequence.soa[found[1].sequence.answer < 0]) == {-200}


LOG = log()
ADAPTING = LOG.phase == "exposure"
LAYOUTS = {
    "no session column": LOG.drop(columns="session"),
    "no adapter column": LOG.drop(columns="adapter_soa_ms"),
    "unlabelled": LOG.assign(**{x: LOG[x].mask(ADAPTING) for x in ("session", "adapter_soa_ms")}),
    "appended": [LOG[~ADAPTING], LOG[ADAPTING]],
    "sorted": LOG.assign(soa_ms=LOG.soa_ms.fillna(LOG.adapter_soa_ms)).sort_values("soa_ms"),
    "numbered by phase": LOG.assign(trial=LOG.groupby(["session", "phase"]).cumcount()).sample(
        frac=1, random_state=0
    ),
    "counts": LOG.value_counts(dropna=False).reset_index(),
    "with key presses": LOG.assign(response=LOG.response.fillna("space")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_exposure_rows_find_their_session(layout):
    assert [block.exposure_trials for block in blocks(LAYOUTS[layout])] == [0, 60, 0, 40]


def test_a_given_length_wins_and_exposure_without_a_test_is_set_aside():
    study = read_trials(LOG[(LOG.session == 1) | (LOG.phase != "post")], exposure_trials=100)
    post = study["P01"].blocks[1]
    assert (post.exposure_trials, len(post.sequence)) == (100, 72)
    assert study.set_aside.reason.tolist() == ["exposure with no post-test"] * 40


def test_an_assumed_length_stays_assumed():
    study = read_trials(log((60, 0)))
    for source in (log((60, 0)), to_table(study), to_table(study, counts=True)):
        found = [(block.exposure_trials, block.exposure_assumed) for block in blocks(source)]
        assert found == [(0, False), (60, False), (0, False), (250, True)]


def test_a_sequence_never_disagrees_with_its_block():
    block = blocks(LOG)[1]
    assert replace(block, session="x", counts=block.counts.copy()).sequence is block.sequence
    changes = {"counts": block.counts[::-1], "soa": block.soa + 1, "exposure_trials": 61}
    for name, value in changes.items():
        assert replace(block, **{name: value}).sequence is None


def test_no_array_can_be_edited():
    data, mine = read_trials(LOG)["P01"], np.ones((400, 3), int)
    view = mine.view()
    view.flags.writeable = False
    made = Block("", "pre", np.nan, 0, "", np.zeros(400, int), np.arange(400.0), view)
    replaced = replace(made, counts=mine)
    mine[:] = 7
    assert made.counts.max() == replaced.counts.max() == 1
    everything = (made, replaced, *data.blocks, *data.design.blocks, *Design.paper().blocks)
    for found in (everything, pickle.loads(pickle.dumps(everything)), copy.deepcopy(everything)):
        assert found[3].sequence.soa.tolist() == data.blocks[1].sequence.soa.tolist()
        for block in found:
            sequence = vars(block.sequence).values() if block.sequence else ()
            for array in (block.task, block.soa, block.counts, *sequence):
                with pytest.raises(ValueError, match="WRITEABLE"):
                    array.flags.writeable = True


@pytest.mark.parametrize("seed", range(8))
def test_shuffled_or_descending_rows_keep_the_exposures_length(seed):
    table = log()
    moved = (
        table.sample(frac=1, random_state=seed)
        if seed
        else table.sort_values("soa_ms", ascending=False)
    )
    (data,) = read_trials(moved).values()
    assert [block.exposure_trials for block in data.blocks if block.phase == "post"] == [60, 40]
