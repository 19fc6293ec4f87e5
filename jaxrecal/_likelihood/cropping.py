"""Several people's packed data, with only the padding that they need to stay alike."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from _inference.problem import Problem
from jaxrecal._likelihood.kernels import Packed
from jaxrecal._likelihood.outline import Outline
from jaxrecal._likelihood.packed import Cells


def _used(mask: Any) -> int:
    return int(np.flatnonzero(mask).max(initial=0)) + 1


def _sizes(packed: Packed) -> list[int]:
    """The exposures in use, and then each group's blocks or sessions, and cells."""
    sizes = [_used(packed.exposures.trials)]
    for cells in packed.tests:
        trials = cells.counts.reshape(-1, *cells.soa.shape[-2:]).sum(0) if cells.soa.size else [[0]]
        sizes += [_used(np.any(trials, 1)), _used(np.any(trials, 0))]
        sizes[0] = max(sizes[0], int(cells.exposure.max(initial=0)) + 1)
    return sizes


def _crop(packed: Packed, sizes: Sequence[int]) -> Packed:
    tests = tuple(
        Cells(*(x[..., :rows] if x.ndim == own.set.ndim else x[..., :rows, :width] for x in own))
        for own, rows, width in zip(packed.tests, sizes[1::2], sizes[2::2], strict=True)
    )
    return packed._replace(
        tests=tests,
        exposures=jax.tree.map(lambda x: x[: sizes[0]], packed.exposures),
        outline=packed.outline and Outline.of(tests[0]),
    )


def cropped(problems: Sequence[Problem]) -> list[Problem]:
    """Size buckets spare single fits a compilation. A population compiles once for everyone, and a
    small design is up to three times as fast without them."""
    alike = defaultdict(list)
    for n, problem in enumerate(problems):
        if problem.noise is None and problem.data.lanes is None:
            alike[tuple(map(np.shape, jax.tree.leaves(problem.data)))].append(n)
    found = list(problems)
    for members in alike.values():
        sizes = np.max([_sizes(problems[n].data) for n in members], axis=0).tolist()
        for n in members:
            found[n] = replace(problems[n], data=_crop(problems[n].data, sizes))
    return found
