"""`read_trials`: users' files, as they are, to a `Study`."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike

import numpy as np
import pandas as pd
from natsort import natsorted

from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.blocks import count_cells, find_blocks
from jaxrecal._data.guards import run_guards
from jaxrecal._data.options import ReadOptions, resolve_options, spell
from jaxrecal._data.records import TASKS, Study
from jaxrecal._data.rows import Rows, read_rows
from jaxrecal._data.sources import Source, load_sheets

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
    positive: str | None = None,
    unit: str | None = None,
    adapter_unit: str | None = None,
    adapter_soa: float | Mapping[Code, float] | None = None,
    exposure_trials: int | Mapping[Code, int] | None = None,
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
        responses: What each response code means: `auditory_first`, `simultaneous`,
            `visual_first`, `asynchronous` or `ignore`. A code such as `order:1` is for one task.
        phases: What each value of the phase column means: `pre`, `post` or `ignore`.
        leading: For unsigned SOAs, what each value of the `leading` column means:
            `auditory_first` or `visual_first`.
        positive: What a positive SOA means in the file: `visual_first` (the default) or
            `auditory_first`. It applies to the file's test SOAs and adapters.
        unit: `ms` or `s`, for the file's SOAs. By default the column's name decides, or else ms.
        adapter_unit: The adapter column's unit, if it differs.
        adapter_soa: The adapter where the file gives none, as one number or one per session.
            Always in ms with positive meaning flash first, whatever the file uses.
        exposure_trials: The exposure length where the file gives none, likewise; 250 by default.
        task: `ternary`, `order` or `simultaneity`, where the file gives none.
        phase: `pre` or `post`, for a file with no phase column.
        name_pattern: What file names hold, as in `sub-{participant}_{session}`.
        sheets: The sheets of a workbook to read. By default, all that hold trials.
        encoding: The encoding of text files; UTF-8 by default.
        decimal: The decimal mark, `.` or `,`, where the numbers leave it in doubt.
        participants: Read only these participants.
        exclude: Leave these participants out.
        skip_checks: Any of `sign`, `unit`, `unsigned` and `copies`, for data that one of these
            checks refuses although they are right.

    Raises:
        InputError: The data cannot be read, or would be misread.
    """
    given = {name: value for name, value in locals().items() if name not in ("source", "options")}
    settings = resolve_options(options, given)
    notes: list[str] = []
    tables = [read_rows(sheet, settings, notes) for sheet in load_sheets(source, settings, notes)]
    if not tables:
        raise InputError(f"There is no table of trials to read. {' '.join(notes)}")
    _check_selection(tables, settings)
    set_aside = pd.concat([table.set_aside for table in tables], ignore_index=True)
    trials = _join(tables, set_aside)
    trials["task"] = _settle_tasks(trials, tables, settings, notes)
    blocks, trials["block"] = find_blocks(trials, [t.source for t in tables], settings, notes)
    data = count_cells(trials, blocks)
    run_guards(trials, blocks, tables, settings)
    notes += _closing_notes(trials, list(data), tables, settings)
    return Study(data, set_aside, tuple(dict.fromkeys(notes)))


def _check_selection(tables: Sequence[Rows], options: ReadOptions) -> None:
    everyone = set().union(*(table.participants for table in tables))
    for option in ("participants", "exclude"):
        if unknown := [name for name in getattr(options, option) or () if name not in everyone]:
            raise InputError(
                f"--{option} (Python: {option}=) names {words.listing(unknown)}, but the "
                f"participants are {words.listing(natsorted(everyone), 30)}."
            )
    if everyone and not any(map(options.selects, everyone)):
        raise InputError(
            "--participants and --exclude (Python: participants=, exclude=) leave no participant."
        )


def _join(tables: Sequence[Rows], set_aside: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for name in tables[0].trials:
        values = np.concatenate([table.trials[name] for table in tables])
        # Labels are grouped by several times over, which is quicker by code than by text.
        columns[name] = pd.Categorical(values) if values.dtype == object else values
    sizes = [len(table.trials["row"]) for table in tables]
    trials = pd.DataFrame({"source": np.repeat(np.arange(len(tables)), sizes), **columns})
    trials = trials[trials["count"] > 0].reset_index(drop=True)
    if trials.empty:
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
    open_rows = trials[trials["task"] < 0]
    answers = {words.ANSWERS[i] for i in open_rows["answer"].unique()}
    coded = set(options.responses.values()) - {words.IGNORE}
    task = "ternary"
    if "asynchronous" in answers:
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
    if options.skip_checks:
        notes.append(f"Checks skipped: {', '.join(options.skip_checks)}.")
    everyone = set().union(*(table.participants for table in tables))
    if lost := natsorted(filter(options.selects, everyone - set(labels))):
        notes.append(f"No usable trials for participant {words.listing(lost)}.")
    for role in ("participant", "session", "group", "condition"):
        typed = natsorted(trials[role].unique())
        spellings = Counter(map(words.key, typed))
        if alike := [label for label in typed if spellings[words.key(label)] > 1]:
            notes.append(f"These {role}s look alike, but are kept apart: {words.listing(alike)}.")
    return notes
