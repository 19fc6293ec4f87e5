"""The inference package on a problem that it has never heard of, with a known answer."""

import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from _inference import calls
from _inference.calls import LANES, Ask, answer, run, run_together
from _inference.fitters import Fitter
from _inference.prior import Prior
from _inference.problem import Problem
from _inference.result import Result

# Flat wherever the likelihood has mass, at a height of 1/30 for each coefficient.
PRIOR = Prior(("intercept", "slope", "bend"), np.tile([-20.0, -10, 10, 20], (3, 1)))


@jax.jit
def regression(data, rows, _):
    x, y = data
    return jax.scipy.stats.norm.logpdf(y[:, None], x @ rows.T).sum(0)


def toy(seed):
    rng = np.random.default_rng(seed)
    x = np.vander(rng.uniform(0, 2, 40), 3, increasing=True)
    y = x @ [1, -2, 0.5] + rng.normal(size=40)
    covariance, best = np.linalg.inv(x.T @ x), np.linalg.lstsq(x, y)[0]
    top = stats.norm.logpdf(y, x @ best).sum()
    evidence = top + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2 - 3 * np.log(30)
    return Problem(regression, (x, y), PRIOR, 40), best, covariance, top, evidence


@pytest.mark.parametrize("seed", range(3))
def test_sampling_finds_the_evidence_and_the_posterior(seed):
    problem, best, covariance, _, evidence = toy(seed)
    found = run(Fitter()(problem, np.random.default_rng(seed)))
    sd = np.sqrt(np.diag(covariance))
    assert found.log_evidence == pytest.approx(evidence, abs=4 * found.log_evidence_se)
    assert found.log_evidence_se < 0.03
    assert np.all(abs(found.samples.mean(0) - best) < 0.1 * sd)
    np.testing.assert_allclose(found.samples.std(0), sd, rtol=0.06)


def test_a_point_fit_is_least_squares_and_its_file_opens(tmp_path):
    problem, best, _, top, _ = toy(0)
    fitter = Fitter("optax", {"starts": 2})
    estimate = run(fitter(problem, np.random.default_rng(0)))
    head = {"method": "optax", "evidence_kind": fitter.evidence_kind, "seed": 0, "observations": 40}
    Result.of(estimate, PRIOR, level=0.9, known_open=["bend"], **head).save(tmp_path / "toy.npz")
    result = Result.load(tmp_path / "toy.npz")
    np.testing.assert_allclose(list(result.estimate.values()), best, atol=1e-3)
    assert (result.aic, result.bic) == pytest.approx((6 - 2 * top, 3 * np.log(40) - 2 * top))
    assert result.warnings == ("not identified by these data: bend",)


def test_it_imports_neither_package():
    script = """
import sys, _inference.fitters, _inference.result, _inference.selection
assert not [name for name in sys.modules if name.startswith(("jaxrecal", "jaxfusion"))]
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def powers(power, x):
    return {"power": x**power, "both": jnp.stack([x, -x])}


def asking(x, power=2, piece=4, precise=False):
    return answer(Ask(powers, (power,), lambda rows: (rows,), x, piece, precise))


def test_unlike_work_gets_its_own_results_alone_and_together():
    rng = np.random.default_rng(0)
    cases = [(rng.random(rng.integers(1, 90), "f"), 1 + i % 2, 4 << i % 3) for i in range(40)]
    together = dict(run_together(asking(*case) for case in cases))
    for i, case in enumerate(cases):
        for found in (together[i], run(asking(*case))):
            np.testing.assert_allclose(found["power"], case[0] ** case[1], rtol=1e-6)
            np.testing.assert_array_equal(found["both"], [case[0], -case[0]])


def test_fits_share_calls_and_company_changes_nothing(monkeypatch):
    def fit(seed):
        return Fitter()(toy(seed)[0], np.random.default_rng(seed))

    made, stacked = [], calls._stacked
    monkeypatch.setattr(calls, "_stacked", lambda *given: made.append(1) or stacked(*given))
    ((_, alone),) = run_together([fit(0)])
    by_itself = len(made)
    together = dict(run_together(map(fit, range(LANES))))
    np.testing.assert_array_equal(together[0].samples, alone.samples)
    assert len(made) - by_itself < LANES * by_itself / 4


def test_the_precision_that_is_asked_for_holds():
    ((_, found),) = run_together([asking(np.array([1 + 1e-12]), 1, precise=True)])
    assert found["power"][0] == 1 + 1e-12


def test_an_error_reaches_its_own_work_alone():
    def raising():
        yield from asking(np.ones(3, "f"))
        raise ZeroDivisionError

    misfit = answer(Ask(partial(jnp.add, np.ones(3)), (), lambda rows: (rows,), np.ones(2), 2))
    found = dict(run_together([raising(), misfit, asking(np.full(3, 2, "f"))]))
    assert isinstance(found[0], ZeroDivisionError)
    assert isinstance(found[1], TypeError)
    assert found[2]["power"].tolist() == [4, 4, 4]
