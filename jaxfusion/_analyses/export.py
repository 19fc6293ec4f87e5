"""Trials as files, for use elsewhere."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd

from _multisensory.errors import InputError
from _multisensory.files import atomic_path

from .._checks import MAX_TRIALS, whole
from .._tasks.sampling import trials_per_piece
from .._tasks.task import Task

MAX_SYMBOLS = {".npz": 4_000_000_000, ".csv": 200_000_000}


def write_trials(task: Task, path: Path, *, seed: int, trials: int) -> None:
    """Write `task.sample(jax.random.key(seed), trials)` as arrays, or as one row per step."""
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
    with atomic_path(path) as partial, partial.open("wb") as file:
        if suffix == ".npz":
            np.savez(file, allow_pickle=False, **task.sample(key, trials)._asdict())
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
