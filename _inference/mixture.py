"""Student-t mixtures, fitted to weighted draws, as importance proposals."""

from dataclasses import dataclass
from math import lgamma
from typing import Self

import numpy as np
from jaxtyping import Float


@dataclass(frozen=True)
class Mixture:
    """Multivariate Student-t components. Their tails lighten as the dimension grows."""

    shares: Float[np.ndarray, " component"]
    centres: Float[np.ndarray, "component coordinate"]
    scatters: Float[np.ndarray, "component coordinate coordinate"]

    @property
    def _freedom(self) -> float:
        return max(7.0, 0.8 * self.centres.shape[1])

    def draw(self, rng: np.random.Generator, count: int) -> Float[np.ndarray, "count coordinate"]:
        """Independent draws, grouped by component."""
        sizes = rng.multinomial(count, self.shares / self.shares.sum())
        radius = np.sqrt(self._freedom / rng.chisquare(self._freedom, (count, 1)))
        white = np.split(
            radius * rng.standard_normal((count, self.centres.shape[1])), sizes.cumsum()
        )
        roots = np.linalg.cholesky(self.scatters)
        return np.vstack([c + w @ r.T for c, r, w in zip(self.centres, roots, white, strict=False)])

    def _terms(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each component's log of share times density, and squared distances: (component, draw)."""
        size, nu = z.shape[1], self._freedom
        roots = np.linalg.cholesky(self.scatters)
        whiten = np.linalg.inv(roots)
        white = whiten @ z.T - whiten @ self.centres[:, :, None]
        distance = np.einsum("kdn,kdn->kn", white, white)
        constant = lgamma((nu + size) / 2) - lgamma(nu / 2) - size / 2 * np.log(nu * np.pi)
        constant += np.log(self.shares / self.shares.sum())
        constant -= np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(1)
        return constant[:, None] - (nu + size) / 2 * np.log1p(distance / nu), distance

    def log_density(self, z: np.ndarray) -> Float[np.ndarray, " draw"]:
        """The mixture's log density at each row."""
        terms = self._terms(z)[0]
        top = terms.max(0)
        return top + np.log(np.exp(terms - top).sum(0))

    def refitted(self, z: np.ndarray, weights: np.ndarray) -> Self:
        """One step of weighted EM. A component that few draws inform keeps most of its shape."""
        size, nu = z.shape[1], self._freedom
        terms, distance = self._terms(z)
        owned = np.exp(terms - terms.max(0))
        owned *= weights / owned.sum(0)
        shares = owned.sum(1) / weights.sum()
        alive = shares > 1e-3
        owned, distance = owned[alive], distance[alive]
        informed = owned.sum(1) ** 2 / (owned**2).sum(1)
        pull = owned * (nu + size) / (nu + distance)
        pull /= pull.sum(1, keepdims=True)
        centres = pull @ z
        spread = np.stack([z.T * w @ z for w in pull]) - centres[:, None] * centres[:, :, None]
        trust = (informed / (informed + 2 * size))[:, None, None]
        return type(self)(
            shares[alive], centres, trust * spread + (1 - trust) * self.scatters[alive]
        )

    def widened(self, factor: float) -> Self:
        """The same mixture with every sd multiplied by `factor`."""
        return type(self)(self.shares, self.centres, self.scatters * factor**2)

    def joined(self, other: "Mixture", share: float) -> Self:
        """This mixture with `other` added at the given share."""
        parts = ((1 - share, self), (share, other))
        return type(self)(
            np.concatenate([s * m.shares / m.shares.sum() for s, m in parts]),
            np.vstack([self.centres, other.centres]),
            np.vstack([self.scatters, other.scatters]),
        )

    def best(self) -> Self:
        """The first component alone."""
        return type(self)(self.shares[:1], self.centres[:1], self.scatters[:1])

    def pooled(self) -> Self:
        """One component that spans them all."""
        shares = self.shares / self.shares.sum()
        centre = shares @ self.centres
        apart = self.centres - centre
        scatter = np.tensordot(shares, self.scatters, 1) + apart.T * shares @ apart
        return type(self)(np.ones(1), centre[None], scatter[None])
