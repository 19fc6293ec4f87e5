"""The `jaxfusion` command. Heavy imports wait inside the commands, so that --help is instant."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from _multisensory.command import Commands, comma_list, print_table, runner_options
from _multisensory.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

    from ._analyses.study import Study
    from ._tasks.task import Task

_FOLDER = click.Path(file_okay=False, path_type=Path)
_OUT_HELP = "The folder for the results. The same command again resumes."
_TASK_NAMES = "a burst length, uniform, levy, classical, detection or comodulation"

_repeats_option = click.option(
    "--repeats", default=1, show_default=True, help="How often each observer is trained anew."
)


def _task_options(command: Callable[..., None]) -> Callable[..., None]:
    options = {
        "--steps": (int, "Steps in a trial.  [default: the task's; 500 for bursts]"),
        "--channels": (int, "The number of channels.  [default: 2]"),
        "--p-emit": (float, "The share of emitting steps.  [default: 0.04 for bursts]"),
    }
    for name, (kind, text) in reversed(options.items()):
        command = click.option(name, type=kind, help=text)(command)
    return command


def _task(name: str, **settings: Any) -> Task:
    from ._tasks.names import task

    return task(name, **{key: value for key, value in settings.items() if value is not None})


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="multisensory-jax")
def main() -> None:
    """Observers that fuse signals across channels and time, against the ideal observer."""


@main.command()
@click.option("--out", type=_FOLDER, required=True, help=_OUT_HELP)
@click.option(
    "--observers", default="lf,nlf,nlf2,nlf3,ideal", show_default=True, callback=comma_list,
    help="Any of lf, nlf, nlfW, rnn, rnnN and ideal. With @0 an observer sees channel 0 alone.",
)  # fmt: skip
@click.option(
    "--tasks", callback=comma_list,
    help=f"Each one {_TASK_NAMES}.  [default: 1 to 8, uniform, levy]",
)  # fmt: skip
@_task_options
@_repeats_option
@click.option("--trials", type=int, help="Training trials.  [default: 100,000, or the recipe's]")
@click.option("--test-trials", default=100_000, show_default=True, help="Test trials per task.")
@click.option(
    "--recipe", type=click.Choice(["default", "taught", "paper"]), default="default",
    help="How RNNs are trained. The default is taught: from the ideal posterior, with tied units.",
)  # fmt: skip
@runner_options
def sweep(
    out: Path,
    observers: tuple[str, ...],
    tasks: tuple[str, ...] | None,
    steps: int | None,
    channels: int | None,
    p_emit: float | None,
    recipe: str,
    workers: int | None,
    scheduler: str | None,
    **sizes: Any,
) -> None:
    """Train each observer on each task, and test it on every task."""
    _warm_up(workers, scheduler)
    from ._analyses.study import Study
    from ._analyses.sweep import labelled
    from ._tasks.names import PAPER_TASKS
    from ._training.recipes import as_recipe

    study = Study(
        observers=labelled("observers", observers, str),
        tasks={
            name: _task(name, steps=steps, channels=channels, p_emit=p_emit)
            for name in labelled("tasks", tasks or PAPER_TASKS, str)
        },
        recipe=as_recipe(recipe),
        **sizes,
    )
    _run(study, out, "sweep", workers=workers, scheduler=scheduler)


@main.command()
@click.option("--out", type=_FOLDER, required=True, help=_OUT_HELP)
@click.option("--quick", is_flag=True, help="Five tasks, few trials and undertrained networks.")
@_repeats_option
@runner_options
def reproduce(out: Path, quick: bool, repeats: int, seed: int, **runner: Any) -> None:
    """Make every analysis of the paper, with RNNs that are taught the ideal posterior."""
    _warm_up(runner["workers"], runner["scheduler"])
    from ._analyses.paper import paper_study

    _run(paper_study(quick=quick, repeats=repeats, seed=seed), out, "reproduce", **runner)


@main.command()
@click.option(
    "--out", type=_FOLDER, default="demo-results/fusion", show_default=True, help=_OUT_HELP
)
def demo(out: Path) -> None:
    """Compare four observers on three burst lengths, in a small sweep."""
    _warm_up(None, None)
    from ._analyses.paper import demo_study

    _run(demo_study(), out, "demo")


@main.command()
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), required=True,
    help="An .npz file of arrays, or a .csv file with one row per step.",
)  # fmt: skip
@click.option("--task", default="8", show_default=True, help=f"The task: {_TASK_NAMES}.")
@_task_options
@click.option("--trials", default=1000, show_default=True, help="The number of trials.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
def sample(out: Path, task: str, trials: int, seed: int, overwrite: bool, **settings: Any) -> None:
    """Write trials for use elsewhere."""
    from ._analyses.export import write_trials

    if out.exists() and not overwrite:
        raise InputError(f"{out} exists already. Choose another name, or add --overwrite.")
    write_trials(_task(task, **settings), out, seed=seed, trials=trials)
    click.echo(f"Wrote {trials:,} trials of task {task} to {out}")


@main.command()
@click.argument("folder", type=_FOLDER, metavar="DIR")
def report(folder: Path) -> None:
    """Write the tables, figures and report again, from saved results."""
    from ._report.output import rewrite_output

    _conclude(*rewrite_output(folder))


def _warm_up(workers: int | None, scheduler: str | None) -> None:
    """Let workers import JAX while this process does."""
    from _multisensory.local import start_workers

    start_workers("jaxfusion._analyses.work", workers, scheduler)


def _run(study: Study, out: Path, command: str, **runner: Any) -> None:
    from ._analyses.study import open_folder, run_study
    from ._report.output import write_output

    with open_folder(out, command) as folder:
        accuracy = write_output(run_study(study, folder=folder, **runner), out, command)
    _conclude(out / "report.html", accuracy)


def _conclude(page: Path, accuracy: DataFrame) -> None:
    """Print the main table and where the results are, and fail if any job did."""
    from ._analyses.tables import matched, mean_over_repeats, shown_names, training_notes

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
    if len(errors := accuracy.loc[accuracy["status"] != "ok", "error"]):
        raise click.ClickException(
            f"{len(errors)} of {len(accuracy)} rows failed or are unfinished. "
            f"accuracy.csv says why. The first: {errors.iloc[0]}"
        )
