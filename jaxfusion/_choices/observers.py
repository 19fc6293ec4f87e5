"""The observers that choices are fitted to, and each step's evidence as they see it."""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from jaxtyping import Float

from _multisensory.digest import digest
from _multisensory.errors import InputError

from .._observers.base import Observer
from .._observers.counts import Patterns
from .._tasks.burst import BurstTask
from .._tasks.channel_task import ChannelTask
from .._tasks.task import Task
from .._training.train import Plan, plan
from .data import Shown
from .reference import reference_observer, trials_for

GUESSER, SUM = "guesser", "sum"
WEIGHTS_SEED = 0
_BELIEF = re.compile(r"ideal:([^@]+)(@.*)?")
# An ideal observer that rules one side out has log odds of a million.
_SUREST = 1000.0

Source: TypeAlias = Observer | str
"""What gives evidence: an observer, `SUM` or `GUESSER`."""


@dataclass(frozen=True)
class Candidate:
    """A checked request for an observer. Making one does no work, and equal ones share theirs."""

    identity: str
    wanted: Plan | Source = field(compare=False)

    def source(self) -> Source:
        """The observer, which is trained if need be."""
        return _trained(self) if isinstance(self.wanted, Plan) else self.wanted


def label_of(observer: Source) -> str:
    """What tables call an observer that has no label of the user's."""
    return observer if isinstance(observer, str) else type(observer).__name__


def candidate(observer: Source, task: Task | None) -> Candidate:
    """Check an observer's name, or a trained observer."""
    if isinstance(observer, Observer):
        return Candidate(digest(observer), observer)
    if not isinstance(observer, str):
        raise InputError(
            "Give an observer's name, or an observer that `train` made, "
            f"not {type(observer).__name__}."
        )
    if observer in (GUESSER, SUM):
        return Candidate(observer, observer)
    if task is None:
        raise InputError(
            f"The observer {observer!r} needs the task that made the signals: give --task "
            f"(Python: task=). Only {SUM} and {GUESSER} need none."
        )
    if belief := _BELIEF.fullmatch(observer):
        task = _with_burst(task, int(belief[1]) if belief[1].isdecimal() else belief[1])
        observer = f"ideal{belief[2] or ''}"
    planned = plan(observer, task)
    return Candidate(digest(observer, *task.definition), planned)


def _with_burst(task: Task, burst: int | str) -> Task:
    if isinstance(task, ChannelTask):
        return replace(task, target=_with_burst(task.target, burst))
    if not isinstance(task, BurstTask):
        raise InputError(f"ideal:{burst} has a belief about bursts, but the task has none.")
    try:
        return replace(task, burst=burst)
    except InputError as error:
        raise InputError(
            f"The task has no form that ideal:{burst} could believe in. {error}"
        ) from None


@lru_cache(maxsize=32)
def _trained(asked: Candidate) -> Observer:
    wanted: Any = asked.wanted
    if isinstance(wanted.model, Patterns):
        if found := reference_observer(wanted.source, wanted.view, wanted.model, WEIGHTS_SEED):
            return found
        wanted = replace(wanted, trials=5 * trials_for(wanted.source))
    return wanted.run(WEIGHTS_SEED)


def check_fits(asked: Candidate, label: str, shown: Shown) -> None:
    """Refuse signals that the observer cannot judge, before it is trained."""
    wanted = asked.wanted
    if isinstance(wanted, str):
        return
    if (channels := shown.signals.shape[2]) != wanted.view.total:
        raise InputError(
            f"{label} is made for {wanted.view.total} channels, but the signals have {channels}."
        )
    counts = isinstance(wanted, Plan) and isinstance(wanted.model, Patterns)
    if counts and shown.signals.dtype != np.int8:
        raise InputError(
            f"{label} counts the symbols -1, 0 and +1, but the signals hold other values. "
            f"Try the observer {SUM}."
        )


def evidence_by_age(source: Source, shown: Shown) -> Float[np.ndarray, "trial age"]:
    """`e_t`, the step's change in log odds, from each trial's last step back to its first."""
    if not isinstance(source, Observer):
        steps = np.einsum("nsc->ns", shown.signals, dtype=np.float32) * (source == SUM)
        return shown.from_end(steps)
    lengths = shown.lengths if shown.ragged else None
    log_odds = source.log_odds(shown.signals, lengths=lengths, missing=shown.missing)
    if not np.isfinite(log_odds).all():
        raise InputError("The observer's log odds are not numbers on some of these trials.")
    return shown.from_end(np.diff(log_odds.clip(-_SUREST, _SUREST), prepend=np.float32(0)))
