"""The exact Bayesian observer of a task: the forward algorithm over its hidden chain."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from _multisensory.errors import InputError

from .._checks import is_traced
from .._symbols import Signals, encode
from .._tasks.channel_task import ChannelTask
from .._tasks.channels import Channel
from .._tasks.task import Task
from .base import Observer, View
from .filtering import Hidden, channel_sources, filtered, table_sources
from .forward import Forward, leap, leap_length, step
from .signals import NO_GAPS, Gaps


class IdealObserver(Observer):
    """P(class | signals) under the task's own probabilities, the redrawing rule included.

    Signals shorter than `steps` are the start of a trial, whose burst may be yet to come. Longer
    ones are a whole trial. Signals that the task cannot produce in any class leave the belief at
    the prior. Missing values are summed out.

    Attributes:
        prior, initial, transition: The task's chain, with the redrawing rule unfolded.
        tables: For each group of channels, P(symbol | class, state) over its largest value.
        kept: 1 for the states in which a trial may end.
        steps: The length of the task's trials. If it is None, any signals are a whole trial.
        peaks: Those largest values.
        shown_by: A `ChannelTask`'s channels, which take the place of the tables.
        drive: For those, the direction in the states that emit, and otherwise 0.
    """

    prior: Float[Array, " class"]
    initial: Float[Array, "class state"]
    transition: Float[Array, "class state state"]
    tables: tuple[Float[Array, "class state symbol"], ...]
    kept: Float[Array, " state"]
    widths: tuple[int, ...] = eqx.field(static=True, converter=tuple)
    steps: int | None = eqx.field(static=True, default=None)
    peaks: tuple[Float[Array, " symbol"], ...] = ()
    shown_by: tuple[Channel, ...] = ()
    drive: Int[Array, "class state"] | None = None
    _leap_length: int = eqx.field(static=True, init=False, repr=False)

    def __post_init__(self) -> None:
        parts = (self.transition, *self.tables)
        single_steps = is_traced(parts) or len(self.tables) != 1
        self._leap_length = 1 if single_steps else leap_length(*map(np.asarray, parts))

    @classmethod
    def of(cls, task: Task, view: View) -> "IdealObserver":
        """The ideal observer of `task`, given the channels in `view`."""
        seen, kept = task.chain.seen_through(view.channels).unfold()
        xp: Any = jnp if is_traced(seen.tables) else np
        peaks = [t.max(axis=(0, 1)) for t in seen.flat_tables]
        peaks = [xp.where(peak == 0, 1, peak) for peak in peaks]
        own: dict[str, Any] = {}
        if isinstance(task, ChannelTask):
            own["shown_by"] = tuple(task.shown_by[channel] for channel in view.channels)
            own["drive"] = jnp.asarray(np.outer(seen.classes, seen.emitting))
        return cls(
            view=view,
            prior=jnp.asarray(seen.prior),
            initial=jnp.asarray(seen.initial),
            transition=jnp.asarray(seen.transition),
            tables=tuple(
                jnp.asarray(table / peak[None, None])
                for table, peak in zip(seen.flat_tables, peaks, strict=True)
            ),
            kept=jnp.asarray(kept),
            widths=seen.widths,
            steps=task.steps,
            peaks=tuple(map(jnp.asarray, peaks)),
            **own,
        )

    @property
    def takes_real_values(self) -> bool:
        return bool(self.shown_by)

    def shows(self, signals: Any) -> Iterator[tuple[int, str, Bool[Array, "trial step"]]]:
        for index, channel in zip(self.view.channels, self.shown_by, strict=False):
            yield index, channel.shows, channel.allows(signals[..., index])

    def bytes_per_step(self) -> int:
        return 16 + 4 * self.transition.size // (self.steps or 1)

    def for_length(self, steps: int) -> Self:
        return self if steps == self.steps else replace(self, steps=steps)

    def logits_despite(
        self, signals: Signals, gaps: Gaps, every_step: bool
    ) -> Float[Array, "trial step class"]:
        if gaps.missing is None and gaps.lengths is None and not self.shown_by:
            return super().logits_despite(signals, gaps, every_step)
        trials, steps, _ = signals.shape
        longest = max(steps, self.steps or 0)
        hidden = Hidden(self.prior, self.initial, self.transition, self._chance_kept(longest)[::-1])
        lengths = jnp.full(trials, longest) if gaps.lengths is None else gaps.lengths
        if self.shown_by:
            assert self.drive is not None
            sources = channel_sources(self.shown_by, self.drive, signals, gaps.missing)
        else:
            sources = table_sources(self._whole_tables(gaps), signals, gaps.missing)
        return filtered(hidden, sources, steps, lengths, every_step)

    def _whole_tables(self, gaps: Gaps) -> list[Float[Array, "class state *symbol"]]:
        """The tables with an axis for each channel, scaled back if some are to be summed out."""
        tables = self.tables
        if gaps.missing is not None:
            if not self.peaks:
                raise InputError(
                    "This saved ideal observer lacks what `missing` needs. "
                    "Make it again with train('ideal', task)."
                )
            tables = tuple(t * peak[None, None] for t, peak in zip(tables, self.peaks, strict=True))
        pairs = zip(tables, self.widths, strict=True)
        return [table.reshape(*table.shape[:2], *[3] * width) for table, width in pairs]

    def logits(self, signals: Signals) -> Float[Array, "trial class"]:
        if self.shown_by:
            return self.logits_despite(signals, NO_GAPS, False)[:, 0]
        chance = self._chance_kept(signals.shape[1])
        start, codes = self._begin(signals)
        if self._leap_length > 1:
            later = encode(signals)[:, 1:]
            end = leap(start, self.transition, self.tables[0], later, self._leap_length)
        else:
            end, _ = jax.lax.scan(lambda past, now: (self._advance(past, now), None), start, codes)
        return self._posterior(end, chance[-1], chance[0])

    def running_logits(self, signals: Signals) -> Float[Array, "trial step class"]:
        if self.shown_by:
            return self.logits_despite(signals, NO_GAPS, True)
        chance = self._chance_kept(signals.shape[1])
        start, codes = self._begin(signals)

        def advance(past: Forward, given: tuple[list[Array], Array]) -> tuple[Forward, Array]:
            now = self._advance(past, given[0])
            return now, self._posterior(now, given[1], chance[0])

        _, later = jax.lax.scan(advance, start, (codes, chance[1:]))
        first = self._posterior(start, chance[0], chance[0])
        return jnp.concatenate([first[None], later]).swapaxes(0, 1)

    def _begin(self, signals: Signals) -> tuple[Forward, list[Int[Array, "step trial"]]]:
        """The forward variable after the first step, and each group's later symbols."""
        groups = jnp.split(signals, np.cumsum(self.widths)[:-1], axis=-1)
        codes = [encode(group).astype(jnp.uint8).T for group in groups]
        alpha = self.initial[..., None] * self._likelihood([code[0] for code in codes])
        exponent = jnp.zeros((len(self.prior), len(signals)), jnp.int32)
        return Forward(alpha, exponent), [code[1:] for code in codes]

    def _likelihood(self, codes: list[Int[Array, " trial"]]) -> Float[Array, "class state trial"]:
        first, *rest = (
            table.at[..., code].get(mode="promise_in_bounds")
            for table, code in zip(self.tables, codes, strict=True)
        )
        for factor in rest:
            first = first * factor
        return first

    def _advance(self, past: Forward, codes: list[Int[Array, " trial"]]) -> Forward:
        return step(past, self.transition, self._likelihood(codes))

    def _chance_kept(self, steps: int) -> Float[Array, "step class state"]:
        """P(the trial is not drawn again | class, state) at each of its first `steps` steps."""

        def back(chance: Array, _: None) -> tuple[Array, Array]:
            return (self.transition * chance[:, None]).sum(axis=-1), chance

        last = jnp.broadcast_to(self.kept, self.initial.shape)
        length = max(steps, self.steps or 0)
        return jax.lax.scan(back, last, length=length, reverse=True)[1][:steps]

    def _posterior(
        self,
        forward: Forward,
        kept_from_now: Float[Array, "class state"],
        kept_from_start: Float[Array, "class state"],
    ) -> Float[Array, "trial class"]:
        alpha, exponent = forward
        weight = self.prior / (self.initial * kept_from_start).sum(axis=1)
        joint = (alpha * kept_from_now[..., None]).sum(axis=1) * weight[:, None]
        possible = joint != 0
        largest = jnp.max(exponent, axis=0, keepdims=True, where=possible, initial=-(2**30))
        logits = jnp.log(joint) + np.log(2).item() * (exponent - largest)
        return jnp.where(possible.any(axis=0)[None], logits, jnp.log(self.prior)[:, None]).T
