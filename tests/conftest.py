import importlib
import os
from pathlib import Path

import pytest

# Set in the environment, so that worker processes are as strict as this one.
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["MULTISENSORY_JAX_CACHE"] = "off"


@pytest.fixture(scope="session", autouse=True)
def compiled_once(tmp_path_factory):
    """Child processes share compiled code. This one has read JAX's settings, and goes without."""
    importlib.import_module("jax")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("jax")))
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        yield


@pytest.fixture(scope="session")
def human_data():
    """The folder of published human data, which is not part of the repository."""
    folder = os.environ.get("JAXRECAL_TEST_DATA")
    if not folder or not Path(folder, "li2025_trials.csv").exists():
        pytest.skip("JAXRECAL_TEST_DATA does not name a folder with li2025_trials.csv")
    return Path(folder)
