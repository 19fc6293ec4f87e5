"""Merge like calls into one large call, whichever threads they come from.

A fit is a long chain of small calls, and on a GPU each costs its kernels' launches however little
it computes. So the jobs of a device queue their calls here, and those that wait while the device is
busy go together in its next call, one in each lane of a `vmap`.

The number of lanes is fixed, and lanes do not interact. One compiled program therefore serves any
company, and no result depends on which calls happened to meet.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from _multisensory.device import CALLS_PER_DEVICE

LANES = 16


class Call(NamedTuple):
    """A pure JAX function, with its hashable arguments and then its trees of arrays."""

    kernel: Callable[..., Any]
    static: tuple[Hashable, ...]
    arrays: tuple[Any, ...]

    def run(self) -> Any:
        """The call by itself."""
        return self.kernel(*self.static, *self.arrays)


class _Kind(NamedTuple):
    """What calls must have in common to be merged."""

    device: Any
    precise: bool
    kernel: Callable[..., Any]
    static: tuple[Hashable, ...]
    structure: Hashable


_LOCK = threading.Lock()
# A kind is listed for as long as a thread of its device serves it.
_waiting: dict[_Kind, deque[tuple[Call, Future[Any]]]] = {}
_servers: dict[Any, ThreadPoolExecutor] = defaultdict(partial(ThreadPoolExecutor, CALLS_PER_DEVICE))


def in_lanes(calls: Iterable[Call]) -> Iterator[Any]:
    """Each call's result in NumPy arrays, computed on the caller's device and in its precision."""
    calls = iter(calls)
    while some := [(_kind(call), call, Future[Any]()) for call in islice(calls, LANES)]:
        with _LOCK:
            for kind, call, future in some:
                if kind not in _waiting:
                    _servers[kind.device].submit(_serve, kind)
                _waiting.setdefault(kind, deque()).append((call, future))
        futures = [future for _, _, future in some]
        try:
            while wait(futures, 0.2).not_done:
                pass  # A thread can be interrupted only between waits.
        finally:
            for future in futures:
                future.cancel()
        yield from (future.result() for future in futures)


def _kind(call: Call) -> _Kind:
    leaves, tree = jax.tree.flatten(call.arrays)
    structure = (tree, *((leaf.shape, leaf.dtype) for leaf in leaves))
    return _Kind(jax.default_device.value, jax.enable_x64.value, *call[:2], structure)


def _serve(kind: _Kind) -> None:
    while True:
        with _LOCK:
            if not (queue := _waiting.get(kind)):
                _waiting.pop(kind, None)
                return
            taken = [queue.popleft() for _ in range(min(LANES, len(queue)))]
        if not (taken := [pair for pair in taken if pair[1].set_running_or_notify_cancel()]):
            continue
        lanes = [call.arrays for call, _ in taken]
        try:
            with jax.default_device(kind.device), jax.enable_x64(kind.precise):
                spare = lanes[:1] * (LANES - len(lanes))
                results = jax.device_get(_merged(kind.kernel, kind.static, lanes + spare))
        except Exception as error:
            for _, future in taken:
                future.set_exception(error)
        else:
            for lane, (_, future) in enumerate(taken):
                future.set_result(jax.tree.map(lambda x, lane=lane: x[lane], results))


@partial(jax.jit, static_argnums=(0, 1))
def _merged(kernel: Callable[..., Any], static: tuple[Hashable, ...], lanes: list[Any]) -> Any:
    with jax.default_matmul_precision("highest"):
        return jax.vmap(partial(kernel, *static))(*jax.tree.map(lambda *x: jnp.stack(x), *lanes))
