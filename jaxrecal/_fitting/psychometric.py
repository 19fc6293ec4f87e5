"""Points of subjective simultaneity, JNDs and windows of a descriptive model's fitted curves."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxrecal._data.records import TASKS, Block
from jaxrecal._likelihood.batches import in_pieces
from jaxrecal._likelihood.forward import Forward
from jaxrecal._observer.noise import Noise
from jaxrecal._observer.responses import response_probabilities, rising_root

_REACH = 30_000.0


class Measures(NamedTuple):
    """Summaries of each block's psychometric functions, in ms and without lapses."""

    pss_ms: Float[np.ndarray, "draw block"]
    jnd_ms: Float[np.ndarray, "draw block"]
    window_ms: Float[np.ndarray, "draw block"]


@partial(jax.jit, static_argnums=0)
@partial(jax.vmap, in_axes=(None, None, 0))
def _quartiles(noise: Noise, task: Any, p: Any) -> Any:
    """The SOAs at which "visual first" is answered on 25%, 50% and 75% of trials."""
    levels = jnp.array([0.25, 0.5, 0.75], p["bias"].dtype)
    attentive = p | {"lapse": jnp.zeros_like(p["lapse"])}
    edge = jnp.full_like(levels, _REACH)
    return rising_root(
        lambda soa: response_probabilities(noise, soa, task, attentive)[2] - levels, -edge, edge
    )


def measures(forward: Forward) -> Measures:
    """The measures of every block.

    The window lies between the 50% points of "auditory first" and "visual first", and the PSS is
    its centre. With order trials alone the PSS is the 50% point of their one curve. The JND is
    half the distance from the 25% to the 75% point of "visual first".
    """
    laid, test = forward.layout, forward.values.test
    order_only = laid.data.tasks == ("order",)
    task = np.int32(TASKS.index("order" if order_only else "ternary"))
    flat = jax.tree.map(np.ravel, test)

    def f(index: np.ndarray) -> Any:
        return _quartiles(laid.model.observer.noise, task, jax.tree.map(lambda x: x[index], flat))

    with jax.enable_x64(False):
        found = in_pieces(f, np.arange(test["bias"].size), 1024).astype(float)
    low, middle, high = found.T.reshape(3, *test["bias"].shape)
    window = (test["hi"] - test["lo"]).astype(float)
    by_set = (middle if order_only else middle - window / 2, (high - low) / 2, window)
    return Measures(*np.array(by_set)[:, :, list(laid.test_sets)])


def baseline_of(blocks: tuple[Block, ...], post: Block) -> int | None:
    """The pre-test that a post-test is compared with: its condition's, its session's, or any."""
    pres = [i for i, block in enumerate(blocks) if block.phase == "pre"]
    return max(
        pres,
        key=lambda i: (
            blocks[i].condition == post.condition,
            not blocks[i].condition,
            blocks[i].session == post.session,
        ),
        default=None,
    )


def observed_effects(blocks: tuple[Block, ...], pss: np.ndarray) -> Float[np.ndarray, "draw post"]:
    """Each post-test's change in the PSS. Without a pre-test it is NaN."""
    posts = [(i, baseline_of(blocks, b)) for i, b in enumerate(blocks) if b.phase == "post"]
    changes = [pss[:, i] - (np.nan if pre is None else pss[:, pre]) for i, pre in posts]
    return np.array(changes).reshape(len(posts), len(pss)).T
