"""Differences between conditions, within participants, and between groups."""

from itertools import combinations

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


def _interval(
    centre: pd.Series, se: pd.Series, freedom: pd.Series, level: float
) -> dict[str, pd.Series]:
    reach = se * stdtrit(freedom, (1 + level) / 2)
    return {"difference": centre, "lower": centre - reach, "upper": centre + reach}


def mean_over_participants(contrasts: pd.DataFrame, level: float) -> pd.DataFrame:
    """The mean of participants' contrasts, with a t interval."""
    if contrasts.empty:
        return contrasts
    own = contrasts.groupby(["model", "parameter", "condition", "versus"], sort=False)["difference"]
    found = _interval(own.mean(), own.sem(), own.count() - 1, level)
    return pd.DataFrame(found | {"participants": own.count()}).reset_index()


def between_groups(parameters: pd.DataFrame, level: float) -> pd.DataFrame:
    """`group` minus `versus` in the mean of participants' estimates, with Welch's interval."""
    parts = []
    groups = [] if parameters.empty else list(parameters.groupby("group"))
    for (versus, first), (group, second) in combinations(groups, 2):
        a, b = (t.groupby(["model", "parameter"], sort=False)["estimate"] for t in (first, second))
        var_a, var_b = a.sem() ** 2, b.sem() ** 2
        freedom = (var_a + var_b) ** 2 / (var_a**2 / (a.count() - 1) + var_b**2 / (b.count() - 1))
        found = _interval(b.mean() - a.mean(), (var_a + var_b) ** 0.5, freedom, level)
        parts.append(pd.DataFrame({"group": group, "versus": versus} | found).reset_index())
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
