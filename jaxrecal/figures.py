"""Functions from result tables to Matplotlib figures. The reports are made of these."""

from jaxrecal._report.curves import (
    effect_curves,
    exposure_course,
    population_code,
    psychometric_functions,
    sweep_curves,
)
from jaxrecal._report.history import history_kernel
from jaxrecal._report.populations import population_differences, typical_values
from jaxrecal._report.raw import raw_proportions
from jaxrecal._report.states import state_course
from jaxrecal._report.summaries import (
    bayes_factors,
    block_measures,
    confusion_matrix,
    intervals,
    parameter_recovery,
    power_curve,
    residuals,
)

__all__ = [
    "bayes_factors",
    "block_measures",
    "confusion_matrix",
    "effect_curves",
    "exposure_course",
    "history_kernel",
    "intervals",
    "parameter_recovery",
    "population_code",
    "population_differences",
    "power_curve",
    "psychometric_functions",
    "raw_proportions",
    "residuals",
    "state_course",
    "sweep_curves",
    "typical_values",
]
