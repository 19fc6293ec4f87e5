"""The commands of an experiment: `plan` it, `sample` its trials, and `fit` its choices."""

from __future__ import annotations

from itertools import product
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from _multisensory.command import exit_unless_ok, print_table
from _multisensory.errors import InputError
from _multisensory.options import (
    assignments,
    comma_list,
    level_option,
    out_folder,
    parameter_options,
    runner_options,
    seed_option,
)

from .shared import (
    PER_CHANNEL,
    TASK_NAMES,
    burst_option,
    make_task,
    take_settings,
    task_options,
    warm_up,
)

if TYPE_CHECKING:
    from .._analyses.comparison import ChoiceComparison
    from .._analyses.planning import ExperimentPlan
    from .._choices.data import Choices
    from .._tasks.task import Task

_FILE = click.Path(dir_okay=False, path_type=Path)
_OBSERVERS = (
    "Any of lf, nlf, nlfW, rnn, rnnN, ideal, ideal:K, which believes in bursts of length K, and "
    "sum, which adds the signals up. With @0 an observer sees channel 0 alone."
)


@click.command(epilog="Give a setting several values, as in --steps 40,100, to try them all.")
@out_folder
@click.option(
    "--observers",
    default="lf,nlf,nlf2,nlf3,ideal",
    show_default=True,
    callback=comma_list,
    help=_OBSERVERS,
)
@click.option(
    "--tasks", "--task", required=True, callback=comma_list, help=f"Each one {TASK_NAMES}."
)
@task_options
@click.option(
    "--trials", default="2000", show_default=True, callback=comma_list,
    help="The number of trials for each subject, or several numbers.",
)  # fmt: skip
@click.option(
    "--subject", metavar="NAME=VALUE", multiple=True, callback=assignments,
    help="The subjects' gain, bias, lapse or leak. Repeatable.  "
    "[default: 2, 0.3, 0.05, and a half-life of one trial]",
)  # fmt: skip
@click.option(
    "--repeats", default=10, show_default=True,
    help="Simulated subjects for each observer, on the best task.",
)  # fmt: skip
@runner_options
def plan(
    out: Path,
    observers: tuple[str, ...],
    tasks: tuple[str, ...],
    trials: tuple[str, ...],
    subject: dict[str, float],
    repeats: int,
    seed: int,
    **options: Any,
) -> None:
    """Rank tasks by how well they tell observers apart, and check the best by recovery."""
    warm_up("planning", options)
    from .._analyses.planning import Planning, open_folder
    from .._report.experiments import write_experiment

    grid = _every_task(tasks, take_settings(options))
    counts = [int(text) if text.isdecimal() else text for text in trials]
    planning = Planning(observers, grid, counts, subject, repeats, seed)
    with open_folder(out) as folder:
        write_experiment(found := planning.run(folder, **options), out)
    conclude(found, out)


def _every_task(names: tuple[str, ...], settings: dict[str, Any]) -> dict[str, Task]:
    """Each combination that can be had, labelled with the settings that vary."""
    from .._analyses.planning import MAX_TASKS
    from .._checks import whole

    varied = {name: values for name, values in settings.items() if isinstance(values, list)}
    whole("The number of tasks", len(names) * prod(map(len, varied.values())), high=MAX_TASKS)
    tasks, refused = {}, {}
    for name, *values in product(names, *varied.values()):
        own = dict(zip(varied, values, strict=True))
        label = " ".join([name, *(f"{key}={value:g}" for key, value in own.items())])
        try:
            tasks[label] = make_task(name, settings | own)
        except InputError as error:
            refused[label] = error
    for label, reason in refused.items():
        if not tasks:
            raise reason
        click.echo(f"Task {label} is left out. {reason}", err=True)
    return tasks


@click.command(epilog=PER_CHANNEL)
@click.option(
    "--out", type=_FILE, required=True,
    help="An .npz file of arrays, or a .csv file with one row per step.",
)  # fmt: skip
@click.option("--task", help=f"The task: {TASK_NAMES}.  [default: 8]")
@burst_option
@task_options
@click.option("--trials", default=1000, show_default=True, help="The number of trials.")
@seed_option
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
def sample(
    out: Path, task: str | None, trials: int, seed: int, overwrite: bool, **options: Any
) -> None:
    """Write trials for use elsewhere, with a record of the settings and the seed."""
    from .._analyses.export import write_trials

    if out.exists() and not overwrite:
        raise InputError(f"{out} exists already. Choose another name, or add --overwrite.")
    settings = take_settings(options)
    chosen = make_task(task, settings if task else {"burst": 8} | settings)
    write_trials(chosen, out, seed=seed, trials=trials)
    click.echo(f"Wrote {trials:,} trials of task {chosen.name} to {out}")


def _columns(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, str]:
    pairs = [
        item.partition("=") for text in texts for item in comma_list(context, option, text) or ()
    ]
    if not all(name for _, _, name in pairs):
        raise click.BadParameter(f"give pairs of the form {option.metavar}.")
    return {role.strip(): name.strip() for role, _, name in pairs}


@click.command(epilog=PER_CHANNEL)
@click.argument("file", type=_FILE)
@out_folder
@click.option(
    "--observers", callback=comma_list,
    help=f"{_OBSERVERS}  [default: lf,nlf,nlf2,nlf3,ideal; with no task, sum]",
)  # fmt: skip
@click.option(
    "--signals", metavar="A,B", callback=comma_list,
    help="Each channel's column, or the part that its columns share, such as llr for llr1, llr2.",
)  # fmt: skip
@click.option(
    "--columns", metavar="ROLE=NAME,...", multiple=True, callback=_columns,
    help="The file's own names for choice, subject, trial and step.",
)  # fmt: skip
@click.option(
    "--task",
    help=f"The task: {TASK_NAMES}; or the .npz or .settings.json file that `sample` wrote.  "
    "[default: the one recorded with FILE]",
)  # fmt: skip
@burst_option
@task_options
@level_option
@parameter_options
@runner_options
def fit(
    file: Path, out: Path, observers: tuple[str, ...] | None, seed: int, **options: Any
) -> None:
    """Rank observers by the evidence of the choices in FILE, and find the choices' free weights."""
    warm_up("fitting", options)
    from .._analyses.fitting import Fitting, open_folder
    from .._choices.fit import Settings
    from .._choices.read import read_choices
    from .._report.experiments import write_experiment

    data = read_choices(file, signals=options.pop("signals"), columns=options.pop("columns"))
    task = _task_of(file, data, options.pop("task"), take_settings(options))
    settings = Settings(*map(options.pop, ("level", "priors", "fixed")))
    fitting = Fitting(observers, data, task, settings, seed)
    with open_folder(out) as folder:
        write_experiment(found := fitting.run(folder, **options), out)
    conclude(found, out)


def _task_of(
    file: Path, data: dict[str, Choices], name: str | None, settings: dict[str, Any]
) -> Task | None:
    """The recorded task with any changes; or the named one, with the size of the file's trials."""
    import numpy as np

    from .._analyses.export import rebuilt_task, recorded_task

    elsewhere = name is not None and name.lower().endswith((".npz", ".json"))
    recorded = recorded_task(Path(str(name)) if elsewhere else file)
    if recorded and (elsewhere or name in (None, recorded.name)):
        return rebuilt_task(recorded.settings() | settings)
    if elsewhere:
        raise InputError(f"{name} is missing, or has no record of `jaxfusion sample`.")
    if name is None and "burst" not in settings:
        if settings:
            raise InputError(
                f"{next(iter(settings))} is the setting of a task. Name it with --task."
            )
        return None
    _, steps, channels = np.shape(next(iter(data.values())).signals)
    return make_task(name, {"steps": steps, "channels": channels} | settings)


def conclude(found: ChoiceComparison | ExperimentPlan, out: Path) -> None:
    """Print the main table and the finding. A job that is not ok ends the command with status 3."""
    from .._report.experiments import account_of

    account = account_of(found)
    if len(account.table):
        click.echo()
        print_table(account.table)
    click.echo("\n" + "\n".join([*account.finding, f"Results: {out / 'report.html'}"]))
    exit_unless_ok(len(found.problems), *found.problems["message"][:1])
