"""Recipes for training by gradient descent: `labels`, the default; `taught`; and the paper's."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal, NamedTuple

import jax
import optax

from _multisensory.errors import InputError

from .._checks import MAX_TRIALS, whole
from .._observers.base import Provenance

TRAINING_TRIALS = 100_000
_MOST_BATCH = 64
_SHORTEST_STRETCH = 100
_MUON_RATE = 4.0
"""The size of Muon's step along each singular direction, in learning rates."""


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How an RNN or a Module of your own is trained, by Adam on the cross-entropy.

    The defaults are the recipe "labels". The network gets what a count observer gets: the signals
    and labels of 100,000 trials, and nothing else about the task. The recipe "taught" adds help:
    the ideal posterior as its target, and tied units.

    Attributes:
        updates: The number of steps of the optimiser.
        batch: Trials per update. The default is about 8,000 steps' worth, from 4 to 64 trials,
            and 64 for `stretches`.
        trials: The size of a fixed training set, shuffled for each epoch. With None a task gives
            new trials for every update. Your own arrays are always a fixed set.
        learning_rate: Adam's learning rate, at its peak.
        targets: "direction" trains on each trial's true direction. "posterior" replaces it by its
            expectation given the signals, which the task's ideal observer supplies: the expected
            loss and its minimum are the same, and the gradient is far less noisy. Your own arrays
            have no posterior, and always train on the direction.
        every_step: Whether the loss is averaged over the beliefs after every step, or taken at
            the trial's end alone.
        mirror: Whether an RNN's units are tied in left/right pairs while it trains. None
            ties them if the task is the same in a mirror and their number is even.
        stretches: Whether the first four fifths of the updates see only a random stretch of each
            trial, with its label: a fifth of the trial, and at least 100 steps. A stretch is
            cheaper than a trial, and harder, so its label teaches more for each step. It is not
            used with the posterior, and a Module that has no belief at each step, or is made for
            one length, gets the whole trial in its place.
        muon: Whether a new RNN's recurrent weights take orthogonalised steps (Muon), not Adam's.
        plain: Whether to train as PyTorch does by default: a constant learning rate, no clipping,
            its initial weights, whole trials, Adam alone, and for an RNN a loss over all three
            classes. Otherwise there is warm-up, cosine decay and clipping, an RNN's read-out
            starts at zero, and a burst of instability is undone and passed again at a lower rate.
    """

    updates: int = 2_000
    batch: int | None = None
    trials: int | None = TRAINING_TRIALS
    learning_rate: float = 1e-2
    targets: Literal["posterior", "direction"] = "direction"
    every_step: bool = True
    mirror: bool | None = False
    stretches: bool = True
    muon: bool = True
    plain: bool = False

    def __post_init__(self) -> None:
        whole("updates", self.updates, high=100_000_000)
        if self.batch is not None:
            whole("batch", self.batch, high=100_000)
        if self.trials is not None:
            whole("trials", self.trials, low=2, high=10_000_000)
        whole("updates x batch", self.updates * (self.batch or 1), high=MAX_TRIALS)
        if not isinstance(self.learning_rate, Real) or not 0 < self.learning_rate < math.inf:
            raise InputError(f"learning_rate must be above 0, not {self.learning_rate!r}.")
        if self.targets not in ("posterior", "direction"):
            raise InputError(f"targets must be 'posterior' or 'direction', not {self.targets!r}.")

    @staticmethod
    def named(name: str, **changes: Any) -> "Recipe":
        """The recipe "labels" (also called "default"), "taught" or "paper", with `changes`."""
        if not isinstance(name, str) or name not in _NAMED:
            raise InputError(f"Unknown recipe {name!r}. Give {', '.join(_NAMED)}, or a Recipe.")
        return replace(_NAMED[name], **changes)

    def batch_for(self, steps: int) -> int:
        """Trials per update, for whole trials of `steps` steps."""
        return self.batch or min(max(8_000 // steps, 4), _MOST_BATCH)

    def opening(self, steps: int) -> "Stage":
        """The updates on stretches of trials of `steps` steps, which come first."""
        length = min(steps, max(steps // 5, _SHORTEST_STRETCH))
        wanted = self.stretches and not self.plain and length < steps
        return Stage(4 * self.updates // 5 * wanted, self.batch or _MOST_BATCH, length)

    def optimiser(self, recurrent: Any = None) -> optax.GradientTransformation:
        """The optax optimiser. `recurrent` is a mask of the weights that may take Muon's steps."""
        if self.plain:
            return optax.adam(self.learning_rate)
        rate = optax.warmup_cosine_decay_schedule(
            0.0, self.learning_rate, self.updates // 20, self.updates
        )
        steps = optax.adam(rate, b2=0.99)
        if self.muon and recurrent is not None:
            muon = optax.chain(
                optax.contrib.scale_by_muon(beta=0.9, weight_dimension_numbers=_matrices),
                optax.scale(_MUON_RATE),
                optax.scale_by_learning_rate(rate),
            )
            steps = optax.partition({False: steps, True: muon}, recurrent)
        return optax.chain(optax.clip_by_global_norm(1.0), steps)


def _matrices(weights: Any) -> Any:
    return jax.tree.map(lambda _: optax.contrib.MuonDimensionNumbers(), weights)


class Stage(NamedTuple):
    """A number of updates, each on `steps` steps of `batch` trials."""

    updates: int
    batch: int
    steps: int


_NAMED = {
    "default": Recipe(),
    "labels": Recipe(),
    "taught": Recipe(trials=None, targets="posterior", mirror=None, stretches=False, muon=False),
    "paper": Recipe(
        updates=900 * 16_000 // 32,
        batch=32,
        trials=16_000,
        learning_rate=1e-6,
        every_step=False,
        stretches=False,
        muon=False,
        plain=True,
    ),
}


def describe(
    recipe: Recipe,
    *,
    taught: bool,
    tied: bool,
    trials: int | None,
    after: Provenance | None = None,
) -> Provenance:
    """What a network got from `recipe`, perhaps `after` other training.

    Whether it was `taught` the posterior and had `tied` units depends on its task too, and so
    does the number of different `trials` that it met, if that is known.
    """
    name = "taught" if taught else "paper" if recipe == _NAMED["paper"] else "labels"
    labels = "the trials' labels" if trials is None else f"the labels of {trials:,} trials"
    target = "the ideal posterior" if taught else labels
    training = f"{recipe.updates:,} updates towards {target}{', with tied units' * tied}"
    if after is None:
        return Provenance(name, training)
    name = name if name == after.recipe else f"{after.recipe}, then {name}"
    return Provenance(name, f"{after.training}, then {training}")


def as_recipe(recipe: Recipe | str) -> Recipe:
    """`recipe` itself, or the recipe of that name."""
    return recipe if isinstance(recipe, Recipe) else Recipe.named(recipe)
