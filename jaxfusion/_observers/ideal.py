"""The exact Bayesian observer of a task: the forward algorithm over its hidden chain."""

from dataclasses import replace
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._symbols import Signals, encode
from .._tasks.chain import Chain
from .base import Observer, View
from .forward import Forward, leap, leap_length, step


class IdealObserver(Observer):
    """P(class | signals) under the task's own probabilities, the redrawing rule included.

    Signals shorter than `steps` are the start of a trial, whose burst may be yet to come. Longer
    ones are a whole trial. Signals that the task cannot produce in any class leave the belief at
    the prior.

    Attributes:
        prior, initial, transition: The task's chain, with the redrawing rule unfolded.
        tables: For each group of channels, P(symbol | class, state) over its largest value.
        kept: 1 for the states in which a trial may end.
        steps: The length of the task's trials. If it is None, any signals are a whole trial.
    """

    prior: Float[Array, " class"]
    initial: Float[Array, "class state"]
    transition: Float[Array, "class state state"]
    tables: tuple[Float[Array, "class state symbol"], ...]
    kept: Float[Array, " state"]
    widths: tuple[int, ...] = eqx.field(static=True, converter=tuple)
    steps: int | None = eqx.field(static=True, default=None)
    _leap_length: int = eqx.field(static=True, init=False, repr=False)

    def __post_init__(self) -> None:
        parts = (self.transition, *self.tables)
        traced = any(isinstance(part, jax.core.Tracer) for part in parts)
        single_steps = traced or len(self.tables) > 1
        self._leap_length = 1 if single_steps else leap_length(*map(np.asarray, parts))

    @classmethod
    def of(cls, chain: Chain, view: View, steps: int | None = None) -> "IdealObserver":
        """The ideal observer of `steps` steps of `chain`, given the channels in `view`."""
        seen, kept = chain.seen_through(view.channels).unfold()
        tiny = np.finfo(np.float64).tiny
        return cls(
            view=view,
            prior=jnp.asarray(seen.prior),
            initial=jnp.asarray(seen.initial),
            transition=jnp.asarray(seen.transition),
            tables=tuple(
                jnp.asarray(t / t.max(axis=(0, 1), initial=tiny)) for t in seen.flat_tables
            ),
            kept=jnp.asarray(kept),
            widths=seen.widths,
            steps=steps,
        )

    def for_length(self, steps: int) -> Self:
        return self if steps == self.steps else replace(self, steps=steps)

    def logits(self, signals: Signals) -> Float[Array, "trial class"]:
        chance = self._chance_kept(signals.shape[1])
        start, codes = self._begin(signals)
        if self._leap_length > 1:
            later = encode(signals)[:, 1:]
            end = leap(start, self.transition, self.tables[0], later, self._leap_length)
        else:
            end, _ = jax.lax.scan(lambda past, now: (self._advance(past, now), None), start, codes)
        return self._posterior(end, chance[-1], chance[0])

    def running_logits(self, signals: Signals) -> Float[Array, "trial step class"]:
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
        possible = joint > 0
        largest = jnp.max(exponent, axis=0, keepdims=True, where=possible, initial=-(2**30))
        logits = jnp.log(joint) + np.log(2).item() * (exponent - largest)
        return jnp.where(possible.any(axis=0)[None], logits, jnp.log(self.prior)[:, None]).T
