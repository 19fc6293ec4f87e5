"""Trials as files, for use elsewhere, with the settings and the seed that made them."""

import json
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import jax
import numpy as np
import pandas as pd

import jaxfusion
from _multisensory.errors import InputError
from _multisensory.files import atomic_path, to_json
from _multisensory.versions import current_versions

from .._checks import MAX_TRIALS, whole
from .._tasks.sampling import trials_per_piece
from .._tasks.task import Task

MAX_SYMBOLS = {".npz": 4_000_000_000, ".csv": 200_000_000}


def write_trials(task: Task, path: Path, *, seed: int, trials: int) -> None:
    """Write `task.sample(jax.random.key(seed), trials)` as arrays, or as one row per step.

    The record of the settings is the array `settings`, or a file beside the table.
    """
    suffix = path.suffix.lower()
    if suffix not in MAX_SYMBOLS:
        raise InputError(f"{path} must end in .npz or .csv.")
    symbols = whole("trials", trials, high=MAX_TRIALS) * task.steps * task.channels
    if symbols > MAX_SYMBOLS[suffix]:
        raise InputError(
            f"That is {symbols:,} symbols, and a {suffix} file takes {MAX_SYMBOLS[suffix]:,} at "
            "most. Write fewer trials to each file, with different seeds."
        )
    key = jax.random.key(seed)
    record = {"task": task.settings(), "seed": seed, "trials": trials}
    text = to_json(record | {"versions": current_versions()}, indent=1)
    with atomic_path(path) as partial, partial.open("wb") as file:
        if suffix == ".npz":
            np.savez(file, allow_pickle=False, settings=text, **task.sample(key, trials)._asdict())
            return
        size = trials_per_piece(task.steps, task.channels)
        for first in range(0, trials, size):
            index = np.arange(first, min(first + size, trials), dtype=np.int32)
            signals, direction, emitting = jax.device_get(task.sampler.draw(key, index))
            rows = {
                "trial": np.repeat(index, task.steps),
                "step": np.tile(np.arange(task.steps), len(index)),
                "direction": np.repeat(direction, task.steps),
                "emitting": emitting.ravel().astype(np.int8),
                **{f"channel_{i}": signals[..., i].ravel() for i in range(task.channels)},
            }
            pd.DataFrame(rows).to_csv(file, index=False, header=first == 0)
    with atomic_path(settings_path(path)) as partial:
        partial.write_text(text, encoding="utf-8")


def settings_path(table: Path) -> Path:
    """Where the record of a table's settings is kept."""
    return table.with_name(f"{table.stem}.settings.json")


def recorded_task(path: Path) -> Task | None:
    """The task that `write_trials` recorded with a file, or in a `.json` file, if it did."""
    suffix = path.suffix.lower()
    source = path if suffix in (".npz", ".json") else settings_path(path)
    if not source.is_file():
        return None
    try:
        if suffix == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                if "settings" not in archive:
                    return None
                text = archive["settings"].item()
        else:
            text = source.read_bytes()
        return rebuilt_task(json.loads(text)["task"])
    except (ValueError, KeyError, TypeError, AttributeError, BadZipFile) as error:
        raise InputError(
            f"The settings in {source} are not those of `jaxfusion sample` ({error}). "
            "Remove them, and describe the task with --task and its options."
        ) from error


def rebuilt_task(settings: Mapping[str, Any]) -> Task:
    """The inverse of `Task.settings`, for a task that has no tables of a user's."""
    given = dict(settings)
    kind = getattr(jaxfusion, given.pop("kind"))
    if not issubclass(kind, Task):
        raise InputError(f"{settings['kind']} is no task.")
    if unknown := sorted(given.keys() - {field.name for field in fields(kind)}):
        raise InputError(f"A {kind.__name__} has no {unknown[0]}. Leave that setting out.")
    return kind(**given)
