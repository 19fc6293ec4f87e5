"""Points of subjective simultaneity, JNDs and windows of a descriptive model's fitted curves."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from _inference.calls import Steps
from jaxrecal._data.records import TASKS, Block
from jaxrecal._likelihood.forward import Forward, elementwise
from jaxrecal._likelihood.packed import Stacked
from jaxrecal._observer.responses import Curve, as_columns, rising_root

_REACH = 30_000.0


class Measures(NamedTuple):
    """Summaries of each block's psychometric functions, in ms and without lapses."""

    pss_ms: Float[np.ndarray, "draw block"]
    jnd_ms: Float[np.ndarray, "draw block"]
    window_ms: Float[np.ndarray, "draw block"]


@partial(jax.jit, static_argnums=0)
def _quartiles(curve: Curve, values: Stacked) -> Array:
    """The SOAs at which "visual first" is answered on 25%, 50% and 75% of trials."""
    p = {name: value[None] for name, value in values.named().items()} | {"lapse": jnp.zeros(())}
    levels = np.array([[0.25], [0.5], [0.75]], p["bias"].dtype)
    edge = _REACH + 0 * levels * p["bias"]
    return rising_root(lambda soa: as_columns(curve(soa, p), p["task"], p)[2] - levels, -edge, edge)


def measures(forward: Forward) -> Steps[Measures]:
    """The measures of every block.

    The window lies between the 50% points of "auditory first" and "visual first", and the PSS is
    its centre. With order trials alone the PSS is the 50% point of their one curve. The JND is
    half the distance from the 25% to the 75% point of "visual first".
    """
    laid, test, order = forward.layout, forward.test, TASKS.index("order")
    order_only = np.array([(block.task == order).all() for block in laid.data.blocks])
    by_block = laid.model.per_session == "all"
    order_only &= by_block or order_only.all()
    curve = laid.model.observer.curve
    values = {name: test[name] for name in (*curve.names, "guess")}
    values["task"] = np.where(order_only, order, TASKS.index("ternary"))
    low, middle, high = (yield from elementwise(_quartiles, curve, values)).astype(float)
    window = (test["hi"] - test["lo"] + abs(test["push"])).astype(float)
    pss = np.where(order_only, middle, middle - window / 2)
    return Measures(pss, (high - low) / 2, np.where(order_only & by_block, np.nan, window))


def baselines_of(blocks: Sequence[Block], post: Block) -> list[int]:
    """The pre-tests that a post-test is compared with: its session's, its condition's, or any."""

    def claim(pre: Block) -> tuple[bool, ...]:
        own = pre.session == post.session and pre.condition in (post.condition, "")
        return own, pre.condition == post.condition, not pre.condition, pre.session == post.session

    claims = {i: claim(block) for i, block in enumerate(blocks) if block.phase == "pre"}
    best = max(claims.values(), default=None)
    return [i for i, own in claims.items() if own == best]


def changes(
    blocks: Sequence[Block], measure: Float[np.ndarray, "draw block"]
) -> Float[np.ndarray, "draw post"]:
    """Each post-test's change in a measure. Without a pre-test it is NaN."""
    posts = [(i, baselines_of(blocks, b)) for i, b in enumerate(blocks) if b.phase == "post"]
    found = [measure[:, i] - (measure[:, pre].mean(1) if pre else np.nan) for i, pre in posts]
    return np.array(found).reshape(len(posts), len(measure)).T
