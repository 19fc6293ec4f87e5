"""The command that makes the paper's figures and tables."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from _multisensory.command import exit_unless_ok, print_table
from _multisensory.options import out_folder, runner_options
from jaxrecal._cli.reading import print_study, reading_options
from jaxrecal._cli.shared import warm_up

if TYPE_CHECKING:
    from jaxrecal._data.records import Study


@click.command()
@out_folder
@click.option("--quick", is_flag=True, help="Simulate few participants for the recovery studies.")
@runner_options
@reading_options
def reproduce(read: Callable[[], Study], out: Path, options: Path | None, **how: Any) -> None:
    """Make the figures and tables of Li et al. (2025), in the published set-up.

    An options file says only how to read FILE. The same command again resumes an interrupted run.
    The exit status is 3 if any fit failed.
    """
    warm_up(how)
    from jaxrecal import _reproduce
    from jaxrecal._report.paper import paper_finding

    study = read()
    print_study(study)
    # The five runs share the workers' compiled code.
    found = _reproduce.reproduce(study, out, **how | {"keep_workers": True})
    click.echo()
    print_table(found.published, title="Our results beside the paper's")
    click.echo("\n" + "\n".join([*paper_finding(found), f"Results: {out / 'report.html'}"]))
    exit_unless_ok(len(found.problems))
