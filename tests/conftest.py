import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from _multisensory.cache import FAULT

# Set in the environment, so that worker processes are as strict as this one.
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["MULTISENSORY_JAX_CACHE"] = "off"
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
# All the processes of a run share compiled code. Those of xdist inherit the folder.
OWN_CACHE = None if "PYTEST_XDIST_WORKER" in os.environ else tempfile.mkdtemp(prefix="compiled-")
if OWN_CACHE:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = OWN_CACHE


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", f"ignore:{FAULT}")
    if OWN_CACHE:
        config.add_cleanup(lambda: shutil.rmtree(OWN_CACHE, ignore_errors=True))


@pytest.fixture(scope="session")
def human_data():
    """The folder of published human data, which is not part of the repository."""
    folder = os.environ.get("JAXRECAL_TEST_DATA")
    if not folder or not Path(folder, "li2025_trials.csv").exists():
        pytest.skip("JAXRECAL_TEST_DATA does not name a folder with li2025_trials.csv")
    return Path(folder)


@pytest.fixture
def compilations():
    """A context that gives a list with an entry for each compilation inside it."""
    import jax

    @contextmanager
    def count():
        seen = []

        def listen(event, _seconds, **details):
            if event.endswith("backend_compile_duration"):
                seen.append(details.get("fun_name"))

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            yield seen
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)

    return count
