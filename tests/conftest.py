import os
import shutil
import sys
import tempfile
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

from _multisensory.cache import FAULT

# Set in the environment, so that worker processes are as strict as this one.
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["MULTISENSORY_JAX_CACHE"] = "off"
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"


def pytest_configure(config):
    """All the processes of a run share compiled code. Those of xdist inherit the variables."""
    config.addinivalue_line("filterwarnings", f"ignore:{FAULT}")
    if hasattr(config, "workerinput"):
        return
    folder = tempfile.mkdtemp(prefix="compiled-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    if config.getoption("markexpr") == "not slow" and version("jaxlib").startswith("0.10."):
        # XLA's older emitters compile 1.6 times as fast. The slow tests keep the default ones.
        flags = os.environ.get("XLA_FLAGS", "")
        os.environ["XLA_FLAGS"] = f"{flags} --xla_cpu_use_fusion_emitters=false".strip()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(Path(folder, "jax"))
    if sys.dont_write_bytecode and not Path(find_spec("jax").cached).exists():
        # Each child would otherwise spend seconds on compiling the libraries' sources.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = sys.pycache_prefix = str(Path(folder, "python"))
        sys.dont_write_bytecode = False


@pytest.fixture(scope="module")
def quick_compilation(request):
    """For tests that compile far longer than they compute. Slow tests keep XLA's optimisations."""
    import jax

    quick = request.config.getoption("markexpr") == "not slow"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", str(quick))
        jax.config.update("jax_disable_most_optimizations", quick)
        yield
        jax.config.update("jax_disable_most_optimizations", False)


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
