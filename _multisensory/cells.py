"""A column's cells as labels, codes or numbers. Each distinct value is looked at once."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Shaped

from _multisensory import typed
from _multisensory.errors import InputError

UNKNOWN = "?"
# 1.250 and 1,250 are either a little over one or a little over a thousand.
_AMBIGUOUS = re.compile(r"[+-]?[1-9][.,]\d{3}")
_DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}", "--")


@dataclass(frozen=True, eq=False)
class Column:
    """The cells `values[codes]`, with what an error needs to point at one of them.

    Only the `checked` rows, if that is given, are refused for what they hold.
    """

    source: str
    name: str
    rows: Int[np.ndarray, " row"]
    codes: Int[np.ndarray, " row"]
    values: Shaped[np.ndarray, " value"]
    checked: Bool[np.ndarray, " row"] | None = None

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
        return replace(
            self, rows=self.rows[keep], codes=codes, values=self.values[used], checked=None
        )

    def map(self, convert: Callable[[object], object], dtype: type = object) -> np.ndarray:
        """`convert` of every cell."""
        return np.array([convert(value) for value in self.values], dtype=dtype)[self.codes]

    def categories(self, convert: Callable[[object], str]) -> pd.Categorical:
        """`convert` of every cell, as codes: these compare and group much faster than text."""
        codes, texts = pd.factorize(np.array([convert(v) for v in self.values], dtype=object))
        return pd.Categorical.from_codes(codes[self.codes], pd.Index(texts, dtype=object))

    def recode(self, given: Mapping[str, str]) -> Self:
        """The column with some of its values replaced."""
        look_up = _matcher(given)
        found = ((value, look_up(value)) for value in self.values)
        return replace(self, values=np.array([a if b is None else b for a, b in found], object))

    def missing(self) -> Bool[np.ndarray, " row"]:
        """Which cells are empty, or say so as `NA` and `None` do."""
        return self.map(lambda value: typed.label(value).lower() in typed.MISSING, bool)

    def decode(self, given: Mapping[str, str], known: Mapping[str, str]) -> pd.Categorical:
        """Each cell's meaning by the user's codes, or the known words; or `""`, or `UNKNOWN`."""
        look_up, meanings = _matcher(given), {**dict.fromkeys(typed.MISSING, ""), **known}
        return self.categories(lambda v: look_up(v) or meanings.get(typed.key(v), UNKNOWN))

    def first(self, bad: Bool[np.ndarray, " row"]) -> str:
        """The text of the first of the `bad` cells that is checked, if there is one."""
        bad = bad if self.checked is None else bad & self.checked
        return typed.label(self.values[self.codes[bad.argmax()]])[:80] if bad.any() else ""

    def refuse(self, bad: Bool[np.ndarray, " row"], problem: str) -> None:
        """Raise an error about the first of the `bad` cells, if there is one."""
        bad = bad if self.checked is None else bad & self.checked
        if bad.any():
            value = self.first(bad)
            rows = len(np.unique(self.rows[bad]))
            others = f" ({rows:,} rows have this problem.)" if rows > 1 else ""
            raise InputError(
                f"{self.source}, row {self.rows[bad.argmax()]}, column {self.name!r}: "
                f"{repr(value) if value else 'an empty cell or NaN'} {problem}{others}"
            )

    def numbers(
        self,
        *,
        decimal: str | None,
        point: bool,
        remedy: str,
        unit: str = "",
        beside: Iterable[Self] = (),
    ) -> Float[np.ndarray, " row"]:
        """The cells as numbers, with NaN for missing ones.

        Args:
            decimal: The decimal mark, if the user gave one.
            point: Whether the file's format shows that a point is a decimal mark.
            remedy: What to do if nothing shows the mark.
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
                    f"may have a decimal mark or a thousands separator. {remedy}",
                )
            numbers = np.array([_number(value, mark or ".") for value in cleaned], dtype=float)
        self.refuse(np.isinf(numbers)[self.codes], f"is not a number{unit and ' in '}{unit}.")
        return np.where(np.isinf(numbers), np.nan, numbers)[self.codes]


def _matcher(given: Mapping[str, str]) -> Callable[[object], str | None]:
    """Looks a cell up as typed, or else in another spelling if that leaves no doubt."""
    loose: dict[str, str | None] = {}
    for code, meaning in given.items():
        loose[_spelling(code)] = meaning if loose.get(_spelling(code), meaning) == meaning else None
    return lambda value: given.get(typed.label(value), loose.get(_spelling(value)))


def _spelling(value: object) -> str:
    """`typed.key`, but `3E+02` and `300 ms` are 300 too."""
    text = str(_clean(typed.label(value), "(ms|s|frames)"))
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?(e[+-]\d+)?", text):
        return typed.label(float(text.replace(",", ".")))
    return typed.key(value)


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
    text = typed.label(value)
    if text in typed.MISSING:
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
