"""How a fit reaches the device.

A fit is a generator that yields an `Ask` whenever it needs a batch computed. `run` drives one fit,
in pieces that stay in a CPU's cache. On a GPU a call costs its kernels' launches however little it
computes, so `run_together` steps many fits at once, and stacks their pieces in the lanes of a
`vmap`. The number of lanes is fixed and lanes do not interact, so one compiled program serves any
company, and which fits met changes no result beyond a device's rounding.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from _multisensory.device import accelerated, piece_size
from _multisensory.threads import thread_map

LANES = 20
_FITS_AT_A_TIME = 128

T = TypeVar("T")


class Ask(NamedTuple):
    """A batch to compute, in pieces of one size. The answer is NumPy arrays, with rows last.

    Attributes:
        kernel: Pure JAX. It takes `static` and then `arguments`, and puts the batch on the last
            axis of what it returns.
        static: Hashable arguments.
        arguments: From a piece of `rows` to the kernel's trees of arrays.
        rows: One entry for each member of the batch.
        piece: Rows per call. The last piece is filled up with repeats.
        precise: Whether to compute in float64.
    """

    kernel: Callable[..., Any]
    static: tuple[Hashable, ...]
    arguments: Callable[[np.ndarray], tuple[Any, ...]]
    rows: np.ndarray
    piece: int
    precise: bool = False

    @property
    def pieces(self) -> int:
        """How many calls or lanes it takes."""
        return -(-len(self.rows) // self.piece)

    def of_piece(self, index: int) -> tuple[Any, ...]:
        """The kernel's arrays for one piece."""
        start = index * self.piece
        return self.arguments(self.rows.take(np.arange(start, start + self.piece), 0, mode="clip"))

    def joined(self, results: Iterable[Any]) -> Any:
        """The pieces' results as one."""
        return jax.tree.map(lambda *x: np.concatenate(x, -1)[..., : len(self.rows)], *results)


Steps: TypeAlias = Generator[Ask | None, Any, T]
"""Work that asks for batches and returns a `T`. It yields `None` to let other fits go first."""


def rows_per_piece(numbers: int, most: int = 256, least: int = 16) -> int:
    """A power of two of rows, each of which keeps this many numbers live, that fits the device.

    On a CPU that is what stays in the cache. But loops over fewer than `least` rows are not
    vectorised, which costs more than leaving the cache does.
    """
    size = 4 * numbers * (LANES if accelerated() else 1)
    cached, held = (piece_size(size, cpu_bytes=room) for room in (2**20, 2**26))
    return 1 << (min(max(cached, min(least, held)), most).bit_length() - 1)


def answer(ask: Ask) -> Steps[Any]:
    """The work of one batch."""
    return (yield ask)


def run(steps: Steps[T]) -> T:
    """Do the work by itself."""
    if accelerated():
        ((_, result),) = run_together([steps])
        if isinstance(result, Exception):
            raise result
        return result
    found = None
    while True:
        try:
            ask = steps.send(found)
        except StopIteration as finished:
            return finished.value
        found = None if ask is None else _alone(ask)


def _alone(ask: Ask) -> Any:
    def call(index: int) -> Any:
        return jax.tree.map(np.asarray, ask.kernel(*ask.static, *ask.of_piece(index)))

    with jax.enable_x64(ask.precise):
        return ask.joined([*(thread_map if ask.pieces > 2 else map)(call, range(ask.pieces))])


@dataclass(eq=False)
class _Task:
    number: int
    steps: Steps[Any]
    ask: Ask | None = None
    kind: Hashable = None
    results: list[Any] = field(default_factory=list)

    @property
    def left(self) -> int:
        return 0 if self.ask is None else self.ask.pieces - len(self.results)

    def advance(self) -> None:
        self.ask = ask = self.steps.send(self.ask and self.ask.joined(self.results))
        self.results = []
        if ask is not None:
            with jax.enable_x64(ask.precise):
                leaves, tree = jax.tree.flatten(ask.of_piece(0))
            shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
            self.kind = (ask.kernel, ask.static, ask.precise, tree, shapes)


def run_together(work: Iterable[Steps[T]]) -> Iterator[tuple[int, T | Exception]]:
    """Each piece of work's position, with its result or what it raised, as they finish."""
    waiting = (_Task(*pair) for pair in enumerate(work))
    active: list[_Task] = []
    while active := active + list(islice(waiting, _FITS_AT_A_TIME - len(active))):
        kinds = defaultdict(list)
        for task in list(active):
            try:
                if not task.left:
                    task.advance()
            except Exception as end:
                active.remove(task)
                yield task.number, end.value if isinstance(end, StopIteration) else end
            else:
                if task.left:
                    kinds[task.kind].append(task)
        if kinds:
            alike = max(kinds.values(), key=lambda tasks: sum(task.left for task in tasks))
            try:
                _fill_a_call(alike)
            except Exception as error:
                active = [task for task in active if task not in alike]
                yield from ((task.number, error) for task in alike)


def _fill_a_call(alike: list[_Task]) -> None:
    """Short batches go first, since their fits have the most steps still to take."""
    queue = (
        (task, task.ask, len(task.results) + i)
        for task in sorted(alike, key=lambda task: task.left)
        for i in range(task.left)
        if task.ask
    )
    taken = list(islice(queue, LANES))
    kernel, static, *_, precise = taken[0][1]
    with jax.enable_x64(precise):
        lanes = [ask.of_piece(index) for _, ask, index in taken]
        found = jax.device_get(_stacked(kernel, static, lanes + lanes[:1] * (LANES - len(lanes))))
    for lane, (task, *_) in enumerate(taken):
        task.results.append(jax.tree.map(lambda x, lane=lane: x[lane], found))


@partial(jax.jit, static_argnums=(0, 1))
def _stacked(kernel: Callable[..., Any], static: tuple[Hashable, ...], lanes: list[Any]) -> Any:
    with jax.default_matmul_precision("highest"):
        return jax.vmap(partial(kernel, *static))(*jax.tree.map(lambda *x: jnp.stack(x), *lanes))
