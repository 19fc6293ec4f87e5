"""The `jaxfusion` command. Heavy imports wait inside the commands, so that --help is instant."""

from pathlib import Path

import click

from _multisensory.command import Commands
from _multisensory.options import PATH

from . import experiments, sweeps


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="multisensory-jax")
def main() -> None:
    """Observers that fuse signals across channels and time: simulate them, and fit them to choices.

    The exit status is 1 for bad input, and 3 if a fit or a job is not ok.
    """


@main.command()
@click.argument("folder", type=PATH, metavar="DIR")
def report(folder: Path) -> None:
    """Write the tables, figures and report again, from saved results."""
    from .._report.experiments import rewrite_experiment
    from .._report.output import rewrite_output

    if found := rewrite_experiment(folder):
        experiments.conclude(found, folder)
    else:
        sweeps.conclude(*rewrite_output(folder))


for _command in (
    sweeps.sweep,
    sweeps.reproduce,
    sweeps.demo,
    experiments.plan,
    experiments.sample,
    experiments.fit,
):
    main.add_command(_command)
