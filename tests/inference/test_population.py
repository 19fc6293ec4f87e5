"""Populations of people with normal likelihoods, whose posterior and evidence are known exactly."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

from _inference import pooling
from _inference.chains import effective_size
from _inference.crowd import Crowd
from _inference.gibbs import Gibbs
from _inference.hierarchy import Hierarchy
from _inference.measures import Measured, pool_measures
from _inference.population import Population
from _inference.predictors import Predictors, parse
from _inference.prior import Prior
from _inference.problem import Problem
from _inference.scales import Scale
from _inference.unshrink import Draws, unshrunk
from _multisensory.errors import InputError

COUNT = 24
GROUP = np.arange(COUNT) % 2
HEAD = {"model": "toy", "predictors": "group + age", "level": 0.9, "seed": 0}
# The last has no part in the likelihood.
SCALES = {"a": Scale("linear", 5, 2), "b": Scale("log", 1, 1, (0, np.inf)), "c": Scale("logit", 0)}


@dataclass(frozen=True)
class Normal:
    def __call__(self, data, x, noise):
        seen, sd = data[:, :, None]
        linked = jnp.stack([x[:, 0], jnp.log(x[:, 1])])
        return -jnp.sum(((linked - seen) / sd) ** 2 / 2 + jnp.log(sd * (2 * np.pi) ** 0.5), 0)


@pytest.fixture(scope="module")
def table():
    age = np.random.default_rng(0).uniform(20, 80, COUNT)
    return pd.DataFrame({"group": pd.Categorical(np.take(["old", "young"], GROUP)), "age": age})


def exact(seen, covariance, design, scale, parts):
    """The log evidence, and the coefficients' and sds' means and sds, over a grid of the sds."""
    x = design - np.r_[0, design[:, 1:].mean(0)]
    inner = np.linalg.inv(x[:, 1:].T @ x[:, 1:] / len(x)) * 0.25
    centring = np.eye(x.shape[1])
    centring[0, 1:] = -design[:, 1:].mean(0)
    prior = np.pad(inner, (1, 0))
    prior[0, 0] = 1
    prior = scale.step**2 * centring @ prior @ centring.T
    axis = (np.arange(32) + 0.5) * 0.05
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    total = (
        design @ prior @ design.T + covariance + np.tensordot((scale.step * grid) ** 2, parts, 1)
    )
    pulled = np.linalg.solve(
        total, np.broadcast_to(seen - scale.centre, total.shape[:2])[..., None]
    )
    log = -(pulled[..., 0] @ (seen - scale.centre) + np.linalg.slogdet(2 * np.pi * total)[1]) / 2
    log += np.sum(stats.halfnorm.logpdf(grid, scale=0.5) + np.log(0.05), 1)
    weights, gain = np.exp(log - logsumexp(log)), prior @ design.T
    means = np.c_[(gain @ pulled)[..., 0], scale.step * grid]
    means[:, 0] += scale.centre
    within = np.diagonal(prior - gain @ np.linalg.solve(total, gain.T), axis1=1, axis2=2)
    mean = weights @ means
    sd = np.sqrt(weights @ ((means - mean) ** 2 + np.pad(within, ((0, 0), (0, 2)))))
    return logsumexp(log), mean, sd


def assert_matches(samples, mean, sd):
    assert np.all(abs(samples.mean().to_numpy() - mean) < 0.2 * sd)
    assert samples.std().to_numpy() == pytest.approx(sd, rel=0.15)


@pytest.fixture(scope="module")
def toy(table):
    rng = np.random.default_rng(1)
    sds = np.array([[0.3], [0.3]]) * np.where(GROUP, 1, 3)
    truth = np.array([4 + 0.03 * table["age"], 0.5 + 0.6 * GROUP]) + rng.normal(0, 0.4, sds.shape)
    seen = rng.normal(truth, sds)
    prior = Prior(tuple(SCALES), np.array([[0, 2, 8, 10], [0.1, 1, 5, 9], [0, 0.2, 0.8, 1]]))
    problems = [
        Problem(Normal(), np.array([y, s]), prior, 2) for y, s in zip(seen.T, sds.T, strict=True)
    ]
    design = Predictors.of(table, parse("group + age"), strict=True)
    hierarchy = Hierarchy(design.matrix, 3, 2)

    def fit():
        found = pooling.pool(Gibbs(Crowd(problems, SCALES), hierarchy, GROUP, rng))
        return Population.of(found, hierarchy, design, SCALES, ["old", "young"], **HEAD)

    return seen, sds, design, fit


def test_posterior_and_evidence_are_the_exact_ones_and_survive_a_file(toy, tmp_path, monkeypatch):
    seen, sds, design, fit = toy
    monkeypatch.setattr(pooling, "LEAST_EFFECTIVE", 500)
    fit().save(tmp_path / "population.npz")
    found, total = Population.load(tmp_path / "population.npz"), 0
    parts = [np.diag(g == GROUP) for g in (0, 1)]
    for name, y, sd in zip("ab", seen, sds, strict=True):
        evidence, *moments = exact(y, np.diag(sd**2), design.matrix, SCALES[name], parts)
        assert_matches(found.samples.filter(regex=f"^{name}: "), *moments)
        total += evidence
    assert found.log_evidence_se < 0.15
    assert found.log_evidence == pytest.approx(total, abs=3 * found.log_evidence_se)

    # What the data cannot show stays as its prior has it.
    _, *moments = exact(seen[0], 1e9 * np.eye(COUNT), design.matrix, SCALES["c"], parts)
    assert_matches(found.samples.filter(regex="^c: "), *moments)
    ratio = found.differences.query("parameter == 'b' and predictor == 'group'").iloc[0]
    term = found.coefficients.query("parameter == 'b' and term == 'group[T.young]'").iloc[0]
    assert (ratio["level"], ratio["versus"]) == ("young", "old")
    assert ratio["ratio_lower"] == pytest.approx(np.exp(term["lower"]), rel=1e-3)

    import arviz

    posterior = found.to_arviz()
    theirs = float(arviz.ess(posterior, var_names="a: age", method="mean")["a: age"])
    ours = effective_size(found.samples["a: age"].to_numpy().reshape(16, -1).T[..., None])
    assert ours.item() == pytest.approx(theirs, rel=0.1)


def test_a_fit_with_too_few_effective_draws_has_no_numbers(toy, monkeypatch):
    for name, value in {"LEAST_EFFECTIVE": 1e6, "_SWEEPS": 8, "_MOST_SWEEPS": 8}.items():
        monkeypatch.setattr(pooling, name, value)
    found = toy[-1]()
    assert found.status == "not_converged" and "effective draws" in found.message
    assert set(found.message.partition("The slowest: ")[2][:-1].split(", ")) == set(SCALES)
    assert found.coefficients.empty and found.parameters.empty and np.isnan(found.log_evidence)
    with pytest.raises(InputError, match="Only a valid fit"):
        found.to_arviz()


def test_measures_with_a_shared_error_and_an_intercept_for_each_person_are_exact(table):
    rng, scale = np.random.default_rng(2), SCALES["a"]
    twice = table.loc[table.index.repeat(2)].assign(phase=pd.Categorical(["x", "y"] * COUNT))
    design = Predictors.of(twice, parse("age + phase"), strict=True)
    errors = [own * np.array([[1, -0.5], [-0.5, 2]]) for own in rng.uniform(0.05, 0.5, COUNT)]
    seen = rng.normal(5, 1, (COUNT, 1)) + rng.normal([0, 1], 1, (COUNT, 2))
    people = [Measured("", *pair) for pair in zip(seen, errors, strict=True)]
    found = pool_measures("a", scale, people, design, **HEAD)
    covariance = np.einsum("nm,nij->nimj", np.eye(COUNT), errors).reshape(2 * COUNT, -1)
    parts = [np.eye(2 * COUNT), np.kron(np.eye(COUNT), np.ones((2, 2)))]
    evidence, *moments = exact(seen.ravel(), covariance, design.matrix, scale, parts)
    assert_matches(found.samples, *moments)
    assert found.log_evidence == pytest.approx(evidence, abs=0.1)


def test_a_formula_has_formulaics_terms_and_its_names_are_never_code(table):
    from formulaic import model_matrix

    table = table.assign(sex=pd.Categorical(np.take(["f", "m"], np.arange(COUNT) // 2 % 2)))
    for formula in ("group*age + sex", "group:age", "age*group:sex", "group*sex*age"):
        ours, theirs = (
            Predictors.of(table, parse(formula), strict=True),
            model_matrix(formula, table),
        )
        assert ours.names == list(theirs.columns)
        np.testing.assert_allclose(ours.matrix, theirs)
    odd = "print(1/0) `x` {y}"
    design = Predictors.of(table.rename(columns={"age": odd}), parse(odd), strict=True)
    np.testing.assert_allclose(design.matrix[:, 1], table["age"])


@pytest.mark.parametrize(
    ("formula", "message"),
    [("group + ", "Cannot read"), ("age ** 2", "Cannot read"), ("one", "is 1.0 throughout"),
     ("age + months", "months follows from")],
)  # fmt: skip
def test_a_formula_that_cannot_be_fitted_is_refused(table, formula, message):
    with pytest.raises(InputError, match=message):
        Predictors.of(table.assign(one=1.0, months=12 * table["age"]), parse(formula), strict=True)


def test_unshrunk_values_lose_the_pull_of_a_prior_however_vague_they_are():
    rng, cell = np.random.default_rng(0), np.arange(600) % 2
    error = np.where(cell, 0.6, 0.15)[:, None]
    seen = rng.normal(rng.normal(1, 0.35, (600, 1)), error)
    variance = 1 / (1 + error**-2)  # Under a standard normal prior.
    draws = rng.normal(seen * variance / error**2, variance**0.5, (600, 1000))
    assert draws[cell == 1].mean() < 0.8
    idle = rng.normal(size=draws.shape)
    values, _ = unshrunk(Draws(draws, -(draws**2) / 2), Draws(idle, -(idle**2) / 2), cell, 0)
    for own in (cell == 0, cell == 1):
        assert values[own].mean() == pytest.approx(seen[own].mean(), abs=0.02)


def test_people_who_differ_in_an_effect_widen_its_interval_to_the_t_tests():
    rng, count = np.random.default_rng(0), 16
    cells = pd.MultiIndex.from_product(
        [range(count), [*"xy"], [*"abcd"]], names=[None, "cue", "side"]
    )
    design = Predictors.of(
        cells.to_frame()[["cue", "side"]].astype("category"), parse("cue + side"), strict=True
    )
    seen = rng.normal(0, 0.5, (count, 2, 1)) + rng.normal(0, 0.1, (count, 2, 4))
    people = [Measured("", own.ravel(), 0.005 * np.eye(8)) for own in seen]
    found = pool_measures("a", Scale("linear", 0), people, design, **HEAD).differences.iloc[0]
    lower, upper = stats.ttest_1samp(np.diff(seen.mean(2))[:, 0], 0).confidence_interval(0.9)
    np.testing.assert_allclose(
        found[["lower", "upper"]].astype(float), [lower, upper], atol=0.15 * (upper - lower)
    )


def test_a_difference_that_another_term_could_explain_is_left_out(table):
    table = table.assign(site=table["group"].cat.rename_categories(["a", "b"]))
    design = Predictors.of(table, parse("group + site + age"), strict=False)
    assert design.confounded == ["site[T.b]"]
    assert [contrast.predictor for contrast in design.contrasts()] == ["age"]
    assert [label for label, _ in design.cells()] == ["old, site a", "young, site b"]
