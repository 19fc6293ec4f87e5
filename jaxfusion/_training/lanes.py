"""Calls of one kernel for several networks, side by side under `vmap`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from _multisensory.device import accelerated

GPU_LANES = 25
"""Networks that a GPU trains at once. One alone would leave it waiting between tiny kernels."""


def lanes_per_call() -> int:
    """How many networks train together. On a CPU, `vmap` is no faster than one at a time."""
    return GPU_LANES if accelerated() else 1


def in_lanes(kernel: Callable[..., Any], calls: Sequence[tuple], lanes: int) -> list[Any]:
    """`kernel(*call)` for up to `lanes` calls. Those that differ only in their arrays are one."""
    if lanes == 1:
        return [kernel(*call) for call in calls]
    alike = defaultdict(list)
    found: dict[int, Any] = {}
    for index, call in enumerate(calls):
        leaves, structure = jax.tree.flatten(call)
        kinds = ((x.shape, x.dtype) if eqx.is_array(x) else x for x in leaves)
        alike[structure, *kinds].append(index)
    for members in alike.values():
        # Spare lanes repeat a call, so that one compiled program serves any company.
        filled = members + members[:1] * (lanes - len(members))
        found.update(zip(members, _stacked(kernel, [calls[i] for i in filled]), strict=False))
    return [found[index] for index in range(len(calls))]


@eqx.filter_jit
def _stacked(kernel: Callable[..., Any], calls: list[tuple]) -> list[Any]:
    stacked = jax.tree.map(lambda *x: jnp.stack(x) if eqx.is_array(x[0]) else x[0], *calls)
    ends = eqx.filter_vmap(kernel)(*stacked)

    def lane(index: int) -> Any:
        return jax.tree.map(lambda x: x[index] if eqx.is_array(x) else x, ends)

    return [lane(index) for index in range(len(calls))]
