"""A user's own equinox Module, behind the interface of the other observers."""

from typing import Any, ClassVar

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from _multisensory.errors import InputError

from .._symbols import Signals
from .base import Observer


class ModuleObserver(Observer):
    """Wraps a Module that maps one trial, float32 (step, channel), to logits.

    The Module returns (class,) for the trial's end, or (step, class) for its belief after each
    step. Classes are in the order left, right, or left, none, right.

    Attributes:
        module: The user's Module.
    """

    module: Any
    takes_real_values: ClassVar[bool] = True

    def bytes_per_step(self) -> int:
        return 400

    def check_shape(self, steps: int, channels: int) -> None:
        super().check_shape(steps, channels)
        shape, classes = self._output_shape(steps), len(self.classes)
        if shape not in ((classes,), (steps, classes)):
            raise InputError(
                f"{type(self.module).__name__} must return logits of shape ({classes},) or "
                f"({steps}, {classes}) for the classes {self.classes}, not {shape}."
            )

    def has_running_belief(self, steps: int) -> bool:
        return len(self._output_shape(steps)) == 2

    def logits(self, signals: Signals) -> Float[Array, "trial class"]:
        logits = self._outputs(signals)
        return logits if logits.ndim == 2 else logits[:, -1]

    def running_logits(self, signals: Signals) -> Float[Array, "trial step class"]:
        if not self.has_running_belief(signals.shape[1]):
            raise InputError(
                f"{type(self.module).__name__} gives logits only for the trial's end. "
                "For a belief at each step, return them with shape (step, class)."
            )
        return self._outputs(signals)

    def _outputs(self, signals: Signals) -> Array:
        return jax.vmap(lambda trial: self.module(trial))(signals.astype(jnp.float32))

    def _output_shape(self, steps: int) -> tuple[int, ...]:
        trial = jax.ShapeDtypeStruct((steps, len(self.view.channels)), jnp.float32)
        try:
            output = eqx.filter_eval_shape(lambda module, x: module(x), self.module, trial)
            return tuple(output.shape)
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            raise InputError(
                f"{type(self.module).__name__} must map one trial, a float32 array of shape "
                f"{trial.shape}, to an array of logits. Calling it gave: {error}"
            ) from error
