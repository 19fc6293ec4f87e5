"""What a command prints when its fits are done."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from _multisensory.command import exit_unless_ok, print_table

if TYPE_CHECKING:
    from jaxrecal._analyses.fits import Fits


def conclude(result: Fits, out: Path) -> None:
    """Print the main table and the finding. A failed fit ends the command with status 3."""
    from jaxrecal._analyses.compare import Comparison
    from jaxrecal._analyses.describe import Description
    from jaxrecal._analyses.recover import Recovery
    from jaxrecal._data.records import SIGN_CONVENTION
    from jaxrecal._likelihood.catalogue import BY_BLOCK_MODELS
    from jaxrecal._report import findings, populations

    if isinstance(result, Recovery):
        of_models = len(result.fits) > len(result.participants)
        click.echo()
        print_table(result.confusion.reset_index() if of_models else result.accuracy)
        lines = findings.recovery_finding(result, of_models=of_models)
    else:
        assert isinstance(result, Comparison)
        if result.kept and (result.models[0] not in BY_BLOCK_MODELS.values()):
            short = {"mean_log_bayes_factor": "mean", "protected_exceedance": "pxp"}
            table = result.ranking.drop(columns="exceedance").rename(columns=short)
            click.echo()
            print_table(table, title=f"Log Bayes factors against {result.reference}")
        if len(result.cross_validation):
            click.echo()
            print_table(result.cross_validation, title="Held-out sessions")
        for model, typical, differences in populations.by_model(result):
            click.echo()
            print_table(typical.drop(columns="model"), title=f"Typical values: {model}")
            click.echo()
            print_table(populations.readable(differences), title=f"Differences: {model}")
        if isinstance(result, Description):
            lines = findings.description_finding(result)
        else:
            lines = findings.comparison_finding(result)
    click.echo("\n" + "\n".join([*lines, SIGN_CONVENTION, f"Results: {out / 'report.html'}"]))
    pooled = result.populations.values() if isinstance(result, Comparison) else ()
    exit_unless_ok(len(result.problems) + sum(one.status != "ok" for one in pooled))
