"""`jaxrecal reproduce`, and the tables that only it makes."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import jaxrecal as jr
from benchmarks.recal_baseline import PARAMS
from jaxrecal._analyses import paper
from jaxrecal._cli.reproduce import reproduce
from jaxrecal._reproduce import reproduce as run


def test_the_stages_lead_to_the_curves():
    params = PARAMS | {"lapse": 0}
    table = paper.stages(params).pivot(index="time_ms", columns="curve", values="value")
    time = table.index.to_numpy()
    densities = table[["flash", "sound", "measurement", "percept"]] * 4
    np.testing.assert_allclose(densities.sum(), 1, atol=0.01)
    means = densities.mul(time, axis=0).sum() / densities.sum()
    assert means["sound"] - means["flash"] == pytest.approx(means["measurement"], abs=2)
    # The curves come from bounds on the measurement, and the density from the percept itself.
    inside = densities["percept"][abs(time) < params["criterion"]].sum()
    assert inside == pytest.approx(table["simultaneous"][paper.EXAMPLE_SOA], abs=0.02)


def test_a_study_without_exposures_is_refused(tmp_path):
    trials = jr.simulate("unchanged-specific", jr.draw_parameters("unchanged-specific", 1))
    study = jr.read_trials(trials[trials["phase"] == "pre"])
    with pytest.raises(jr.InputError, match="post-tests with known adapters"):
        run(study, tmp_path / "out", quick=True, seed=0)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_every_figure_is_made_and_the_outlier_is_left_out(tmp_path):
    trials = jr.simulate("causal-specific", PARAMS | {"bias": [-20, 20, -340]})
    trials.replace({"participant": {"3": "5"}}).to_csv(tmp_path / "trials.csv", index=False)
    out = tmp_path / "out"
    line = [str(tmp_path / "trials.csv"), "--out", str(out), "--quick", "--workers", "1"]
    result = CliRunner().invoke(reproduce, line, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert "valid fit of every model: participant 5." in result.output
    figures = {path.stem for path in (out / "figures").glob("*.png")}
    assert len(figures) == 20
    assert {"figure-4b", "appendix-6-1", "appendix-6-2", "appendix-13"} <= figures
    ours = pd.read_csv(out / "published.csv", index_col="result")["estimate"]
    assert ours["tau_a of causal-specific"] == pytest.approx(PARAMS["tau_a"], rel=0.15)
    behind = pd.read_csv(out / "figures" / "appendix-4.csv", index_col="model")[["1", "2"]]
    evidence = pd.read_csv(out / "compare" / "evidence.csv", index_col=["participant", "model"])
    own = evidence["log_evidence"][1][behind.index]
    np.testing.assert_allclose(behind["1"], own.max() - own, atol=1e-6)
