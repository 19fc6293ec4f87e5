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
        failure: Why the fitter did not converge; empty if it did.
    """

    samples: Float[np.ndarray, "sample parameter"]
    log_evidence: float
    log_evidence_se: float
    max_log_likelihood: float
    evaluations: int
    optimum: Float[np.ndarray, " parameter"] | None = None
    failure: str = ""
