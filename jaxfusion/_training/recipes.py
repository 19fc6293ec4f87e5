"""Recipes for training by gradient descent: the paper's, and `taught`, the default."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import optax

from _multisensory.errors import InputError

from .._checks import MAX_TRIALS, whole
from .._observers.base import Provenance


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How an RNN or a Module of your own is trained, by Adam on the cross-entropy.

    The defaults are the recipe "taught", which is the default recipe. It gives a network help
    that count observers do not get: the ideal posterior as its target, and tied units.

    Attributes:
        updates: The number of steps of the optimiser.
        batch: Trials per update. The default is about 8,000 steps' worth, from 4 to 64 trials.
        trials: The size of a fixed training set, shuffled for each epoch. By default a task gives
            new trials for every update. Your own arrays are always a fixed set.
        learning_rate: Adam's learning rate, at its peak.
        targets: "direction" trains on each trial's true direction. "posterior" replaces it by its
            expectation given the signals, which the task's ideal observer supplies: the expected
            loss and its minimum are the same, and the gradient is far less noisy. Your own arrays
            have no posterior, and always train on the direction.
        every_step: Whether the loss is averaged over the beliefs after every step, or taken at
            the trial's end alone.
        mirror: Whether an RNN's units are tied in left/right pairs while it trains. The default
            ties them if the task is the same in a mirror and their number is even.
        plain: Whether to train as PyTorch does by default: a constant learning rate, no clipping,
            its initial weights, and for an RNN a loss over all three classes. Otherwise there is
            warm-up, cosine decay and clipping, an RNN's read-out starts at zero, and a burst of
            instability is undone and passed again at a lower rate.
    """

    updates: int = 2_000
    batch: int | None = None
    trials: int | None = None
    learning_rate: float = 1e-2
    targets: Literal["posterior", "direction"] = "posterior"
    every_step: bool = True
    mirror: bool | None = None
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
        """The recipe "taught" (also called "default") or "paper", with `changes`."""
        if not isinstance(name, str) or name not in _NAMED:
            raise InputError(f"Unknown recipe {name!r}. Give {', '.join(_NAMED)}, or a Recipe.")
        return replace(_NAMED[name], **changes)

    def batch_for(self, steps: int) -> int:
        """Trials per update, for trials of `steps` steps."""
        return self.batch or min(max(8_000 // steps, 4), 64)

    def optimiser(self) -> optax.GradientTransformation:
        """The optax optimiser."""
        if self.plain:
            return optax.adam(self.learning_rate)
        rate = optax.warmup_cosine_decay_schedule(
            0.0, self.learning_rate, self.updates // 20, self.updates
        )
        return optax.chain(optax.clip_by_global_norm(1.0), optax.adam(rate, b2=0.99))


_NAMED = {
    "default": Recipe(),
    "taught": Recipe(),
    "paper": Recipe(
        updates=900 * 16_000 // 32,
        batch=32,
        trials=16_000,
        learning_rate=1e-6,
        targets="direction",
        every_step=False,
        mirror=False,
        plain=True,
    ),
}


def describe(
    recipe: Recipe, *, taught: bool, tied: bool, after: Provenance | None = None
) -> Provenance:
    """What a network got from `recipe`, perhaps `after` other training.

    Whether it was `taught` the posterior and had `tied` units depends on its task too.
    """
    name = "taught" if taught else "paper" if recipe == _NAMED["paper"] else "labels"
    target = "the ideal posterior" if taught else "the trials' labels"
    training = f"{recipe.updates:,} updates towards {target}{', with tied units' * tied}"
    if after is None:
        return Provenance(name, training)
    name = name if name == after.recipe else f"{after.recipe}, then {name}"
    return Provenance(name, f"{after.training}, then {training}")


def as_recipe(recipe: Recipe | str) -> Recipe:
    """`recipe` itself, or the recipe of that name."""
    return recipe if isinstance(recipe, Recipe) else Recipe.named(recipe)
