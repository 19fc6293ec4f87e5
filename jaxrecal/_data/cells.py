"""A column's cells as labels, codes or numbers. Each distinct value is looked at once."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.options import spell

UNKNOWN = "?"
# 1.250 and 1,250 are either a little over one or a little over a thousand.
_AMBIGUOUS = re.compile(r"[+-]?[1-9][.,]\d{3}")
_DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")


@dataclass(frozen=True, eq=False)
class Column:
    """The cells `values[codes]`, with what an error needs to point at one of them."""

    source: str
    name: str
    rows: Int[np.ndarray, " row"]
    codes: Int[np.ndarray, " row"]
    values: Shaped[np.ndarray, " value"]

    @classmethod
    def of(cls, source: str, name: str, cells: pd.Series) -> Self:
        """The column that holds `cells`, whose index gives the row numbers."""
        try:
            codes, values = pd.factorize(cells, use_na_sentinel=False)
        except TypeError:
            codes, values = pd.factorize(cells.map(str))
        return cls(source, name, cells.index.to_numpy(), codes, np.asarray(values, dtype=object))

    def take(self, keep: Bool[np.ndarray, " row"]) -> Self:
        """The column with only some of its rows."""
        if keep.all():
            return self
        codes, used = pd.factorize(self.codes[keep])
        return replace(self, rows=self.rows[keep], codes=codes, values=self.values[used])

    def map(self, convert: Callable[[object], object], dtype: type = object) -> np.ndarray:
        """`convert` of every cell."""
        return np.array([convert(value) for value in self.values], dtype=dtype)[self.codes]

    def missing(self) -> Bool[np.ndarray, " row"]:
        """Which cells are empty, or say so as `NA` and `None` do."""
        return self.map(lambda value: words.label(value).lower() in words.MISSING, bool)

    def decode(self, given: Mapping[str, str], known: Mapping[str, str]) -> np.ndarray:
        """Each cell's meaning by the user's codes, or the known words; or `""`, or `UNKNOWN`."""
        loose: dict[str, str] = {}
        for code, meaning in given.items():
            clash = loose.get(words.key(code), meaning) != meaning
            loose[words.key(code)] = UNKNOWN if clash else meaning
        meanings = {**dict.fromkeys(words.MISSING, ""), **known, **loose}
        return self.map(
            lambda value: given.get(words.label(value)) or meanings.get(words.key(value), UNKNOWN)
        )

    def refuse(self, bad: Bool[np.ndarray, " row"], problem: str) -> None:
        """Raise an error about the first of the `bad` cells, if there is one."""
        if bad.any():
            first = int(bad.argmax())
            value = words.label(self.values[self.codes[first]])[:80]
            others = f" ({int(bad.sum()):,} rows have this problem.)" if bad.sum() > 1 else ""
            raise InputError(
                f"{self.source}, row {self.rows[first]}, column {self.name!r}: "
                f"{repr(value) if value else 'an empty cell or NaN'} {problem}{others}"
            )

    def numbers(
        self, *, decimal: str | None, point: bool, unit: str = "", beside: Iterable[Self] = ()
    ) -> Float[np.ndarray, " row"]:
        """The cells as numbers, with NaN for missing ones.

        Args:
            decimal: The decimal mark, if the user gave one.
            point: Whether the file's format shows that a point is a decimal mark.
            unit: The column's unit, which a cell may repeat.
            beside: Other columns of numbers, which may show the decimal mark if this does not.
        """
        try:
            numbers = self.values.astype(float)
            plain = decimal != "," and (point or not any(map(_is_ambiguous, self.values)))
        except (TypeError, ValueError, OverflowError):
            plain = False
        if not plain:
            cleaned = [_clean(value, unit) for value in self.values]
            others = (_clean(value, "") for column in beside for value in column.values)
            mark = decimal or _shown_mark(cleaned, point, unit) or _shown_mark(others, point, "")
            if mark is None:
                self.refuse(
                    np.array([_is_ambiguous(text) for text in cleaned], dtype=bool)[self.codes],
                    "may have a decimal mark or a thousands separator. Name the file's decimal "
                    f"mark with {spell('decimal', ',')} or {spell('decimal', '.')}.",
                )
            numbers = np.array([_number(value, mark or ".") for value in cleaned], dtype=float)
        self.refuse(np.isinf(numbers)[self.codes], f"is not a number{unit and ' in '}{unit}.")
        return numbers[self.codes]


def _shown_mark(cells: Iterable[object], point: bool, unit: str) -> str | None:
    """The decimal mark, from the first cell that leaves no doubt about it."""
    for text in cells:
        found = re.search(r"([.,])\d+(e[+-]?\d+)?$", text) if isinstance(text, str) else None
        # Nobody tests an SOA of a thousand seconds.
        if found and (unit == "s" or not _is_ambiguous(text) or (point and found[1] == ".")):
            return found[1]
    return None


def _is_ambiguous(value: object) -> bool:
    return isinstance(value, str) and _AMBIGUOUS.fullmatch(value.strip()) is not None


def _clean(value: object, unit: str) -> object:
    if not isinstance(value, str):
        return value
    text = unicodedata.normalize("NFKC", value).translate(_DASHES).strip().lower()
    text = re.sub(rf"(?<=\d)\s*{unit}$", "", text)
    return re.sub(r"(?<=\d)[ '](?=\d{3}\b)", "", text)


def _number(value: object, mark: str) -> float:
    """The number; NaN for a missing one, and infinity for anything else."""
    text = words.label(value)
    if text in words.MISSING:
        return np.nan
    if isinstance(value, str):
        thousands = "," if mark == "." else "."
        if thousands in text and not re.fullmatch(
            rf"[+-]?[1-9]\d{{0,2}}([{thousands}]\d{{3}})+([{mark}]\d*)?", text
        ):
            return np.inf
        text = text.replace(thousands, "").replace(mark, ".")
    try:
        return float(text)
    except ValueError:
        return np.inf
