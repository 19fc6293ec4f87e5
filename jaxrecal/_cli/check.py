"""`jaxrecal check`: what the reader understood."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from _multisensory.command import print_table
from jaxrecal._cli.reading import print_study, reading_options

if TYPE_CHECKING:
    from pandas import DataFrame

    from jaxrecal._data.records import Study

_PLOT_FORMATS = (".png", ".pdf", ".svg")
_BAR_WIDTH = 40
_BAR_MARKS = {"auditory_first": "A", "simultaneous": "=", "visual_first": "V", "asynchronous": "."}
_MAX_BLOCKS_LISTED = 40


@click.command()
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save a figure of the raw proportions (.png, .pdf or .svg).",
)
@reading_options
def check(read: Callable[[], Study], options: Path | None, plot: Path | None) -> None:
    """Show what is read from FILE..., and which rows are set aside and why."""
    if plot is not None and plot.suffix.lower() not in _PLOT_FORMATS:
        raise click.BadParameter(f"must end in {', '.join(_PLOT_FORMATS)}.", param_hint="--plot")
    from jaxrecal._data.records import SIGN_CONVENTION
    from jaxrecal._data.table import to_table

    study = read()
    table = to_table(study, counts=True)
    if plot is not None:
        _save_plot(table, plot)
    print_study(replace(study, notes=()))
    for note in (*study.notes, SIGN_CONVENTION):
        click.echo(f"- {note}")
    _print_design(table, [label for label, data in study.items() if data.ordered])
    _print_set_aside(study.set_aside)
    if plot is None:
        _print_proportions(table)
    else:
        click.echo(f"\nThe raw proportions are in {plot}.")


def _save_plot(table: DataFrame, plot: Path) -> None:
    from _multisensory.files import atomic_path
    from jaxrecal._report.raw import raw_proportions

    with atomic_path(plot) as partial:
        raw_proportions(table).savefig(partial, dpi=130)


def _print_design(table: DataFrame, ordered: list[str]) -> None:
    """One line per participant, and one per kind of block if they are few enough to read."""
    from _multisensory.typed import label
    from jaxrecal._data.records import DEFAULT_EXPOSURE_TRIALS

    def adapters(values: Iterable[float]) -> str:
        known = sorted({value for value in values if value == value})
        if len(known) > 4:
            return f"{len(known)} from {label(known[0])} to {label(known[-1])}"
        return ", ".join(map(label, known)) or "unknown"

    table = table.assign(
        pre=table["count"] * (table["phase"] == "pre"),
        post=table["count"] * (table["phase"] == "post"),
        labelled=table["session"].where(table["session"] != ""),
        order=table["participant"].isin(ordered).map({True: "known", False: "unknown"}),
        exposure_trials=table["exposure_trials"].map(
            lambda length: label(length) or f"{DEFAULT_EXPOSURE_TRIALS} (assumed)"
        ),
    )
    people = table.groupby([c for c in ("participant", "group") if c in table], sort=False).agg(
        sessions=("labelled", "nunique"),
        adapters_ms=("adapter_soa_ms", adapters),
        pre_trials=("pre", "sum"),
        post_trials=("post", "sum"),
        soas=("soa_ms", "nunique"),
        soa_range_ms=("soa_ms", lambda soa: f"{label(soa.min())} to {label(soa.max())}"),
        trial_order=("order", "first"),
    )
    click.echo()
    print_table(people.reset_index(), title="Participants")
    keys = [c for c in ("session", "phase", "condition", "task", "exposure_trials") if c in table]
    blocks = table.groupby(keys, sort=False).agg(
        adapters_ms=("adapter_soa_ms", adapters),
        participants=("participant", "nunique"),
        trials=("count", "sum"),
    )
    blocks = blocks.reset_index()
    blocks.loc[blocks["session"] == "", ["session", "adapters_ms"]] = ["(shared baseline)", ""]
    click.echo()
    print_table(blocks.head(_MAX_BLOCKS_LISTED), title="Test blocks")
    if len(blocks) > _MAX_BLOCKS_LISTED:
        click.echo(f"... and {len(blocks) - _MAX_BLOCKS_LISTED:,} more; see --participants.")


def _print_set_aside(set_aside: DataFrame) -> None:
    if len(set_aside):
        click.echo("\nRows set aside")
    for (reason, file), rows in set_aside.groupby(["reason", "file"], sort=False)["row"]:
        runs = [
            [row for _, row in run]
            for _, run in groupby(enumerate(rows), key=lambda pair: pair[1] - pair[0])
        ]
        spans = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else f"{run[0]}" for run in runs)
        click.echo(f"{len(rows):>6,}  {reason}: {file}, row{'s' * (len(rows) > 1)} {spans}")


def _print_proportions(table: DataFrame) -> None:
    from jaxrecal._data.proportions import proportions

    for task, own in proportions(table, by=["task"]).groupby("task", sort=False):
        key = ", ".join(f"{_BAR_MARKS[name]} {name}" for name in own["response"].unique())
        click.echo(f"\nRaw proportions, {task} task, all blocks pooled ({key})")
        for soa, cell in own.groupby("soa_ms"):
            ends = (cell["proportion"].cumsum() * _BAR_WIDTH).round().astype(int)
            bar = ""
            for response, end in zip(cell["response"], ends, strict=True):
                bar = bar.ljust(end, _BAR_MARKS[response])
            click.echo(f"{soa:>7.0f} ms |{bar}| n={cell['trials'].iloc[0]:,}")
