"""The numbers in a sheet's rows: times in ms with our sign, counts and trial numbers."""

from dataclasses import replace
from functools import partial

import numpy as np
from jaxtyping import Float

from _multisensory.cells import Column
from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.header import header_unit
from jaxrecal._data.options import NAME_THE_MARK, ReadOptions, spell
from jaxrecal._data.records import MAX_EXPOSURE_TRIALS, MAX_SOA_MS
from jaxrecal._data.sources import Sheet

MAX_COUNT = 1_000_000
_UNIT_OPTIONS = {"soa": "unit", "adapter_soa": "adapter_unit"}


def round_soa(soa: Float[np.ndarray, " row"]) -> Float[np.ndarray, " row"]:
    """SOAs in ms to the microsecond, the same whatever noise or unit they came with."""
    # The first rounding keeps noise from deciding a tie, and adding zero turns -0.0 into 0.0.
    return np.round(np.round(soa, 7), 3) + 0.0


def read_numbers(
    sheet: Sheet, columns: dict[str, Column], options: ReadOptions, notes: list[str]
) -> dict[str, np.ndarray]:
    """Each row's `soa`, `adapter_soa`, `exposure_trials`, `count` and `trial`; NaN if not given.

    `leading` is the sign of the stimulus that came first, or 0 if neither did.
    """
    size = len(columns["soa"].rows)
    numbers = {role: np.full(size, np.nan) for role in ("adapter_soa", "exposure_trials", "trial")}
    numbers["count"] = np.ones(size)
    beside = [columns[role] for role in _UNIT_OPTIONS if role in columns]
    parse = partial(
        Column.numbers,
        decimal=options.decimal,
        point=sheet.decimal_point,
        remedy=NAME_THE_MARK,
        beside=beside,
    )
    column: Column | None
    for role, unit in _units(columns, options).items():
        column, option = columns[role], _UNIT_OPTIONS[role]
        scale = {"ms": 1.0, "s": 1000.0, "frames": 1000.0 / (options.frame_rate or 1.0)}[unit]
        times = parse(column, unit=unit)
        if (far := np.abs(times) > MAX_SOA_MS / scale).any():
            drop = spell("drop", {column.name: column.first(far)})
            column.refuse(
                far,
                f"{unit} is beyond the limit of {MAX_SOA_MS:,.0f} ms."
                + (f" If the column is in ms, use {spell(option, 'ms')}." if unit != "ms" else "")
                + f" If it marks rows to leave out, use {drop}.",
            )
        if unit != "ms":
            source = "seconds" if unit == "s" else f"frames at {options.frame_rate:g} Hz"
            notes.append(f"{column.name!r} was converted from {source} to ms.")
        sign = 1 if options.positive == "visual_first" else -1
        numbers[role] = round_soa(sign * scale * np.where(far, np.nan, times))
    columns["soa"].refuse(np.isnan(numbers["soa"]), "is no SOA, yet the row has a response.")
    numbers["leading"] = np.sign(numbers["soa"])
    if column := columns.get("leading"):
        first = column.decode(options.leading, words.LEADING_WORDS)
        side = 1.0 * (first == "visual_first") - (first == "auditory_first")
        unsigned = (side == 0) & (numbers["soa"] != 0)
        column.refuse(
            unsigned,
            "does not say which stimulus came first. Give its codes, as in "
            f"{spell('leading', {'A': 'auditory_first', 'V': 'visual_first'})}, or set other "
            f"kinds of trial aside with {spell('drop', {column.name: column.first(unsigned)})}.",
        )
        numbers["soa"] = np.where(unsigned, np.nan, side * np.abs(numbers["soa"])) + 0.0
        numbers["leading"] = side
    for role, limit in (("count", MAX_COUNT), ("exposure_trials", MAX_EXPOSURE_TRIALS)):
        if column := columns.get(role):
            value = parse(column)
            whole = (value >= 0) & (value <= limit) & (value == np.round(value))
            optional = np.isnan(value) & (role != "count")
            column.refuse(~whole & ~optional, f"is not a whole number from 0 to {limit:,}.")
            numbers[role] = np.where(whole, value, numbers[role])
    if column := columns.get("trial"):
        # A column that merely has this name may hold anything, and then gives no order.
        lenient = replace(column, checked=np.zeros(size, bool))
        numbers["trial"] = parse(column if "trial" in options.columns else lenient)
    return numbers


def _units(columns: dict[str, Column], options: ReadOptions) -> dict[str, str]:
    """The unit of each column of times: by option, or else by its name, or else the default."""
    default = "frames" if options.frame_rate else "ms"
    units = {}
    for role, option in _UNIT_OPTIONS.items():
        if column := columns.get(role):
            unit = getattr(options, option) or options.unit or header_unit(column.name) or default
            if unit == "frames" and not options.frame_rate:
                raise InputError(
                    f"{column.source}, column {column.name!r} is in frames. Give the screen's "
                    f"frame rate in Hz, as in {spell('frame_rate', 60)}. If it is in ms, use "
                    f"{spell(option, 'ms')}."
                )
            units[role] = unit
    if options.frame_rate and "frames" not in units.values():
        raise InputError(
            f"A frame rate is given, but {columns['soa'].source}, column {columns['soa'].name!r} "
            f"is in {units['soa']}. If it holds frames, add {spell('unit', 'frames')}."
        )
    return units
