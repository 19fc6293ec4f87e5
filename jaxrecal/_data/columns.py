"""A sheet's column for each role: from its cells, the file's name or an option."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from jaxtyping import Shaped

from _multisensory import typed
from _multisensory.cells import Column
from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.header import assign_roles, named_column
from jaxrecal._data.options import ReadOptions, spell
from jaxrecal._data.sources import Sheet

MAX_PARTICIPANTS = 10_000
MAX_LABELS = 100_000
# What stands for the name of the phase column where the rows were taken to be pre-tests.
NO_PHASE = "phase (none given)"
_NAME_FIELDS = ("participant", "session", "phase", "group", "condition", "task", "adapter_soa")
_PHASE_WORD = re.compile(
    r"(pre|post)(tests?|adapt\w*|expos\w*|train\w*)?|before|after|baseline|(un)?adapt\w*|exposure"
    r"|practi[cs]e|training"
)


def find_columns(sheet: Sheet, options: ReadOptions, notes: list[str]) -> dict[str, Column]:
    """Each role's column. A value from the file's name or an option stands in for an absent one."""
    fixed = {"phase": options.phase} if options.phase else {}
    fixed |= _name_fields(sheet, options.name_pattern)
    roles = assign_roles(sheet.name, sheet.header, list(fixed), options)
    if unused := [name for i, name in enumerate(sheet.header) if name and i not in roles.values()]:
        notes.append(f"Columns not used: {typed.listing(unused)}.")
    columns = {role: _column(sheet, i) for role, i in roles.items()}
    for role in sorted(columns.keys() - {"soa", "adapter_soa", "count", "trial"}):
        limit = MAX_PARTICIPANTS if role == "participant" else MAX_LABELS
        if len(columns[role].values) > limit:
            raise InputError(
                f"{sheet.name}, column {columns[role].name!r} holds more than the limit of "
                f"{limit:,} different values for the {role}. Check that it is the right column."
            )
    soa = columns["soa"]

    def constant(name: str, value: str) -> Column:
        return replace(soa, name=name, codes=0 * soa.codes, values=np.array([value], dtype=object))

    for role, value in fixed.items():
        if role in roles:
            notes.append(f"The {role} was taken from the column {columns[role].name!r}.")
        else:
            columns[role] = constant(f"{role} (from the file's name)", value)
    if "phase" not in columns:
        if "phase" not in options.columns:
            _refuse_unread_phases(sheet, columns, options)
        notes.append("No phase is given, so every row is read as a pre-test.")
        columns["phase"] = constant(NO_PHASE, "pre")
    for role, codes in options.values.items():
        if role in columns:
            columns[role] = columns[role].recode(codes)
    return columns


def _column(sheet: Sheet, index: int) -> Column:
    return Column.of(sheet.name, sheet.header[index], sheet.cells.iloc[:, index])


def one_answer_per_row(columns: dict[str, Column], repeated: np.ndarray) -> dict[str, Column]:
    """A table with a column of counts for each answer, as one with `response` and `count`.

    Its rows come once for each answer. `repeated` marks those that are the header again.
    """
    tallies = {role: columns.pop(role) for role in words.ANSWERS if role in columns}
    rows = np.tile(columns["soa"].rows, len(tallies))
    long = {
        role: replace(column, rows=rows, codes=np.tile(column.codes, len(tallies)))
        for role, column in columns.items()
    }
    cells = np.concatenate([column.values[column.codes] for column in tallies.values()])
    names = " / ".join(column.name for column in tallies.values())
    count = Column.of(columns["soa"].source, names, pd.Series(cells, rows, dtype=object))
    # A row without any count has no response, but one empty cell among counts is an error.
    empty = np.all([column.missing() for column in tallies.values()], axis=0) | repeated
    answers = np.where(empty, "", np.array(list(tallies))[:, None]).ravel()
    response = Column.of(count.source, names, pd.Series(answers, rows, dtype=object))
    return {**long, "count": count, "response": response}


def filtered_out(
    sheet: Sheet, columns: dict[str, Column], options: ReadOptions, met: set[tuple[str, str]]
) -> Shaped[np.ndarray, " row"]:
    """Why `keep` or `drop` sets each row aside, or `""`. The pairs that occur are put in `met`."""
    reason = np.full(len(sheet.cells), "", dtype=object)
    for option in ("keep", "drop"):
        for name, values in getattr(options, option).items():
            if found := named_column(sheet.header, name):
                column = _column(sheet, found[0])
            elif name in columns:
                column = columns[name]
            else:
                raise InputError(
                    f"{sheet.name} has no column {name!r}, which --{option} (Python: {option}=) "
                    f"names. Its columns are {typed.listing(filter(None, sheet.header), 30)}."
                )
            meant = column.decode({value: f"={value}" for value in values}, {})
            met.update((name, value) for value in values if (meant == f"={value}").any())
            out = np.isin(meant, [f"={value}" for value in values]) == (option == "drop")
            text = column.take(out).map(lambda value: typed.label(value) or "empty")
            reason[out] = text + f" ({column.name} not analysed)"
    return reason


def _name_fields(sheet: Sheet, pattern: str | None) -> dict[str, str]:
    if pattern is None or sheet.path is None:
        return {}
    parts = re.split(r"\{(\w*)\}", pattern)
    roles = parts[1::2]
    if not roles or len(set(roles)) < len(roles) or not set(roles) <= set(_NAME_FIELDS):
        raise InputError(
            f"{spell('name_pattern', pattern)} must name, in braces and once each, some of "
            f"{', '.join(_NAME_FIELDS)}."
        )
    expression = "".join(
        f"(?P<{part}>[^/]+?)" if i % 2 else re.escape(part).replace(r"\*", "[^/]*")
        for i, part in enumerate(parts)
    )
    tail = "/".join(sheet.path.absolute().parts[-1 - pattern.count("/") :])
    match = re.fullmatch(f"{expression}(?:{re.escape(sheet.path.suffix)})?", tail)
    if match is None:
        raise InputError(f"The name of {sheet.path} does not fit {spell('name_pattern', pattern)}.")
    return match.groupdict()


def _phase_word(texts: Sequence[object]) -> str | None:
    """The first of the texts in which a word such as `post` or `baseline` stands."""
    for text in texts:
        parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text) if isinstance(text, str) else ()
        if any(_PHASE_WORD.fullmatch(part.lower()) for part in parts):
            return str(text)
    return None


def _refuse_unread_phases(sheet: Sheet, columns: dict[str, Column], options: ReadOptions) -> None:
    """Rows with no phase are pre-tests only if nothing suggests that there was an exposure."""

    def refuse(sign: str, remedy: str = spell("columns", {"phase": "NAME"})) -> None:
        raise InputError(
            f"{sheet.name} has no column for phase, but {sign}. Say where the phase is with "
            f"{remedy}. If all rows are of one phase, use {spell('phase', 'pre')} or post."
        )

    for index, name in enumerate(sheet.header):
        values = list(_column(sheet, index).values[:1000])
        remedy = spell("columns", {"phase": name or f"#{index + 1}"})
        if word := _phase_word(values):
            refuse(f"its column {name!r} holds {word!r}", remedy)
        known = any(column.name == name for column in columns.values())
        if not known and len(values) <= 20 and ("phase" in name.lower() or _phase_word([name])):
            refuse(f"has one named {name!r}", remedy)
    for role in ("adapter_soa", "exposure_trials"):
        if getattr(options, role) is not None or (
            role in columns and not columns[role].missing().all()
        ):
            refuse(f"{role} is given")
    if options.phases:
        refuse("--phases (Python: phases=) is given")
    if path := sheet.path:
        # Folders higher up, or with longer names, are named after the study.
        folder = path.absolute().parent.name
        names = [path.stem, sheet.name.removeprefix(str(path))]
        if word := _phase_word(
            [*names, folder] if _PHASE_WORD.fullmatch(folder.lower()) else names
        ):
            refuse(
                f"its name holds {word.strip(', ')!r}",
                spell("name_pattern", "{participant}_{phase}"),
            )
