"""Which devices there are, and how much to give one at a time."""

from __future__ import annotations

import functools
import importlib.util
import os
import sys
from importlib import metadata
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jax

CALLS_PER_DEVICE = 4
"""Calls that may be under way on a device, so that host work overlaps with the device's."""


def devices() -> list[jax.Device]:
    """The accelerators, or the host's devices if there are several. Empty on a plain CPU."""
    if not _may_have_devices():
        return []
    import jax

    found = jax.local_devices()
    return found if len(found) > 1 or found[0].platform != "cpu" else []


def accelerated() -> bool:
    """Whether the devices gain from few large calls. Host devices do not."""
    return any(device.platform != "cpu" for device in devices())


def device_name() -> str:
    """What the work runs on, such as `CPU` or `2 x NVIDIA RTX A5000`."""
    found = devices()
    name = found[0].device_kind if accelerated() else "CPU"
    return f"{len(found)} x {name}" if len(found) > 1 else name


def piece_size(bytes_per_item: int, *, cpu_bytes: int) -> int:
    """Items per call: as many as fit `cpu_bytes` on a CPU, or a share of a GPU's memory.

    The share is of total memory, not of free memory, so that it is the same in every run. Each
    call on the device leaves three quarters of its part for XLA's temporary arrays.
    """
    limits = [(device.memory_stats() or {}).get("bytes_limit", 0) for device in devices()]
    budget = min(limits, default=0) // (4 * CALLS_PER_DEVICE) or cpu_bytes
    return max(1, budget // max(1, bytes_per_item))


def _may_have_devices() -> bool:
    """False where that is certain without the cost of importing JAX and starting a backend."""
    return (
        "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
        or "JAX_NUM_CPU_DEVICES" in os.environ
        or ("jax" in sys.modules and sys.modules["jax"].config.jax_num_cpu_devices > 1)
        or (os.environ.get("JAX_PLATFORMS") != "cpu" and _has_plugin())
    )


@functools.cache
def _has_plugin() -> bool:
    """Whether any of the places where JAX looks for an accelerator's backend holds one."""
    return (
        "PJRT_NAMES_AND_LIBRARY_PATHS" in os.environ
        or any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
        or bool(metadata.entry_points(group="jax_plugins"))
    )
