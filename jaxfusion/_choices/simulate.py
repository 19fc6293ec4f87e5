"""The choices of a made-up subject."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Int8
from numpy.typing import ArrayLike

from _multisensory.cache import use_compilation_cache
from _multisensory.checks import checked_seed
from _multisensory.job import job_seed

from .._tasks.names import as_task
from .._tasks.task import Task
from .data import Shown, shown
from .likelihood import predict
from .observers import Source, candidate, check_fits, evidence_by_age, label_of
from .parameters import Parameters, parameter_table


def simulate_choices(
    observer: Source,
    signals: ArrayLike,
    *,
    task: Task | str | int | None = None,
    gain: float = 1.0,
    bias: float = 0.0,
    lapse: float = 0.0,
    leak: float = 0.0,
    seed: int = 0,
    lengths: ArrayLike | None = None,
    missing: ArrayLike | None = None,
) -> Int8[np.ndarray, " trial"]:
    """Choices, -1 or +1, from the model of `fit_choices`. The signals are as in `Choices`."""
    trials, seed = shown(signals, lengths, missing), checked_seed(seed)
    values = {"gain": gain, "bias": bias, "lapse": lapse, "leak": leak}
    values = Parameters.of(parameter_table(trials.signals.shape[1]), {}, values).fixed
    with use_compilation_cache():
        asked = candidate(observer, as_task(task))
        check_fits(asked, label_of(observer), trials)
        return np.where(choose(asked.source(), trials, values, seed), 1, -1).astype(np.int8)


def choose(source: Source, trials: Shown, values: Mapping[str, float], seed: int) -> np.ndarray:
    """Whether the subject chooses right on each trial."""
    chance = predict(evidence_by_age(source, trials), values).right
    # A stream of its own: a user may have drawn the signals from the same seed.
    return np.random.default_rng(job_seed(seed, "choices")).random(len(chance)) < chance


def typical_subject(steps: int, changes: Mapping[str, float]) -> dict[str, float]:
    """The parameters that a plan assumes, unless `changes` has others."""
    usual = {"gain": 2.0, "bias": 0.3, "lapse": 0.05, "leak": 1 - 0.5 ** (1 / steps)}
    return Parameters.of(parameter_table(steps), {}, {**usual, **changes}).fixed
