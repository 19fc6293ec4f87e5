"""The commands that need no data: simulation, sweeps and recovery."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import jaxrecal as jr
from _multisensory.errors import InputError
from _multisensory.options import PATH, assignments, comma_list, numbers, out_folder, seed_option
from jaxrecal._cli.conclusion import conclude
from jaxrecal._cli.shared import (
    fitting_options,
    models_option,
    prior_options,
    resolve_model,
    resolve_models,
    trial_by_trial_option,
    warm_up,
)

design_option = click.option(
    "--design", type=PATH, metavar="FILE",
    help="A TOML design, or a table of trials whose first participant's design is copied.  "
    "[default: the paper's]",
)  # fmt: skip
top_ups_option = click.option(
    "--top-ups", default=0, metavar="N",
    help="Give the design this many repeats of the adapter before each post-test trial.",
)  # fmt: skip
parameters_from_option = click.option(
    "--parameters-from", type=PATH, metavar="DIR",
    help="Draw parameters like those of the group that compare fitted here.  [default: "
    "typical people]",
)  # fmt: skip
options_file = click.option(
    "--options",
    type=PATH,
    metavar="FILE",
    help="A TOML file of priors, and of how to read --design.",
)


def planned_design(design: Path | None, options: Path | None, top_ups: int) -> jr.Design | None:
    """What `--design` and `--top-ups` give; `None` for the paper's."""
    plan = jr.read_design(design, options=options) if design else None
    return (plan or jr.Design.paper()).in_order(top_ups) if top_ups else plan


@click.command()
@click.option("--out", type=PATH, required=True, metavar="FILE", help="The CSV file of trials.")
@click.option(
    "--model", default="causal-specific", show_default=True, help="A name, or file.py:variable."
)
@click.option("--participants", type=click.IntRange(min=1), default=3, show_default=True)
@design_option
@top_ups_option
@trial_by_trial_option
@parameters_from_option
@options_file
@prior_options
@seed_option
def simulate(
    out: Path,
    model: str,
    participants: int,
    design: Path | None,
    top_ups: int,
    parameters_from: Path | None,
    seed: int,
    **priors: Any,
) -> None:
    """Simulate a study. The true parameters go beside it, in FILE's name + .parameters.csv."""
    import numpy as np
    import pandas as pd

    from _multisensory.files import write_table
    from jaxrecal._analyses.configure import configure

    chosen = configure([resolve_model(model)], (), **priors)[0]
    plan = planned_design(design, priors["options"], top_ups)
    fitted = jr.load_results(parameters_from).parameters if parameters_from else None
    params = jr.draw_parameters(chosen, participants, plan, seed=seed, fitted=fitted)
    fixed = {p.name: p for p in chosen.parameters if p.fixed is not None}
    params |= {name: np.full(participants, p.fixed) for name, p in fixed.items()}
    free = chosen.with_priors(**{name: p.bounds for name, p in fixed.items()})
    trials = jr.simulate(free, params, plan, seed=seed)
    truth = out.with_suffix(".parameters.csv")
    # The file of true parameters marks an earlier simulation. Anything else may be real data.
    if out.exists() and out.stat().st_size and not truth.exists():
        raise InputError(
            f"{out} exists and was not made by simulate. Move it, or choose another name."
        )
    write_table(pd.DataFrame({"participant": range(1, participants + 1), **params}), truth)
    write_table(trials, out)
    click.echo(
        f"Wrote {len(trials):,} trials of {chosen.name} to {out}, and the true parameters to "
        f"{truth}."
    )


@click.command()
@out_folder
@click.option(
    "--vary",
    metavar="A,B",
    callback=comma_list,
    help="Parameters; tau moves both taus.  [default: the paper's]",
)
@click.option("--values", metavar="X,Y", callback=numbers, help="The values of the one parameter.")
@click.option(
    "--model", default="causal-specific", show_default=True, help="A name, or file.py:variable."
)
@click.option(
    "--set",
    "base",
    metavar="NAME=VALUE",
    multiple=True,
    callback=assignments,
    help="A base value. Repeatable.",
)
@click.option("--exposure-trials", default=250, show_default=True)
def sweep(out: Path, model: str, **options: Any) -> None:
    """Draw the predicted effect against the adapter as a parameter varies."""
    jr.sweep(model=resolve_model(model), out=out, **options)
    click.echo(f"Results: {out / 'report.html'}")


@click.command()
@click.argument("what", type=click.Choice(["models", "parameters"]))
@out_folder
@models_option
@click.option(
    "--participants",
    type=click.IntRange(min=1),
    help="Simulated per model.  [default: 10 for models, 30 for parameters]",
)
@design_option
@top_ups_option
@trial_by_trial_option
@parameters_from_option
@options_file
@fitting_options
def recover(
    what: str,
    out: Path,
    models: tuple[str, ...] | None,
    participants: int | None,
    design: Path | None,
    top_ups: int,
    **options: Any,
) -> None:
    """Fit simulated participants, to see whether a design tells models or parameters apart."""
    warm_up(options)
    run = jr.recover_models if what == "models" else jr.recover_parameters
    options |= {"participants": participants} if participants else {}
    conclude(
        run(
            resolve_models(models),
            planned_design(design, options["options"], top_ups),
            out=out,
            **options,
        ),
        out,
    )
