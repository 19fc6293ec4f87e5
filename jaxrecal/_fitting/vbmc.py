"""Variational Bayesian Monte Carlo through PyVBMC, the paper's fitter. Its evidence is an ELBO."""

import logging
from typing import Any

import numpy as np

from jaxrecal._fitting.engine_check import is_tested
from jaxrecal._fitting.estimate import SAMPLES, Estimate
from jaxrecal._fitting.modes import find_modes
from jaxrecal._fitting.target import Target
from jaxrecal._likelihood.evaluate import log_likelihood_rows
from jaxrecal._likelihood.layout import Layout

_NOISE_REPEATS = 4


def _not_of_vbmc(record: logging.LogRecord) -> bool:
    """Fits on threads share PyVBMC's one stopwatch, which complains. No result depends on it."""
    return "pyvbmc" not in record.pathname


def fit_by_vbmc(
    layout: Layout,
    runs: int | None,
    rng: np.random.Generator,
    *,
    restarts: int = 2,
    vbmc_options: dict[str, Any] | None = None,
) -> Estimate:
    """Run PyVBMC from the posterior's mode, and again up to `restarts` times until it converges.

    With `monte-carlo` each point is the mean of a few fresh simulations. The noise that PyVBMC is
    told is their standard error, but no less than that measured at the mode.
    """
    from pyvbmc import VBMC
    from pyvbmc.priors import SplineTrapezoidal

    logging.getLogger("timer").addFilter(_not_of_vbmc)
    guide = Target(layout, None if is_tested(layout) else runs)
    lower, low, high, upper = guide.bounds.T
    modes = find_modes(guide, rng)
    cloud = guide(np.vstack([modes.centres[:1], modes.best().draw(rng, 255)])).parameters
    start, box = cloud[0], np.quantile(cloud, [0.1, 0.9], axis=0)
    box = np.clip(box, lower + (upper - lower) * 2e-3, upper - (upper - lower) * 2e-3)
    box += np.outer([-1, 1], (upper - lower) * 5e-4)
    seen: list[float] = []

    def repeats(x: np.ndarray, count: int) -> np.ndarray:
        seeds = rng.integers(2**31, size=count)
        found = [log_likelihood_rows(layout, np.ravel(x), runs, seed) for seed in seeds]
        seen.extend([float(np.mean(found))] * count)
        return np.array(found)

    least_noise = repeats(start, 20).std(ddof=1) if runs else 0.0

    def log_likelihood(x: np.ndarray) -> float | tuple[float, float]:
        if runs is None:
            return float(repeats(x, 1)[0])
        found = repeats(x, _NOISE_REPEATS)
        return found.mean(), max(found.std(ddof=1), least_noise, 1e-3) / _NOISE_REPEATS**0.5

    options = {"display": "off", "specify_target_noise": runs is not None, **(vbmc_options or {})}
    attempts = []
    for _ in range(1 + restarts):
        posterior, result = VBMC(
            log_likelihood,
            np.clip(start, *box)[None],
            lower[None],
            upper[None],
            box[:1],
            box[1:],
            options=options,
            prior=SplineTrapezoidal(lower, low, high, upper),
            seed=int(rng.integers(2**31)),
        ).optimize()
        converged = result["convergence_status"] == "probable"
        attempts.append((converged, result["elbo"] - 3 * result["elbo_sd"], posterior, result))
        if converged:
            break
    converged, _, posterior, result = max(attempts, key=lambda attempt: attempt[:2])
    failure = f"VBMC did not converge; its ELBO was {result['elbo']:.1f}. {result['message']}"
    return Estimate(
        rng.permutation(posterior.sample(SAMPLES)[0]),
        float(result["elbo"]),
        float(result["elbo_sd"]),
        max(seen),
        guide.evaluations + len(seen),
        failure="" if converged else failure,
    )
