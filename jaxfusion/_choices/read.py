"""Choices from a table or an `.npz` file."""

import csv
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import CalamineWorkbook

from _multisensory import typed
from _multisensory.cells import Column
from _multisensory.errors import InputError
from _multisensory.files import WORKBOOKS

from .data import Choices

MAX_BYTES = 2_000_000_000
MAX_VALUES = 250_000_000
ROLES = {
    "choice": ("choice", "choices", "choseright", "response", "answer"),
    "subject": ("subject", "subjects", "participant", "subjectid", "participantid", "animal"),
    "trial": ("trial",),
    "step": ("step",),
}
_WITHIN = ("session", "block", "run")
"""Trial numbers may start again in each of these."""
_SIDES = dict.fromkeys(("left", "l", "false"), "-1") | dict.fromkeys(("right", "r", "true"), "1")
_HEADER_ROWS = 100


def read_choices(
    source: str | PathLike[str] | pd.DataFrame,
    *,
    signals: str | Sequence[str] | None = None,
    columns: Mapping[str, str] | None = None,
) -> dict[str, Choices]:
    """Each subject's choices, from a text table, a workbook, an `.npz` file or a DataFrame.

    A table with a `step` column has a row for each step. Any other has a row for each trial.

    Args:
        source: The file or table.
        signals: A name for each channel: its column or, with a row for each trial, the part that
            its columns share, such as "llr" for llr1, llr2, ... The default is the columns
            channel_0, channel_1, ..., or else "signal".
        columns: Other names for the columns `choice`, `subject`, `trial` and `step`.
    """
    channels, named = [signals] if isinstance(signals, str) else list(signals or ()), columns or {}
    if unknown := [role for role in named if role not in ROLES]:
        raise InputError(f"--columns takes {', '.join(ROLES)}, and not {unknown[0]!r}.")
    if isinstance(source, pd.DataFrame):
        return _from_table(source.reset_index(drop=True), "The table", channels, named)
    path = Path(source)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 10**9} GB.")
        if path.suffix.lower() == ".npz":
            return _from_arrays(path, named)
        table = _load_table(path, named)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    return _from_table(table, str(path), channels, named)


def _find(names: Sequence[Any], wanted: Sequence[str]) -> Any:
    """The first of the wanted names that occurs, whatever its case and spacing."""
    found = [name for one in wanted for name in names if typed.key(name) == typed.key(one)]
    if found and (
        f"{found[0]}.1" in names or list(map(typed.key, found)).count(typed.key(found[0])) > 1
    ):
        raise InputError(f"Two columns are called {found[0]!r}. Rename one.")
    return found[0] if found else None


def _roles(names: Sequence[Any], source: object, named: Mapping[str, str]) -> dict[str, Any]:
    found = {k: _find(names, [named[k]] if k in named else usual) for k, usual in ROLES.items()}
    for role in (*named, "choice", *["trial"] * (found["step"] is not None)):
        if found[role] is None:
            raise InputError(
                f"{source} has no {named.get(role, role)!r}. {_has(names)} Add it, or "
                f"name it with --columns {role}=NAME."
            )
    return found


def _has(names: Sequence[Any]) -> str:
    return f"It has {typed.listing(names, 30) or 'no columns'}."


def _header(top: Sequence[Sequence[Any]], named: Mapping[str, str]) -> int:
    """The fullest of the first rows that names the choices, below any title; else the first."""
    wanted = {
        typed.key(name) for name in ([named["choice"]] if "choice" in named else ROLES["choice"])
    }
    filled = [[typed.key(cell) for cell in row if typed.label(cell)] for row in top]
    sizes = [len(row) if wanted.intersection(row) else 0.5 * bool(row) for row in filled]
    return int(np.argmax(sizes))


def _workbook(path: Path, named: Mapping[str, str]) -> pd.DataFrame:
    with path.open("rb") as data, CalamineWorkbook.from_filelike(data) as book:
        rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python(skip_empty_area=False)
    start = _header(rows[:_HEADER_ROWS], named)
    table = pd.DataFrame(rows[start + 1 :], columns=rows[start], dtype=object)
    return table.set_axis(table.index + start + 2)


def _text(path: Path, named: Mapping[str, str]) -> pd.DataFrame:
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(file, _HEADER_ROWS)) or [""]
    marks = [max(",;\t|", key=line.count) for line in lines]
    top = [
        next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])
        for line, mark in zip(lines, marks, strict=True)
    ]
    start = _header(top, named)
    subject = _roles(top[start], path, named)["subject"]
    # pandas only warns when it drops the fields that the header has no names for.
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        table = pd.read_csv(
            path,
            delimiter=marks[start],
            skiprows=start,
            converters={subject: str},
            skipinitialspace=True,
            skip_blank_lines=False,
            index_col=False,
            low_memory=False,
        )
    return table.set_axis(table.index + start + 2)


def _load_table(path: Path, named: Mapping[str, str]) -> pd.DataFrame:
    """With the rows numbered as in a spreadsheet."""
    try:
        return (_workbook if path.suffix.lower() in WORKBOOKS else _text)(path, named)
    except (InputError, OSError):
        raise
    except pd.errors.ParserWarning:
        raise InputError(f"{path} has rows with more fields than its header has names.") from None
    except UnicodeError:
        raise InputError(f"{path} is not text in UTF-8. Save it as CSV in UTF-8.") from None
    except Exception as error:  # Damage surfaces in pandas or calamine, as many types.
        raise InputError(f"{path} is not a table that can be read: {str(error).strip()}") from None


def _from_arrays(path: Path, named: Mapping[str, str]) -> dict[str, Choices]:
    with path.open("rb") as file:
        try:
            arrays = dict(np.load(file, allow_pickle=False))
        except Exception as error:  # Damage surfaces in zipfile or NumPy, as many types.
            raise InputError(f"{path} is not an archive of plain arrays: {error}") from None
    roles = _roles(list(arrays), path, named)
    if np.ndim(signals := arrays.get("signals", 0)) != 3:
        raise InputError(f"{path} needs an array `signals` of shape (trial, step, channel).")
    shapes = dict.fromkeys([roles["choice"], roles["subject"], "lengths"], signals.shape[:1])
    for name, shape in (shapes | {"missing": signals.shape}).items():
        if name in arrays and arrays[name].shape != shape:
            raise InputError(
                f"In {path}, `{name}` must have shape {shape}, not {arrays[name].shape}."
            )
    choices = _choices(pd.Series(arrays[roles["choice"]], name=roles["choice"]), str(path))
    whole = Choices(signals, choices, lengths=arrays.get("lengths"), missing=arrays.get("missing"))
    return _by_subject(whole, arrays.get(roles["subject"]))


def _from_table(
    table: pd.DataFrame, source: str, channels: list[str], named: Mapping[str, str]
) -> dict[str, Choices]:
    names = list(table.columns)
    roles = _roles(names, source, named)
    by_step = roles["step"] is not None
    if not channels:
        numbered = _numbered(names, "channel") if by_step else []
        channels = numbered or ["signal"]
    groups = [[_find(names, [one])] if by_step else _numbered(names, one) for one in channels]
    for one, group in zip(channels, groups, strict=True):
        if not group or group[0] is None:
            wanted = f"column {one!r}" if by_step else f"columns {one}1, {one}2, ..."
            raise InputError(
                f"{source} has no {wanted} for the signals. {_has(names)} Name each "
                "channel with --signals (Python: signals=), without the numbers of the steps."
            )
    if len({len(group) for group in groups}) > 1:
        raise InputError(f"In {source}, the channels have different numbers of columns.")
    values = np.array([[_numbers(table, name, source) for name in group] for group in groups]).T
    choices = _choices(table[roles["choice"]], source)
    filled = ~(np.isnan(values).all((1, 2)) & np.isnan(choices))
    if by_step:
        filled |= ~np.isnan(_numbers(table, roles["step"], source))
    if not filled.any():
        raise InputError(f"{source} has no trials.")
    table, values, choices = table[filled], values[filled], choices[filled]
    subjects = None if roles["subject"] is None else _labels(table[roles["subject"]], source)
    if not by_step:
        return _by_subject(Choices(values, choices), subjects)
    within = [_find(names, [name]) for name in _WITHIN]
    keys = [_labels(table[name], source) for name in within if name is not None]
    keys.append(_whole_numbers(table, roles["trial"], source))
    trial = table.groupby(keys if subjects is None else [subjects, *keys], sort=False).ngroup()
    whole = _gathered(
        trial, _whole_numbers(table, roles["step"], source), values[:, 0], choices, source
    )
    first = np.unique(trial, return_index=True)[1]
    return _by_subject(whole, None if subjects is None else subjects[first])


def _numbered(names: Sequence[Any], stem: str) -> list[Any]:
    """The columns whose names are `stem` and a number, in the order of their numbers."""
    pattern = re.compile(rf"{re.escape(typed.key(stem))}(\d{{1,9}})")
    hits = [(int(hit[1]), name) for name in names if (hit := pattern.fullmatch(typed.key(name)))]
    found = {number: _find(names, [name]) for number, name in hits}
    if len(found) < len(hits):
        raise InputError(f"Two columns for {stem} have the same number. Rename one.")
    if gaps := [a + 1 for a, b in pairwise(sorted(found)) if b > a + 1]:
        raise InputError(f"The columns for {stem} lack number {gaps[0]}.")
    return [found[number] for number in sorted(found)]


def _numbers(table: pd.DataFrame, name: Any, source: str) -> np.ndarray:
    """A column's numbers, with NaN for a blank. Other columns may show the decimal mark."""
    if table[name].dtype.kind in "biuf":
        return table[name].to_numpy(float, na_value=np.nan)
    others = (Column.of(source, "", own) for _, own in table.items() if own.dtype.kind == "O")
    remedy = "Save the numbers with a decimal point, and no separator for thousands."
    column = Column.of(source, str(name), table[name])
    return column.numbers(decimal=None, point=True, remedy=remedy, beside=others)


def _choices(cells: pd.Series, source: str) -> np.ndarray:
    column = Column.of(source, str(cells.name), cells).recode(_SIDES)
    lenient = replace(column, checked=np.zeros(len(cells), bool))
    values = lenient.numbers(decimal=None, point=True, remedy="")
    column.refuse(np.isnan(values) & ~column.missing(), "is not left, right or a number.")
    return values


def _whole_numbers(table: pd.DataFrame, name: Any, source: str) -> np.ndarray:
    values = _numbers(table, name, source)
    if (wrong := ~(abs(values) < 1e15) | (values != values.round())).any():
        Column.of(source, str(name), table[name]).refuse(wrong, "is not a whole number.")
    return values.astype(np.int64)


def _labels(cells: pd.Series, source: str) -> np.ndarray:
    column = Column.of(source, str(cells.name), cells)
    labels = column.map(typed.label)
    column.refuse(labels == "", "is no label. Every trial needs one here.")
    return labels


def _gathered(
    trials: pd.Series, steps: np.ndarray, values: np.ndarray, choices: np.ndarray, source: str
) -> Choices:
    """Rows of steps as trials. A trial ends with its last row, and any row may hold its choice."""

    def refuse(wrong: np.ndarray, reason: str) -> None:
        if wrong.any():
            raise InputError(f"{source}, row {trials.index[wrong][0]}: {reason}.")

    trial, step = trials.to_numpy(), steps - steps.min()
    shape = (trial.max() + 1, step.max() + 1, values.shape[1])
    if np.prod(shape, dtype=float) > MAX_VALUES:
        raise InputError(
            f"{source} has trials of {shape[1]:,} steps, and so over {MAX_VALUES:,} values."
        )
    refuse(
        pd.Index(trial * shape[1] + step).duplicated(),
        "this trial has that step twice. If trial numbers start again, add a session column",
    )
    signals, lengths = np.full(shape, np.nan), np.zeros(shape[0], int)
    signals[trial, step] = values
    np.maximum.at(lengths, trial, step + 1)
    chosen = pd.Series(choices).groupby(trial).first().to_numpy()
    refuse(~np.isnan(choices) & (choices != chosen[trial]), "this trial has two different choices")
    return Choices(signals, chosen, lengths=lengths)


def _by_subject(whole: Any, subjects: np.ndarray | None) -> dict[str, Choices]:
    if subjects is None:
        return {"1": whole}
    parts = {}
    for label, rows in (
        pd.Series(subjects).groupby(subjects.astype(str), sort=False).indices.items()
    ):
        own = {name: None if part is None else part[rows] for name, part in vars(whole).items()}
        parts[str(label)] = Choices(**own)  # type: ignore[arg-type]
    return parts
