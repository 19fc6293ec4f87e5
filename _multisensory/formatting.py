"""Tables as people read them, on a page or in a terminal."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from _multisensory.files import flat_table

if TYPE_CHECKING:
    from pandas import DataFrame, Series

MISSING = "\N{EN DASH}"
_HEADINGS = {
    "se": "standard error",
    "sem": "standard error",
    "p_greater": "chance that it is greater",
}
_WORDS = {word: word.upper() for word in ("aic", "bic", "jnd", "pss", "rmse", "sd", "soa")}
_WORDS |= {"ms": "(ms)", "se": "error", "bayes": "Bayes"}


@dataclass(frozen=True)
class Column:
    """A column as text. Numeric columns are aligned to the right."""

    title: str
    cells: list[str]
    numeric: bool


def format_columns(table: DataFrame) -> list[Column]:
    """Each column of the table, with its numbers rounded for reading."""
    return [
        Column(str(title), _cells(values), values.dtype.kind in "iuf")
        for title, values in flat_table(table).items()
    ]


def in_words(title: str) -> str:
    """A column's name as a heading, such as `adapter SOA (ms)` for `adapter_soa_ms`."""
    words = [_WORDS.get(word, word) for word in _HEADINGS.get(title, title).split("_")]
    return " ".join(words)


def _cells(values: Series) -> list[str]:
    present = values.dropna().tolist()
    whole = all(isinstance(value, float) and value.is_integer() for value in present)
    return [
        MISSING if missing else f"{value + 0:.15g}" if whole else _cell(value)
        for value, missing in zip(values.tolist(), values.isna(), strict=True)
    ]


def _cell(value: Any) -> str:
    """One decimal from 100 up, two from 1, and three significant digits below that."""
    if not isinstance(value, float) or not math.isfinite(value):
        return str(value)
    size = abs(value)
    if size == 0:
        return "0"
    if not 1e-5 <= size < 1e9:
        return f"{value:.2e}"
    decimals = 1 if size >= 100 else max(2, 2 - math.floor(math.log10(size)))
    return f"{value:.{decimals}f}"
