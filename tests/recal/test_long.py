"""The long checks of the real study, calibration and interrupted runs."""

import random
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from scipy import stats

import jaxrecal as jr

pytestmark = pytest.mark.slow

MEAN_BAYES_FACTORS = {
    "causal-specific": 45.8,
    "causal-independent": 37.8,
    "contingent-mirrored": 16.8,
    "contingent-specific": 9.7,
    "contingent-independent": 6.2,
    "correction-specific": 3.4,
    "correction-independent": 0,
}


@pytest.fixture(scope="module")
def nine(real_study):
    return {label: data for label, data in real_study.items() if label != "5"}


@pytest.fixture(scope="module")
def evidences(reference):
    return reference("evidence.csv").set_index(["participant", "model"])["log_evidence"]


@pytest.mark.parametrize("seed", range(3))
def test_the_real_comparison(seed, nine, evidences):
    comparison = jr.compare(nine, MEAN_BAYES_FACTORS, seed=seed, paper=True)
    assert comparison.dropped == []
    errors = {key: comparison.fits[key].log_evidence - value for key, value in evidences.items()}
    means = comparison.log_bayes_factors.mean()
    print(f"worst error {max(map(abs, errors.values())):.3f}; means {means.round(2).to_dict()}")
    assert max(map(abs, errors.values())) <= 0.04
    assert means.to_dict() == pytest.approx(MEAN_BAYES_FACTORS, abs=0.08)  # They are rounded.


@pytest.mark.parametrize("name", ["causal-specific", "causal-independent", "contingent-specific"])
def test_the_reported_error_is_the_spread_over_seeds(name, nine):
    ratios = []
    for label in "12":
        fits = [
            jr.fit(jr.model(name).paper(), nine[label], seed=seed, predictions=False)
            for seed in range(10)
        ]
        spread = np.std([fit.log_evidence for fit in fits], ddof=1)
        reported = np.sqrt(np.mean([fit.log_evidence_se**2 for fit in fits]))
        print(f"{name} {label}: spread {spread:.4f}, reported {reported:.4f}")
        ratios.append(spread / reported)
    low, high = np.sqrt(stats.chi2(18).ppf([0.001, 0.999]) / 18)
    assert low < np.sqrt(np.mean(np.square(ratios))) < high


def test_vbmc_comes_within_half_a_nat(nine, evidences):
    study = {label: nine[label] for label in "34"}
    comparison = jr.compare(
        study, ["causal-specific", "contingent-specific"], method="vbmc", paper=True
    )
    errors = {key: fit.log_evidence - evidences[key] for key, fit in comparison.fits.items()}
    print(errors)
    assert all(-0.5 < error < 0.1 for error in errors.values())


@pytest.mark.parametrize("method", ["optax", "sampling"])
def test_observed_effects(method, nine, reference):
    description = jr.describe(nine, method=method, paper=True)
    found = description.effects.groupby("adapter_soa_ms")["effect_ms"].mean()
    expected = reference("observed_effects.csv")["mean_effect_ms"]
    print(f"{method}: worst difference {abs(found.to_numpy() - expected).max():.2f} ms")
    assert description.dropped == []
    np.testing.assert_allclose(found, expected, atol={"optax": 0.05, "sampling": 0.7}[method])


@pytest.mark.parametrize("name", ["causal-specific", "contingent-specific"])
def test_simulation_based_calibration(name):
    recovery = jr.recover_parameters(name, participants=200, paper=True)
    print(recovery.accuracy, recovery.problems)
    assert len(recovery.kept) >= 196
    assert recovery.accuracy["coverage"].between(0.83, 0.97).all()
    for _, ranks in recovery.parameters.groupby("parameter")["rank"]:
        assert stats.kstest(ranks, "uniform").pvalue > 0.001


def command(*arguments):
    return [sys.executable, "-c", "from jaxrecal._cli import main; main()", *map(str, arguments)]


MODELS = "correction-specific,contingent-independent"


@pytest.fixture(scope="module")
def trials_file(tmp_path_factory):
    file = tmp_path_factory.mktemp("trials") / "trials.csv"
    jr.simulate("correction-specific", jr.draw_parameters("correction-specific", 10)).to_csv(
        file, index=False
    )
    return file


@pytest.fixture(params=["compare", "recover"])
def head(request, trials_file):
    """A command line up to its folder."""
    simulated = ("recover", "models", "--participants", 5)
    start = ("compare", trials_file) if request.param == "compare" else simulated
    return (*start, "--models", MODELS, "--out")


def assert_same_tables(folder, other):
    tables = list(folder.glob("*.csv"))
    assert tables
    for table in tables:
        assert (other / table.name).read_bytes() == table.read_bytes()


def test_killed_runs_resume_to_the_same_tables(head, tmp_path):
    subprocess.run(command(*head, tmp_path / "whole"), check=True)
    rng, broken = random.Random(0), tmp_path / "broken"
    for workers, saved in ((1, 0), (2, 4), (3, 12)):
        with subprocess.Popen(command(*head, broken, "--workers", workers)) as process:
            while process.poll() is None and len(list(broken.glob("fits/*.npz"))) < saved:
                time.sleep(0.02)
            time.sleep(rng.uniform(0, 0.2 if saved else 3))
            process.kill()
        assert not (broken / "report.html").exists()
    subprocess.run(command(*head, broken, "--workers", 1), check=True)
    assert_same_tables(tmp_path / "whole", broken)


def test_a_dask_run_that_loses_a_worker_gives_the_same_tables(head, tmp_path):
    subprocess.run(command(*head, tmp_path / "local"), check=True)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(lambda: psutil.Process().pid).values()))
        with subprocess.Popen(
            command(*head, tmp_path / "dask", "--scheduler", cluster.scheduler_address)
        ) as process:
            while process.poll() is None and len(list(tmp_path.glob("dask/fits/*.npz"))) < 3:
                time.sleep(0.02)
            psutil.Process(victim).kill()
    assert process.returncode == 0
    assert_same_tables(tmp_path / "local", tmp_path / "dask")
