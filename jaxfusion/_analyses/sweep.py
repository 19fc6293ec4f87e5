"""`sweep`: train on each task, and test on each."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Any, TypeVar

import equinox as eqx
import pandas as pd

from _multisensory.cache import use_compilation_cache
from _multisensory.errors import InputError
from _multisensory.files import write_table

from .._tasks.names import task as named_task
from .._tasks.task import Task
from .._training.recipes import Recipe, as_recipe
from .._training.train import ObserverLike, is_maker, make_module
from .evaluate import TEST_TRIALS
from .study import Study, open_folder, run_study

Item = TypeVar("Item")


def labelled(
    what: str, items: Mapping[str, Item] | Iterable[Item] | Item, label: Callable[[Item], str]
) -> dict[str, Item]:
    """`items` under their own labels, or under the keys of a mapping."""
    if isinstance(items, Mapping):
        pairs = [(str(key), item) for key, item in items.items()]
    else:
        several: Any = items
        if isinstance(items, str | eqx.Module) or not isinstance(items, Iterable):
            several = [items]
        pairs = [(label(item), item) for item in several]
    labels = [name for name, _ in pairs]
    if not labels:
        raise InputError(f"Give at least one of the {what}.")
    if len(set(labels)) < len(labels):
        raise InputError(
            f"Two of the {what} are called {max(labels, key=labels.count)!r}. Give each once; in "
            f"Python, a dict of {what} gives them labels of your own."
        )
    return dict(pairs)


def _observer_label(observer: ObserverLike) -> str:
    if isinstance(observer, str):
        return observer
    return type(make_module(observer, 0) if is_maker(observer) else observer).__name__


def sweep(
    observers: Iterable[ObserverLike] | Mapping[str, ObserverLike],
    tasks: Iterable[Task | str | int] | Mapping[str, Task | str | int],
    *,
    seed: int = 0,
    repeats: int = 1,
    trials: int | None = None,
    test_trials: int = TEST_TRIALS,
    recipe: Recipe | str = "default",
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Train each observer on each task, and test it on every task.

    Args:
        observers: Names, Modules or functions from a key to a Module, as for `train`. A dict
            gives them labels.
        tasks: Tasks, or their names. A dict gives them labels.
        seed: With the labels, decides all trials and weights.
        repeats: How often each observer is trained anew. All repeats meet the same test trials.
            Those of a Module all start from its weights; a function draws new ones for each.
        trials: The size of each training set, as for `train`.
        test_trials: The size of each task's test set, which every observer meets.
        recipe: How RNNs and Modules are trained.
        out: A folder for `accuracy.csv` and the observers. The same call again resumes.
        workers: Jobs at a time. The default is one for each core.
        scheduler: A Dask client, or its scheduler's address.
        progress: Whether to show progress.

    Returns:
        A row for each `observer`, `train_task`, `test_task` and `repeat`, with the `accuracy` as
        a fraction and its `se`; the `ideal_accuracy` of the test task's own ideal observer on the
        same `test_trials`; the `gap` up to it, with its paired `gap_se`; and a `status`, which is
        "ok" or else "failed", with the `error`. A network's `recipe` and `training` say how it
        was trained, and `test_burst` and `test_steps` are the test task's lengths.
    """
    given: dict[str, Any] = labelled(
        "tasks", tasks, lambda one: one.name if isinstance(one, Task) else str(one)
    )
    study = Study(
        observers=labelled("observers", observers, _observer_label),
        tasks={k: one if isinstance(one, Task) else named_task(one) for k, one in given.items()},
        seed=seed,
        repeats=repeats,
        trials=trials,
        test_trials=test_trials,
        recipe=as_recipe(recipe),
    )
    opened = nullcontext() if out is None else open_folder(out, "sweep")
    with use_compilation_cache(), opened as folder:
        results = run_study(
            study, folder=folder, workers=workers, scheduler=scheduler, progress=progress
        )
        table = results.accuracy()
        if folder:
            write_table(table, folder.path / "accuracy.csv")
    return table
