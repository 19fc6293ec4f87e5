"""The command that plans a study of two groups."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import jaxrecal as jr
from _multisensory.command import print_table
from _multisensory.options import assignments, level_option, numbers, out_folder, runner_options
from jaxrecal._cli.planning import (
    design_option,
    options_file,
    parameters_from_option,
    planned_design,
    top_ups_option,
)
from jaxrecal._cli.shared import prior_options, resolve_model, trial_by_trial_option, warm_up


@click.command()
@out_folder
@click.option(
    "--difference", metavar="NAME=SIZE", required=True, multiple=True, callback=assignments,
    help="The second group's median: a ratio, or for a signed parameter an amount to add.",
)  # fmt: skip
@click.option(
    "--model", default="correction-specific", show_default=True, help="A name, or file.py:variable."
)
@click.option(
    "--participants", metavar="N,N", default="10,20,40,80", show_default=True, callback=numbers,
    help="The sizes of each group.",
)  # fmt: skip
@click.option(
    "--set", "population", metavar="NAME=MEDIAN,SD", multiple=True, callback=assignments,
    help="The first group's median, and perhaps its sd on the parameter's scale. Repeatable.",
)  # fmt: skip
@design_option
@top_ups_option
@trial_by_trial_option
@parameters_from_option
@options_file
@level_option
@prior_options
@runner_options
def power(out: Path, model: str, design: Path | None, top_ups: int, **options: Any) -> None:
    """Find how often a study of two groups would show their difference, by their size."""
    from jaxrecal._report.findings import power_finding

    warm_up(options)
    plan = planned_design(design, options["options"], top_ups)
    table = jr.power(model=resolve_model(model), design=plan, out=out, **options)
    click.echo()
    print_table(table)
    click.echo(f"\n{power_finding(table)}\nResults: {out / 'report.html'}")
