"""Names, archives and tables."""

import csv
import random
import re

import numpy as np
import pandas as pd
import pytest

from _multisensory.errors import InputError
from _multisensory.files import atomic_path, load_arrays, safe_name, save_arrays, write_table


def test_names_are_safe_and_distinct_even_ignoring_case():
    rng = random.Random(0)
    labels = {("../x",), ("",), ("con",), ("é" * 500,), ("a" * 500,), ("a", "b"), ("a__b",)}
    for _ in range(5000):
        labels.add(tuple("".join(rng.choices("aA_-./ é", k=rng.randrange(4))) for _ in range(2)))
    names = {safe_name(*label).lower() for label in labels}
    assert len(names) == len(labels)
    assert all(re.fullmatch(r"\w[\w-]{0,99}", name, flags=re.ASCII) for name in names)
    assert safe_name("3", "causal-specific") == "3__causal-specific"


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a") as partial:
        partial.write_text("new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_arrays_round_trip(tmp_path):
    arrays = {"x": np.arange(6.0).reshape(2, 3), "a/b": np.array(["é"]), "flag": np.array(True)}
    header = {"label": "é", "n": np.int64(3), "low": -np.inf}
    save_arrays(tmp_path / "a.fit", kind="fit", version=1, header=header, arrays=arrays)
    np.testing.assert_equal(
        load_arrays(tmp_path / "a.fit", kind="fit", version=2), (header, arrays)
    )


def test_other_files_are_refused(tmp_path):
    path = tmp_path / "a.npz"

    def refused(message, kind="fit", version=2):
        with pytest.raises(InputError, match=message):
            load_arrays(path, kind=kind, version=version)

    refused("Cannot read")
    save_arrays(path, kind="fit", version=2, header={}, arrays={"x": np.arange(500)})
    refused("not a saved observer", kind="observer")
    refused("Upgrade", version=1)
    whole = path.read_bytes()
    for damaged in (b"", b"text", whole[:-30], whole[:2000] + b"\xff" + whole[2001:]):
        path.write_bytes(damaged)
        refused("damaged")
    np.savez(path, __header__=np.array([{}], dtype=object))
    refused("damaged")


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_formulas_become_text_and_all_else_stays(tmp_path, dtype):
    formulas = ["=1+1", "@x", "-1+1", "+A1", "\t=1"]
    others = ["01", "-5", "-1e-3", "../x", "<b>A&B</b>", 'a,"b"\n', "é"]
    table = pd.DataFrame({"=h": pd.Series([*formulas, *others, None], dtype=dtype), "x": -0.1})
    before = table.copy()
    write_table(table, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="", encoding="utf-8-sig") as file:
        labels, numbers = zip(*csv.reader(file), strict=True)
    assert list(labels) == ["'=h", *(f"'{text}" for text in formulas), *others, ""]
    assert set(numbers[1:]) == {"-0.1"}
    pd.testing.assert_frame_equal(table, before)


def test_an_index_of_labels_is_kept(tmp_path):
    write_table(pd.DataFrame({"a": [1]}, index=pd.Index(["m"], name="true")), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "true,a\nm,1\n"
