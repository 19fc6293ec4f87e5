"""A sheet's rows as trials in the package's units and words, or set aside with a reason."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int, Shaped

from _multisensory import typed
from _multisensory.cells import UNKNOWN, Column
from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.columns import filtered_out, find_columns, one_answer_per_row
from jaxrecal._data.options import ReadOptions, spell
from jaxrecal._data.quantities import read_numbers
from jaxrecal._data.records import MIN_TRIALS, RESPONSES, TASKS
from jaxrecal._data.sequence import EXPOSURE, NO_ANSWER, TEST, TOP_UP
from jaxrecal._data.sources import Sheet

LABELS = ("participant", "session", "group", "condition")
_SPREADSHEET_ERROR = re.compile(r"#([A-Z/0]+[!?]|N/A|NV)|Err:\d+")


@dataclass(frozen=True, eq=False)
class Rows:
    """What one sheet holds.

    Attributes:
        source: The sheet's name.
        path: Its file, if it has one.
        trials: The selected participants' stimuli, as an array per role. `kind` indexes `KINDS`,
            `task` indexes `TASKS`, and `answer` indexes `words.ANSWERS`; -1 is none.
        set_aside: Their rows that are not analysed, with the columns `file`, `row` and `reason`.
        participants: Every participant in the sheet, selected or not.
        names: The name of each role's column.
        met: The columns and values of `keep` and `drop` that occur.
    """

    source: str
    path: Path | None
    trials: dict[str, Any]
    set_aside: pd.DataFrame
    participants: set[str]
    names: dict[str, str]
    met: set[tuple[str, str]]

    def cell(self, row: int, role: str) -> str:
        """Where a cell is, for a message."""
        return f"{self.source}, row {row}, column {self.names[role]!r}"


def read_rows(sheet: Sheet, options: ReadOptions, notes: list[str]) -> Rows:
    """Interpret one sheet. What is assumed or converted is added to `notes`."""
    columns = find_columns(sheet, options, notes)
    met: set[tuple[str, str]] = set()
    unwanted = filtered_out(sheet, columns, options, met)
    marker = columns.get("response", columns["soa"])
    repeated = marker.map(lambda value: typed.label(value) == marker.name, bool)
    if "response" not in columns:
        columns = one_answer_per_row(columns, repeated)
        unwanted, repeated = (np.resize(x, len(columns["soa"].rows)) for x in (unwanted, repeated))
    names = {role: column.name for role, column in columns.items()}
    who = columns["participant"]
    everyone = set(map(typed.label, who.take(~repeated).values)) - {""}
    chosen = {"", *filter(options.selects, everyone)}
    selected = who.map(lambda value: typed.label(value) in chosen, bool) | repeated
    columns = {role: column.take(selected) for role, column in columns.items()}

    phase = columns["phase"].decode(options.phases, words.PHASE_WORDS)
    task, response = _tasks_and_responses(columns, options)
    kind = np.select([phase == "exposure", phase == "top_up"], [EXPOSURE, TOP_UP], TEST)
    reason, missed = _reasons(columns, phase, response, kind)
    for rows, why in ((unwanted != "", unwanted), (repeated, "repeated header")):
        rows = rows[selected]
        reason[rows], missed[rows] = why if isinstance(why, str) else why[selected][rows], False
    used = reason == ""
    set_aside = pd.DataFrame(
        {"file": sheet.name, "row": columns["soa"].rows[~used], "reason": reason[~used]}
    )
    if options.tallies:
        set_aside = set_aside.drop_duplicates()
    # A stimulus without an answer keeps its place in the sequence, but its cells are not checked.
    shown = used | (missed & phase.isin(["pre", "post"]))
    answered = (used & (kind == TEST))[shown]
    columns = {role: replace(c.take(shown), checked=answered) for role, c in columns.items()}
    labels = _labels(columns, phase[shown], answered)
    numbers = read_numbers(sheet, columns, options, notes)
    trials = {
        "row": columns["soa"].rows,
        "place": np.flatnonzero(selected)[shown] % len(sheet.cells),
        "kind": kind[shown].astype(np.int8),
        "counted": np.full(len(answered), "count" in columns),
        **labels,
        **_answers(columns, task[shown], response[shown], numbers.pop("leading"), answered),
        **numbers,
    }
    if "count" not in options.columns and not options.tallies:
        _check_counts(sheet, columns.get("count"), trials, answered)
    return Rows(sheet.name, sheet.path, trials, set_aside, everyone, names, met)


def _tasks_and_responses(
    columns: dict[str, Column], options: ReadOptions
) -> tuple[Int[np.ndarray, " row"], pd.Categorical]:
    """Each row's index into `TASKS`, or -1 for none and -2 for an unknown one, and its response."""
    default = TASKS.index(options.task) if options.task else -1
    task = np.full(len(columns["soa"].rows), default)
    if "task" in columns:
        named = columns["task"].decode({}, words.TASK_WORDS)
        task = np.select([named == "", named == UNKNOWN], [default, -2], _index(named, TASKS))
    response = columns["response"].decode(options.responses, words.RESPONSE_WORDS)
    for index, name in enumerate(TASKS):
        own = {
            code.removeprefix(f"{name}:"): meaning
            for code, meaning in options.responses.items()
            if code.startswith(f"{name}:")
        }
        if own:
            meaning = columns["response"].decode(own, {})
            known = (task == index) & ~meaning.isin([UNKNOWN, ""])
            response = pd.Categorical(np.where(known, meaning, response).astype(object))
    return task, response


def _index(values: pd.Categorical, among: tuple[str, ...]) -> Int[np.ndarray, " row"]:
    return pd.Index(among).get_indexer(values.categories)[values.codes]


def _reasons(
    columns: dict[str, Column], phase: pd.Categorical, response: pd.Categorical, kind: np.ndarray
) -> tuple[Shaped[np.ndarray, " row"], Bool[np.ndarray, " row"]]:
    """Why each row is set aside, or `""`, and which of those are test trials that were missed."""
    reason = np.full(len(phase), "", dtype=object)
    silent, declined = ((response == x) & (kind == TEST) for x in ("", words.IGNORE))
    reason[silent] = "no response"
    for role, ignored in (("response", declined), ("phase", phase == words.IGNORE)):
        reason[ignored] = columns[role].take(ignored).map(typed.label) + f" ({role} not analysed)"
    blank = silent.copy()
    blank[silent] = columns["soa"].take(silent).missing()
    reason[blank] = "blank row"
    return reason, (silent | declined) & ~blank


def _labels(
    columns: dict[str, Column], phase: pd.Categorical, answered: Bool[np.ndarray, " row"]
) -> dict[str, Any]:
    nothing = pd.Categorical.from_codes(np.zeros(len(phase), np.int8), pd.Index([""], dtype=object))
    labels = {
        role: columns[role].categories(typed.label) if role in columns else nothing
        for role in LABELS
    }
    columns["participant"].refuse(
        labels["participant"] == "", "is no participant. Every trial needs a label here."
    )
    if (bad := phase.isin(["", UNKNOWN]) & answered).any():
        codes = [typed.label(value) for value in columns["phase"].take(bad).values[:6]]
        columns["phase"].refuse(
            bad,
            "is not a phase. Say what each value means (pre, post, exposure, top_up or ignore) "
            f"with {spell('phases', dict.fromkeys(codes, 'PHASE'))}. If the column means "
            f"something else, leave it out with {spell('columns', {'phase': ''})}.",
        )
    post = phase != "pre"
    shared = "session" in columns and columns["session"].name == columns["phase"].name
    for role in (role for role in LABELS if role in columns):
        _refuse_lost_labels(role, columns[role], labels[role], answered)
    if "session" in columns and not shared:
        labels["session"] = _sessions(columns["session"], labels, post, answered)
    return {**labels, "post": post, "phase_is_session": np.full(len(phase), shared)}


def _relabel(role: str, column: Column, bad: Bool[np.ndarray, " row"]) -> str:
    value = column.first(bad)
    return (
        f"is no {role}: the label seems to be lost. Fill it in, say what it stands for with "
        f"{spell('values', {role: {value: 'LABEL'}})}, or set such rows aside with "
        f"{spell('drop', {column.name: value})}."
    )


def _refuse_lost_labels(
    role: str, column: Column, labels: pd.Categorical, answered: Bool[np.ndarray, " row"]
) -> None:
    """`NA` or `none` may be a label, but not on a few stray rows; `#REF!` never is."""
    sizes = np.bincount(labels.codes[answered], minlength=len(labels.categories))
    for label, size in zip(labels.categories, sizes, strict=True):
        marker = label and label.lower() in typed.MISSING
        stray = marker and size and size < min(MIN_TRIALS, np.median(sizes[sizes > 0]) / 4)
        if stray or _SPREADSHEET_ERROR.fullmatch(label):
            column.refuse(labels == label, _relabel(role, column, labels == label))


def _sessions(
    column: Column, labels: dict[str, Any], post: np.ndarray, answered: Bool[np.ndarray, " row"]
) -> pd.Categorical:
    """`NA` is no session, as in a shared baseline, unless other rows of that phase have one."""
    absent = typed.MISSING - {"none"}
    sessions = column.categories(
        lambda v: "" if typed.label(v).lower() in absent else typed.label(v)
    )
    if (lost := (sessions == "") & (labels["session"] != "")).any():
        test = 2 * labels["participant"].codes.astype(int) + post
        lost &= np.isin(test, test[(sessions != "") & answered])
        column.refuse(lost, _relabel("session", column, lost))
    return sessions


def _answers(
    columns: dict[str, Column],
    task: Int[np.ndarray, " row"],
    response: pd.Categorical,
    leading: np.ndarray,
    answered: Bool[np.ndarray, " row"],
) -> dict[str, np.ndarray]:
    if "task" in columns:
        codes = {columns["task"].first(task == -2): "TASK"}
        columns["task"].refuse(
            task == -2,
            f"is not a task. Say which it is ({', '.join(TASKS)}) with "
            f"{spell('values', {'task': codes})}. If the column means something else, leave "
            f"it out with {spell('columns', {'task': ''})}.",
        )
    if (bad := (response == UNKNOWN) & answered).any():
        given = sorted(typed.label(value)[:40] for value in columns["response"].take(bad).values)
        columns["response"].refuse(
            bad,
            "is not a known response, and codes are never guessed. Say what each means "
            f"({', '.join((*words.ANSWERS, *words.SCORES))} or ignore) with "
            f"{spell('responses', dict.fromkeys(given[:6], 'ANSWER'))}.",
        )
    answers = _index(response, words.ANSWERS)
    if (scored := response.isin(words.SCORES)).any():
        task = np.where(scored & (task == -1), TASKS.index("order"), task)
        columns["response"].refuse(
            scored & (task != TASKS.index("order")),
            "means correct or incorrect, which gives the answer only in the order task.",
        )
        columns["soa"].refuse(
            scored & (leading == 0),
            "has no correct order, so the answer is unknown. Name the column of the order that was "
            f"scored as correct with {spell('columns', {'leading': 'NAME'})}, or use "
            f"{spell('drop', {columns['soa'].name: 0})}.",
        )
        visual, auditory = map(words.ANSWERS.index, words.ORDERS)
        reported = np.where((leading > 0) == (response == "correct"), visual, auditory)
        answers = np.where(scored, reported, answers)
    for index, (name, allowed) in enumerate(RESPONSES.items()):
        possible = np.array([answer in allowed for answer in words.ANSWERS])
        columns["response"].refuse(
            (task == index) & ~possible[answers],
            f"is not an answer of the {name} task, which has {', '.join(filter(None, allowed))}. "
            f"Correct the `task` column or {spell('task', name)}.",
        )
    return {"task": task.astype(np.int8), "answer": np.where(answered, answers, NO_ANSWER)}


def _check_counts(
    sheet: Sheet, count: Column | None, trials: dict[str, Any], answered: Bool[np.ndarray, " row"]
) -> None:
    """Refuse counts under another name, and a trial counter under the name of counts."""
    suspects = [name for name in sheet.header if typed.key(name) in words.COUNT_LIKE]
    if not (count or suspects) or not answered.any():
        return
    table = pd.DataFrame(trials)[answered]
    test = [*LABELS, "post", "adapter_soa", "exposure_trials", "task"]
    repeats = table.duplicated([*test, "soa", "answer"]).any()
    if not count and not repeats:
        raise InputError(
            f"{sheet.name} has one row per SOA and response, so its column {suspects[0]!r} may "
            f"hold counts. If so, use {spell('columns', {'count': suspects[0]})}; if each row is "
            f"one trial, use {spell('columns', {'count': ''})}."
        )
    if not count:
        return
    # A counter rises down the rows or, if they were sorted, goes in ones within a test or an SOA.
    signs = [np.diff(table["count"]) > 0]
    for by in (test, [*test, "soa"]) if repeats else ():
        steps = table.sort_values("count").groupby(by, dropna=False)["count"].diff()
        signs.append(steps.dropna().to_numpy() == 1)
    if any(len(sign) >= 10 and sign.mean() >= 0.85 for sign in signs):
        raise InputError(
            f"{sheet.name}, column {count.name!r} seems to number the trials, not to say how many "
            f"each row stands for. If so, use {spell('columns', {'trial': count.name})}; if it "
            f"does hold counts, use {spell('columns', {'count': count.name})}."
        )
