"""What all tasks share, and the task that a user makes from a chain and a table."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray
from numpy.typing import ArrayLike

from _multisensory.errors import InputError

from .._checks import (
    MAX_CHANNELS,
    MAX_STEPS,
    MAX_TRIALS,
    distribution,
    is_traced,
    probabilities,
    trial_lengths,
    whole,
)
from .chain import Chain, paired_channels
from .sampling import Drawn, Trials, make_sampler, sample_all

MAX_STATES = 257
MAX_JOINT_CHANNELS = 5
MAX_TABLE_CELLS = 60_000_000


class Task(ABC):
    """A source of trials whose probabilities are known.

    Attributes:
        steps: The number of steps in a trial.
        channels: The number of channels.
        name: The task's label in tables and figures.
    """

    steps: int
    channels: int
    name: str

    @abstractmethod
    def _make_chain(self) -> Chain:
        """Check the task's settings, and turn them into probabilities."""

    def __post_init__(self) -> None:
        whole("steps", self.steps, high=MAX_STEPS)
        chain = self.chain
        whole("The number of channels", sum(chain.widths), high=MAX_CHANNELS)
        if not chain.redraw:
            return
        unfolded, _ = chain.unfold()
        cells = self.steps * np.count_nonzero(~chain.emitting) * unfolded.tables[0].size
        if cells > MAX_TABLE_CELLS:
            raise InputError(
                f"Redrawing silent trials needs a table of {cells:,} cells here, and the limit is "
                f"{MAX_TABLE_CELLS:,}. Use fewer steps, or fewer states (shorter bursts)."
            )
        self._require_emission(self.steps)

    def __getstate__(self) -> dict[str, object]:
        # The sampler lives on a device, and a worker builds its own.
        return {name: value for name, value in vars(self).items() if name != "_samplers"}

    @cached_property
    def chain(self) -> Chain:
        """The task's probabilities."""
        return self._make_chain()

    @property
    def classes(self) -> tuple[int, ...]:
        """The directions that occur: (-1, 1), or (-1, 0, 1) if the target may be absent."""
        return self.chain.classes

    @property
    def definition(self) -> tuple[Any, ...]:
        """Everything that decides the trials, for fingerprints."""
        return self.chain, self.steps

    @property
    def shows_symbols(self) -> bool:
        """Whether the signals are all -1, 0 and +1."""
        return True

    @property
    def is_symmetric(self) -> bool:
        """Whether swapping left and right, in directions and signals alike, changes nothing."""
        return self.chain.is_symmetric

    @property
    def sampler(self) -> Drawn:
        """The tables that draw trials; `sampler.draw(key, index)` gives any part of a sample."""
        return self._sampler(any_length=False)

    def _sampler(self, *, any_length: bool) -> Drawn:
        kept = vars(self).setdefault("_samplers", {})
        if any_length not in kept:
            sampler = self._make_sampler(any_length=any_length)
            if is_traced(sampler):
                return sampler
            # The task keeps its sampler, and may first ask for it inside a caller's jit.
            with jax.ensure_compile_time_eval():
                kept[any_length] = jax.device_put(sampler)
        return kept[any_length]

    def _make_sampler(self, *, any_length: bool) -> Drawn:
        make = partial(make_sampler, steps=self.steps, any_length=any_length)
        if not is_traced(self.chain.tables):
            return make(self.chain)
        # Alias tables are built on the host, so traced chances go there once they have values.
        traced = {name: value for name, value in self._fields().items() if is_traced(value)}
        even = tuple(np.ones(table.shape) for table in self.chain.tables)
        return jax.pure_callback(
            lambda given: make(replace(self, **jax.tree.map(np.asarray, given)).chain),  # type: ignore[type-var]
            make(replace(self.chain, tables=even)),
            jax.lax.stop_gradient(traced),
            vmap_method="sequential",
        )

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    def settings(self) -> dict[str, object]:
        """The kind of task and its settings, as plain data. Tables are given by their shapes."""
        plain = {name: _plain(value) for name, value in self._fields().items() if name != "name"}
        return {"kind": type(self).__name__, **plain}

    def sample(self, key: PRNGKeyArray, trials: int, *, lengths: ArrayLike | None = None) -> Trials:
        """Draw `trials` trials. A longer draw from the same key begins with the same trials.

        This is a pure function of `key`, for use under `jit` (with `trials` static) and `vmap`.
        `lengths` gives each trial its own number of steps, up to `steps`, after which it holds
        zeros. The hidden chain is the same at any length, and so is the redrawing rule.
        """
        return self._sample(key, trials, lengths, states=False)

    def hidden_states(
        self, key: PRNGKeyArray, trials: int, *, lengths: ArrayLike | None = None
    ) -> Int[Array, "trial step"]:
        """The chain's states in the trials that `sample` draws from the same arguments.

        In a `BurstTask` the state is the number of steps that the burst has left, or 0 in silence.
        """
        return self._sample(key, trials, lengths, states=True)

    def _sample(self, key: PRNGKeyArray, trials: int, lengths: Any, *, states: bool) -> Any:
        if isinstance(key, Integral):
            raise InputError(f"`sample` takes a key and not a seed. Pass jax.random.key({key}).")
        trials = whole("trials", trials, high=MAX_TRIALS)
        if lengths is not None:
            if is_traced(lengths):
                raise InputError("`sample` cannot take traced `lengths`. Give a NumPy array.")
            lengths = trial_lengths(lengths, trials, high=self.steps)
            self._require_emission(int(lengths.min()))
        sampler = self._sampler(any_length=lengths is not None)
        return sample_all(sampler, key, trials, lengths, states=states)

    def _require_emission(self, steps: int) -> None:
        chain = replace(self.chain, tables=())
        if not np.all((chain.unfold()[0].initial * chain.chance_kept(steps)[0]).sum(axis=1) > 0):
            raise InputError(
                "With redraw=True every class must be able to reach an emitting state within "
                f"{steps} steps. Change `emitting` or the chain, or pass redraw=False."
            )


@dataclass(frozen=True, eq=False)
class ChainTask(Task):
    """A task of your own. Symbols are in the order -1, 0, +1 on every axis of length 3.

    Attributes:
        transition: P(next state | state), as (state, state) or (class, state, state).
        table: P(symbol | class, state), as (class, state, channel, 3). Two classes are left and
            right; three are left, none and right.
        steps: The number of steps in a trial.
        joint: Whether `table` gives the channels' joint probabilities instead, as
            (class, state, 3, ..., 3) with one axis per channel.
        initial: P(first state), as (state,) or (class, state). The default is the stationary
            distribution.
        prior: P(class). The default is equal chances.
        emitting: Which states count as emitting. The default is all but the first, or the only one.
        redraw: Whether a trial with no emitting step is drawn again, keeping its class.
        name: The task's label in tables and figures.
    """

    transition: ArrayLike
    table: ArrayLike
    _: KW_ONLY
    steps: int = 500
    joint: bool = False
    initial: ArrayLike | None = None
    prior: ArrayLike | None = None
    emitting: ArrayLike | None = None
    redraw: bool = False
    name: str = "chain"

    @property
    def channels(self) -> int:  # type: ignore[override]
        """The number of channels."""
        return sum(self.chain.widths)

    def _make_chain(self) -> Chain:
        table = self._checked_table()
        classes, states = table.shape[:2]

        def per_class(name: str, values: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
            array = distribution(name, values)
            if array.shape not in (shape, (classes, *shape)):
                raise InputError(
                    f"`table` has {classes} classes and {states} states, so {name} must have "
                    f"shape {shape} or {(classes, *shape)}, not {array.shape}."
                )
            return np.broadcast_to(array, (classes, *shape)).copy()

        transition = per_class("each row of `transition`", self.transition, (states, states))
        initial = self.initial
        if initial is None:
            initial = np.array([stationary(matrix) for matrix in transition])
        prior = np.full(classes, 1 / classes) if self.prior is None else self.prior
        prior = distribution("`prior`", prior)
        if prior.shape != (classes,) or not prior.all():
            raise InputError(f"`prior` must give a chance above 0 to each of {classes} classes.")
        emitting = np.arange(states) >= min(1, states - 1)
        if self.emitting is not None:
            emitting = np.array(self.emitting)
        if emitting.shape != (states,) or not np.isin(emitting, (0, 1)).all():
            raise InputError(f"`emitting` must be True or False for each of {states} states.")
        return Chain(
            prior=prior,
            initial=per_class("`initial`", initial, (states,)),
            transition=transition,
            tables=(table,) if self.joint else paired_channels(table),
            emitting=emitting.astype(bool),
            redraw=bool(self.redraw),
        )

    def _checked_table(self) -> np.ndarray:
        shape = probabilities("`table`", self.table).shape
        symbol_axes = shape[2:] if self.joint else shape[3:4] * (len(shape) == 4)
        if set(symbol_axes) != {3} or shape[0] not in (2, 3) or 0 in shape:
            raise InputError(
                "`table` must have shape (class, state, channel, 3), or (class, state, 3, ..., 3) "
                f"with joint=True, for 2 or 3 classes. It has shape {shape}."
            )
        whole("The number of states", shape[1], high=MAX_STATES)
        whole("The number of channels in a joint table", len(symbol_axes), high=MAX_JOINT_CHANNELS)
        return distribution("each state of `table`", self.table, axes=len(symbol_axes))


def _plain(value: Any) -> object:
    if isinstance(value, Mapping):
        return {str(key): float(chance) for key, chance in value.items()}
    array = np.asarray(value)
    return array.tolist() if array.ndim < 2 else f"array of shape {array.shape}"


def stationary(transition: np.ndarray) -> np.ndarray:
    """The distribution that `transition` leaves as it is."""
    states = len(transition)
    equations = np.vstack([transition.T - np.eye(states), np.ones(states)])
    solution, _, rank, _ = np.linalg.lstsq(equations, np.eye(states + 1)[-1], rcond=1e-12)
    if rank < states:
        raise InputError("The chain has more than one stationary distribution. Give `initial`.")
    return solution.clip(0, 1)
