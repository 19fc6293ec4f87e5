"""Random-effects model selection (Stephan et al. 2009; Rigoux et al. 2014)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy.special import digamma, expit, gammainc, gammaln, logsumexp, softmax, xlogy

from _multisensory.errors import InputError

DECISIVE = 3.0
"""A lead, in nats, that counts as telling two models apart: odds of 20 to 1."""


class Selection(NamedTuple):
    """What a group's evidences say about how common each model is in the population.

    Attributes:
        frequency: The expected share of the population that each model describes.
        exceedance: The probability that it is the most common one.
        protected_exceedance: The same, allowing that all models may be equally common.
        omnibus_risk: The posterior probability that they are.
    """

    frequency: Float[np.ndarray, " model"]
    exceedance: Float[np.ndarray, " model"]
    protected_exceedance: Float[np.ndarray, " model"]
    omnibus_risk: float


def _exceedance(alpha: np.ndarray) -> np.ndarray:
    """The chance that each Dirichlet share is largest: that its Gamma variate beats the others'."""
    log_x, step = np.linspace(-25, np.log(2 * alpha.max() + 50), 20_000, retstep=True)
    shape = alpha[:, None]
    density = np.exp(shape * log_x - np.exp(log_x) - gammaln(shape))
    below = np.log(np.maximum(gammainc(shape, np.exp(log_x)), 1e-300))
    return np.sum(density * np.exp(below.sum(0) - below), axis=1) * step


def select_models(log_evidence: Float[np.ndarray, "participant model"]) -> Selection:
    """The variational posterior over model frequencies, under a flat Dirichlet prior."""
    evidence = np.asarray(log_evidence, float)
    if evidence.ndim != 2 or not evidence.size or not np.isfinite(evidence).all():
        raise InputError("Model selection needs finite log evidences, as (participant, model).")
    evidence = evidence - evidence.max(1, keepdims=True)
    models = evidence.shape[1]
    alpha = np.ones(models)
    for _ in range(100_000):
        owned = softmax(evidence + digamma(alpha), axis=1)
        alpha, before = 1 + owned.sum(0), alpha
        if abs(alpha - before).max() < 1e-9:
            break
    # At the fixed point the terms in E[log frequency] cancel out of the free energy.
    varied = np.sum(owned * evidence - xlogy(owned, owned))
    varied += gammaln(alpha).sum() - gammaln(alpha.sum()) + gammaln(models)
    equal = np.sum(logsumexp(evidence, axis=1) - np.log(models))
    risk, exceedance = float(expit(equal - varied)), _exceedance(alpha)
    return Selection(alpha / alpha.sum(), exceedance, (1 - risk) * exceedance + risk / models, risk)


def ranked(factors: pd.DataFrame, name: str) -> pd.DataFrame:
    """A row for each column of a (participant, model) table of log Bayes factors, best first."""
    if factors.empty:
        return pd.DataFrame()
    selection = select_models(factors.to_numpy())
    table = pd.DataFrame(
        {
            "mean_log_bayes_factor": factors.mean(),
            "sem": factors.sem(),
            "summed": factors.sum(),
            "wins": np.bincount(factors.to_numpy().argmax(1), minlength=factors.shape[1]),
            "frequency": selection.frequency,
            "exceedance": selection.exceedance,
            "protected_exceedance": selection.protected_exceedance,
        }
    )
    return (
        table.sort_values("summed", ascending=False, kind="stable").rename_axis(name).reset_index()
    )
