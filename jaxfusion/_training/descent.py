"""Gradient descent in blocks of updates, with checks and checkpoints between the blocks."""

import time
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from _multisensory.digest import digest
from _multisensory.errors import InputError
from _multisensory.files import load_arrays, save_arrays
from _multisensory.versions import package_identity

from .._errors import TrainingError
from .._leaves import named_arrays, with_arrays
from .._observers.base import Observer, with_provenance
from .._observers.ideal import IdealObserver
from .._pace import pace
from .data import ArrayData, Data, TaskData, take_each
from .lanes import in_lanes
from .learners import Learner, ScaledRNN
from .recipes import Recipe, Stage, describe
from .updates import State, make_lesson, run_updates, start_state

CHECKPOINT_SECONDS = 30.0
_CHECKPOINT: dict[str, Any] = {"kind": "jaxfusion checkpoint", "version": 1}
_BLOCK_STEPS = 400_000
_LARGE_WEIGHTS = 250_000
_SMALLEST_RATE = 2.0**-6
_NO_BETTER = 0.995
_SPIKE = 4
"""A loss this many times that of guessing, or of the first update if larger, is a divergence."""


class Block(NamedTuple):
    """The trials of some updates, and the step at which each one's stretch starts."""

    stage: Stage
    numbers: Int[np.ndarray, " trial"]
    starts: Int[np.ndarray, " trial"]


class Run:
    """One observer in training. Its checkpoint, if it has one, is removed at the end."""

    def __init__(
        self, learner: Learner, data: Data, recipe: Recipe, seed: int, checkpoint: Path | None
    ) -> None:
        self.data, self.recipe, self.seed, self.checkpoint = data, recipe, seed, checkpoint
        steps, self.classes = data.shape[0], learner.classes
        self.every_step = recipe.every_step and learner.weights.has_running_belief(steps)
        # A large network takes short blocks, so that checkpoints and progress stay frequent.
        size = sum(leaf.size for leaf in jax.tree.leaves(eqx.filter(learner, eqx.is_array)))
        self.block_steps = _BLOCK_STEPS // (1 + size // _LARGE_WEIGHTS)
        self.teacher = None
        if isinstance(data, TaskData) and recipe.targets == "posterior":
            self.teacher = IdealObserver.of(data.task, learner.weights.view)
        self.opening = recipe.opening(steps)
        if self.teacher is not None:
            self.opening = self.opening._replace(updates=0)
        elif not _judges_part(learner.weights, self.opening.steps):
            self.opening = self.opening._replace(steps=steps)
        self.whole = Stage(recipe.updates - self.opening.updates, recipe.batch_for(steps), steps)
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

    def next_block(self) -> Block:
        """What the next updates are to meet."""
        done = int(self.state.done)
        opened = done >= self.opening.updates
        stage, end = (
            (self.whole, self.recipe.updates) if opened else (self.opening, self.opening.updates)
        )
        count = min(max(self.block_steps // (stage.batch * stage.steps), 1), 50, end - done)
        numbers = _trial_numbers(self, first=self._trials_met(done), count=count * stage.batch)
        rng = np.random.default_rng([self.seed, done, 1])
        starts = rng.integers(self.whole.steps - stage.steps + 1, size=len(numbers))
        return Block(stage, numbers, starts)

    def end_block(self, after: State, losses: Float[np.ndarray, " update"]) -> None:
        """Go on from `after`, or from before it at a lower rate if the loss blew up."""
        before = self.state
        guessing = np.log(len(self.classes))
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
        met = self._trials_met(self.recipe.updates)
        provenance = describe(
            self.recipe,
            taught=self.teacher is not None,
            tied=isinstance(learner, ScaledRNN) and learner.mirror,
            trials=met if _always_new(self) else min(met, self.data.trials),
            after=learner.weights.provenance,
        )
        return with_provenance(eqx.filter_jit(type(learner).observer)(learner), provenance)

    def _trials_met(self, updates: int) -> int:
        early = min(updates, self.opening.updates)
        return early * self.opening.batch + (updates - early) * self.whole.batch

    def _fail(self, what: str, guessing: float) -> None:
        self.failure = TrainingError(
            f"Training diverged: {what}, where guessing gives {guessing:.3g}. "
            "Lower the recipe's learning_rate."
        )

    def _save(self, path: Path) -> None:
        save_arrays(path, header=self.identity, arrays=named_arrays(self.state), **_CHECKPOINT)
        self.saved_at = time.monotonic()


def next_updates(runs: Sequence[Run], lanes: int) -> list[tuple]:
    """The arguments of `run_updates` for each run's next block."""
    blocks = [run.next_block() for run in runs]
    trials = take_each([run.data for run in runs], [block.numbers for block in blocks], lanes)
    wanted = [
        (*own, block.starts, block.stage.steps, run.teacher, run.classes, run.every_step)
        for run, block, own in zip(runs, blocks, trials, strict=True)
    ]
    return [
        (run.state, *lesson, run.recipe, block.stage.batch, run.every_step)
        for run, block, lesson in zip(
            runs, blocks, in_lanes(make_lesson, wanted, lanes), strict=True
        )
    ]


def descend(runs: Sequence[Run], *, lanes: int = 1) -> None:
    """Train up to `lanes` runs to their ends. They share calls where their shapes agree."""

    def done() -> int:
        return sum(int(run.state.done) for run in runs)

    report = pace("updates", total=sum(run.recipe.updates for run in runs), start=done())
    while active := [run for run in runs if not run.finished]:
        ends = in_lanes(run_updates, next_updates(active, lanes), lanes)
        for run, (state, losses) in zip(active, ends, strict=True):
            run.end_block(state, np.asarray(losses))
        report(done())


def _judges_part(observer: Observer, steps: int) -> bool:
    """Whether the observer has a belief after each of `steps` steps, however long its trials are.

    A Module that answers only at the end may well rely on the trials' length.
    """
    try:
        observer.check_shape(steps, observer.view.total)
    except InputError:
        return False
    return observer.has_running_belief(steps)


def _always_new(run: Run) -> bool:
    return isinstance(run.data, TaskData) and run.recipe.trials is None


def _trial_numbers(run: Run, *, first: int, count: int) -> Int[np.ndarray, " trial"]:
    """The trials at these places in the run: always new ones, or a set reshuffled each epoch."""
    places = np.arange(first, first + count)
    if _always_new(run):
        return places
    epochs, places = np.divmod(places, run.data.trials)
    return np.concatenate(
        [_shuffled(run.seed, e, run.data.trials)[places[epochs == e]] for e in np.unique(epochs)]
    )


@lru_cache(maxsize=2)
def _shuffled(seed: int, epoch: int, trials: int) -> Int[np.ndarray, " trial"]:
    return np.random.default_rng([seed, epoch]).permutation(trials)


def _identity(learner: Learner, data: Data, recipe: Recipe, seed: int) -> dict[str, str]:
    trials = data if isinstance(data, ArrayData) else data.task.definition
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
