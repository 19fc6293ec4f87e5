"""The weights that a count observer would have after endless training.

Choices can tell two sets of weights apart by tens of nats, even if both come from 100,000 labelled
trials. So these are fitted to the ideal posterior, which has the same optimum as labels and a
fraction of their noise, and patterns that the task treats alike share one weight.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from _multisensory.device import piece_size
from _multisensory.threads import thread_map

from .._observers.base import Observer, View, kernel
from .._observers.counts import CountObserver, Patterns
from .._symbols import Signals, all_patterns
from .._tasks.task import Task
from .._training.data import TaskData, pieces
from .._training.train import purpose_key, train
from .regression import regress

MOST_WEIGHTS = 1000
_STEPS_PER_WEIGHT = 400_000
_MOST_COUNTS = 100_000_000
_TRIALS = (20_000, 300_000)

_SYMMETRIES: tuple[tuple[Callable[[Any], Any], int], ...] = (
    (lambda signals: -signals, -1),
    (lambda signals: signals[:, ::-1], 1),
    (lambda signals: signals[:, :, ::-1], 1),
)
"""Swaps of left and right, of early and late, and of channels; and the sign of the log odds."""


def trials_for(task: Task, weights: int = 100) -> int:
    """How many trials the weights are fitted to. Their noise goes as their number over this."""
    wanted = min(_STEPS_PER_WEIGHT * weights // task.steps, _MOST_COUNTS // weights)
    return int(np.clip(wanted, *_TRIALS))


def reference_observer(task: Task, view: View, patterns: Patterns, seed: int) -> Observer | None:
    """The observer, or None if the task has three classes or the weights are too many."""
    if len(task.classes) > 2 or patterns.size > 8 * MOST_WEIGHTS:
        return None
    ideal = train("ideal", task)
    data = TaskData(task, purpose_key(seed, "reference trials"), trials_for(task))
    size = min(piece_size(8 * task.steps * task.channels, cpu_bytes=16_000_000), _TRIALS[0])
    (probe, _), _ = next(pieces(data, size))
    group, sign = _shared_weights(patterns, ideal, np.asarray(probe))
    if (groups := int(group.max()) + 1) > MOST_WEIGHTS:
        return None
    data = replace(data, trials=trials_for(task, groups))

    def prepare(piece: Any) -> tuple[np.ndarray, np.ndarray]:
        (signals, _), valid = piece
        counts = _signed_counts(view, patterns, signals, group, sign, groups)
        return np.asarray(counts)[:valid], np.asarray(_posterior(ideal, signals))[:valid]

    prepared = zip(*thread_map(prepare, pieces(data, size)), strict=True)
    counts, right = map(np.concatenate, prepared)
    few = partial(np.take, indices=np.arange(data.trials // 10), axis=0)
    penalty = 0.01 * np.maximum(few(counts).var(0), 0.1)
    found = regress(counts, right, penalty, regress(few(counts), few(right), penalty).weights)
    # Where the counts say nothing, the weights are noise, which a large gain would make a model.
    informed = found.weights @ found.curvature @ found.weights > 2 * groups + 25
    weights = found.weights[group] * sign * informed
    return CountObserver(
        view=view,
        patterns=patterns,
        weights=jnp.asarray(weights[None].astype(np.float32)),
        # Counts add up to the number of windows, so the weights hold the intercept.
        intercept=jnp.asarray(np.zeros(1, np.float32)),
        steps=task.steps,
    )


def _shared_weights(
    patterns: Patterns, ideal: Observer, probe: np.ndarray
) -> tuple[Int[np.ndarray, " pattern"], Int[np.ndarray, " pattern"]]:
    """For each pattern, the number of its weight and the sign that it has there."""
    if patterns.joint:
        examples = all_patterns(patterns.window, patterns.channels)
    else:
        # One channel has a symbol, with 2 standing for the symbol 0, and the others have none.
        examples = np.kron(np.eye(patterns.channels, dtype=int), [[-1], [2], [1]])[:, None]
    images, signs = [examples], [1]
    belief = np.asarray(_posterior(ideal, probe)) - 0.5
    for change, sign in _SYMMETRIES:
        if np.allclose(sign * belief + 0.5, np.asarray(_posterior(ideal, change(probe))), 0, 1e-4):
            images += [change(image) for image in images]
            signs += [sign * known for known in signs]
    rows = np.stack(images).reshape(len(images) * patterns.size, -1)
    number = np.unique(np.where(rows == -2, 2, rows), axis=0, return_inverse=True)[1]
    number = number.reshape(len(images), -1)
    first = number.min(0)
    # A pattern that is its own opposite has both signs, and so no weight.
    sign_of = np.sign(np.array(signs) @ (number == first))
    group = np.unique(np.where(sign_of, first, first[np.argmax(sign_of != 0)]), return_inverse=True)
    return group[1].astype(np.int32), sign_of.astype(np.int32)


@kernel
def _posterior(ideal: Observer, signals: Signals) -> Float[Array, " trial"]:
    return jax.nn.softmax(ideal.logits(signals))[:, -1]


@kernel
def _signed_counts(
    view: View, patterns: Patterns, signals: Signals, group: Array, sign: Array, groups: int
) -> Float[Array, "trial group"]:
    counts = patterns.count(view.select(signals)).astype(jnp.float32) * sign[None]
    return jax.ops.segment_sum(counts.T, group, groups).T
