"""Gradient descent in blocks of updates, with checks and checkpoints between the blocks."""

import time
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from _multisensory.errors import InputError
from _multisensory.files import digest, load_arrays, save_arrays
from _multisensory.versions import package_identity

from .._errors import TrainingError
from .._leaves import named_arrays, with_arrays
from .._observers.base import Observer, with_provenance
from .._observers.ideal import IdealObserver
from .data import ArrayData, Data, TaskData
from .learners import Learner, ScaledRNN
from .recipes import Recipe, describe
from .updates import State, make_targets, run_together, start_state

CHECKPOINT_SECONDS = 30.0
_CHECKPOINT: dict[str, Any] = {"kind": "jaxfusion checkpoint", "version": 1}
_BLOCK_STEPS = 400_000
_SMALLEST_RATE = 2.0**-6
_NO_BETTER = 0.995
_SPIKE = 4
"""A loss this many times that of guessing, or of the first update if larger, is a divergence."""


class Run:
    """One observer in training. Its checkpoint, if it has one, is removed at the end."""

    def __init__(
        self, learner: Learner, data: Data, recipe: Recipe, seed: int, checkpoint: Path | None
    ) -> None:
        self.data, self.recipe, self.seed, self.checkpoint = data, recipe, seed, checkpoint
        steps = data.shape[0]
        self.every_step = recipe.every_step and learner.weights.has_running_belief(steps)
        self.batch = recipe.batch_for(steps)
        self.block = min(max(_BLOCK_STEPS // (self.batch * steps), 1), 50)
        self.teacher = None
        if isinstance(data, TaskData) and recipe.targets == "posterior":
            self.teacher = IdealObserver.of(data.task.chain, learner.weights.view, steps)
        self.state = start_state(learner, recipe)
        self.failure: TrainingError | None = None
        if checkpoint is not None:
            self.identity = _identity(learner, data, recipe, seed)
            if checkpoint.exists():
                self.state = _resumed(checkpoint, self.state, self.identity)
            self._save(checkpoint)

    @property
    def finished(self) -> bool:
        return self.failure is not None or int(self.state.done) >= self.recipe.updates

    def next_block(self) -> tuple:
        """The arguments of `run_updates` for the next block."""
        done = int(self.state.done)
        count = min(self.block, self.recipe.updates - done)
        numbers = _trial_numbers(self, first=done * self.batch, count=count * self.batch)
        signals, direction = self.data.take(numbers)
        classes = self.state.learner.classes
        targets = make_targets(self.teacher, signals, direction, classes, self.every_step)
        return self.state, signals, targets, self.recipe, self.batch, self.every_step

    def end_block(self, after: State, losses: Float[np.ndarray, " update"]) -> None:
        """Go on from `after`, or from before it at a lower rate if the loss blew up."""
        before = self.state
        guessing = np.log(len(before.learner.classes))
        limit = float(before.limit) or _SPIKE * max(guessing, losses[0])
        # Plain training has no second try, so it is given up only when a whole block is bad.
        worst = np.mean(losses, dtype=float) if self.recipe.plain else losses.max()
        if np.isfinite(worst) and worst <= limit:
            rate = min(1.0, 1.05 * float(after.rate))
            self.state = after._replace(rate=jnp.float32(rate), limit=jnp.float32(limit))
            if self.finished and after.setbacks and losses.mean() > _NO_BETTER * guessing:
                self._fail(f"the loss blew up and ended at {losses.mean():.3g}", guessing)
        elif self.recipe.plain or before.rate <= _SMALLEST_RATE:
            self._fail(f"the loss reached {worst:.3g} by update {int(after.done):,}", guessing)
        else:
            self.state = before._replace(
                learner=before.learner.calmed(),
                rate=before.rate * 0.7,
                setbacks=before.setbacks + 1,
            )
        if self.checkpoint is None:
            return
        if self.finished:
            self.checkpoint.unlink(missing_ok=True)
        elif time.monotonic() - self.saved_at >= CHECKPOINT_SECONDS:
            self._save(self.checkpoint)

    def result(self) -> Observer:
        """The trained observer."""
        if self.failure is not None:
            raise self.failure
        learner = self.state.learner
        provenance = describe(
            self.recipe,
            taught=self.teacher is not None,
            tied=isinstance(learner, ScaledRNN) and learner.mirror,
            after=learner.weights.provenance,
        )
        return with_provenance(eqx.filter_jit(type(learner).observer)(learner), provenance)

    def _fail(self, what: str, guessing: float) -> None:
        self.failure = TrainingError(
            f"Training diverged: {what}, where guessing gives {guessing:.3g}. "
            "Lower the recipe's learning_rate."
        )

    def _save(self, path: Path) -> None:
        save_arrays(path, header=self.identity, arrays=named_arrays(self.state), **_CHECKPOINT)
        self.saved_at = time.monotonic()


def descend(runs: Sequence[Run], *, lanes: int = 1) -> None:
    """Train `runs` to their ends, `lanes` at a time under `vmap` where their shapes agree."""
    while active := [run for run in runs if not run.finished]:
        alike = defaultdict(list)
        for run in active:
            block = run.next_block()
            leaves, structure = jax.tree.flatten(block)
            alike[structure, *map(np.shape, leaves)].append((run, block))
        for group in alike.values():
            for first in range(0, len(group), lanes):
                members, blocks = zip(*group[first : first + lanes], strict=True)
                # Spare lanes repeat a run, so that one compiled program serves any company.
                ends = run_together(blocks + blocks[:1] * (lanes - len(blocks)))
                for run, (state, losses) in zip(members, ends, strict=False):
                    run.end_block(state, np.asarray(losses))


def _trial_numbers(run: Run, *, first: int, count: int) -> Int[np.ndarray, " trial"]:
    """The trials at these places in the run: always new ones, or a set reshuffled each epoch."""
    places = np.arange(first, first + count)
    if isinstance(run.data, TaskData) and run.recipe.trials is None:
        return places
    epochs, places = np.divmod(places, run.data.trials)
    return np.concatenate(
        [_shuffled(run.seed, e, run.data.trials)[places[epochs == e]] for e in np.unique(epochs)]
    )


@lru_cache(maxsize=2)
def _shuffled(seed: int, epoch: int, trials: int) -> Int[np.ndarray, " trial"]:
    return np.random.default_rng([seed, epoch]).permutation(trials)


def _identity(learner: Learner, data: Data, recipe: Recipe, seed: int) -> dict[str, str]:
    trials = data if isinstance(data, ArrayData) else (data.task.chain, data.task.steps)
    return {
        "seed": str(seed),
        "trials": digest(trials),
        "recipe": digest(recipe),
        "observer": digest(learner),
        **package_identity(),
    }


def _resumed(checkpoint: Path, state: State, identity: dict[str, str]) -> State:
    header, arrays = load_arrays(checkpoint, **_CHECKPOINT)
    if changed := [key for key in identity if header.get(key) != identity[key]]:
        raise InputError(
            f"{checkpoint} is from training that differs in: {', '.join(changed)}. "
            "Train as before to resume, or delete the file."
        )
    return with_arrays(state, arrays)
