"""Tasks by the names that the commands and tables use."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Any

from _multisensory.errors import InputError

from .burst import NAMED_LENGTHS, PAPER_LENGTHS, BurstTask
from .earlier import ClassicalTask, ComodulationTask, DetectionTask
from .task import Task

PAPER_TASKS = (*map(str, PAPER_LENGTHS), *NAMED_LENGTHS)

_NAMED: dict[str, Callable[..., Task]] = {
    **{name: partial(BurstTask, name) for name in NAMED_LENGTHS},
    **{kind.name: kind for kind in (ClassicalTask, DetectionTask, ComodulationTask)},
}


def task(name: str | int, **settings: Any) -> Task:
    """The task called `name`: a burst length, "uniform", "levy", or one of the earlier tasks.

    `settings`, such as `steps`, replace the task's defaults.
    """
    name = str(name)
    make = partial(BurstTask, int(name)) if name.isdecimal() else _NAMED.get(name)
    if make is None:
        raise InputError(f"Unknown task {name!r}. Give a burst length, or {', '.join(_NAMED)}.")
    for setting in settings:
        if setting not in signature(make).parameters:
            raise InputError(f"The {name} task has no {setting}. Leave that setting out.")
    return make(**settings)


def as_task(given: Task | str | int | None) -> Task | None:
    """A task, from itself or its name."""
    return given if given is None or isinstance(given, Task) else task(given)
