"""Options and output that several commands share."""

from __future__ import annotations

import runpy
from typing import TYPE_CHECKING, Any

import click

from _multisensory.errors import InputError
from _multisensory.options import (
    comma_list,
    level_option,
    parameter_options,
    runner_options,
    several,
)

if TYPE_CHECKING:
    from jaxrecal._likelihood.model import Model

models_option = click.option(
    "--models",
    "--model",
    metavar="A,B",
    callback=comma_list,
    help="Built-in names, variants such as causal-specific+learning_rate@exposure, or your own "
    "as file.py:variable.",
)

trial_by_trial_option = click.option(
    "--trial-by-trial",
    is_flag=True,
    help="Use the models that follow the trials in order, with a fast state. Data with top-ups, "
    "or with no post-test, get them anyway.",
)


prior_options = several(
    click.option(
        "--paper", is_flag=True, help="The published set-up: fixed people and the authors' priors."
    ),
    click.option("--wide", is_flag=True, help="With --paper, keep the default's wide priors."),
    parameter_options,
)
fitting_options = several(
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
    level_option,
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
