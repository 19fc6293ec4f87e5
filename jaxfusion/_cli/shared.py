"""Options that several commands share, and the tasks that they describe."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import click

from _multisensory.options import comma_list

if TYPE_CHECKING:
    from .._tasks.task import Task

TASK_NAMES = "a burst length, uniform, levy, classical, detection or comodulation"
PER_CHANNEL = "A chance may be given for each channel, as in --p-correct 0.9,0.5."

_SETTINGS: dict[str, tuple[click.ParamType, str]] = {
    "steps": (click.INT, "Steps in a trial.  [default: the task's; 500 for bursts]"),
    "channels": (click.INT, "The number of channels.  [default: 2]"),
    "p_emit": (click.FLOAT, "The share of emitting steps.  [default: 0.04 for bursts]"),
    "p_correct": (click.FLOAT, "The chance of the direction at an emitting step.  [default: 0.45]"),
    "p_incorrect": (click.FLOAT, "The chance of the opposite direction.  [default: 0.01]"),
    "p_noise": (click.FLOAT, "The chance of either direction at a silent step.  [default: 1/3]"),
    "p_target": (click.FLOAT, "In detection, the chance of a target.  [default: 2/3]"),
    "strength": (click.FLOAT, "That of the classical or the comodulation task."),
}


def task_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add an option for each of the tasks' settings. `take_settings` collects them."""

    def parse(context: click.Context, option: click.Parameter, text: str | None) -> Any:
        kind = _SETTINGS[str(option.name)][0]
        values = [kind(item, option, context) for item in comma_list(context, option, text) or ()]
        return values[0] if len(values) == 1 else values or None

    for name, (kind, text) in reversed(_SETTINGS.items()):
        flag = f"--{name.replace('_', '-')}"
        command = click.option(flag, metavar=kind.name.upper(), callback=parse, help=text)(command)
    return command


def take_settings(options: dict[str, Any]) -> dict[str, Any]:
    """Remove the task's settings from a command's options, and return those that were given."""
    taken = {name: options.pop(name, None) for name in ("burst", *_SETTINGS)}
    return {name: value for name, value in taken.items() if value is not None}


def _burst(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or "," not in text:
        return int(text) if text and text.isdecimal() else text
    return [click.FLOAT(item, option, context) for item in text.split(",")]


burst_option = click.option(
    "--burst", metavar="LENGTH", callback=_burst,
    help="A length, uniform, levy, or the chances of lengths 1, 2, ..., such as 0.5,0,0.5.",
)  # fmt: skip


def make_task(name: str | None, settings: Mapping[str, Any]) -> Task:
    """The task of that name, or with none a burst task."""
    from .._analyses.export import rebuilt_task
    from .._tasks.names import task

    return task(name, **settings) if name else rebuilt_task({"kind": "BurstTask", **settings})


def warm_up(module: str, options: Mapping[str, Any]) -> None:
    """Let workers import JAX while this process does."""
    from _multisensory.local import start_workers

    start_workers(f"jaxfusion._analyses.{module}", options.get("workers"), options.get("scheduler"))
