"""The recurrent observer, and its rollout with a hand-derived gradient."""

from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from _multisensory.device import piece_size

from .._symbols import LEFT_NONE_RIGHT, Signals
from .base import Observer, View, kernel
from .signals import Gaps


class RNNObserver(Observer):
    """h_t = relu(x_t W_in + b_in + h_(t-1) W_rec + b_rec), with logits SUM_t (h_t W_out + b_out).

    The input x_t holds max(-s, 0) and max(s, 0) for each channel's signal s in turn, which for
    symbols are a left and a right indicator. h_0 is zero.
    The read-out always has the three classes left, none and right, but the observer answers
    only with its `classes`.
    """

    input_weights: Float[Array, "input unit"]
    input_bias: Float[Array, " unit"]
    recurrent_weights: Float[Array, "unit unit"]
    recurrent_bias: Float[Array, " unit"]
    readout_weights: Float[Array, "unit 3"]
    readout_bias: Float[Array, " 3"]
    takes_real_values: ClassVar[bool] = True

    @classmethod
    def untrained(cls, units: int, view: View, key: PRNGKeyArray) -> "RNNObserver":
        """A network with PyTorch's default weights: all uniform within 1/sqrt(units) of zero."""
        inputs = 2 * len(view.channels)
        shapes = [(inputs, units), (units,), (units, units), (units,), (units, 3), (3,)]
        sizes = [int(np.prod(shape)) for shape in shapes]
        values = jax.random.uniform(key, (sum(sizes),), jnp.float32, -1, 1) * units**-0.5
        parts = np.split(np.asarray(values), np.cumsum(sizes)[:-1])
        return cls(view, *(jnp.asarray(p.reshape(s)) for p, s in zip(parts, shapes, strict=True)))

    @property
    def units(self) -> int:
        """The number of hidden units."""
        return len(self.recurrent_weights)

    def hidden_states(self, signals: ArrayLike) -> Float[np.ndarray, "trial step unit"]:
        """The activity of every unit after each step."""
        return self._in_pieces(_hidden_states, signals)

    def bytes_per_step(self) -> int:
        return self.units

    def logits(self, signals: Signals) -> Float[Array, "trial class"]:
        return self._own_classes(self.readout(signals))

    def running_logits(self, signals: Signals) -> Float[Array, "trial step class"]:
        evidence = _rollout(*self._layers(), signals) + self.readout_bias[None, None]
        return self._own_classes(jnp.cumsum(evidence, axis=0).swapaxes(0, 1))

    def readout(self, signals: Signals) -> Float[Array, "trial 3"]:
        """Kernel: the logits of left, none and right, summed over the trial."""
        evidence = _rollout(*self._layers(), signals)
        return evidence.sum(axis=0) + signals.shape[1] * self.readout_bias[None]

    def _layers(self) -> tuple[Array, Array, Array]:
        bias = self.input_bias + self.recurrent_bias
        return jnp.vstack([self.input_weights, bias]), self.recurrent_weights, self.readout_weights

    def _own_classes(self, logits: Float[Array, "*batch 3"]) -> Float[Array, "*batch class"]:
        return logits if self.classes == LEFT_NONE_RIGHT else logits[..., ::2]


def _inputs(signals: Signals) -> Float[Array, "step trial input"]:
    """Each signal's left and right part, and a constant 1 that carries the bias."""
    by_step = signals.swapaxes(0, 1)
    if signals.dtype == jnp.int8:
        sides = [by_step == -1, by_step == 1]
    else:
        # At 0, `maximum` has the mean of its two slopes, where `relu` would have none.
        sides = [jnp.maximum(side * by_step.astype(jnp.float32), 0) for side in (-1, 1)]
    shown = jnp.stack(sides, axis=-1).reshape(*by_step.shape[:2], -1)
    return jnp.pad(shown, ((0, 0), (0, 0), (0, 1)), constant_values=True).astype(jnp.float32)


def _recurrence(signals: Signals) -> Callable[..., Array]:
    """The hand-derived gradient covers the weights alone, which is all that symbols can have."""
    return _symbol_states if signals.dtype == jnp.int8 else _states


def _rollout(
    w_in: Array, w_rec: Array, w_out: Array, signals: Signals
) -> Float[Array, "step trial 3"]:
    """The read-out of each step, computed in blocks of steps whose states fit in the cache."""
    inputs = _inputs(signals)
    steps, trials, _ = inputs.shape
    length = min(steps, piece_size(4 * trials * len(w_rec), cpu_bytes=1_000_000))
    count = -(-steps // length)
    length = -(-steps // count)
    blocks = jnp.pad(inputs, ((0, count * length - steps), (0, 0), (0, 0)))

    def advance(hidden: Array, block: Array) -> tuple[Array, Array]:
        states = _recurrence(signals)(w_in, w_rec, hidden, block)
        return states[-1], states @ w_out

    start = jnp.zeros((trials, len(w_rec)), w_rec.dtype)
    _, readout = jax.lax.scan(advance, start, blocks.reshape(count, length, trials, -1))
    return readout.reshape(-1, trials, 3)[:steps]


def _states(
    w_in: Array, w_rec: Array, start: Array, inputs: Array
) -> Float[Array, "step trial unit"]:
    def advance(hidden: Array, x: Array) -> tuple[Array, Array]:
        hidden = jax.nn.relu(hidden @ w_rec + x @ w_in)
        return hidden, hidden

    return jax.lax.scan(advance, start, inputs)[1]


def _states_forward(w_in: Array, w_rec: Array, start: Array, inputs: Array) -> tuple:
    states = _states(w_in, w_rec, start, inputs)
    return states, (w_rec, start, inputs, states)


def _states_backward(saved: tuple, d_states: Float[Array, "step trial unit"]) -> tuple:
    """Backpropagation through time, with the weights' gradients as one product after the loop."""
    w_rec, start, inputs, states = saved
    backward = w_rec.T

    def retreat(from_later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        state, d_state = step
        delta = jnp.where(state > 0, from_later + d_state, 0)
        return delta @ backward, delta

    d_start, delta = jax.lax.scan(retreat, jnp.zeros_like(start), (states, d_states), reverse=True)
    before = jnp.concatenate([start[None], states[:-1]])
    products = (jnp.einsum("sti,stu->iu", source, delta) for source in (inputs, before))
    return *products, d_start, None


_symbol_states = jax.custom_vjp(_states)
_symbol_states.defvjp(_states_forward, _states_backward)


@kernel
def _hidden_states(
    observer: RNNObserver, signals: Signals, gaps: Gaps
) -> Float[Array, "trial step unit"]:
    w_in, w_rec, _ = observer._layers()
    start = jnp.zeros((len(signals), observer.units), w_rec.dtype)
    inputs = _inputs(observer.view.select(signals))
    return _recurrence(signals)(w_in, w_rec, start, inputs).swapaxes(0, 1)
