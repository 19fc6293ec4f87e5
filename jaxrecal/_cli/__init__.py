"""The `jaxrecal` command. Nothing heavy is imported until a subcommand runs."""

import click

from _multisensory.command import Commands
from jaxrecal._cli.check import check
from jaxrecal._cli.fitting import compare, demo, describe, report
from jaxrecal._cli.planning import recover, simulate, sweep
from jaxrecal._cli.power import power
from jaxrecal._cli.reproduce import reproduce


@click.group(
    cls=Commands,
    commands=[check, compare, describe, simulate, sweep, recover, power, reproduce, report, demo],
)
@click.version_option(package_name="multisensory-jax")
def main() -> None:
    """Fit and compare models of audiovisual temporal recalibration.

    Times are in ms, and a positive SOA means that the flash came first.
    """
