"""Settings for the processes that are ours alone: the commands and their workers."""

import atexit
import gc

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def collect_garbage_rarely() -> None:
    """Imports, tracing and figures make millions of lasting objects, which Python would rescan."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
