"""Options and output that several commands share."""

from __future__ import annotations

import functools
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from _multisensory.command import comma_list, print_table, runner_options
from _multisensory.errors import InputError

if TYPE_CHECKING:
    from jaxrecal._analyses.fits import Fits
    from jaxrecal._likelihood.model import Model

PATH = click.Path(path_type=Path)
out_folder = click.option(
    "--out", type=PATH, required=True, metavar="DIR", help="Where the results go."
)
models_option = click.option(
    "--models",
    "--model",
    metavar="A,B",
    callback=comma_list,
    help="Built-in names, variants such as causal-specific+learning_rate@exposure, or your own "
    "as file.py:variable.",
)


def numbers(
    _: click.Context | None, __: click.Parameter | None, text: str | None
) -> list[float] | None:
    """A click callback for numbers separated by commas."""
    try:
        return None if text is None else [float(item) for item in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"{text!r} is not numbers separated by commas.") from None


def assignments(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, Any]:
    """A click callback for a repeated `NAME=NUMBER` or `NAME=NUMBER,...`."""
    found = {}
    for text in texts:
        name, sign, value = text.partition("=")
        if not sign or not (values := numbers(context, option, value)):
            raise click.BadParameter(f"{text!r} is not of the form {option.metavar}.")
        found[name.strip()] = values[0] if len(values) == 1 else values
    return found


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda command: functools.reduce(lambda f, option: option(f), reversed(options), command)


prior_options = _together(
    click.option(
        "--paper", is_flag=True, help="The published set-up: fixed people and the authors' priors."
    ),
    click.option("--wide", is_flag=True, help="With --paper, keep the default's wide priors."),
    click.option(
        "--prior",
        "priors",
        metavar="NAME=A,B,C,D",
        multiple=True,
        callback=assignments,
        help="A prior's lower, plausible lower, plausible upper and upper bound. Repeatable.",
    ),
    click.option(
        "--fix",
        "fixed",
        metavar="NAME=VALUE",
        multiple=True,
        callback=assignments,
        help="Fix a parameter. Repeatable.",
    ),
)
fitting_options = _together(
    click.option(
        "--method",
        type=click.Choice(["sampling", "vbmc", "optax", "bads"]),
        default="sampling",
        show_default=True,
        help="The fitter. optax and bads give maximum likelihood and BIC.",
    ),
    click.option(
        "--engine",
        type=click.Choice(["moments", "monte-carlo"]),
        default="moments",
        show_default=True,
        help="The likelihood engine.",
    ),
    click.option(
        "--level", default=0.9, show_default=True, help="The probability inside intervals."
    ),
    prior_options,
    runner_options,
)


def resolve_model(name: str) -> str | Model:
    """A model's name as it is, and `file.py:variable` as the model that the user's file defines."""
    from jaxrecal._likelihood.model import Model

    file, mark, variable = name.rpartition(".py:")
    if not mark:
        return name
    try:
        model = runpy.run_path(f"{file}.py").get(variable)
    except Exception as error:
        raise InputError(f"Cannot run {file}.py: {type(error).__name__}: {error}") from error
    if not isinstance(model, Model):
        raise InputError(f"{file}.py defines no jaxrecal.Model named {variable}.")
    return model


def resolve_models(names: tuple[str, ...] | None) -> list[str | Model] | None:
    """`resolve_model` of each, or `None` for the command's default."""
    return None if names is None else [resolve_model(name) for name in names]


def warm_up(options: dict[str, Any]) -> None:
    """Let workers import JAX while this process reads the input, and end before the report."""
    from _multisensory.local import start_workers

    on_host = options.get("method") in ("vbmc", "bads")
    start_workers(
        "jaxrecal._analyses.fits", options["workers"], options["scheduler"], on_host=on_host
    )
    options["keep_workers"] = False


def conclude(result: Fits, out: Path) -> None:
    """Print the main table and the finding. A failed fit ends the command with status 3."""
    from jaxrecal._analyses.compare import Comparison
    from jaxrecal._analyses.describe import Description
    from jaxrecal._analyses.recover import Recovery
    from jaxrecal._data.records import SIGN_CONVENTION
    from jaxrecal._likelihood.catalogue import BY_BLOCK_MODELS
    from jaxrecal._report import findings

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
        if isinstance(result, Description):
            lines = findings.description_finding(result)
        else:
            lines = findings.comparison_finding(result)
    click.echo("\n" + "\n".join([*lines, SIGN_CONVENTION, f"Results: {out / 'report.html'}"]))
    if len(result.problems):
        click.get_current_context().exit(3)
