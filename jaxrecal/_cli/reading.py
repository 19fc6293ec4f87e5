"""The argument and options of every command that reads trials."""

from __future__ import annotations

import csv
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from jaxrecal._data.records import Study


def _items(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """The comma-separated items of a repeatable option. Quotation marks protect a comma."""
    if not values:
        return None
    rows = csv.reader([value.replace("\n", " ") for value in values], skipinitialspace=True)
    items = [item.strip() for row in rows for item in row if item.strip()]
    if not items:
        raise click.BadParameter("give one or more values, separated by commas.")
    return items


def _pairs(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str] | None:
    pairs: dict[str, str] = {}
    for item in _items(context, option, values) or ():
        # The user's own text may hold an equals sign: a column's name, or a response key.
        name, sign, value = (
            item.partition("=") if option.name == "columns" else item.rpartition("=")
        )
        if not sign:
            raise click.BadParameter(f"{item!r} is not of the form {option.metavar}.")
        if pairs.setdefault(name.strip(), value.strip()) != value.strip():
            raise click.BadParameter(f"{name!r} is given two meanings.")
    return pairs or None


def _filter(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, list[str]] | None:
    """Each column's values. An item with no column is one more value of the column before it."""
    found: dict[str, list[str]] = {}
    column = None
    for item in _items(context, option, values) or ():
        name, sign, value = item.partition("=")
        column = name.strip() if sign else column
        if column is None:
            raise click.BadParameter(f"{item!r} is not of the form {option.metavar}.")
        found.setdefault(column, []).append(value.strip() if sign else item)
    return found or None


def _by_role(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> dict[str, dict[str, str]] | None:
    found: dict[str, dict[str, str]] = {}
    for name, new in (_pairs(context, option, values) or {}).items():
        role, sign, old = name.partition(":")
        if not sign:
            raise click.BadParameter(f"'{name}={new}' is not of the form {option.metavar}.")
        found.setdefault(role.strip(), {})[old.strip()] = new
    return found or None


def _per_session(
    context: click.Context, option: click.Parameter, values: tuple[str, ...]
) -> str | dict[str, str] | None:
    if len(values) == 1 and "=" not in values[0]:
        return values[0]
    return _pairs(context, option, values)


# Name, form, parser and help. The reader checks the values, as it does for Python and TOML.
_OPTIONS: tuple[tuple[str, str, Callable[..., Any] | None, str], ...] = (
    ("participants", "A,B", _items, "Read only these participants."),
    ("exclude", "A,B", _items, "Leave these participants out."),
    ("keep", "COLUMN=A,B", _filter, "Read only the rows with these values."),
    ("drop", "COLUMN=A,B", _filter, "Set aside the rows with these values."),
    ("columns", "ROLE=NAME,...", _pairs,
     "The column for participant, session, phase, soa, response, adapter_soa, task, group, "
     "condition, exposure_trials, trial, count or leading, or for an answer's counts. #2 is the "
     "second column."),
    ("responses", "CODE=ANSWER,...", _pairs,
     "What each code means: auditory_first, simultaneous, visual_first, asynchronous, correct, "
     "incorrect or ignore."),
    ("phases", "VALUE=PHASE,...", _pairs,
     "What each phase value means: pre, post, exposure, top_up or ignore."),
    ("values", "ROLE:OLD=NEW,...", _by_role, "Replace a role's values, as in task:Same=sj."),
    ("positive", "ORDER", None,
     "What a positive SOA means in the file: visual_first (default) or auditory_first."),
    ("leading", "VALUE=ORDER,...", _pairs,
     "For unsigned SOAs, what the leading column's values mean: auditory_first or visual_first."),
    ("unit", "ms|s|frames", None, "The unit of the file's SOAs.  [default: by column name, or ms]"),
    ("frame_rate", "HZ", None, "The screen's rate, for SOAs in frames."),
    ("adapter_unit", "ms|s|frames", None, "The unit of the adapter column, if it differs."),
    ("adapter_soa", "MS|SESSION=MS,...", _per_session,
     "The adapter where the file gives none: always in ms, positive for flash first."),
    ("exposure_trials", "N|SESSION=N,...", _per_session,
     "The exposure length where the file gives none.  [default: its exposure rows, or 250]"),
    ("top_ups", "N", None,
     "Repeats of the adapter before each post-test trial, where the file has no rows for them."),
    ("task", "TASK", None, "ternary, order or simultaneity, where the file gives none."),
    ("phase", "pre|post", None, "The phase of a file with no phase column."),
    ("name_pattern", "PATTERN", None, "What file names hold, as in 'sub-{participant}_{session}'."),
    ("sheets", "A,B", _items, "The sheets to read.  [default: all that hold trials]"),
    ("encoding", "NAME", None, "The encoding of text files.  [default: utf-8]"),
    ("decimal", ".|,", None, "The decimal mark, where the numbers leave it in doubt."),
    ("skip_checks", "CHECK,...", _items,
     "Accept data that the check sign, unit, unsigned, copies or conditions refuses."),
)  # fmt: skip


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add FILE... and the reading options to a command.

    In their place the command gets `read`, a function that returns the `Study`, and `options`,
    the path of the options file or None.
    """

    @functools.wraps(command)
    def wrapper(*args: Any, files: tuple[Path, ...], options: Path | None, **others: Any) -> Any:
        given = {name: others.pop(name) for name, *_ in _OPTIONS}

        def read() -> Study:
            from jaxrecal._data.read import read_trials

            return read_trials(files, options=options, **given)

        return command(*args, read=read, options=options, **others)

    for name, metavar, parse, text in reversed(_OPTIONS):
        flag = f"--{name.replace('_', '-')}"
        click.option(flag, metavar=metavar, multiple=bool(parse), callback=parse, help=text)(
            wrapper
        )
    path = click.Path(path_type=Path)
    click.option("--options", type=path, metavar="FILE", help="A TOML file of options.")(wrapper)
    return click.argument("files", metavar="FILE...", nargs=-1, required=True, type=path)(wrapper)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def print_study(study: Study) -> None:
    """Print what was read, the rows set aside and the reader's notes, a line for each."""
    people = study.values()
    sessions = sum(len({block.session for block in data.blocks} - {""}) for data in people)
    tasks = dict.fromkeys(task for data in people for task in data.tasks)
    click.echo(
        f"Read {_counted(len(study), 'participant')}, {_counted(sessions, 'session')} and "
        f"{_counted(sum(data.trials for data in people), 'trial')} ({', '.join(tasks)})."
    )
    if len(study.set_aside):
        reasons = study.set_aside["reason"].value_counts(sort=False)
        counts = "; ".join(f"{reason}: {number:,}" for reason, number in reasons.items())
        click.echo(f"Set aside {_counted(len(study.set_aside), 'row')} ({counts}).")
    if study.notes:
        click.echo(" ".join(study.notes))
