"""Variational Bayesian Monte Carlo through PyVBMC. Its evidence is an ELBO."""

from typing import Any

import numpy as np

from _inference.calls import Steps
from _inference.estimate import SAMPLES, Estimate
from _inference.modes import find_modes
from _inference.problem import Posterior, Problem

_NOISE_REPEATS = 4


def fit_by_vbmc(
    problem: Problem,
    rng: np.random.Generator,
    *,
    restarts: int = 2,
    vbmc_options: dict[str, Any] | None = None,
) -> Steps[Estimate]:
    """Run PyVBMC from the posterior's mode, and again up to `restarts` times until it converges.

    For a simulated likelihood each point is the mean of a few fresh ones. The noise that PyVBMC is
    told is their standard error, but no less than that measured at the mode.
    """
    from pyvbmc import VBMC
    from pyvbmc.priors import SplineTrapezoidal

    guide, noisy = Posterior(problem.guide or problem), problem.noise is not None
    lower, low, high, upper = problem.prior.bounds.T
    modes = yield from find_modes(guide, rng)
    cloud, _ = problem.prior.from_unbounded(
        np.vstack([modes.centres[:1], modes.best().draw(rng, 255)])
    )
    start, box = cloud[0], np.quantile(cloud, [0.1, 0.9], axis=0)
    box = np.clip(box, lower + (upper - lower) * 2e-3, upper - (upper - lower) * 2e-3)
    box += np.outer([-1, 1], (upper - lower) * 5e-4)
    seen: list[float] = []

    def repeats(x: np.ndarray, count: int) -> np.ndarray:
        seeds = rng.integers(2**31, size=count)
        found = [problem.log_likelihood_at(np.ravel(x), seed) for seed in seeds]
        seen.extend([float(np.mean(found))] * count)
        return np.array(found)

    least_noise = repeats(start, 20).std(ddof=1) if noisy else 0.0

    def log_likelihood(x: np.ndarray) -> float | tuple[float, float]:
        if not noisy:
            return float(repeats(x, 1)[0])
        found = repeats(x, _NOISE_REPEATS)
        return found.mean(), max(found.std(ddof=1), least_noise, 1e-3) / _NOISE_REPEATS**0.5

    options = {"display": "off", "specify_target_noise": noisy, **(vbmc_options or {})}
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
    samples = rng.permutation(posterior.sample(SAMPLES)[0])
    fits = yield from guide.problem.log_likelihood(samples, 0)
    return Estimate(
        samples,
        float(result["elbo"]),
        float(result["elbo_sd"]),
        max(seen),
        guide.evaluations + len(seen),
        failure="" if converged else failure,
        mean_log_likelihood=float(fits.mean()),
    )
