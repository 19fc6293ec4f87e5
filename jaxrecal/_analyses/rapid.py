"""What a comparison says about the parts of its trial-by-trial models."""

from typing import NamedTuple

import pandas as pd

from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.curves import group_mean
from jaxrecal._analyses.verdict import Contest, contest, form, freedom
from jaxrecal._fitting.result import Fit
from jaxrecal._likelihood.catalogue import NULL_FAMILY

WITH, WITHOUT = "with", "without"


class Rapid(NamedTuple):
    """The contests that the models allow. The others are `None`.

    Attributes:
        fast: `WITH` a fast state against `WITHOUT`, among models that are otherwise alike.
        rule: Between the families that have one.
        leak: `WITH` a slow state that learns from top-ups against `WITHOUT`.
        shown: The best model that has a fast state, or else that follows top-ups; or `""`.
    """

    fast: Contest | None
    rule: Contest | None
    leak: Contest | None
    shown: str


def _sides(fits: dict[str, Fit], part: str) -> dict[str, dict[str, list[str]]]:
    """By family, the models with and without a part that have a counterpart on the other side."""
    rest = {
        name: (form(fit), frozenset(x for x in freedom(fit) if x[0] != part))
        for name, fit in fits.items()
    }
    have = [name for name, fit in fits.items() if part in fit.parts]
    families = {fits[name].family for name in have}
    lack = [name for name, fit in fits.items() if name not in have and fit.family in families]
    lack = [name for name in lack if rest[name] in map(rest.get, have)]
    if not lack and not any(fit.data.exposed for fit in fits.values()):
        lack = [name for name, fit in fits.items() if fit.family == NULL_FAMILY]
    shared = {*map(rest.get, have)} & {*map(rest.get, lack)}
    found: dict[str, dict[str, list[str]]] = {WITH: {}, WITHOUT: {}}
    for side, names in ((WITH, have), (WITHOUT, lack)):
        for name in (name for name in names if rest[name] in shared):
            found[side].setdefault(fits[name].family, []).append(name)
    return found


def rapid(comparison: Comparison) -> Rapid:
    """The contests of the kept participants, of whom there must be one."""
    fits = {model: comparison.fits[comparison.kept[0], model] for model in comparison.models}
    factors = comparison.log_bayes_factors

    def between(sides: dict[str, dict[str, list[str]]]) -> Contest | None:
        hypotheses = {side: list(families.values()) for side, families in sides.items()}
        return contest(factors, hypotheses) if len(sides) > 1 and all(sides.values()) else None

    fast = _sides(fits, "fast")
    ranked = list(comparison.ranking["model"])
    shown = [name for part in ("fast", "leak") for name in ranked if part in fits[name].parts]
    return Rapid(
        between(fast),
        between({family: {family: models} for family, models in fast[WITH].items()}),
        between(_sides(fits, "leak")),
        shown[0] if shown else "",
    )


def sizes(comparison: Comparison, model: str) -> pd.DataFrame:
    """Each kept participant's `Predictions.rapid`."""
    return comparison.gather(lambda fit: fit.predictions.rapid, [model], comparison.kept)


def mean_sizes(each: pd.DataFrame, level: float) -> pd.DataFrame:
    """Their means over participants, with t intervals that stop where the model does."""
    found = group_mean(each, ["measure"], "estimate", level)
    most = found["measure"].map({"fast_share": 1.0})
    return found.assign(lower=found["lower"].clip(lower=0), upper=found["upper"].clip(upper=most))
