"""The design matrix of a logistic observer, held in pieces, and its loss and gradient."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Int8, Integer

from _multisensory.device import piece_size
from _multisensory.threads import thread_map

from .._observers.base import View
from .._observers.counts import Patterns, class_logits, look_up
from .._symbols import Signals
from .data import Data, pieces, require_every_class

DENSE_PATTERNS = 3**7
"""With more patterns than this most counts are zero, and a trial is held as a list of patterns."""
HELD_BYTES = 1_000_000_000
"""Pieces beyond this many bytes are not held, but drawn and counted again on every pass."""


class Piece(NamedTuple):
    """Trials as counts or as lists of patterns. `label` is the class's index, or -1 for filler."""

    features: Integer[Array, "trial feature"]
    label: Int[Array, " trial"]


class Fit(NamedTuple):
    """Sums over trials: cross-entropy, its gradients, and the curvature p(1 - p)."""

    loss: Float[Array, ""]
    d_weights: Float[Array, "output pattern"]
    d_intercept: Float[Array, " output"]
    curvature: Float[Array, ""]


class Design:
    """The training trials' counts, with their `mean` and `scale`. Needs 64-bit mode."""

    def __init__(self, data: Data, view: View, patterns: Patterns) -> None:
        self.dense = patterns.size <= DENSE_PATTERNS
        self.trials = data.trials
        self._data, self._view, self._patterns = data, view, patterns
        steps, channels = data.shape
        self._size = piece_size(8 * max(steps * channels, patterns.size // 2), cpu_bytes=16_000_000)
        self.held: list[Piece] = []
        sums, directions, room = np.zeros((2, patterns.size)), set(), HELD_BYTES
        for piece, moments in self._count(start=0):
            sums += moments
            directions |= set(np.unique(piece.label).tolist())
            room -= piece.features.nbytes
            if room >= 0 or not self.held:
                self.held.append(piece)
        require_every_class([view.classes[i] for i in directions - {-1}], view.classes)
        self.mean = sums[0] / self.trials
        variance = sums[1] / self.trials - self.mean**2
        # Counts are whole, so any variance at all is about 1 / trials or more.
        self.scale = np.sqrt(np.where(variance > 0.1 / self.trials, variance, 1))

    def __iter__(self) -> Iterator[Piece]:
        yield from self.held
        yield from (piece for piece, _ in self._count(start=len(self.held) * self._size))

    def _count(self, *, start: int) -> Iterator[tuple[Piece, Float[np.ndarray, "2 pattern"]]]:
        def count(drawn: Any) -> tuple[Piece, np.ndarray]:
            (signals, direction), valid = drawn
            piece, moments, largest = _prepare(
                self._view, self._patterns, signals, direction, valid, self.dense
            )
            # Every pass is bound by reading the counts, so they take the narrowest type.
            narrow = np.asarray(piece.features).astype(np.min_scalar_type(int(largest)))
            return Piece(jax.device_put(narrow), piece.label), np.asarray(moments)

        return thread_map(count, pieces(self._data, self._size, start=start))

    def fit(self, weights: np.ndarray, intercept: np.ndarray, among: list[Piece] | None) -> Fit:
        """The sums for weights on the standardised counts, over the pieces `among` or over all."""
        given = jax.device_put((weights / self.scale, intercept, self.mean))

        def on_piece(piece: Piece) -> list[Any]:
            return list(map(np.asarray, _sums(piece, *given, self.dense)))

        total = Fit(
            *reduce(lambda a, b: list(map(np.add, a, b)), thread_map(on_piece, among or self))
        )
        return total._replace(d_weights=total.d_weights / self.scale)

    def hessian(self, weights: np.ndarray, intercept: np.ndarray, among: list[Piece]) -> np.ndarray:
        """SUM p(1 - p) z z' over `among`, where z holds the standardised counts and then a 1."""
        given = jax.device_put((weights, intercept, self.mean, self.scale))
        return sum(
            thread_map(lambda piece: np.asarray(_gram(piece, *given), float), among), np.zeros(())
        )


@partial(jax.jit, static_argnames="dense")
def _prepare(
    view: View,
    patterns: Patterns,
    signals: Signals,
    direction: Int8[Array, " trial"],
    valid: int,
    dense: bool,
) -> tuple[Piece, Float[Array, "2 pattern"], Int[Array, ""]]:
    signals = view.select(signals)
    real = jnp.arange(len(signals)) < valid
    label = jnp.where(real, jnp.searchsorted(jnp.asarray(view.classes), direction), -1)
    counts = patterns.count(signals)
    exact = jnp.where(real[:, None], counts, 0).astype(jnp.float64)
    moments = jnp.stack([exact.sum(axis=0), (exact**2).sum(axis=0)])
    features = counts if dense else patterns.find(signals)[..., 0]
    return Piece(features, label), moments, features.max()


def _judge(outputs: Float[Array, "trial output"], label: Array) -> tuple[Array, Array, Array]:
    """Each trial's loss, its derivative by the outputs, and its curvature."""
    log_p = jax.nn.log_softmax(class_logits(outputs))
    truth, real = jax.nn.one_hot(label, log_p.shape[1]), (label >= 0)[:, None]
    p = jnp.exp(log_p) * real
    return -(truth * log_p).sum(), (p - truth)[:, -outputs.shape[1] :], (p * (1 - p)).mean(axis=1)


@partial(jax.jit, static_argnames="dense")
def _sums(piece: Piece, weights: Array, intercept: Array, mean: Array, dense: bool) -> Fit:
    if dense:
        # Centred counts keep the large products accurate in float32; sums are in float64.
        centre, rows = mean.astype(jnp.float32)[None], weights.astype(jnp.float32)
        product = partial(jnp.matmul, precision="highest")

        def on_block(block: Piece) -> tuple[Array, ...]:
            centred = block.features.astype(jnp.float32) - centre
            outputs = jnp.stack([product(centred, row) for row in rows], axis=1)
            loss, error, curvature = _judge(outputs + intercept[None], block.label)
            slope = jnp.stack([product(row, centred) for row in error.T.astype(jnp.float32)])
            return loss, error, curvature, slope.astype(jnp.float64)

        # Equal blocks that fit in the cache, so that both products read the counts from there.
        trials, most = len(piece.label), piece_size(4 * len(mean), cpu_bytes=400_000)
        size = max(n for n in range(1, min(trials, most) + 1) if trials % n == 0)
        size = size if 4 * size >= most else trials
        blocks = Piece(*(part.reshape(-1, size, *part.shape[1:]) for part in piece))
        loss, error, curvature, d_weights = (x.sum(axis=0) for x in jax.lax.map(on_block, blocks))
    else:
        found = piece.features.astype(jnp.int32)
        outputs, pull_back = jax.vjp(lambda w: look_up(w, found).sum(axis=1), weights)
        loss, error, curvature = _judge(outputs + (intercept - weights @ mean)[None], piece.label)
        d_weights = pull_back(error)[0] - jnp.outer(error.sum(axis=0), mean)
    return Fit(loss, d_weights, error.sum(axis=0), curvature.sum())


@jax.jit
def _gram(
    piece: Piece, weights: Array, intercept: Array, mean: Array, scale: Array
) -> Float[Array, "pattern+1 pattern+1"]:
    weights, mean, scale = (part.astype(jnp.float32) for part in (weights, mean, scale))
    standard = (piece.features.astype(jnp.float32) - mean[None]) / scale[None]
    *_, curvature = _judge(standard @ weights.T + intercept[None], piece.label)
    rows = jnp.pad(standard, ((0, 0), (0, 1)), constant_values=1)
    rows *= jnp.sqrt(curvature).astype(jnp.float32)[:, None]
    return jnp.matmul(rows.T, rows, precision="highest")
