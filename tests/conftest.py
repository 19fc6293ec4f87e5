import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(scope="session")
def human_data():
    """The folder of published human data, which is not part of the repository."""
    folder = os.environ.get("JAXRECAL_TEST_DATA")
    if not folder or not Path(folder, "li2025_trials.csv").exists():
        pytest.skip("JAXRECAL_TEST_DATA does not name a folder with li2025_trials.csv")
    return Path(folder)
