"""A sheet's rows as trials in the package's units and words, or set aside with a reason."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Shaped

from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.cells import UNKNOWN, Column
from jaxrecal._data.header import assign_roles, header_unit
from jaxrecal._data.options import ReadOptions, spell
from jaxrecal._data.records import MAX_EXPOSURE_TRIALS, MAX_SOA_MS, RESPONSES, TASKS
from jaxrecal._data.sources import Sheet

MAX_COUNT = 1_000_000
MAX_PARTICIPANTS = 10_000
MAX_LABELS = 100_000
_NAME_FIELDS = ("participant", "session", "phase", "group", "condition", "task", "adapter_soa")


@dataclass(frozen=True, eq=False)
class Rows:
    """What one sheet holds.

    Attributes:
        source: The sheet's name.
        path: Its file, if it has one.
        trials: The selected participants' usable rows, as an array per role. `task` indexes
            `TASKS`, or is -1 if it was not given, and `answer` indexes `words.ANSWERS`.
        set_aside: Their other rows, with the columns `file`, `row` and `reason`.
        participants: Every participant in the sheet, selected or not.
        names: The name of each role's column.
    """

    source: str
    path: Path | None
    trials: dict[str, np.ndarray]
    set_aside: pd.DataFrame
    participants: set[str]
    names: dict[str, str]

    def cell(self, row: int, role: str) -> str:
        """Where a cell is, for a message."""
        return f"{self.source}, row {row}, column {self.names[role]!r}"


def round_soa(soa: Float[np.ndarray, " row"]) -> Float[np.ndarray, " row"]:
    """SOAs in ms to the microsecond, the same whatever noise or unit they came with."""
    # The first rounding keeps noise from deciding a tie, and adding zero turns -0.0 into 0.0.
    return np.round(np.round(soa, 7), 3) + 0.0


def read_rows(sheet: Sheet, options: ReadOptions, notes: list[str]) -> Rows:
    """Interpret one sheet. What is assumed or converted is added to `notes`."""
    columns = _columns(sheet, options, notes)
    names = {role: column.name for role, column in columns.items()}
    who = columns["participant"]
    repeated = columns["response"].map(lambda v: words.label(v) == names["response"], bool)
    everyone = set(map(words.label, who.take(~repeated).values)) - {""}
    chosen = {"", *filter(options.selects, everyone)}
    selected = who.map(lambda value: words.label(value) in chosen, bool) | repeated
    columns = {role: column.take(selected) for role, column in columns.items()}

    phase = columns["phase"].decode(options.phases, words.PHASE_WORDS)
    task, response = _tasks_and_responses(columns, options)
    reason = _reasons(columns, phase, response)
    reason[repeated[selected]] = "repeated header"
    used = reason == ""
    set_aside = pd.DataFrame(
        {"file": sheet.name, "row": columns["soa"].rows[~used], "reason": reason[~used]}
    )
    columns = {role: column.take(used) for role, column in columns.items()}
    trials = {
        "row": columns["soa"].rows,
        **_labels(columns, phase[used]),
        **_answers(columns, task[used], response[used]),
        **_numbers(sheet, columns, options, notes),
    }
    if "count" not in columns and "count" not in options.columns:
        _refuse_unread_counts(sheet, trials)
    return Rows(sheet.name, sheet.path, trials, set_aside, everyone, names)


def _columns(sheet: Sheet, options: ReadOptions, notes: list[str]) -> dict[str, Column]:
    """Each role's column. A value from the file's name or an option stands in for an absent one."""
    fixed = {"phase": options.phase} if options.phase else {}
    fixed |= _name_fields(sheet, options.name_pattern)
    roles = assign_roles(sheet.name, sheet.header, list(fixed), options)
    if not len(sheet.cells):
        raise InputError(f"{sheet.name} is empty: it has a header but no trials.")
    if unused := [name for i, name in enumerate(sheet.header) if name and i not in roles.values()]:
        notes.append(f"Columns not used: {words.listing(unused)}.")
    columns = {
        role: Column.of(sheet.name, sheet.header[i], sheet.cells.iloc[:, i])
        for role, i in roles.items()
    }
    for role in sorted(columns.keys() - {"soa", "adapter_soa", "count"}):
        limit = MAX_PARTICIPANTS if role == "participant" else MAX_LABELS
        if len(columns[role].values) > limit:
            raise InputError(
                f"{sheet.name}, column {columns[role].name!r} holds more than the limit of "
                f"{limit:,} different values for the {role}. Check that it is the right column."
            )
    soa = columns["soa"]
    for role, value in fixed.items():
        if role in roles:
            notes.append(f"The {role} was taken from the column {columns[role].name!r}.")
        else:
            values = np.array([value], dtype=object)
            name = f"{role} (from the file's name)"
            columns[role] = replace(soa, name=name, codes=0 * soa.codes, values=values)
    return columns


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


def _tasks_and_responses(
    columns: dict[str, Column], options: ReadOptions
) -> tuple[Shaped[np.ndarray, " row"], Shaped[np.ndarray, " row"]]:
    task = np.full(len(columns["soa"].rows), "", dtype=object)
    if "task" in columns:
        task = columns["task"].decode({}, words.TASK_WORDS)
    task[task == ""] = options.task or ""
    response = columns["response"].decode(options.responses, words.RESPONSE_WORDS)
    for name in TASKS:
        own = {
            code.removeprefix(f"{name}:"): meaning
            for code, meaning in options.responses.items()
            if code.startswith(f"{name}:")
        }
        if own:
            meaning = columns["response"].decode(own, {})
            known = (task == name) & (meaning != UNKNOWN) & (meaning != "")
            response = np.where(known, meaning, response)
    return task, response


def _reasons(
    columns: dict[str, Column], phase: np.ndarray, response: np.ndarray
) -> Shaped[np.ndarray, " row"]:
    """Why each row is set aside, or `""`. A later reason replaces an earlier one."""
    reason = np.full(len(phase), "", dtype=object)
    silent = response == ""
    reason[silent] = "no response"
    for role, meaning in (("response", response), ("phase", phase)):
        ignored = meaning == words.IGNORE
        reason[ignored] = columns[role].take(ignored).map(words.label) + f" ({role} not analysed)"
    blank: Bool[np.ndarray, " row"] = silent.copy()
    blank[silent] = columns["soa"].take(silent).missing()
    reason[blank] = "blank row"
    return reason


def _labels(columns: dict[str, Column], phase: np.ndarray) -> dict[str, np.ndarray]:
    labels = {
        role: columns[role].map(words.label) if role in columns else np.full(len(phase), "", object)
        for role in ("participant", "session", "group", "condition")
    }
    columns["participant"].refuse(
        labels["participant"] == "", "is no participant. Every trial needs a label here."
    )
    post = phase == "post"
    if (bad := ~post & (phase != "pre")).any():
        codes = [words.label(value) for value in columns["phase"].take(bad).values[:6]]
        columns["phase"].refuse(
            bad,
            "is not a phase. Say what each value means (pre, post or ignore) with "
            f"{spell('phases', dict.fromkeys(codes, 'PHASE'))}.",
        )
    shared = "session" in columns and columns["session"].name == columns["phase"].name
    return {**labels, "post": post, "phase_is_session": np.full(len(phase), shared)}


def _answers(
    columns: dict[str, Column], task: np.ndarray, response: np.ndarray
) -> dict[str, np.ndarray]:
    if "task" in columns:
        columns["task"].refuse(
            task == UNKNOWN,
            f"is not a task: use {', '.join(TASKS)}. If the column means something else, leave "
            f"it out with {spell('columns', {'task': ''})}.",
        )
    if (bad := response == UNKNOWN).any():
        codes = sorted(words.label(value)[:40] for value in columns["response"].take(bad).values)
        columns["response"].refuse(
            bad,
            "is not a known response, and codes are never guessed. Say what each means "
            f"({', '.join(words.ANSWERS)} or ignore) with "
            f"{spell('responses', dict.fromkeys(codes[:6], 'ANSWER'))}.",
        )
    tasks = pd.Index(TASKS, dtype=object).get_indexer(pd.Index(task, dtype=object))
    answers = pd.Index(words.ANSWERS, dtype=object).get_indexer(pd.Index(response, dtype=object))
    for index, (name, allowed) in enumerate(RESPONSES.items()):
        possible = np.array([answer in allowed for answer in words.ANSWERS])
        columns["response"].refuse(
            (tasks == index) & ~possible[answers],
            f"is not an answer of the {name} task, which has {', '.join(filter(None, allowed))}. "
            f"Correct the `task` column or {spell('task', name)}.",
        )
    return {"task": tasks, "answer": answers}


def _numbers(
    sheet: Sheet, columns: dict[str, Column], options: ReadOptions, notes: list[str]
) -> dict[str, np.ndarray]:
    size = len(columns["soa"].rows)
    numbers = {role: np.full(size, np.nan) for role in ("adapter_soa", "exposure_trials")}
    numbers["count"] = np.ones(size)
    beside = [columns[role] for role in ("soa", "adapter_soa") if role in columns]
    parse = partial(
        Column.numbers, decimal=options.decimal, point=sheet.decimal_point, beside=beside
    )
    for role, option in (("soa", "unit"), ("adapter_soa", "adapter_unit")):
        if column := columns.get(role):
            unit = getattr(options, option) or options.unit or header_unit(column.name) or "ms"
            times = parse(column, unit=unit)
            scale = 1000.0 if unit == "s" else 1.0
            column.refuse(
                np.abs(times) > MAX_SOA_MS / scale,
                f"{unit} is beyond the limit of {MAX_SOA_MS:,.0f} ms."
                + (f" If the column is in ms, use {spell(option, 'ms')}." if unit == "s" else ""),
            )
            if unit == "s":
                notes.append(f"{column.name!r} was converted from seconds to ms.")
            sign = 1 if options.positive == "visual_first" else -1
            numbers[role] = round_soa(sign * scale * times)
    columns["soa"].refuse(np.isnan(numbers["soa"]), "is no SOA, yet the row has a response.")
    if column := columns.get("leading"):
        first = column.decode(options.leading, words.LEADING_WORDS)
        column.refuse(
            ~np.isin(first, words.ORDERS) & (numbers["soa"] != 0),
            "does not say which stimulus came first. Give its codes, as in "
            f"{spell('leading', {'A': 'auditory_first', 'V': 'visual_first'})}.",
        )
        numbers["soa"] = np.where(first == "auditory_first", -1, 1) * np.abs(numbers["soa"]) + 0.0
    for role, limit in (("count", MAX_COUNT), ("exposure_trials", MAX_EXPOSURE_TRIALS)):
        if column := columns.get(role):
            value = parse(column)
            whole = (value >= 0) & (value <= limit) & (value == np.round(value))
            optional = np.isnan(value) & (role != "count")
            column.refuse(~whole & ~optional, f"is not a whole number from 0 to {limit:,}.")
            numbers[role] = value
    return numbers


def _refuse_unread_counts(sheet: Sheet, trials: dict[str, np.ndarray]) -> None:
    """Counts under another name would be read as one trial each."""
    suspects = [name for name in sheet.header if words.key(name) in words.COUNT_LIKE]
    if (
        suspects
        and len(trials["row"])
        and not pd.DataFrame(trials).drop(columns="row").duplicated().any()
    ):
        raise InputError(
            f"{sheet.name} has one row per SOA and response, so its column {suspects[0]!r} may "
            f"hold counts. If so, use {spell('columns', {'count': suspects[0]})}; if each row is "
            f"one trial, use {spell('columns', {'count': ''})}."
        )
