"""Observers by name, and `train`, which makes any of them."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import equinox as eqx
import jax

from _multisensory.cache import use_compilation_cache
from _multisensory.checks import checked_seed
from _multisensory.errors import InputError
from _multisensory.job import job_seed

from .._checks import MAX_TRIALS, whole
from .._observers.base import Channels, Observer, View, make_view
from .._observers.counts import CountObserver, Patterns
from .._observers.custom import ModuleObserver
from .._observers.ideal import IdealObserver
from .._tasks.task import Task
from .data import ArrayData, Data, TaskData, require_every_class
from .descent import Run, descend
from .learners import Learner, check_mirror, rnn_learner
from .logistic import fit_counts
from .recipes import TRAINING_TRIALS, Recipe, as_recipe

Maker: TypeAlias = Callable[[jax.Array], eqx.Module]
ObserverLike: TypeAlias = str | eqx.Module | Maker

MAX_UNITS = 4096
_NAME = re.compile(r"(ideal|lf|nlf|rnn)((?<=nlf)\d{1,9}|(?<=rnn)\d{1,9})?(?:@(\d{1,9}))?")


@dataclass(frozen=True)
class Plan:
    """A checked request to train an observer. Making one does no work.

    Attributes:
        model: The patterns to count, the number of an RNN's units, an observer whose arrays are
            the starting point, or None for the ideal observer.
        maker: The user's function from a key to a Module, until `seeded` has called it.
    """

    model: Patterns | int | Observer | None
    view: View
    source: Task | ArrayData
    trials: int
    recipe: Recipe
    maker: Maker | None = None

    @property
    def uses_recipe(self) -> bool:
        """Whether the observer is trained by gradient descent."""
        return isinstance(self.model, int | Observer)

    def seeded(self, seed: int) -> "Plan":
        """The plan with the initial weights that `seed` gives, if a function draws them."""
        if self.maker is None:
            return self
        module = make_module(self.maker, seed)
        model = module if isinstance(module, Observer) else ModuleObserver(self.view, module)
        return replace(self, model=model, maker=None)

    def run(self, seed: int, checkpoint: Path | None = None) -> Observer:
        """Train the observer."""
        if self.model is None:
            assert isinstance(self.source, Task)
            return IdealObserver.of(self.source, self.view)
        if isinstance(self.model, Patterns):
            return fit_counts(self._data(seed), self.view, self.model)
        run = self.start_descent(seed, checkpoint)
        descend([run])
        return run.result()

    def start_descent(self, seed: int, checkpoint: Path | None) -> Run:
        """The beginning of the training of an observer that uses the recipe."""
        data = self._data(seed)
        if isinstance(self.model, Observer):
            learner = Learner(self.model)
        else:
            assert isinstance(self.model, int)
            key = purpose_key(seed, "initial weights")
            learner = rnn_learner(self.model, self.view, data, self.recipe, key)
        return Run(learner, data, self.recipe, seed, checkpoint)

    def _data(self, seed: int) -> Data:
        if isinstance(self.source, Task):
            return TaskData(self.source, purpose_key(seed, "training trials"), self.trials)
        return self.source


def purpose_key(seed: int, purpose: str) -> jax.Array:
    """A key for one use of a seed, so that no seed tests an observer on its training trials."""
    return jax.random.key(job_seed(seed, purpose))


def is_maker(observer: object) -> TypeGuard[Maker]:
    """Whether `observer` is a function that makes a Module, and not a Module or its class."""
    return callable(observer) and not isinstance(observer, eqx.Module | type)


def make_module(maker: Maker, seed: int) -> eqx.Module:
    """The Module that a user's function makes from the key for `seed`."""
    wanted = "A function given as an observer must map a random key to an equinox Module"
    try:
        module = maker(purpose_key(seed, "initial weights"))
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        raise InputError(f"{wanted}. Calling it gave: {error}") from error
    if not isinstance(module, eqx.Module):
        raise InputError(f"{wanted}, not to {type(module).__name__}.")
    return module


def plan(
    observer: ObserverLike,
    source: Any,
    *,
    channels: Channels = None,
    trials: int | None = None,
    recipe: Recipe | str = "default",
) -> Plan:
    """Check everything that `train` is given."""
    recipe = as_recipe(recipe)
    maker = observer if is_maker(observer) else None
    observer = observer if maker is None else make_module(maker, 0)
    if isinstance(source, Task):
        steps, total = source.steps, source.channels
    else:
        if isinstance(observer, Observer):
            real = observer.takes_real_values
        else:
            real = not isinstance(observer, str) or observer.startswith("rnn")
        source = ArrayData.checked(source, real=real)
        require_every_class(source.direction, source.classes)
        steps, total = source.shape
        if trials is not None:
            raise InputError("`trials` applies to a task. To train on fewer of yours, slice them.")
    model, view = _model(observer, source.classes, total, channels)
    if model is None and not isinstance(source, Task):
        raise InputError("The ideal observer needs a task's probabilities. Give it a task.")
    if isinstance(model, Patterns):
        model.windows(steps)
        if isinstance(source, Task) and not source.shows_symbols:
            raise InputError(
                f"{observer} counts -1, 0 and +1, and this task shows other values. "
                "Use an RNN, a Module or ideal."
            )
    elif isinstance(model, int):
        check_mirror(model, recipe)
    elif model is not None:
        model.check_shape(steps, total)
    if isinstance(model, int | Observer):
        recipe = recipe if trials is None else replace(recipe, trials=trials)
        trials = recipe.trials
    size = whole("trials", TRAINING_TRIALS if trials is None else trials, low=2, high=MAX_TRIALS)
    return Plan(model, view, source, size, recipe, maker)


def _model(
    observer: ObserverLike, classes: tuple[int, ...], total: int, channels: Channels
) -> tuple[Patterns | int | Observer | None, View]:
    if isinstance(observer, Observer):
        if isinstance(observer, CountObserver | IdealObserver):
            raise InputError("This observer cannot be trained further. Give its name instead.")
        if channels is not None or observer.classes != classes:
            raise InputError("An observer that is trained further keeps its channels and classes.")
        return observer, observer.view
    if isinstance(observer, eqx.Module):
        view = make_view(classes, total, channels)
        return ModuleObserver(view, observer), view
    match = _NAME.fullmatch(observer) if isinstance(observer, str) else None
    if match is None:
        raise InputError(
            f"Unknown observer {observer!r}. Give lf, nlf, nlf2, nlf3, ..., rnn, rnn22, ... or "
            "ideal (with @0 for channel 0 alone), an instance of an equinox Module, or a function "
            "that makes one, such as `lambda key: MyModule(key)`."
        )
    family, number, channel = match.groups()
    if channel is not None and channels is not None:
        raise InputError(f"{observer!r} names its channel already. Leave `channels` out.")
    view = make_view(classes, total, channels if channel is None else int(channel))
    if family == "ideal":
        return None, view
    if family == "rnn":
        return whole("An RNN's number of units", int(number or 100), high=MAX_UNITS), view
    window = whole("A window", int(number or 1), high=10**9)
    return Patterns(len(view.channels), window, joint=family == "nlf"), view


def train(
    observer: ObserverLike,
    task: Task | tuple[Any, ...],
    *,
    seed: int = 0,
    channels: Channels = None,
    trials: int | None = None,
    recipe: Recipe | str = "default",
    checkpoint: str | os.PathLike[str] | None = None,
) -> Observer:
    """An observer trained on a task, or on your own trials.

    Args:
        observer: "lf", "nlf", "nlfW" for a window of W steps, "rnn", "rnnN" for N units, or
            "ideal". Or an equinox Module, as `ModuleObserver` describes; training starts from its
            weights, as it does from those of a trained RNN. Or a function from a random key to a
            Module, so that `seed` decides its initial weights.
        task: A task, or `Trials`, or a pair of arrays (signals, direction). Only networks take
            signals other than -1, 0 and +1.
        seed: Decides the training trials and the initial weights.
        channels: The index, from 0, of the one channel that the observer sees, or several.
        trials: The size of the training set. The default is 100,000, or a network's recipe's.
        recipe: "labels" (the default), "taught", "paper" or a `Recipe`, for an RNN or a Module.
        checkpoint: A file in which an RNN or a Module is saved as it trains. The same call again
            goes on from it, and it is removed at the end.

    Raises:
        TrainingError: If training diverged, or did not converge.
    """
    with use_compilation_cache():
        checked = plan(observer, task, channels=channels, trials=trials, recipe=recipe)
        seed = checked_seed(seed)
        return checked.seeded(seed).run(seed, None if checkpoint is None else Path(checkpoint))
