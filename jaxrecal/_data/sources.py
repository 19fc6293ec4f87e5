"""Files, folders and DataFrames as sheets: a header and cells, with nothing interpreted yet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from natsort import natsorted

from _multisensory import typed
from _multisensory.errors import InputError
from _multisensory.files import WORKBOOKS
from jaxrecal._data.header import HEADER_ROWS, by_position, find_header, holds_trials
from jaxrecal._data.matlab import matlab_table
from jaxrecal._data.options import ReadOptions, spell

Source = str | PathLike[str] | pd.DataFrame | Iterable[str | PathLike[str] | pd.DataFrame]

SUFFIXES = (".csv", ".tsv", ".txt", ".mat", *WORKBOOKS)
MAX_FILES = 20_000
MAX_TEXT_BYTES = 200_000_000
MAX_WORKBOOK_BYTES = 50_000_000
MAX_COLUMNS = 2_000
# The header is looked for in this many characters.
_TOP = 1_000_000


@dataclass(frozen=True, eq=False)
class Sheet:
    """One table as it was stored.

    Attributes:
        name: What messages call it.
        header: The column names.
        cells: The rows below the header, indexed by the row numbers that messages give.
        path: Its file, if it has one.
        decimal_point: Whether the format shows that a point is the decimal mark.
    """

    name: str
    header: list[str]
    cells: pd.DataFrame
    path: Path | None = None
    decimal_point: bool = False


def load_sheets(source: Source, options: ReadOptions, notes: list[str]) -> Iterator[Sheet]:
    """Every table in `source`. What is passed over is added to `notes`."""
    items = [source] if isinstance(source, str | PathLike | pd.DataFrame) else source
    if isinstance(source, Mapping | io.IOBase):
        raise InputError(f"Expected a path or a DataFrame, not a {type(source).__name__}.")
    if not isinstance(items, Iterable) or not (items := list(items)):
        raise InputError("There is nothing to read: give a file, a folder or a DataFrame.")
    paths: dict[Path, tuple[Path, bool]] = {}
    for number, item in enumerate(items, 1):
        if isinstance(item, pd.DataFrame):
            yield _frame_sheet(f"DataFrame {number}" if len(items) > 1 else "The DataFrame", item)
        elif not isinstance(item, str | PathLike):
            raise InputError(f"Expected a path or a DataFrame, not a {type(item).__name__}.")
        else:
            path = Path(item).expanduser()
            for file in _folder_files(path, notes) if path.is_dir() else [path]:
                paths.setdefault(file.resolve(), (file, file != path))
    for path, in_folder in paths.values():
        # A read-me is no table, nor is one of ours; but a misnamed column must not lose a file.
        ours = in_folder and _holds_results(path.parent)
        may_be_prose = ours or (in_folder and path.suffix.lower() == ".txt")
        truth = path.name.endswith(".parameters.csv") and (in_folder or len(paths) > 1)
        try:
            sheets = [] if truth else _file_sheets(path, options, notes, may_be_prose)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
        if ours:
            sheets = [sheet for sheet in sheets if holds_trials(sheet.header, options)]
        if not sheets:
            notes.append(f"{path} holds no table of trials, and was passed over.")
        yield from sheets


def _holds_results(folder: Path) -> bool:
    manifest = folder / "run.json"
    return manifest.is_file() and b'"multisensory_jax_format"' in manifest.read_bytes()


def _folder_files(folder: Path, notes: list[str]) -> list[Path]:
    """The data files below a folder, without those in folders of our results."""
    ours = sorted(path.parent for path in folder.rglob("run.json") if _holds_results(path.parent))
    notes.extend(f"{path} holds results, and was passed over." for path in ours if path != folder)
    # Results may also have been written into the very folder of the data.
    skipped = {path / "figures" if path == folder else path for path in ours}
    found = (
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and skipped.isdisjoint(path.parents)
        and not any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
    )
    files = list(islice(found, MAX_FILES + 1))
    if not files:
        raise InputError(f"The folder {folder} holds no data files ({', '.join(SUFFIXES)}).")
    if len(files) > MAX_FILES:
        raise InputError(f"The folder {folder} holds more than the limit of {MAX_FILES:,} files.")
    return natsorted(files, key=str)


def _frame_sheet(name: str, frame: pd.DataFrame, path: Path | None = None) -> Sheet:
    if levels := [level for level in frame.index.names if level and level not in frame.columns]:
        frame = frame.reset_index(levels)
    if not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(drop=True)
    return Sheet(name, [typed.label(column) for column in frame.columns], frame, path, True)


def _file_sheets(
    path: Path, options: ReadOptions, notes: list[str], may_be_prose: bool
) -> list[Sheet]:
    suffix = path.suffix.lower()
    limit = MAX_WORKBOOK_BYTES if suffix in WORKBOOKS else MAX_TEXT_BYTES
    if path.stat().st_size > limit:
        raise InputError(
            f"{path} is larger than the limit of {limit // 10**6} MB. Split it by participant, or "
            "give counts per SOA and response in a `count` column."
        )
    if suffix == ".mat":
        return [_frame_sheet(str(path), matlab_table(path, options), path)]
    if suffix in WORKBOOKS:
        return _workbook_sheets(path, options, notes)
    return _text_sheets(path, options, may_be_prose)


def _text_sheets(path: Path, options: ReadOptions, may_be_prose: bool) -> list[Sheet]:
    remedy = (
        f"Save it as CSV in UTF-8, or name its encoding, such as {spell('encoding', 'cp1252')} "
        "or utf-16."
    )
    try:
        text = path.read_text(encoding=options.encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(f"{path} is not text in {options.encoding}. {remedy}") from None
    if "\0" in text:
        raise InputError(f"{path} holds NUL characters, so it is not plain text. {remedy}")
    if not text.strip():
        return [Sheet(str(path), [], pd.DataFrame(), path)]
    try:
        known, _, separator, start, header = _layout(text, options)
        if may_be_prose and known < 2:
            return []
        if len(header) > MAX_COLUMNS:
            raise InputError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
        lines = io.StringIO(text[:_TOP])
        for _ in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), start + 1):
            pass
        # A first row with one spare field lets rows end in a separator that the header lacks.
        cells = pd.read_csv(
            io.BytesIO(f"x{f'{separator}x' * len(header)}\n{text[lines.tell() :]}".encode()),
            sep=separator,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        ).iloc[1:]
    except (csv.Error, pd.errors.ParserError) as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise _too_wide(path, int(line[1]) + start) from None
        raise InputError(
            f"{path} is not a table that can be read; look for an unclosed quotation mark "
            f"({str(error).strip()})."
        ) from None
    cells.index += start + 1
    cells, spare = cells.iloc[:, :-1], cells.iloc[:, -1]
    for row, value in spare[spare != ""].items():
        if typed.label(value):
            raise _too_wide(path, row)
    return [Sheet(str(path), header, cells, path, separator == ",")]


def _too_wide(path: Path, row: object) -> InputError:
    return InputError(
        f"{path}, row {row} has more fields than the header. Give every column a name, and put "
        "quotation marks around values that hold the separator, such as a decimal comma."
    )


def _layout(text: str, options: ReadOptions) -> tuple[int, int, str, int, list[str]]:
    """The best header's numbers of known and of all columns, its separator, index and names."""
    top = text[:_TOP]
    layouts: list[tuple[int, int, str, int, list[str]]] = []
    # With no names to go by, a comma is the separator only if it cannot be a decimal mark.
    for separator in ";\t|, " if by_position(options) else ",;\t| ":
        reader = csv.reader(io.StringIO(top), delimiter=separator, skipinitialspace=True)
        rows = list(islice(reader, HEADER_ROWS))
        known, start, header = find_header(rows, options)
        if known and by_position(options) and holds_trials(header, options):
            return known, len(header), separator, start, header
        # Spaces also part the words of a title, so they count only where nothing else does.
        if separator != " " or (holds_trials(header, options) and max(layouts)[0] < 2):
            layouts.append((known, len(header), separator, start, header))
        if known >= 4:
            break
    return max(layouts)


def _workbook_sheets(path: Path, options: ReadOptions, notes: list[str]) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if unknown := [name for name in options.sheets if name not in names]:
                raise InputError(
                    f"{path} has no sheet {unknown[0]!r}. Its sheets are {typed.listing(names)}."
                )
            grids = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
                for name in options.sheets or names
            }
    except CalamineError as error:
        raise InputError(f"{path} is not a workbook that can be read ({error}).") from None
    sheets, known = [], []
    for name, rows in grids.items():
        if rows:
            score, start, header = find_header(rows, options)
            cells = pd.DataFrame(np.array(rows, dtype=object), dtype=object).iloc[start + 1 :]
            cells.index += 1
            title = f"{path}, sheet {name!r}" if len(names) > 1 else str(path)
            sheets.append(Sheet(title, header, cells, path))
            known.append(score)
    if not sheets:
        raise InputError(f"{path} is empty.")
    if options.sheets:
        return sheets
    tables = [
        sheet
        for sheet, score in zip(sheets, known, strict=True)
        if (score and holds_trials(sheet.header, options)) or score >= 4
    ] or [sheets[int(np.argmax(known))]]
    notes.extend(
        f"{sheet.name} holds no table of trials, and was passed over."
        for sheet in sheets
        if sheet not in tables
    )
    return tables
