"""What gradient descent moves: an observer's weights, in coordinates that suit the optimiser."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from _multisensory.errors import InputError

from .._observers.base import Observer, View, belief_logits
from .._observers.rnn import RNNObserver
from .._symbols import LEFT_NONE_RIGHT, Signals
from .data import Data, TaskData
from .recipes import Recipe

# Adam moves every weight at about the same rate. The read-out is summed over the trial and the
# recurrent weights compound over it, so both must move more slowly than the input weights.
READOUT_RATE = 0.05
RECURRENT_RATE = 0.2
TUNED_STEPS = 500
"""On longer trials than this both rates fall further."""


class Learner(eqx.Module):
    """Trains an observer's own arrays, on the loss over its own classes."""

    weights: Observer

    def observer(self) -> Observer:
        """The observer that the weights stand for."""
        return self.weights

    @property
    def classes(self) -> tuple[int, ...]:
        """The classes that the loss runs over."""
        return self.weights.classes

    def recurrent_mask(self) -> "Learner | None":
        """The trained weights, as True for a recurrent matrix and False for others, if known."""
        return None

    def calmed(self) -> "Learner":
        """A learner that is less likely to blow up, for a second try."""
        return self

    def logits(self, signals: Signals, every_step: bool) -> Float[Array, "trial step class"]:
        """Logits after every step, or after the last one alone."""
        return belief_logits(self.observer(), signals, every_step)


class PlainRNN(Learner):
    """The paper's network, whose loss has a class for "none" even where that never occurs."""

    @property
    def classes(self) -> tuple[int, ...]:
        return LEFT_NONE_RIGHT

    def logits(self, signals: Signals, every_step: bool) -> Float[Array, "trial step class"]:
        view = View(LEFT_NONE_RIGHT, self.weights.view.total, self.weights.view.channels)
        return belief_logits(eqx.tree_at(lambda o: o.view, self.weights, view), signals, every_step)


class ScaledRNN(Learner):
    """An RNN with its layers rescaled, and its second half of units a mirror of the first."""

    weights: RNNObserver
    mirror: bool = eqx.field(static=True)
    recurrent_rate: float = eqx.field(static=True)
    readout_rate: float = eqx.field(static=True)

    def observer(self) -> RNNObserver:
        free = _mirrored(self.weights) if self.mirror else self.weights
        return _rescaled(free, recurrent=self.recurrent_rate, readout=self.readout_rate)

    def recurrent_mask(self) -> "ScaledRNN":
        others = jax.tree.map(lambda _: False, self)
        return eqx.tree_at(lambda learner: learner.weights.recurrent_weights, others, True)

    def calmed(self) -> "ScaledRNN":
        return replace(self, weights=_rescaled(self.weights, recurrent=0.95, readout=1.0))


def _rescaled(rnn: RNNObserver, *, recurrent: float, readout: float) -> RNNObserver:
    return eqx.tree_at(
        lambda r: (r.recurrent_weights, r.readout_weights, r.readout_bias),
        rnn,
        (
            rnn.recurrent_weights * recurrent,
            rnn.readout_weights * readout,
            rnn.readout_bias * readout,
        ),
    )


def _mirrored(rnn: RNNObserver) -> RNNObserver:
    """The network in which unit i + units/2 does for left what unit i does for right."""
    half = rnn.units // 2
    inputs, recurrent = rnn.input_weights[:, :half], rnn.recurrent_weights[:half]
    readout = rnn.readout_weights[:half]
    other_side = np.arange(len(inputs)) ^ 1
    return RNNObserver(
        view=rnn.view,
        input_weights=jnp.hstack([inputs, inputs[other_side]]),
        input_bias=jnp.tile(rnn.input_bias[:half], 2),
        recurrent_weights=jnp.vstack([recurrent, jnp.roll(recurrent, half, axis=1)]),
        recurrent_bias=jnp.tile(rnn.recurrent_bias[:half], 2),
        readout_weights=jnp.vstack([readout, readout[:, ::-1]]),
        readout_bias=(rnn.readout_bias + rnn.readout_bias[::-1]) / 2,
    )


def is_mirrored(rnn: RNNObserver) -> bool:
    """Whether a network's units are tied in left/right pairs."""
    return rnn.units % 2 == 0 and np.array_equal(rnn.input_weights, _mirrored(rnn).input_weights)


def check_mirror(units: int, recipe: Recipe) -> None:
    """Refuse a recipe that asks for pairs of units where there can be none."""
    if recipe.mirror and (units % 2 or recipe.plain):
        raise InputError("mirror=True needs an even number of units, and plain=False.")


def rnn_learner(units: int, view: View, data: Data, recipe: Recipe, key: PRNGKeyArray) -> Learner:
    """An untrained network, set up as `recipe` asks."""
    rnn = RNNObserver.untrained(units, view, key)
    if recipe.plain:
        return PlainRNN(rnn)
    mirror = recipe.mirror
    if mirror is None:
        mirror = units % 2 == 0 and isinstance(data, TaskData) and data.task.is_symmetric
    # From PyTorch's weights the units of a small network tend to end up always on or always off,
    # which leaves it linear. Strong inputs, no biases and a short memory keep them switching.
    start = RNNObserver(
        view=view,
        input_weights=4 * rnn.input_weights,
        input_bias=jnp.zeros_like(rnn.input_bias),
        recurrent_weights=(rnn.recurrent_weights + np.eye(units, dtype=np.float32)) / 2,
        recurrent_bias=jnp.zeros_like(rnn.recurrent_bias),
        readout_weights=rnn.readout_weights,
        readout_bias=rnn.readout_bias,
    )
    slower = min(1.0, TUNED_STEPS / data.shape[0])
    recurrent_rate = RECURRENT_RATE * slower ** (2 / 3)
    weights = _rescaled(start, recurrent=1 / recurrent_rate, readout=0.0)
    return ScaledRNN(weights, mirror, recurrent_rate, READOUT_RATE * slower)
