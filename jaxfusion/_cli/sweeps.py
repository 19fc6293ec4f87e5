"""The commands that train and test observers: `sweep`, `reproduce` and `demo`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from _multisensory.command import exit_unless_ok, print_table
from _multisensory.options import comma_list, folder_option, out_folder, runner_options

from .shared import (
    PER_CHANNEL,
    TASK_NAMES,
    make_task,
    take_settings,
    task_options,
    warm_up,
)

if TYPE_CHECKING:
    from pandas import DataFrame

    from .._analyses.study import Study


@click.command(epilog=PER_CHANNEL)
@out_folder
@click.option(
    "--observers", default="lf,nlf,nlf2,nlf3,ideal", show_default=True, callback=comma_list,
    help="Any of lf, nlf, nlfW, rnn, rnnN and ideal. With @0 an observer sees channel 0 alone.",
)  # fmt: skip
@click.option(
    "--tasks", callback=comma_list,
    help=f"Each one {TASK_NAMES}.  [default: 1 to 8, uniform, levy]",
)  # fmt: skip
@task_options
@click.option(
    "--repeats", default=1, show_default=True, help="How often each observer is trained anew."
)
@click.option("--trials", type=int, help="Training trials.  [default: 100,000, or the recipe's]")
@click.option("--test-trials", default=100_000, show_default=True, help="Test trials per task.")
@click.option(
    "--recipe", type=click.Choice(["default", "labels", "taught", "paper"]),
    default="default",
    help="How RNNs are trained. The default is labels, as for count observers. "
    "taught adds the ideal posterior and tied units.",
)  # fmt: skip
@runner_options
def sweep(
    out: Path,
    observers: tuple[str, ...],
    tasks: tuple[str, ...] | None,
    recipe: str,
    workers: int | None,
    scheduler: str | None,
    **sizes: Any,
) -> None:
    """Train each observer on each task, and test it on every task."""
    runner, settings = {"workers": workers, "scheduler": scheduler}, take_settings(sizes)
    warm_up("work", runner)
    from .._analyses.study import Study
    from .._analyses.sweep import labelled
    from .._tasks.names import PAPER_TASKS
    from .._training.recipes import as_recipe

    study = Study(
        observers=labelled("observers", observers, str),
        tasks={
            name: make_task(name, settings) for name in labelled("tasks", tasks or PAPER_TASKS, str)
        },
        recipe=as_recipe(recipe),
        **sizes,
    )
    _run(study, out, "sweep", **runner)


@click.command()
@out_folder
@click.option("--quick", is_flag=True, help="Five tasks, few trials and undertrained networks.")
@click.option(
    "--repeats",
    default=1,
    show_default=True,
    help="Networks to train on each task. The paper has 5.",
)
@runner_options
def reproduce(out: Path, quick: bool, repeats: int, seed: int, **runner: Any) -> None:
    """Make every analysis of the paper, with RNNs that learn from labels and taught ones."""
    warm_up("work", runner)
    from .._analyses.paper import paper_study

    _run(paper_study(quick=quick, repeats=repeats, seed=seed), out, "reproduce", **runner)


@click.command()
@folder_option(default="demo-results/fusion")
@runner_options
def demo(out: Path, seed: int, **runner: Any) -> None:
    """Compare four observers on three burst lengths, in a small sweep."""
    warm_up("work", runner)
    from .._analyses.paper import demo_study

    _run(demo_study(seed), out, "demo", **runner)


def _run(study: Study, out: Path, command: str, **runner: Any) -> None:
    from .._analyses.study import open_folder, run_study
    from .._report.output import write_output

    with open_folder(out, command) as folder:
        accuracy = write_output(run_study(study, folder=folder, **runner), out, command)
    conclude(out / "report.html", accuracy)


def conclude(page: Path, accuracy: DataFrame) -> None:
    """Print the main table and where the results are, and fail if any job did."""
    from .._analyses.tables import matched, mean_over_repeats, shown_names, training_notes

    table = matched(mean_over_repeats(accuracy))
    table["percent"] = [f"{100 * x:.1f}" if x >= 0 else "-" for x in table["accuracy"]]
    wide = table.pivot(index="observer", columns="test_task", values="percent")
    wide = wide.loc[table["observer"].unique(), table["test_task"].unique()]
    title = "Accuracy (%) on each task, trained and tested alike"
    if table["se"].notna().any():
        title += f"; standard errors up to {100 * table['total_se'].max():.2f}"
    print_table(wide.rename(index=shown_names(table)).reset_index(), title=title)
    for note in training_notes(table):
        click.echo(note)
    click.echo(f"\nTable:  {page.with_name('accuracy.csv')}\nReport: {page}")
    errors = accuracy.loc[accuracy["status"] != "ok", "error"]
    exit_unless_ok(len(errors), *errors.iloc[:1])
