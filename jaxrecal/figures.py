"""Functions from result tables to Matplotlib figures. The reports are made of these."""

from jaxrecal._report.curves import (
    effect_curves,
    exposure_course,
    psychometric_functions,
    sweep_curves,
)
from jaxrecal._report.raw import raw_proportions
from jaxrecal._report.summaries import (
    bayes_factors,
    confusion_matrix,
    intervals,
    parameter_recovery,
)

__all__ = [
    "bayes_factors",
    "confusion_matrix",
    "effect_curves",
    "exposure_course",
    "intervals",
    "parameter_recovery",
    "psychometric_functions",
    "raw_proportions",
    "sweep_curves",
]
