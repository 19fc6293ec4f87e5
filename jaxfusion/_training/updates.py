"""The kernels of gradient descent: targets, and blocks of optax updates."""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, Int8

from .._observers.base import belief_logits, kernel
from .._observers.ideal import IdealObserver
from .._symbols import Signals
from .learners import Learner
from .recipes import Recipe


class State(NamedTuple):
    """Everything that training carries from one block of updates to the next.

    Attributes:
        rate: The share of the recipe's learning rate in use; a setback lowers it for a while.
        limit: The loss above which training has diverged, or 0 before the first update.
        setbacks: How many blocks had to be undone.
    """

    learner: Learner
    optimiser: optax.OptState
    done: Int[Array, ""]
    rate: Float[Array, ""]
    limit: Float[Array, ""]
    setbacks: Int[Array, ""]


def start_state(learner: Learner, recipe: Recipe) -> State:
    """The state before the first update."""
    weights = eqx.filter(learner, eqx.is_inexact_array)
    optimiser = recipe.optimiser(learner.recurrent_mask()).init(weights)
    return State(learner, optimiser, jnp.int32(0), jnp.float32(1), jnp.float32(0), jnp.int32(0))


@kernel
def make_lesson(
    signals: Signals,
    direction: Int8[Array, " trial"],
    starts: Int[Array, " trial"],
    steps: int,
    teacher: IdealObserver | None,
    classes: tuple[int, ...],
    every_step: bool,
) -> tuple[Signals, Float[Array, "trial step class"]]:
    """`steps` steps of each trial from its start, and the targets for them.

    Those are the teacher's posterior over `classes`, or without one the true direction.
    """
    if steps < signals.shape[1]:
        signals = jax.vmap(partial(jax.lax.dynamic_slice_in_dim, slice_size=steps))(signals, starts)
    if teacher is None:
        truth = direction[:, None, None] == np.array(classes)[None, None]
        return signals, truth.astype(jnp.float32)
    posterior = jax.nn.softmax(belief_logits(teacher, signals, every_step))
    return signals, posterior @ np.equal.outer(teacher.classes, classes).astype(np.float32)


@kernel
def run_updates(
    state: State,
    signals: Signals,
    targets: Float[Array, "trial step class"],
    recipe: Recipe,
    batch: int,
    every_step: bool,
) -> tuple[State, Float[Array, " update"]]:
    """One update for each `batch` trials, and each one's loss."""
    weights, fixed = eqx.partition(state.learner, eqx.is_inexact_array)
    rule = recipe.optimiser(state.learner.recurrent_mask())

    def loss(weights: Learner, signals: Signals, targets: Array) -> Float[Array, ""]:
        logits = eqx.combine(weights, fixed).logits(signals, every_step)
        return optax.softmax_cross_entropy(logits, targets).mean()

    def update(carry: tuple, trials: tuple[Array, ...]) -> tuple[tuple, Float[Array, ""]]:
        weights, optimiser = carry
        value, gradient = jax.value_and_grad(loss)(weights, *trials)
        change, optimiser = rule.update(gradient, optimiser)
        change = optax.tree.scale(state.rate, change)
        # A loss can be finite where its gradient is not, and that would spoil the weights unseen.
        value = jnp.where(jnp.isfinite(optax.tree.norm(change)), value, jnp.nan)
        return (optax.apply_updates(weights, change), optimiser), value

    batches = tuple(part.reshape(-1, batch, *part.shape[1:]) for part in (signals, targets))
    (weights, optimiser), losses = jax.lax.scan(update, (weights, state.optimiser), batches)
    learner = eqx.combine(weights, fixed)
    return state._replace(
        learner=learner, optimiser=optimiser, done=state.done + len(losses)
    ), losses
