"""A task's target, seen through channels of any kind and with any lags."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from _multisensory.errors import InputError

from .._checks import MAX_CHANNELS, whole
from .._symbols import within
from .chain import Chain
from .channels import Channel, Symbols
from .sampling import Drawn, Trials
from .task import Task


@dataclass(frozen=True, eq=False)
class ChannelTask(Task):
    """The target of another task, shown by `Normal`, `Poisson` or `Symbols` channels.

    The signals are int8 if every channel is `Symbols`, and otherwise float32.

    Attributes:
        target: The task that gives the direction, the steps, and when the target emits. Its own
            channels play no part. With a `ClassicalTask` the target emits at every step.
        shown_by: The channels, which are independent given the target.
        name: The task's label in tables and figures. The default is that of `target`.
    """

    target: Task
    shown_by: Sequence[Channel]
    _: KW_ONLY
    name: str = ""

    def __post_init__(self) -> None:
        listed = isinstance(self.shown_by, Sequence)
        if not (
            isinstance(self.target, Task)
            and listed
            and all(isinstance(channel, Channel) for channel in self.shown_by)
        ):
            raise InputError(
                "Give a task and a list of channels, as in "
                "ChannelTask(BurstTask(4), [Normal(), Symbols(lag=2)])."
            )
        whole("The number of channels", len(self.shown_by), high=MAX_CHANNELS)
        for channel in self.shown_by:
            whole(f"In {self.steps:,} steps, a lag", channel.lag, low=0, high=self.steps - 1)
        object.__setattr__(self, "shown_by", tuple(self.shown_by))
        object.__setattr__(self, "name", self.name or self.target.name)

    @property
    def steps(self) -> int:  # type: ignore[override]
        """The number of steps in a trial."""
        return self.target.steps

    @property
    def channels(self) -> int:  # type: ignore[override]
        """The number of channels."""
        return len(self.shown_by)

    @property
    def definition(self) -> tuple[Any, ...]:
        return *super().definition, self.shown_by

    @property
    def shows_symbols(self) -> bool:
        return all(isinstance(channel, Symbols) for channel in self.shown_by)

    @property
    def is_symmetric(self) -> bool:
        return self.chain.is_symmetric and all(channel.is_symmetric for channel in self.shown_by)

    def settings(self) -> dict[str, object]:
        shown_by = [
            {"kind": type(channel).__name__}
            | {f.name: np.asarray(getattr(channel, f.name)).item() for f in fields(channel)}
            for channel in self.shown_by
        ]
        own = {"kind": type(self).__name__, "steps": self.steps, "shown_by": shown_by}
        return own | {"target": self.target.settings()}

    def _make_chain(self) -> Chain:
        return replace(self.target.chain, tables=())

    def _make_sampler(self, *, any_length: bool) -> "ChannelSampler":
        hidden = self.target._make_sampler(any_length=any_length)
        return ChannelSampler(hidden, tuple(self.shown_by))


class ChannelSampler(Drawn):
    """Draws the target, and then what each channel shows of it."""

    target: Drawn
    shown_by: tuple[Channel, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return self.target.shape[0], len(self.shown_by)

    def with_states(
        self, key: PRNGKeyArray, index: Int[Array, " trial"], lengths: Array | None = None
    ) -> tuple[Trials, Int[Array, "trial step"]]:
        hidden_key, *keys = jax.random.split(key, 1 + len(self.shown_by))
        hidden, states = self.target.with_states(hidden_key, index, lengths)
        drive, steps = hidden.direction[:, None] * hidden.emitting, self.shape[0]

        def shown(channel: Channel, key: PRNGKeyArray) -> Array:
            late = jnp.pad(drive, ((0, 0), (channel.lag, 0)))[:, :steps]
            return jax.vmap(lambda i, row: channel.draw(jax.random.fold_in(key, i), row))(
                index, late
            )

        signals = jnp.stack(list(map(shown, self.shown_by, keys)), axis=-1)
        if signals.dtype != jnp.int8:
            signals = signals.astype(jnp.float32)
        if lengths is not None:
            signals = jnp.where(within(lengths, steps)[..., None], signals, 0)
        return hidden._replace(signals=signals), states
