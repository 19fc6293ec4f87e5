"""How a person varies between sessions and test blocks. With standard normal z for each:

offset     = sd_day * z_session + [post] * (shift + sd_effect * z_block)
log window = [post] * post_window + sd_window * (z'_session + z'_block) / sqrt 2
log noise  = sd_noise * (z''_session + z''_block) / sqrt 2
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

VARIATION = ("sd_day", "sd_effect", "sd_window", "post_window", "sd_noise")


class State(NamedTuple):
    """A block's departure from the person's usual curve, or anything else in those three terms."""

    offset: Any
    log_window: Any
    log_noise: Any


class Spread(NamedTuple):
    """A block's mean state, and the sds of its session's part and of its own."""

    mean: State
    session: State
    own: State

    def at(self, session: Any, own: Any) -> State:
        """The state, given three standard normals for the session and three for the block."""
        return State(
            *(m + a * y + b * z for m, a, b, y, z in zip(*self, session, own, strict=True))
        )


def spread(p: Mapping[str, Any], shift: Any) -> Spread:
    """The distribution of a block's state, around a given shift."""
    window, noise = 0.5**0.5 * p["sd_window"], 0.5**0.5 * p["sd_noise"]
    return Spread(
        State(shift, p["post"] * p["post_window"], 0 * noise),
        State(p["sd_day"], window, noise),
        State(p["post"] * p["sd_effect"], window, noise),
    )
