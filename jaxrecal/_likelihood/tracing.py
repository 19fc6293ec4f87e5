"""Which parameters a model's functions read, found by tracing them. Mistakes in them show here."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import numpy as np
from jax import Array

from _multisensory.errors import InputError
from jaxrecal._observer.observer import Observer
from jaxrecal._observer.responses import Bounded
from jaxrecal._observer.variation import VARIATION

_RULE = "The rule of {} must be update(measurement, p) or update(measurement, shift, p)"
_ANSWERS = "The answers of {} must be answers(p, adapter_soa, soa), giving three probabilities"


@dataclass
class _Watched(Mapping[str, Array]):
    """Parameter values that note which of them are read."""

    content: dict[str, Array]
    seen: set[str]

    def __getitem__(self, name: str) -> Array:
        value = self.content[name]
        self.seen.add(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self.content)

    def __len__(self) -> int:
        return len(self.content)


@lru_cache(maxsize=64)
def _trace(function: Callable[..., Any], form: str, names: tuple[str, ...]) -> set[str]:
    seen: set[str] = set()

    def call(x: Array) -> Any:
        p = _Watched(dict.fromkeys(names, x[0]), seen)
        if form == "answers":
            below, between, above = function(p, x[0], x)
            return below, between, above
        return function(x, x[0], p) if form == "rule" else function(x, p)

    with jax.numpy_rank_promotion("allow"):
        jax.eval_shape(call, jax.ShapeDtypeStruct((2,), np.float32))
    return seen


def names_read(model: str, observer: Observer, names: tuple[str, ...]) -> tuple[set[str], set[str]]:
    """Of `names`, those that the tests depend on and those that the exposure does."""
    own = tuple(name for name in names if name not in VARIATION)

    def read(function: Callable[..., Any] | None, form: str, *extra: str) -> set[str]:
        try:
            return _trace(function, form, own + extra) if function else set()
        except KeyError as error:
            raise InputError(f"{model} reads {error}, but has only {', '.join(own)}.") from error
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(
                (_ANSWERS if form == "answers" else _RULE).format(model)
                + ", written with jax.numpy (jnp.where in place of if). It raised: "
                + str(error).partition("\n")[0]
            ) from error

    curve, tests, exposure = observer.curve, {"lapse", "guess", *VARIATION}, set()
    if isinstance(curve, Bounded):
        tests |= {"bias", "criterion", *curve.noise.names}
        tests |= read(observer.percept, "percept") | read(observer.push, "push", "exposed")
        if observer.rule:
            exposure = {"bias", "learning_rate", *curve.noise.names} | read(observer.rule, "rule")
    else:
        tests |= read(curve.answers, "answers", "exposed", "noise_factor")
        if "exposed" not in tests:
            raise InputError(f'The answers of {model} must read p["exposed"], to know a pre-test.')
        tests -= set() if "noise_factor" in tests else {"sd_noise"}
    if observer.history:
        tests |= set(observer.history.names)
        exposure |= {"fast_p_common"}.intersection(own)
    if unused := set(own) - tests - exposure:
        raise InputError(f"Nothing in {model} reads {', '.join(sorted(unused))}.")
    return tests.intersection(names), exposure
