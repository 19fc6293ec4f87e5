"""The default fitter: find the modes, adapt a mixture to the posterior, and importance-sample.

The evidence always comes from fresh draws of a proposal that is no longer changing, so it is
unbiased. Its reported error adds to the plain standard error any mass that the modes or earlier
draws show and the proposal lacks. While that error is too large, the fitter adapts further.
"""

from dataclasses import dataclass, replace

import numpy as np

from _inference.calls import Steps
from _inference.estimate import SAMPLES, Estimate, NoDensity
from _inference.mixture import Mixture
from _inference.modes import find_modes
from _inference.problem import Evaluated, Posterior, Problem

# After all its effort, a fit with a larger error than this has failed.
LARGEST_SE = 0.1
_ROUND = 1024
_MOST_COMPONENTS = 12


@dataclass(frozen=True)
class _Draws:
    z: np.ndarray
    at: Evaluated
    log_weights: np.ndarray

    @property
    def weights(self) -> np.ndarray:
        weights = np.exp(self.log_weights - self.log_weights.max())
        return weights / weights.sum()

    @property
    def effective(self) -> float:
        return float(1 / np.sum(self.weights**2))

    @property
    def log_evidence(self) -> float:
        return float(self.log_weights.max() - np.log(self.weights.max() * len(self.z)))

    def se(self, lot: int) -> float:
        """The log evidence's standard error, given that lots of this many draws are independent."""
        shares = self.weights.reshape(-1, lot).sum(1)
        return float(shares.std(ddof=1) * np.sqrt(len(shares)))


def _draw(
    target: Posterior, proposal: Mixture, rng: np.random.Generator, count: int
) -> Steps[_Draws]:
    z = rng.permutation(proposal.draw(rng, count))
    at = yield from target(z, fresh=rng)
    if not np.isfinite(at.log_density).any():
        raise NoDensity
    return _Draws(z, at, at.log_density - proposal.log_density(z))


def _together(parts: list[_Draws]) -> _Draws:
    return _Draws(
        np.vstack([part.z for part in parts]),
        Evaluated(*map(np.concatenate, zip(*(part.at for part in parts), strict=True))),
        np.concatenate([part.log_weights for part in parts]),
    )


def _defended(mixture: Mixture) -> Mixture:
    """With a broad component, which bounds the weights of whatever the others miss."""
    return mixture.joined(mixture.pooled().widened(1.5), 0.1)


def _adapt(mixture: Mixture, history: list[_Draws], rng: np.random.Generator) -> Mixture:
    """Refit to the recent rounds, with new components where the posterior most exceeds it."""
    recent, size = history[-4:], mixture.centres.shape[1]
    # The proposal is fitted to the posterior raised to a power, so it covers the thin arms too.
    # The draws that this wastes grow with the dimension.
    power = max(0.75, 1 - 2 / size)
    z = np.vstack([draws.z for draws in recent])
    log_density = np.concatenate([draws.at.log_density for draws in recent])
    # A round counts in proportion to its effective size, so poor early ones do no harm.
    flat = [
        replace(d, log_weights=d.log_weights - (1 - power) * np.nan_to_num(d.at.log_density))
        for d in recent
    ]
    weights = np.concatenate([draws.weights * draws.effective for draws in flat])
    keep = weights > 1e-3 * weights.mean()
    z, log_density, weights = z[keep], log_density[keep], weights[keep] / weights.max()

    def surplus(flatness: float) -> float:
        return float(np.sum(weights**flatness) ** 2 / np.sum(weights ** (2 * flatness)) - 10 * size)

    if surplus(1) < 0 < surplus(0):
        weights = weights ** next(x for x in np.linspace(1, 0, 41) if surplus(x) > 0)
    elif len(mixture.shares) < min(_MOST_COMPONENTS, surplus(1) / size**2 * 2):
        excess = power * log_density - mixture.log_density(z)
        chance = weights * np.exp(excess - excess.max())
        seeds = z[rng.choice(len(z), 2, p=chance / chance.sum())]
        scatter = np.repeat(mixture.pooled().scatters * 0.5, 2, axis=0)
        mixture = mixture.joined(Mixture(np.ones(2), seeds, scatter), 0.15)
    for _ in range(3):
        mixture = mixture.refitted(z, weights)
    return mixture


def _missed(
    proposal: Mixture, final: _Draws, z: np.ndarray, log_density: np.ndarray, mass: np.ndarray
) -> float:
    """The posterior mass, as these points carry it, where the final draws were too sparse to see.

    That is wherever a single draw would have held over 1% of the evidence.
    """
    log_share = log_density - proposal.log_density(z) - final.log_evidence - np.log(len(final.z))
    return float(mass[log_share > np.log(0.01)].sum())


def _sample(
    guide: Posterior, target: Posterior, rng: np.random.Generator, target_se: float
) -> Steps[Estimate]:
    modes = yield from find_modes(guide, rng)
    at_modes = yield from target.log_density(modes.centres)
    mode_mass = at_modes + np.linalg.slogdet(2 * np.pi * modes.scatters)[1] / 2
    count = _ROUND * max(1, round(guide.size / 6))
    mixture, history, proposals = modes.widened(1.2), [], []
    if branches := target.problem.branches:
        mixture = branches.first(mixture, guide.scatter(rng, 256))
    for attempt in range(6):
        for _ in range(3 if attempt else 8):
            proposals.append(_defended(mixture))
            history.append((yield from _draw(guide, proposals[-1], rng, count)))
            past = [(q, d.z, d.at.log_density) for q, d in zip(proposals, history, strict=True)]
            mixture = branches.adapted(mixture, past) if branches else _adapt(mixture, history, rng)
            efficiency = [draws.effective / len(draws.z) for draws in history[-2:]]
            if len(history) > 1 and (
                efficiency[1] > 0.6 or 0.25 < efficiency[1] < 1.15 * efficiency[0]
            ):
                break
        proposal = _defended(mixture)
        # The number of draws is set beforehand: stopping on a good-looking error would bias it.
        expected = history[-1].effective / len(history[-1].z)
        needed = max((1 / expected - 1) / (target_se / 2) ** 2, SAMPLES / 3 / expected)
        rounds = int(np.clip(np.ceil(needed / _ROUND), 4, 16 << min(attempt, 3)))
        final = yield from _draw(target, proposal, rng, rounds * _ROUND)
        earlier = _together(history)
        mass = np.concatenate([draws.weights * draws.effective for draws in history])
        missed = max(
            _missed(proposal, final, earlier.z, earlier.at.log_density, mass / mass.sum()),
            _missed(
                proposal,
                final,
                modes.centres,
                at_modes,
                np.exp(np.minimum(mode_mass - final.log_evidence, 50)),
            ),
        )
        se = float(np.hypot(final.se(target.problem.piece if target.problem.noise else 1), missed))
        if se <= target_se:
            break
        history.append(final)
        proposals.append(proposal)
        guide, count = target, min(2 * count, 16 * _ROUND)
    # Systematic resampling, shuffled so that any leading part is itself a fair sample.
    places = (rng.random() + rng.permutation(SAMPLES)) / SAMPLES
    chosen = np.minimum(np.searchsorted(final.weights.cumsum(), places), len(final.z) - 1)
    failure = f"The log evidence, about {final.log_evidence:.1f}, has an error of {se:.2g} or more."
    return Estimate(
        final.at.parameters[chosen],
        final.log_evidence,
        se,
        float(final.at.log_likelihood[chosen].max()),
        0,
        placed=final.at.placed[chosen] if target.own else None,
        failure="" if se <= max(LARGEST_SE, target_se) else failure,
        mean_log_likelihood=float(final.at.log_likelihood[chosen].mean()),
    )


def fit_by_sampling(
    problem: Problem, rng: np.random.Generator, *, target_se: float | None = None
) -> Steps[Estimate]:
    """Posterior samples, and the log evidence to an error of `target_se`, or the problem's own.

    The model's own coordinates are tried first, and logits if those do not serve.
    """
    results, evaluations, target_se = [], 0, target_se or problem.accuracy
    for own in (problem.coordinates, None) if problem.coordinates else (None,):
        guide, target = Posterior(problem.guide or problem, own), Posterior(problem, own)
        try:
            results.append((yield from _sample(guide, target, rng, target_se)))
        except NoDensity:
            if own or results:
                continue
            raise
        evaluations += guide.evaluations + target.evaluations
        if not results[-1].failure and results[-1].log_evidence_se < 2 * target_se:
            break
    return replace(min(results, key=lambda result: result.log_evidence_se), evaluations=evaluations)
