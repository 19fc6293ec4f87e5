"""Files that are whole or absent: safe names, array archives and tables."""

from __future__ import annotations

import hashlib
import json
import os
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from _multisensory.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    from pandas import DataFrame

StrPath = str | os.PathLike[str]

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARTIAL_FILES = ".partial-*"
"""The pattern of temporary names, which only a killed process leaves behind."""

_HEADER = "__header__"
_PLAIN_LABEL = re.compile(r"(?!(con|prn|aux|nul|com\d|lpt\d)$)[a-z0-9]+([-_][a-z0-9]+)*")
_NUMBER = re.compile(r"[-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def safe_name(*labels: str) -> str:
    """A file name that differs for different labels, even where file names ignore case."""
    name = "__".join(labels)
    if 0 < len(name) <= 100 and all(_PLAIN_LABEL.fullmatch(label) for label in labels):
        return name
    readable = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:80] or "label"
    return f"{readable}---{hashlib.sha256(json.dumps(labels).encode()).hexdigest()[:10]}"


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """A temporary path, with the same suffix, that replaces `path` if the block succeeds."""
    path = Path(path)
    partial = path.with_name(PARTIAL_FILES.replace("*", secrets.token_hex(8)) + path.suffix)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        try:
            partial.replace(path)
        except PermissionError as error:  # Windows replaces no file that a program holds open.
            reason = (
                f"{error.strerror}. If it is open in Excel or elsewhere, close it and try again"
            )
            raise PermissionError(error.errno, reason) from error
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if partial.exists():
            partial.unlink()


def to_json(value: Any, *, indent: int | None = None) -> str:
    """JSON text, which also takes NumPy values, any mapping, and paths."""

    def convert(item: Any) -> Any:
        if hasattr(item, "tolist"):
            return item.tolist()
        return dict(item) if isinstance(item, Mapping) else os.fspath(item)

    return json.dumps(value, default=convert, indent=indent)


def save_arrays(
    path: StrPath,
    *,
    kind: str,
    version: int,
    header: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
) -> None:
    """Write an .npz archive with a JSON header that names its kind and format version."""
    import numpy as np

    text = to_json({"kind": kind, "version": version, "header": header})
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, **{_HEADER: np.array(text.encode())}, **arrays)


def load_arrays(
    path: StrPath, *, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The header and arrays that `save_arrays` wrote, in format `version` or an older one."""
    import numpy as np

    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        with file, np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        saved = json.loads(arrays.pop(_HEADER).item())
        saved_kind, saved_version, header = saved["kind"], int(saved["version"]), saved["header"]
    except Exception as error:  # Damage surfaces in zipfile, NumPy or json, as many types.
        raise InputError(f"{path} is damaged, or is not a saved {kind}.") from error
    if saved_kind != kind:
        raise InputError(f"{path} is a saved {saved_kind}, not a saved {kind}.")
    if saved_version > version:
        raise InputError(
            f"{path} has format {saved_version}, and this version reads formats up to {version}. "
            "Upgrade multisensory-jax."
        )
    return header, arrays


def flat_table(table: DataFrame) -> DataFrame:
    """The table with an index that carries labels turned into columns."""
    numbered = table.index.names == [None] and table.index.dtype.kind in "iu"
    return table if numbered else table.reset_index(allow_duplicates=True)


def write_table(table: DataFrame, path: StrPath) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets a leading `'`.

    Excel reads UTF-8 only after a byte order mark, which a file in plain ASCII goes without.
    """
    table = flat_table(table).rename(columns=_as_text)
    plain = all(str(title).isascii() for title in table.columns)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            cells = table.iloc[:, position].astype(object)
            table.isetitem(position, cells.where(cells.isna(), cells.map(_as_text)).to_numpy())
            plain = plain and all(str(cell).isascii() for cell in cells)
    with atomic_path(path) as partial:
        table.to_csv(partial, index=False, encoding="utf-8" if plain else "utf-8-sig")


def _as_text(cell: Any) -> Any:
    formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula and not _NUMBER.fullmatch(cell) else cell
