"""The exact Bayesian observer of a task: the forward algorithm over its hidden chain."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._symbols import Signals, encode
from .._tasks.chain import Chain
from .base import Observer, View

# Up to this many states a sum of products, which XLA fuses, beats a matrix product.
_FUSED_STATES = 16

_Forward = tuple[Float[Array, "class state trial"], Int[Array, "class trial"]]


class IdealObserver(Observer):
    """P(class | signals) under the task's own probabilities, the redrawing rule included.

    A trial is taken to be as long as the signals. Signals that the task cannot produce in any
    class leave the belief at the prior.

    Attributes:
        prior, initial, transition: The task's chain, with the redrawing rule unfolded.
        tables: For each group of channels, P(symbol | class, state) over its largest value.
        kept: 1 for the states in which a trial may end.
    """

    prior: Float[Array, " class"]
    initial: Float[Array, "class state"]
    transition: Float[Array, "class state state"]
    tables: tuple[Float[Array, "class state symbol"], ...]
    kept: Float[Array, " state"]
    widths: tuple[int, ...] = eqx.field(static=True, converter=tuple)

    @classmethod
    def of(cls, chain: Chain, view: View) -> "IdealObserver":
        """The ideal observer of `chain`, given the channels in `view`."""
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
        )

    def logits(self, signals: Signals) -> Float[Array, "trial class"]:
        chance = self._chance_kept(signals.shape[1])
        start, codes = self._begin(signals)
        end, _ = jax.lax.scan(lambda past, code: (self._advance(past, code), None), start, codes)
        return self._posterior(end, chance[-1], chance[0])

    def running_logits(self, signals: Signals) -> Float[Array, "trial step class"]:
        chance = self._chance_kept(signals.shape[1])
        start, codes = self._begin(signals)

        def advance(past: _Forward, step: tuple[list[Array], Array]) -> tuple[_Forward, Array]:
            now = self._advance(past, step[0])
            return now, self._posterior(now, step[1], chance[0])

        _, later = jax.lax.scan(advance, start, (codes, chance[1:]))
        first = self._posterior(start, chance[0], chance[0])
        return jnp.concatenate([first[None], later]).swapaxes(0, 1)

    def _begin(self, signals: Signals) -> tuple[_Forward, list[Int[Array, "step trial"]]]:
        """The forward variable after the first step, and each group's later symbols."""
        groups = jnp.split(signals, np.cumsum(self.widths)[:-1], axis=-1)
        codes = [encode(group).astype(jnp.uint8).T for group in groups]
        alpha = self.initial[..., None] * self._likelihood([code[0] for code in codes])
        exponent = jnp.zeros((len(self.prior), len(signals)), jnp.int32)
        return (alpha, exponent), [code[1:] for code in codes]

    def _likelihood(self, codes: list[Int[Array, " trial"]]) -> Float[Array, "class state trial"]:
        first, *rest = (
            table.at[..., code].get(mode="promise_in_bounds")
            for table, code in zip(self.tables, codes, strict=True)
        )
        for factor in rest:
            first = first * factor
        return first

    def _advance(self, past: _Forward, codes: list[Int[Array, " trial"]]) -> _Forward:
        """One step of alpha * 2**exponent = P(signals so far, state | class)."""
        alpha, exponent = past
        states = range(len(self.kept))
        if len(states) <= _FUSED_STATES:
            total = sum(alpha[:, s] for s in states)
            ahead = sum(self.transition[:, s, :, None] * alpha[:, s, None] for s in states)
        else:
            total = alpha.sum(axis=1)
            ahead = jnp.einsum("csn,cst->cnt", self.transition, alpha)
        # Scaling by a power of two, read from the float's bits, is exact and needs no logarithm.
        biased = jax.lax.bitcast_convert_type(jnp.asarray(total, jnp.float32), jnp.int32) >> 23
        scale = jax.lax.bitcast_convert_type((254 - biased) << 23, jnp.float32)
        return ahead * scale[:, None] * self._likelihood(codes), exponent + biased - 127

    def _chance_kept(self, steps: int) -> Float[Array, "step class state"]:
        """P(the trial is not drawn again | class, state) at each step."""

        def back(chance: Array, _: None) -> tuple[Array, Array]:
            return (self.transition * chance[:, None]).sum(axis=-1), chance

        last = jnp.broadcast_to(self.kept, self.initial.shape)
        return jax.lax.scan(back, last, length=steps, reverse=True)[1]

    def _posterior(
        self,
        forward: _Forward,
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
