"""`read_trials`: users' files, as they are, to a `Study`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from os import PathLike

import numpy as np
import pandas as pd
from natsort import natsorted
from pandas.api.types import union_categoricals

from _multisensory import typed
from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.blocks import find_blocks, make_data
from jaxrecal._data.columns import NO_PHASE
from jaxrecal._data.guards import run_guards
from jaxrecal._data.header import BY_POSITION
from jaxrecal._data.options import ReadOptions, resolve_options, spell
from jaxrecal._data.records import TASKS, Study
from jaxrecal._data.rows import LABELS, Rows, read_rows
from jaxrecal._data.sequence import NO_ANSWER, TEST
from jaxrecal._data.sources import Sheet, Source, load_sheets
from jaxrecal._data.spare import Spare, SpareSheet
from jaxrecal._data.timeline import place_exposures

Code = str | int | float
# A ternary study this long in which nobody ever answers "simultaneous" is in doubt.
_ORDER_TASK_TRIALS = 50


def read_trials(
    source: Source,
    *,
    options: str | PathLike[str] | None = None,
    columns: Mapping[str, str] | None = None,
    responses: Mapping[Code, str] | None = None,
    phases: Mapping[Code, str] | None = None,
    leading: Mapping[Code, str] | None = None,
    values: Mapping[str, Mapping[Code, Code]] | None = None,
    keep: Mapping[str, Code | Iterable[Code]] | None = None,
    drop: Mapping[str, Code | Iterable[Code]] | None = None,
    positive: str | None = None,
    unit: str | None = None,
    frame_rate: float | None = None,
    adapter_unit: str | None = None,
    adapter_soa: float | Mapping[Code, float] | None = None,
    exposure_trials: int | Mapping[Code, int] | None = None,
    top_ups: int | None = None,
    task: str | None = None,
    phase: str | None = None,
    name_pattern: str | None = None,
    sheets: str | Iterable[str] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    participants: Code | Iterable[Code] | None = None,
    exclude: Code | Iterable[Code] | None = None,
    skip_checks: str | Iterable[str] | None = None,
) -> Study:
    """Read a study, as a mapping from participant label to `Data`.

    Args:
        source: A CSV, TSV, Excel or `.mat` file, a folder of them, a DataFrame, or a list of these.
        options: A TOML file whose `[read]` table holds options. Keywords override it.
        columns: The column of each role, as in `{"soa": "SOA", "response": "key"}`; `""` for none.
            `"#2"` is the second column. An answer, as a role, names the column of its counts.
        responses: What each response code means: `auditory_first`, `simultaneous`,
            `visual_first`, `asynchronous`, `correct`, `incorrect` or `ignore`. A code such as
            `order:1` is for one task.
        phases: What each value of the phase column means: `pre`, `post`, `exposure`, `top_up` or
            `ignore`.
        leading: For unsigned SOAs, what each value of the `leading` column means:
            `auditory_first` or `visual_first`.
        values: Replacements for any role's values, as in `{"task": {"Same": "simultaneity"}}`.
        keep: Read only rows with one of each column's values, as in `{"kind": ["AV", "VA"]}`.
        drop: Set aside rows with any of these values, as in `{"soa_ms": 88888}`.
        positive: What a positive SOA means in the file: `visual_first` (the default) or
            `auditory_first`. It applies to the file's test SOAs and adapters.
        unit: `ms`, `s` or `frames`, for the file's SOAs. By default the column's name decides, or
            else it is ms, or frames if there is a `frame_rate`.
        frame_rate: The screen's rate in Hz, for SOAs in frames.
        adapter_unit: The adapter column's unit, if it differs.
        adapter_soa: The adapter where the file gives none, as one number or one per session.
            Always in ms with positive meaning flash first, whatever the file uses.
        exposure_trials: The exposure length where the file gives none, likewise. By default the
            exposure rows are counted, and without any, 250 is assumed.
        top_ups: Repeats of the adapter before each post-test trial, where the file has no rows
            for them.
        task: `ternary`, `order` or `simultaneity`, where the file gives none.
        phase: `pre` or `post`, for a file with no phase column. A file with no sign of an
            exposure needs none: its rows are pre-tests.
        name_pattern: What file names hold, as in `sub-{participant}_{session}`.
        sheets: The sheets of a workbook to read. By default, all that hold trials. It also
            names the matrix of a `.mat` file that has several.
        encoding: The encoding of text files; UTF-8 by default.
        decimal: The decimal mark, `.` or `,`, where the numbers leave it in doubt.
        participants: Read only these participants.
        exclude: Leave these participants out.
        skip_checks: Any of `sign`, `unit`, `unsigned`, `copies` and `conditions`, for data that
            one of these checks refuses although they are right.

    Raises:
        InputError: The data cannot be read, or would be misread.
    """
    given = {name: value for name, value in locals().items() if name not in ("source", "options")}
    settings = resolve_options(options, given)
    notes: list[str] = []
    tables, unused = _read_tables(source, settings, notes)
    _check_selection(tables, settings, notes)
    set_aside = pd.concat([table.set_aside for table in tables], ignore_index=True)
    rows = _join(tables, set_aside)
    rows["task"] = _settle_tasks(rows, tables, settings, notes)
    blocks, rows["block"] = find_blocks(rows, [t.source for t in tables], settings, notes)
    rows["block"] = place_exposures(rows, blocks)
    if len(lost := rows[(rows["block"] < 0) & (rows["kind"] != TEST)]):
        files = np.array([table.source for table in tables])[lost["source"]]
        extra = {"file": files, "row": lost["row"], "reason": "exposure with no post-test"}
        set_aside = pd.concat([set_aside, pd.DataFrame(extra)], ignore_index=True)
    data = make_data(rows[rows["block"] >= 0], blocks, notes, int(settings.top_ups))
    trials = rows[rows["answer"] != NO_ANSWER].reset_index(drop=True)
    run_guards(trials, blocks, tables, settings)
    notes += _closing_notes(trials, list(data), tables, settings)
    labels = [(label, block.label) for label, own in data.items() for block in own.blocks]
    spare = Spare(_spare_sheets(unused, trials), labels, settings.encoding, settings.decimal)
    return Study(data, set_aside, tuple(dict.fromkeys(notes)), spare)


def _spare_sheets(unused: Sequence[Sheet], trials: pd.DataFrame) -> list[SpareSheet]:
    place, block = trials["place"].to_numpy(), trials["block"].to_numpy()
    edges = np.searchsorted(trials["source"], range(len(unused) + 1))
    return [
        SpareSheet(s.name, s.header, s.cells.iloc[place[a:b]], s.decimal_point, block[a:b])
        for s, (a, b) in zip(unused, pairwise(edges), strict=True)
        if s.header
    ]


def _read_tables(
    source: Source, options: ReadOptions, notes: list[str]
) -> tuple[list[Rows], list[Sheet]]:
    """Each sheet's trials, and its columns that no role took."""
    tables, unused = [], []
    for sheet in load_sheets(source, options, notes):
        if len(sheet.cells):
            tables.append(read_rows(sheet, options, notes))
            taken = {"", *tables[-1].names.values()}
            left = [i for i, name in enumerate(sheet.header) if name not in taken]
            header = [sheet.header[i] for i in left]
            unused.append(replace(sheet, header=header, cells=sheet.cells.iloc[:, left]))
        else:
            detail = ": it has a header but no trials" if sheet.header else ""
            notes.append(f"{sheet.name} is empty{detail}.")
    if not tables:
        hint = [BY_POSITION] if any("no table" in note for note in notes) else []
        raise InputError(" ".join(["There is no table of trials to read.", *notes, *hint]))
    without = [table for table in tables if table.names["phase"] == NO_PHASE]
    if 0 < len(without) < len(tables):
        raise InputError(
            f"{without[0].source} has no column for phase, though other tables have. Add one, or "
            f"give the phase of such tables with {spell('phase', 'pre')} or post."
        )
    return tables, unused


def _check_selection(tables: Sequence[Rows], options: ReadOptions, notes: list[str]) -> None:
    met = set().union(*(table.met for table in tables))
    for option in ("keep", "drop"):
        for name, values in getattr(options, option).items():
            if absent := typed.listing(value for value in values if (name, value) not in met):
                problem = f"--{option} (Python: {option}=) names {absent}, but no {name!r} has it."
                # A code for missing values need not occur, but a misspelt value to keep loses rows.
                if option == "keep":
                    raise InputError(problem)
                notes.append(problem)
    everyone = set().union(*(table.participants for table in tables))
    for option in ("participants", "exclude"):
        if unknown := [name for name in getattr(options, option) or () if name not in everyone]:
            raise InputError(
                f"--{option} (Python: {option}=) names {typed.listing(unknown)}, but the "
                f"participants are {typed.listing(natsorted(everyone), 30)}."
            )
    if everyone and not any(map(options.selects, everyone)):
        raise InputError(
            "--participants and --exclude (Python: participants=, exclude=) leave no participant."
        )


def _join(tables: Sequence[Rows], set_aside: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for name in tables[0].trials:
        parts = [table.trials[name] for table in tables]
        columns[name] = union_categoricals(parts) if name in LABELS else np.concatenate(parts)
    sizes = [len(table.trials["row"]) for table in tables]
    trials = pd.DataFrame({"source": np.repeat(np.arange(len(tables)), sizes), **columns})
    trials = trials[trials["count"] > 0].reset_index(drop=True)
    if (trials["answer"] == NO_ANSWER).all():
        reasons = "; ".join(f"{n:,} {why}" for why, n in set_aside["reason"].value_counts().items())
        raise InputError(
            f"{tables[0].source} holds no usable trials."
            + (f" Rows set aside: {reasons}." if reasons else "")
        )
    return trials


def _settle_tasks(
    trials: pd.DataFrame, tables: Sequence[Rows], options: ReadOptions, notes: list[str]
) -> np.ndarray:
    """Every row's task: ternary where none is given, unless the answers rule that out."""
    open_rows = trials[(trials["task"] < 0) & (trials["answer"] != NO_ANSWER)]
    answers = {words.ANSWERS[i] for i in open_rows["answer"].unique()}
    coded = {*options.responses.values(), *options.tallies} - {words.IGNORE}
    task = "ternary"
    if "asynchronous" in answers or (answers and "asynchronous" in options.tallies):
        task = "simultaneity"
        if answers & set(words.ORDERS):
            row = open_rows[open_rows["answer"] == words.ANSWERS.index("asynchronous")].iloc[0]
            raise InputError(
                f"{tables[row['source']].cell(row['row'], 'response')}: 'asynchronous' is not an "
                "answer of the ternary task. Data that mix tasks need a `task` column."
            )
    elif answers and "simultaneous" not in answers | coded:
        if coded == set(words.ORDERS):
            task = "order"
        elif open_rows["count"].sum() >= _ORDER_TASK_TRIALS:
            raise InputError(
                f"{tables[open_rows['source'].iloc[0]].source}: no response is 'simultaneous'. If "
                f"that answer was not offered, use {spell('task', 'order')}; if it was, use "
                f"{spell('task', 'ternary')}."
            )
    if task != "ternary":
        notes.append(f"The task was taken to be {task}, from its two answers.")
    if not answers:  # Only missed trials lack a task, and take the commonest.
        task = TASKS[trials["task"][trials["task"] >= 0].mode().iloc[0]]
    return np.where(trials["task"] < 0, TASKS.index(task), trials["task"])


def _closing_notes(
    trials: pd.DataFrame, labels: list[str], tables: Sequence[Rows], options: ReadOptions
) -> list[str]:
    notes = []
    if options.positive == "auditory_first":
        notes.append("The file's SOAs were negated, so that positive means the flash came first.")
        if options.adapter_soa is not None:
            notes.append("--adapter-soa was not negated: there, positive means flash first.")
    if (trials["task"] == TASKS.index("simultaneity")).all():
        notes.append("Simultaneity judgements cannot confirm the sign convention; check it.")
    if set(words.SCORES) & set(options.responses.values()):
        notes.append("Correct and incorrect answers cannot confirm the sign convention; check it.")
    if options.skip_checks:
        notes.append(f"Checks skipped: {', '.join(options.skip_checks)}.")
    everyone = set().union(*(table.participants for table in tables))
    if lost := natsorted(filter(options.selects, everyone - set(labels))):
        notes.append(f"No usable trials for participant {typed.listing(lost)}.")
    for role in LABELS:
        given = natsorted(trials[role].unique())
        spellings = Counter(map(typed.key, given))
        if alike := [label for label in given if spellings[typed.key(label)] > 1]:
            notes.append(f"These {role}s look alike, but are kept apart: {typed.listing(alike)}.")
    return notes
