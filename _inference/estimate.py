"""What every fitter hands back."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

SAMPLES = 4000


class NoDensity(ArithmeticError):
    """The likelihood was not finite anywhere that was tried."""


@dataclass(frozen=True)
class Estimate:
    """A fitter's result, before the checks and predictions that all fits share.

    Attributes:
        samples: Draws from the posterior, or from a normal approximation around `optimum`.
        optimum: The parameters of a point fit.
        placed: The samples in the model's own coordinates, if those were used.
        failure: Why the fitter did not converge; empty if it did.
        mean_log_likelihood: Over the samples.
    """

    samples: Float[np.ndarray, "sample parameter"]
    log_evidence: float
    log_evidence_se: float
    max_log_likelihood: float
    evaluations: int
    optimum: Float[np.ndarray, " parameter"] | None = None
    placed: Float[np.ndarray, "sample parameter"] | None = None
    failure: str = ""
    mean_log_likelihood: float = np.nan

    @property
    def rows(self) -> Float[np.ndarray, "draw parameter"]:
        """The samples, after the optimum if there is one."""
        return self.samples if self.optimum is None else np.vstack([self.optimum, self.samples])
