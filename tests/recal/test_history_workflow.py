"""`describe --history`, with its folder and report."""

import pandas as pd
from click.testing import CliRunner

import jaxrecal as jr
from jaxrecal._cli import main
from tests.recal.sequences import sequences


def test_history_is_saved_and_resumed_and_a_lost_fit_shows(tmp_path):
    source, out = tmp_path / "trials.csv", tmp_path / "out"
    sequences(3, "simultaneity", kernel=(60,), trials=450).to_csv(source, index=False)
    line = ["describe", source, "--history", 2, "--noise", "gaussian", "--workers", 1, "--out", out]
    first = CliRunner().invoke(main, list(map(str, line)))
    assert first.exit_code == 0, first.output
    assert "the last answer moves the window" in first.output
    table = pd.read_csv(out / "history.csv", dtype={"participant": str})
    assert list(table)[:6] == ["participant", "phase", "term", "estimate", "lower", "upper"]
    assert (table["lower"][table["term"] == "stimulus[1]"] > 0).all()
    assert (out / "figures" / "history.png").exists()

    min((out / "fits").glob("*history*")).unlink()
    assert jr.load_results(out).problems["model"].tolist() == ["history-pre"]
    again = jr.describe(jr.read_trials(source), history=2, noise="gaussian", out=out, workers=1)
    pd.testing.assert_frame_equal(again.history, table)
