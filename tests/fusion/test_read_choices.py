"""Files of choices, as people save them."""

import numpy as np
import pandas as pd
import pytest

import jaxfusion as jf
from jaxfusion._choices.data import answered

NAN = np.nan
SIGNALS = np.array([[[0.5, 1], [-1, NAN], [2, 0]], [[1, 1], [NAN, NAN], [NAN, NAN]], [[0, -1]] * 3])
WIDE = """subject,choice,a1,a2,a3,b1,b2,b3
01,1,0.5,-1,2,1,,0
01,0,1,,,1,,
01,,0,0,0,-1,-1,-1
"""
LONG = """subject,trial,step,channel_0,channel_1,choice
01,7,1,0.5,1,
01,7,3,2,0,right
01,7,2,-1,,
01,8,1,1,1,Left
01,9,1,0,-1,
01,9,2,0,-1,
01,9,3,0,-1,
"""


def read(tmp_path, text, **options):
    (path := tmp_path / "choices.csv").write_bytes(text.encode())
    return jf.read_choices(path, signals=None if "step" in text.lower() else ["a", "b"], **options)


def assert_is_the_example(found):
    assert list(found) == ["01"]
    np.testing.assert_array_equal(found["01"].signals, SIGNALS)
    data = answered(found["01"])
    assert (data.right.tolist(), data.unanswered) == ([True, False], 1)
    assert data.shown.lengths.tolist() == [3, 1]


@pytest.mark.parametrize("text", [WIDE, LONG], ids=["wide", "long"])
@pytest.mark.parametrize(
    "save",
    [
        str,
        str.upper,
        lambda text: 'Choice task; pilot\n"run on 3 May, 2026"\n\n' + text,
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", ", "),
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n") + ",,,,\r\n",
        lambda text: text.replace(",,", ",NA,"),
    ],
)
def test_every_form_gives_the_same_trials(text, save, tmp_path):
    assert_is_the_example(read(tmp_path, save(text)))


def test_workbooks_arrays_and_other_names(tmp_path):
    assert_is_the_example(read(tmp_path, WIDE.replace("choice", "key"), columns={"choice": "key"}))
    pd.read_csv(tmp_path / "choices.csv", dtype={"subject": str}).to_excel(tmp_path / "a.xlsx")
    assert_is_the_example(
        jf.read_choices(tmp_path / "a.xlsx", signals=["a", "b"], columns={"choice": "key"})
    )
    np.savez(tmp_path / "a.npz", signals=SIGNALS, choices=[1, -1, NAN], subject=["01"] * 3)
    assert_is_the_example(jf.read_choices(tmp_path / "a.npz"))


def test_shuffled_rows_of_many_subjects_and_sessions_find_their_places():
    rng = np.random.default_rng(0)
    signals, choices = rng.integers(-1, 2, (3, 2, 4, 12)), rng.integers(0, 2, (3, 2, 4))
    place = np.indices(signals.shape).reshape(4, -1)
    table = pd.DataFrame(dict(zip(["subject", "session", "trial", "step"], place, strict=True)))
    table = table.assign(signal=signals.ravel(), choice=choices.repeat(12)).sample(
        frac=1, random_state=0
    )
    found = jf.read_choices(table)
    assert sorted(found) == ["0", "1", "2"]
    for subject, own in found.items():
        expected = np.c_[signals[int(subject)].reshape(8, 12), choices[int(subject)].ravel()]
        assert sorted(np.c_[own.signals[..., 0], own.choices].tolist()) == sorted(expected.tolist())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WIDE.replace("choice", "key"), "has no 'choice'. It has 'subject'"),
        (WIDE.replace(",", ";").replace("0.5", "1,500"), "decimal mark or a thousands separator"),
        ("Choice, pilot\n\n" + WIDE.replace("0.5", "x"), "row 4, column 'a1'"),
        (WIDE.replace("0.5", "0,5"), "more fields"),
        (WIDE.replace("0.5", "x"), "row 2, column 'a1': 'x'"),
        (WIDE.replace("a2", "a4"), "lack number 2"),
        (WIDE.replace("a3", "a2"), "Two columns"),
        (WIDE.replace("b", "c"), "no columns b1"),
        (WIDE.replace("01,0", ",0"), "row 3, column 'subject'"),
        (WIDE.splitlines()[0], "no trials"),
        (LONG.replace("01,8", "01,7"), "row 5: this trial has that step twice"),
        (LONG.replace("-1,,", "-1,,left"), "two different choices"),
        (LONG.replace("9,3", "9,2.5"), "whole number"),
        (LONG.replace("9,3", "#REF!,3"), "row 8, column 'trial'"),
        (LONG.replace("Left", "up"), "not left, right or a number"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(text, message, tmp_path):
    with pytest.raises(jf.InputError, match=message):
        read(tmp_path, text)
