"""A line now and then from work that takes minutes."""

import logging
import math
import time
from collections.abc import Callable

QUIET_SECONDS = 60.0
_LOG = logging.getLogger("jaxfusion")


def pace(units: str, *, total: int, start: int = 0) -> Callable[[int], None]:
    """A function to call with the number done. Once a minute it logs that, and the time left.

    The level is WARNING, the lowest that Python shows without being asked to.
    """
    began = last = time.monotonic()

    def report(done: int) -> None:
        nonlocal last
        now = time.monotonic()
        if start < done < total and now - last >= QUIET_SECONDS:
            left = math.ceil((now - began) * (total - done) / (done - start) / 60)
            _LOG.warning(f"{done:,} of {total:,} {units} done; about {left:,} min left")
            last = now

    return report
