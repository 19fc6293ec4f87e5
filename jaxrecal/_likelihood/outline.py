"""The centre, width and blur of a psychometric curve, from areas under it and with no fit.

These are Spearman-Karber estimates. The same sums serve for observed proportions and for a model's
probabilities, so their difference says how far the model's curve must move, whatever the model.
"""

from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from jaxrecal._data.records import TASKS
from jaxrecal._observer.variation import State

_TYPICAL_VARIANCE = 0.05  # of one answer, over the SOAs of a block


def spans_of(task: np.ndarray, soa: np.ndarray, trials: np.ndarray) -> tuple[np.ndarray, str]:
    """The stretch of SOAs that each cell of a block's commonest task stands for, and that task."""
    main = int(np.bincount(task, trials).argmax())
    spans, used = np.zeros(len(soa)), np.flatnonzero((task == main) & (trials > 0))
    gaps = np.diff(soa[used]) / 2
    spans[used[1:]] += gaps
    spans[used[:-1]] += gaps
    return spans, TASKS[main]


def centre_and_width(shares: Any, spans: Any, soa: Any, simultaneity: Any) -> tuple[Any, Any]:
    """From a block's three columns, with cells along the first axis. In NumPy or JAX.

    The centre is only good for differences. The width is the area under "simultaneous", and 1 ms.
    """
    xp = shares[0].__array_namespace__()
    width = xp.sum(spans * shares[1], axis=0) + 1
    moment = xp.where(simultaneity, soa * shares[1], (shares[0] - shares[2]) / 2)
    return xp.sum(spans * moment, axis=0) / xp.where(simultaneity, width, 1), width


def _blur(shares: Any, spans: Any) -> Any:
    """The area under the chance that two answers at one SOA differ, and 1 ms."""
    differ = 1 - shares[0] ** 2 - shares[1] ** 2 - shares[2] ** 2
    return differ.__array_namespace__().sum(spans * differ, axis=0) + 1


class Outline(NamedTuple):
    """The centre, log width and log blur of each observed block, with their rough precisions.

    `repeated` is `spans` in the cells that have trials enough to show the blur.
    """

    spans: Float[Array, "cell place session 1"]
    repeated: Float[Array, "cell place session 1"]
    simultaneity: Float[Array, "place session 1"]
    seen: Float[Array, "3 place session 1"]
    precision: Float[Array, "3 place session 1"]

    @classmethod
    def of(cls, cells: Any) -> Self:
        """From a participant's packed blocks."""
        trials = cells.counts.sum(0)
        spans, simultaneity = np.zeros(trials.shape), np.zeros((*trials.shape[:2], 1))
        for at in np.ndindex(trials.shape[:2]):
            spans[at], task = spans_of(cells.task[at], cells.soa[at], trials[at])
            simultaneity[at] = task == "simultaneity"
        spans, soa, counts, n = (
            np.moveaxis(x, -1, -3)[..., None]
            for x in (spans, cells.soa, cells.counts, np.maximum(trials, 1))
        )
        centre, width = centre_and_width(counts / n, spans, soa, simultaneity > 0)
        repeated = spans * (n > 1)
        blur = _blur(counts / n, repeated * n / np.maximum(n - 1, 1))

        def precision(weights: np.ndarray, variance: np.ndarray) -> np.ndarray:
            total = np.sum(weights**2 * (variance + _TYPICAL_VARIANCE / n) / n, axis=0)
            return np.divide(1, total, out=np.zeros_like(total), where=total > 0)

        variances = counts / n * (1 - counts / n)
        precisions = [
            precision(spans, variances.sum(0) / 4),
            precision(spans, variances[1]) * width * (width - 1),
            precision(repeated, variances.sum(0)) * blur * (blur - 1),
        ]
        arrays: Any = (
            spans,
            repeated,
            simultaneity,
            np.stack([centre, np.log(width), np.log(blur)]),
            np.stack(precisions),
        )
        return cls(*arrays)

    def departure(self, chances: Any, soa: Array) -> State:
        """Roughly the change of state that takes curves with these chances to the observed ones."""
        centre, width = centre_and_width(chances, self.spans, soa, self.simultaneity > 0)
        blur = _blur(chances, self.repeated)
        return State(
            centre - self.seen[0], self.seen[1] - jnp.log(width), self.seen[2] - jnp.log(blur)
        )
