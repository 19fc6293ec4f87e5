"""Differences between conditions, within participants."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from _inference.result import Summary
from jaxrecal._fitting.result import Fit
from jaxrecal._likelihood.parameters import labelled, name_of


def between_conditions(fit: Fit) -> pd.DataFrame:
    """`condition` minus `versus`, from the joint draws, for each parameter that varies."""
    point = fit.evidence_kind == "bic"
    rows = []
    for name in dict.fromkeys(map(name_of, fit.samples)):
        labels = {c: k for c in fit.data.conditions if (k := labelled(name, c)) in fit.samples}
        for (versus, first), (condition, second) in combinations(labels.items(), 2):
            draws = (fit.samples[second] - fit.samples[first]).to_numpy()
            if point:
                draws = np.append(fit.estimate[second] - fit.estimate[first], draws)
            found = Summary(fit.level, point)(draws, "difference")
            rows.append(
                {"parameter": name, "condition": condition, "versus": versus}
                | {key: value.item() for key, value in found.items()}
                | {"p_greater": float(np.mean(draws > 0))}
            )
    return pd.DataFrame(rows)


def t_reach(sem: Any, count: Any, level: float) -> Any:
    """Half the width of the t interval of a mean of `count` values."""
    return sem * stdtrit(np.maximum(count - 1, 1), (1 + level) / 2)


def mean_over_participants(contrasts: pd.DataFrame, level: float) -> pd.DataFrame:
    """The mean of participants' contrasts, with a t interval."""
    if contrasts.empty:
        return contrasts
    own = contrasts.groupby(["model", "parameter", "condition", "versus"], sort=False)["difference"]
    centre, reach = own.mean(), t_reach(own.sem(), own.count(), level)
    found = {"difference": centre, "lower": centre - reach, "upper": centre + reach}
    return pd.DataFrame(found | {"participants": own.count()}).reset_index()
