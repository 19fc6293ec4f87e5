"""What version 0.1.0 saved opens whole: its folders, fits and observers."""

import io
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import jaxfusion as jf
import jaxfusion._cli
import jaxrecal as jr
import jaxrecal._cli

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
RELEASE = "cf5df41"
COMMANDS = {"jaxrecal": jaxrecal._cli.main, "jaxfusion": jaxfusion._cli.main}


def assert_reports_again(program, saved, copy):
    """Every column of every table that the release wrote comes back from the saved results."""
    shutil.copytree(saved, copy, ignore=shutil.ignore_patterns("*.csv", "*.html", "figures"))
    result = CliRunner().invoke(COMMANDS[program], ["report", str(copy)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    tables = list(saved.glob("*.csv"))
    assert tables
    for table in tables:
        old, new = pd.read_csv(table), pd.read_csv(copy / table.name)
        if table.name == "contrasts.csv":  # More pairs are compared today.
            new = old[["observer", "minus", "task"]].merge(new)
        pd.testing.assert_frame_equal(new[old.columns], old, rtol=1e-6, obj=table.name)
    assert "0.1.0" in (copy / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("program", "name"), [("jaxrecal", "folder-format-1"), ("jaxfusion", "sweep-format-1")]
)
def test_a_folder_gives_its_tables_and_its_version(program, name, tmp_path):
    assert_reports_again(program, DATA / name, tmp_path / name)
    page = (tmp_path / name / "report.html").read_text(encoding="utf-8")
    assert f">{version('multisensory-jax')}<" not in page


def test_a_fit_has_its_data_draws_and_predictions():
    fit = jr.load_fit(DATA / "fit-format-1.npz")
    assert (fit.model, fit.status, fit.data.trials) == ("correction-independent", "ok", 200)
    best = jr.log_likelihood(fit.model, dict(fit.samples), fit.data).max()
    assert fit.max_log_likelihood - 3 < best <= fit.max_log_likelihood + 0.01
    assert len(fit.predictions.effects) == 1


@pytest.mark.parametrize("name", ["lf", "nlf2", "rnn4", "ideal"])
def test_an_observer_believes_what_it_did(name):
    (file,) = (DATA / "sweep-format-1" / "saved").glob(f"train__{name}__*.npz")
    with np.load(DATA / "beliefs-format-1.npz") as then:
        now = jf.load_observer(file).probability_right(then["signals"])
        np.testing.assert_allclose(now, then[name], atol=1e-5)


@pytest.mark.slow
def test_every_kind_of_folder_that_the_release_makes(tmp_path):
    source = subprocess.run(
        ["git", "archive", "--format=zip", RELEASE], cwd=ROOT, capture_output=True
    )
    if source.returncode:
        pytest.skip("This is no clone with the release in its history.")
    zipfile.ZipFile(io.BytesIO(source.stdout)).extractall(tmp_path)
    (tmp_path / "multisensory_jax-0.1.0.dist-info").mkdir()
    (tmp_path / "multisensory_jax-0.1.0.dist-info" / "METADATA").write_text(
        "Name: multisensory-jax\nVersion: 0.1.0\n"
    )
    model = jr.model("correction-independent").paper()
    design = jr.Design([-200, 200], range(-400, 401, 100))
    table = jr.simulate(model, jr.draw_parameters(model, 6, design), design)
    table.assign(group=table["participant"].astype(int) % 2).to_csv(tmp_path / "t.csv", index=False)
    two = "--models correction-independent,contingent-independent"
    for number, line in enumerate(
        [
            f"jaxrecal compare t.csv {two}",
            "jaxrecal describe t.csv",
            f"jaxrecal recover models {two} --participants 2 --design t.csv",
            "jaxfusion reproduce --quick",
        ]
    ):
        program, *words = line.split()
        subprocess.run(
            [
                sys.executable,
                "-c",
                f"from {program}._cli import main; main()",
                *words,
                f"--out=old{number}",
            ],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(tmp_path)},
            check=True,
        )
        assert_reports_again(program, tmp_path / f"old{number}", tmp_path / f"new{number}")
