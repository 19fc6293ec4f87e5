"""The same study, stored in different ways, is read as the same data."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from _multisensory.errors import InputError
from jaxrecal._data import sources
from jaxrecal._data.options import load_options
from jaxrecal._data.read import read_trials
from jaxrecal._data.table import to_table

AWKWARD = Path(__file__).parents[1] / "data" / "awkward"
CLEAN = pd.read_csv(AWKWARD / "clean.csv")
TEXT = (AWKWARD / "clean.csv").read_text()
KEYS = {"left": "auditory_first", "down": "simultaneous", "right": "visual_first"}


def tally(table):
    keys = ["participant", "adapter_soa_ms", "phase", "soa_ms", "response"]
    return table.groupby(keys).size().to_dict()


def assert_clean(study):
    assert tally(to_table(study)) == tally(CLEAN)


def written(folder, text, name="trials.csv", encoding="utf-8"):
    path = folder / name
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize("name", ["clean", "counts", "float_noise", "seconds_semicolons"])
def test_awkward_files_need_no_options(name):
    study = read_trials(AWKWARD / f"{name}.csv")
    assert_clean(study)
    assert [block.session for block in study["P01"].blocks] == ["1", "1", "2", "2"]
    assert study.set_aside.empty


@pytest.mark.parametrize(
    ("name", "message", "options"),
    [
        ("sound_first_positive", "sign convention.*--positive", {"positive": "auditory_first"}),
        ("seconds_labelled_ms", "seconds.*--unit s .*unit='s'", {"unit": "s"}),
    ],
)
def test_the_option_that_a_refusal_names_mends_the_file(name, message, options):
    with pytest.raises(InputError, match=message):
        read_trials(AWKWARD / f"{name}.csv")
    assert_clean(read_trials(AWKWARD / f"{name}.csv", **options))


def test_unsigned_soas_need_the_leading_stimulus():
    with pytest.raises(InputError, match=r"unsigned.*--columns leading="):
        read_trials(AWKWARD / "unsigned.csv")
    table = pd.read_csv(AWKWARD / "unsigned.csv")
    table["first"] = np.select([CLEAN.soa_ms > 0, CLEAN.soa_ms < 0], ["V", "A"], "")
    codes = {"A": "auditory_first", "V": "visual_first"}
    assert_clean(read_trials(table, columns={"leading": "first"}, leading=codes))


def test_an_experiment_log_accounts_for_every_row():
    study = read_trials(
        AWKWARD / "experiment_log.csv",
        columns={"phase": "block", "response": "key_resp.keys"},
        responses=KEYS,
        unit="s",
    )
    assert_clean(study)
    assert study.set_aside.groupby("reason")["row"].agg(list).to_dict() == {
        "blank row": [2],
        "practice (phase not analysed)": [3, 4, 5, 6],
        "no response": [13, 49, 210],
    }
    assert study["P01"].blocks[0].session == "001"


RESAVED = {
    "tabs": TEXT.replace(",", "\t"),
    "spaces": TEXT.replace(",", "  "),
    "semicolons under a title": "Study 1, run by Zoë\n\nsep=;\n" + TEXT.replace(",", ";"),
    "carriage returns": TEXT.replace("\n", "\r"),
    "trailing separators": TEXT.replace("\n", ",\n").replace(",\n", "\n", 1),
    "empty rows": TEXT.replace("\nP01,2", "\n\n,,,,,\nP01,2"),
    "header case": TEXT.replace("soa_ms", "SOA (ms)").replace("visual_first", " Visual First"),
    "typeset numbers": TEXT.replace("-", "\N{MINUS SIGN}").replace("50,", "50 ms,"),
    "joined files": TEXT.replace("\nP01,2", f"\n{TEXT.splitlines()[0]}\nP01,2", 1),
}


@pytest.mark.parametrize("form", RESAVED)
def test_resaved_text(tmp_path, form):
    assert_clean(read_trials(written(tmp_path, RESAVED[form])))


def test_an_encoding_is_named_and_never_guessed(tmp_path):
    path = written(tmp_path, TEXT.replace("P01", "Zoë"), encoding="cp1252")
    with pytest.raises(InputError, match="--encoding"):
        read_trials(path)
    assert list(read_trials(path, encoding="cp1252")) == ["Zoë"]


def test_labels_stay_as_typed_in_natural_order(tmp_path):
    labels = ["Zoë", "10", "NA", "2", "01", "1", "1.0"]
    table = pd.concat([CLEAN.assign(participant=label) for label in labels])
    study = read_trials(written(tmp_path, table.to_csv(index=False)))
    assert list(study) == ["01", "1", "1.0", "2", "10", "NA", "Zoë"]
    assert "look alike, but are kept apart: '01', '1', '1.0'" in study.notes[-1]


@pytest.mark.parametrize(("cell", "mark"), [("1.200", ","), ("1,200", ".")])
def test_a_mark_that_may_group_thousands_is_not_guessed(tmp_path, cell, mark):
    path = written(tmp_path, TEXT.replace(",", ";").replace(";400;", f";{cell};"))
    with pytest.raises(InputError, match=f"'{cell}' may have a decimal mark.*--decimal"):
        read_trials(path)
    assert read_trials(path, decimal=mark)["P01"].blocks[0].soa.max() == 1200


def test_another_column_can_show_the_decimal_mark(tmp_path):
    text = TEXT.replace(",", ";").replace(";-200;", ";-1.200;").replace(";400;", ";400,5;")
    block = read_trials(written(tmp_path, text))["P01"].blocks[0]
    assert (block.adapter_soa, block.soa.max()) == (-1200, 400.5)


def test_workbooks(tmp_path):
    path = tmp_path / "study.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["pilot"]}).to_excel(book, sheet_name="About")
        for session, own in CLEAN.groupby("session"):
            own.to_excel(book, sheet_name=f"S{session}", startrow=3, startcol=2, index=False)
    study = read_trials(path)
    assert_clean(study)
    assert "'About' holds no table" in study.notes[0]
    with pd.ExcelWriter(path) as book:
        CLEAN.to_excel(book, sheet_name="raw", index=False)
        CLEAN[5:].to_excel(book, sheet_name="trimmed", index=False)
        CLEAN.replace({250: "x"}).to_excel(book, sheet_name="bad", startrow=2, index=False)
    with pytest.raises(InputError, match="sheet 'bad', row 5, column 'soa_ms': 'x'"):
        read_trials(path)
    CLEAN.to_excel(tmp_path / "one.xlsx", index=False)
    assert_clean(read_trials(tmp_path / "one.xlsx"))
    assert_clean(read_trials(path, sheets="raw"))


def test_two_versions_in_one_workbook_are_not_added_up(tmp_path):
    with pd.ExcelWriter(tmp_path / "study.xlsx") as book:
        CLEAN.to_excel(book, sheet_name="raw", index=False)
        CLEAN[5:].to_excel(book, sheet_name="trimmed", index=False)
    with pytest.raises(InputError, match="--sheets"):
        read_trials(tmp_path / "study.xlsx")


def test_a_folder_with_labels_in_its_file_names(tmp_path):
    (tmp_path / "P01").mkdir()
    written(tmp_path, "Collected in spring.\n", "README.txt")
    for (session, phase), own in CLEAN.groupby(["session", "phase"]):
        own = own.drop(columns=["participant", "session", "phase"])
        own.to_csv(tmp_path / "P01" / f"day{session}_{phase}.csv", index=False)
    with pytest.raises(InputError, match="--name-pattern"):
        read_trials(tmp_path)
    assert_clean(read_trials(tmp_path, name_pattern="{participant}/day{session}_{phase}"))


def test_a_copy_of_a_file_does_not_count_twice(tmp_path):
    first, second = written(tmp_path, TEXT, "a.csv"), written(tmp_path, TEXT, "b.csv")
    assert_clean(read_trials([first, first]))
    with pytest.raises(InputError, match="count twice"):
        read_trials([first, second])


def test_matlab_files(tmp_path):
    codes = {"visual_first": 1, "simultaneous": 2, "auditory_first": 3}
    for (session, phase), own in CLEAN.groupby(["session", "phase"]):
        info = {"trialSOA": own.soa_ms.to_numpy() / 1000}
        if phase == "post":
            info["adaptor"] = own.adapter_soa_ms.iloc[0] / 1000
        content = {"ExpInfo": info, "Response": {"order": own.response.map(codes).to_numpy()}}
        savemat(tmp_path / f"{phase}test_subP01_session{session}.mat", content)
    assert_clean(read_trials(tmp_path))


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("", "a.csv", "a.csv is empty"),
        (TEXT.splitlines()[0], "a.csv", "header but no trials"),
        (TEXT.replace("soa_ms,r", "lag,r"), "a.csv", "no column for soa_ms"),
        (TEXT.replace("session", "soa_ms"), "a.csv", "2 columns for soa"),
        ("Title\n\n" + TEXT.replace(",250,", ",NaN,", 1), "a.csv", "row 5, column 'soa_ms': 'NaN'"),
        (TEXT.replace(",250,", ",inf,", 1), "a.csv", "row 3, .*'inf' is not a number"),
        (TEXT.replace(",250,", ",25000,", 1), "a.csv", "row 3, .*limit of 10,000 ms"),
        (TEXT.replace(",250,", ",250,5,", 1), "a.csv", "row 3 has more fields"),
        ("Title\n" + TEXT.replace(",250,", ",2,5,0,", 1), "a.csv", "row 4 has more fields"),
        (TEXT.replace("visual_first", "3"), "a.csv", "row 3, .*'3'.*never guessed.*--responses"),
        (TEXT.replace("post", "after"), "a.csv", "'after' is not a phase.*--phases"),
        (TEXT.replace("P01", "", 1), "a.csv", "row 2, column 'participant'"),
        (TEXT.replace("-200", "-100", 1), "a.csv", "two adapters.*row 2.*row 3"),
        (TEXT.replace(",250,", ',"250,', 1), "a.csv", "quotation mark"),
        (TEXT, "a.xlsx", "not a workbook"),
        (TEXT, "pretest_sub1_session1.mat", "not a .mat file"),
    ],
    ids=lambda value: value[-25:],
)
def test_bad_files(tmp_path, text, name, message):
    with pytest.raises(InputError, match=message):
        read_trials(written(tmp_path, text, name))


def test_missing_and_oversized_sources(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        read_trials(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="no data files"):
        read_trials(tmp_path)
    monkeypatch.setattr(sources, "MAX_TEXT_BYTES", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        read_trials(AWKWARD / "clean.csv")


def test_an_options_file_is_overridden_by_keywords(tmp_path):
    text = '[read]\nunit = "ms"\ncolumns.phase = "block"\n[fixed]\nlapse = 0.01\n'
    path = written(tmp_path, text, "study.toml")
    assert load_options(path)["fixed"] == {"lapse": 0.01}
    keywords = {"unit": "s", "columns": {"response": "key_resp.keys"}, "responses": KEYS}
    assert_clean(read_trials(AWKWARD / "experiment_log.csv", options=path, **keywords))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('unit = "s"', r"unknown top-level key 'unit'.*\[read\]"),
        ("read = 1", "must be written as a table"),
        ("[read", "not valid TOML"),
        ('[read]\nunits = "s"', "Did you mean unit"),
        ('[read]\nunit = "ticks"', "--unit .*'ticks' is not one of"),
        ("[read]\nexposure_trials = 2.5", "not a whole number"),
        ('[read]\nresponses = "1"', "pairs"),
    ],
)
def test_bad_options(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_trials(CLEAN, options=written(tmp_path, text, "study.toml"))


def test_the_commands_import_nothing_heavy_and_the_reader_no_jax():
    code = (
        "import sys, jaxrecal._cli.check; assert not {'numpy', 'pandas'} & set(sys.modules);"
        "import jaxrecal._data.read; assert 'jax' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_published_study(human_data):
    study = read_trials(human_data / "li2025_trials.csv")
    assert list(study) == [str(number) for number in range(1, 11)]
    assert tally(to_table(study)) == tally(
        pd.read_csv(human_data / "li2025_trials.csv", dtype={"participant": str})
    )
    assert to_table(read_trials(human_data / "li2025_mat")).equals(to_table(study["3"]))


def test_the_published_order_task(human_data):
    options = {
        "columns": {"phase": "Block", "session": "Block"},
        "phases": {"adapt1": "post", "adapt2": "post"},
        "responses": {1: "auditory_first", 0: "visual_first"},
    }
    path = human_data / "order_task_trials.csv"
    with pytest.raises(InputError, match="--positive auditory_first"):
        read_trials(path, **options)
    study = read_trials(path, positive="auditory_first", **options)
    assert sum(data.trials for data in study.values()) == len(pd.read_csv(path))
    for data in study.values():
        assert data.tasks == ("order",)
        assert [block.session for block in data.blocks] == ["", "adapt1", "adapt2"]
