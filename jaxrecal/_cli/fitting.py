"""The commands that fit a study, and report on it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import jaxrecal as jr
from _multisensory.options import PATH, folder_option, out_folder, runner_options
from jaxrecal._cli.conclusion import conclude
from jaxrecal._cli.reading import print_study, reading_options
from jaxrecal._cli.shared import (
    fitting_options,
    models_option,
    resolve_models,
    trial_by_trial_option,
    warm_up,
)

if TYPE_CHECKING:
    from jaxrecal._data.records import Study

_predictors = click.option(
    "--predictors", metavar="FORMULA",
    help="Columns joined by + : or *, for a hierarchical model.  [default: any groups]",
)  # fmt: skip
_covariates = click.option(
    "--covariates", type=PATH, metavar="FILE",
    help="More columns, with a row for each participant, such as participants.tsv.",
)  # fmt: skip
_DEMO_MODELS = [f"{family}-specific" for family in ("causal", "correction", "unchanged")]
_DEMO = {
    "bias": [-30, 10],
    "tau_a": [55, 85],
    "tau_v": [75, 60],
    "criterion": [85, 110],
    "lapse": 0.02,
    "p_common": [0.7, 0.6],
    "learning_rate": 0.008,
    "sigma_common": 55,
    "sigma_separate": 260,
    "sd_day": 5,
    "sd_effect": 3,
    "sd_window": 0.1,
    "sd_noise": 0.1,
}


@click.command()
@out_folder
@models_option
@trial_by_trial_option
@click.option("--cross-validate", is_flag=True, help="Also predict each session from the others.")
@_predictors
@_covariates
@fitting_options
@reading_options
def compare(
    read: Callable[[], Study], out: Path, models: tuple[str, ...] | None, **options: Any
) -> None:
    """Fit process models to each participant, and rank them.

    By default these are the paper's six and four rivals. The same command again resumes an
    interrupted run. The exit status is 3 if any fit failed.
    """
    warm_up(options)
    study = read()
    print_study(study)
    conclude(jr.compare(study, resolve_models(models), out=out, **options), out)


@click.command()
@out_folder
@click.option(
    "--noise",
    type=click.Choice(["exponential", "gaussian"]),
    help="The curves' shape.  [default: whichever fits each participant better]",
)
@click.option(
    "--history",
    type=int,
    metavar="N",
    help="Also measure the effect of the last N stimuli, and of the last answer.",
)
@_predictors
@_covariates
@fitting_options
@reading_options
def describe(read: Callable[[], Study], out: Path, **options: Any) -> None:
    """Measure each block's PSS, JND and window, and the effects, with no process model."""
    warm_up(options)
    study = read()
    print_study(study)
    conclude(jr.describe(study, out=out, **options), out)


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
def report(folder: Path) -> None:
    """Write the tables and the report again, from the saved fits."""
    conclude(jr.load_results(folder, report=True), folder)


@click.command()
@folder_option(default="demo-results/recal")
@runner_options
def demo(out: Path, seed: int, **options: Any) -> None:
    """Simulate two causal-specific participants, and compare three models on them."""
    warm_up(options)
    design = jr.Design([-700, -250, 150, 300, 700], range(-420, 421, 60), repeats=40)
    study = jr.read_trials(jr.simulate("causal-specific", _DEMO, design, seed=seed))
    print_study(study)
    conclude(jr.compare(study, _DEMO_MODELS, out=out, seed=seed, **options), out)
