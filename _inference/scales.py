"""The scales on which parameters are normal over people."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, logit

Kind = Literal["linear", "log", "logit"]
_TINY = 1e-12


class Scale(NamedTuple):
    """One parameter's. Its standard value is `(link(x) - centre) / step`.

    Attributes:
        kind: The link.
        centre: A usual value, after the link.
        step: A large difference between people, after the link. It sets every prior's width.
        domain: The values that have a meaning. The likelihood is zero elsewhere.
        unit: For tables.
    """

    kind: Kind
    centre: float
    step: float = 1.0
    domain: tuple[float, float] = (-np.inf, np.inf)
    unit: str = ""

    def link(self, x: np.ndarray) -> np.ndarray:
        """The value itself, its log or its logit."""
        if self.kind == "linear":
            return x
        return np.log(x.clip(_TINY)) if self.kind == "log" else logit(x.clip(_TINY, 1 - _TINY))

    def unlink(self, linked: np.ndarray) -> np.ndarray:
        """The inverse of `link`."""
        if self.kind == "linear":
            return linked
        return np.exp(linked.clip(max=50)) if self.kind == "log" else expit(linked)

    def standard(self, x: np.ndarray) -> np.ndarray:
        """From the parameter's own units."""
        return (self.link(x) - self.centre) / self.step

    def natural(self, z: np.ndarray) -> np.ndarray:
        """The inverse of `standard`."""
        return self.unlink(self.centre + self.step * z)

    def holds(self, x: np.ndarray) -> np.ndarray:
        """Whether each value is inside the domain."""
        return (self.domain[0] < x) & (x < self.domain[1])
