"""How the last few trials move a psychometric curve, with no model of why.

    PSS    = its own + sum over k of stimulus[k] * sign(soa[t - k]) / 2 + answer * side[t - 1] / 2
    window = its own + window * together[t - 1] / 2

Each segment of a block has its own PSS, window and noise. Times are in units of 100 ms here.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from _inference.calls import Steps
from _inference.panel import Panel, fit_panel
from jaxrecal._data.lags import Lagged
from jaxrecal._data.records import TASKS
from jaxrecal._observer.noise import EXPONENTIAL, GAUSSIAN, Noise
from jaxrecal._observer.responses import Bounded, as_columns

NOISES = {"exponential": EXPONENTIAL, "gaussian": GAUSSIAN}
_UNIT_MS = 100.0
# A PSS that drifts makes answers alike, and then passes for an effect of the last trial.
_SEGMENT = 50
# The normal prior of each predictor: its mean, its sd, and the sd of a segment about the person.
_PRIORS = {
    "pss": (0, 3, 2),
    "criterion": (1.2, 3, 1),
    "log_noise": (0, 1, 0.25),
    "skew": (0, 0.5),
    "logit_lapse": (-3.5, 1),
}
_EFFECT_SD = 5.0


@dataclass(frozen=True)
class _Chances:
    """From a trial's predictors, in the order of `_PRIORS`, and its SOA and task."""

    noise: Noise

    def __call__(self, predictors: Array, known: Array) -> Array:
        pss, criterion, log_noise, skew, logit_lapse = predictors
        soa, task = known
        criterion = jnp.where(task == TASKS.index("order"), 0, jax.nn.softplus(10 * criterion) / 10)
        p = {"bias": -pss, "lo": -criterion, "hi": criterion, "push": 0 * pss, "guess": 0 * pss}
        p |= {"tau_a": jnp.exp(log_noise + skew / 2), "tau_v": jnp.exp(log_noise - skew / 2)}
        p |= {"sigma": jnp.exp(log_noise), "lapse": jax.nn.sigmoid(logit_lapse)}
        return jnp.stack(as_columns(Bounded(self.noise)(soa, p), task, p))


class Kernel(NamedTuple):
    """Each stimulus's effect, then the last answer's on the PSS and on the window, in ms.

    An effect that the trials leave open is NaN.
    """

    estimate: np.ndarray
    sd: np.ndarray
    noise: str
    converged: bool


def _segments(curve: np.ndarray) -> np.ndarray:
    """Each curve's trials, cut into equal parts of about `_SEGMENT`."""
    trials = pd.Series(curve).groupby(curve)
    size = trials.transform("size").to_numpy()
    part = trials.cumcount().to_numpy() * np.maximum(np.round(size / _SEGMENT), 1) // size
    return np.unique(curve * len(curve) + part, return_inverse=True)[1]


def _panel(trials: Lagged, noise: Noise) -> Panel:
    effects = trials.stimuli.shape[1] + 2
    design = np.zeros((len(trials.soa), len(_PRIORS), effects + len(_PRIORS)))
    design[:, :, effects:] = np.eye(len(_PRIORS))
    design[:, 0, : effects - 1] = np.c_[trials.stimuli, trials.side] / 2
    design[:, 1, effects - 1] = trials.together / 4  # The window is twice the criterion.
    priors = [(0, _EFFECT_SD)] * effects + [prior[:2] for prior in _PRIORS.values()]
    mean, sd = np.array(priors, float).T
    return Panel(
        _Chances(noise),
        design,
        np.c_[trials.soa / _UNIT_MS, trials.task],
        trials.answer.astype(int),
        _segments(trials.curve),
        mean,
        sd,
        np.array([prior[2] for prior in _PRIORS.values() if len(prior) > 2], float),
    )


def fit_kernel(trials: Lagged, noise: str | None = None) -> Steps[Kernel]:
    """The effects, with the named noise or else the one that has the higher evidence."""
    names = [noise] if noise else list(NOISES)
    found = yield from fit_panel([_panel(trials, NOISES[name]) for name in names])
    estimate, sd = found.estimate[: -len(_PRIORS)], found.sd[: -len(_PRIORS)]
    scale = np.where(sd < 0.8 * _EFFECT_SD, _UNIT_MS, np.nan)
    return Kernel(scale * estimate, scale * sd, names[found.rival], found.converged)
