"""The `browser_dom` fixture: a page as Chromium holds it once it has loaded."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture
def browser_dom(tmp_path_factory):
    """A function from the path of a page to its DOM as text. Skips where there is no Chromium."""
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
    if browser is None:
        pytest.skip("Chromium is not on PATH")

    def load(path):
        command = [
            browser,
            "--headless",
            "--disable-gpu",
            "--disable-background-networking",
            "--disable-component-update",
            "--no-first-run",
            f"--user-data-dir={tmp_path_factory.mktemp('chromium')}",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            "--dump-dom",
            Path(path).resolve().as_uri(),
        ]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return load
