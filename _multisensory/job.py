"""A piece of work, and what came of it."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any


@dataclass(frozen=True)
class Job:
    """One fit or one training run.

    Attributes:
        name: Its identity, such as `("3", "causal-specific")`.
        run: Returns the result. Both must survive cloudpickle.
        fingerprint: What the result depends on, under keys that a message can name.
        group: Jobs of a group share compiled code, so a worker keeps to a group.
        cost: Rough time relative to the other jobs; the longest start first.
    """

    name: tuple[str, ...]
    run: Callable[..., Any]
    fingerprint: Mapping[str, str]
    group: str = ""
    cost: float = 1.0

    def given(self, result: Any) -> "Job":
        """The job with its last argument, which an earlier job gave after this one was claimed."""
        return replace(self, run=partial(self.run, result))


@dataclass(frozen=True)
class Outcome:
    """A job's result, or the `error` that left it without."""

    name: tuple[str, ...]
    result: Any | None = None
    error: str | None = None


def job_seed(seed: int, *identity: str) -> int:
    """A seed below 2**31 that depends on the run's seed and the job's identity alone."""
    text = json.dumps([int(seed), *identity])
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4]) >> 1
