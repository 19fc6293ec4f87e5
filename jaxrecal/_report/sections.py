"""The sections that reports are made of."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from _multisensory.page import Section
from jaxrecal._analyses import curves
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.describe import OBSERVED
from jaxrecal._analyses.fits import Fits, without_blank_labels
from jaxrecal._data.records import SIGN_CONVENTION
from jaxrecal._report import curves as draw
from jaxrecal._report import findings, summaries

# A figure with a panel or a row for each participant shows no more than this many.
_MOST_PANELS = 60
SIGNS = f"{SIGN_CONVENTION} An effect is the change in the SOA that seems simultaneous."


def intervals(fits: Fits) -> str:
    return f"{next(iter(fits.fits.values())).level:.0%} intervals"


def spread(fits: Fits) -> str:
    return (
        "the mean and SEM over participants"
        if len(fits.kept) > 1
        else f"estimates and {intervals(fits)}"
    )


def _shown(fits: Fits) -> tuple[list[str], str]:
    more = (
        f" The first {_MOST_PANELS} participants are drawn."
        if len(fits.kept) > _MOST_PANELS
        else ""
    )
    return fits.kept[:_MOST_PANELS], more


def optional(title: str, text: str, table: pd.DataFrame) -> Iterator[Section]:
    if len(table):
        yield Section(title, text, table=without_blank_labels(table))


def ranking(comparison: Comparison) -> Iterator[Section]:
    if len(comparison.models) < 2:
        return
    factors, kind = comparison.log_bayes_factors, comparison.evidence["evidence_kind"].iloc[0]
    yield Section(
        "Model comparison",
        f"Bars are means with their SEM, and dots are participants. {findings.KINDS[kind]} "
        "Frequency "
        "and exceedance are from random-effects selection, which lets participants differ in "
        "model.",
        "bayes-factors",
        partial(summaries.bayes_factors, comparison.ranking, factors, comparison.reference),
        comparison.ranking,
    )
    yield Section(
        "Log Bayes factors by participant",
        table=factors.assign(winner=factors.idxmax(axis=1)).reset_index(),
    )
    if 1 < len(comparison.families) < len(comparison.models):
        yield Section(
            "Families", "A family's evidence is the mean of its models'.", table=comparison.families
        )
    yield from optional("Model comparison by group", "", comparison.by_group)


def effects(
    fits: Fits, observed: pd.DataFrame, predicted: pd.DataFrame, best: str
) -> Iterator[Section]:
    """Observed effects, with the models' curves if there are any: for the group, then for each."""
    observed = observed.dropna(subset="effect_ms") if len(observed) else observed
    if observed.empty and predicted.empty:
        return
    unknown = len(observed) > 0 and observed["adapter_soa_ms"].isna().any()
    points = curves.group_mean(
        observed, ["condition", "adapter_soa_ms", *["session"] * bool(unknown)], "effect_ms"
    )
    lines = curves.group_curves(
        predicted, ["model", "condition", "exposure_trials"], "adapter_soa_ms", "effect_ms"
    )
    table = pd.concat([points.assign(model="observed"), lines], ignore_index=True)
    yield Section(
        "Recalibration effects",
        f"Points are observed effects, from the descriptive model {OBSERVED}. Shown are "
        f"{spread(fits)}. {SIGNS}",
        "effects",
        partial(draw.effect_curves, points, lines, by="model"),
        without_blank_labels(table[["model", *table.columns.drop("model")]]),
    )
    if len(fits.kept) > 1:
        people, more = _shown(fits)
        predicted = predicted[predicted["model"] == best] if len(predicted) else predicted
        drawn = [t[t["participant"].isin(people)] if len(t) else t for t in (observed, predicted)]
        yield Section(
            "Effects by participant",
            f"Observed effects{f' and those of {best}' if len(predicted) else ''}, with "
            f"{intervals(fits)}.{more}",
            "effects-by-participant",
            partial(draw.effect_curves, *drawn, by="participant"),
            without_blank_labels(
                pd.concat([observed.assign(model="observed"), predicted], ignore_index=True)
            ),
        )


def responses(fits: Fits, model: str) -> Iterator[Section]:
    table = curves.psychometric_table(fits, model, fits.kept)
    text = f"Answers before and after exposure. Points are data, and curves are {model}"
    yield Section(
        "Psychometric functions",
        f"{text}: {spread(fits)}. Each panel pools the pre-tests of its own participants and "
        "condition.",
        "psychometric",
        partial(draw.psychometric_functions, table),
        table,
    )
    if len(fits.kept) > 1:
        people, more = _shown(fits)
        table = curves.individual_psychometric_table(fits, model, people)
        yield Section(
            "Psychometric functions by participant",
            f"{text}, with {intervals(fits)}, for one post-test each.{more}",
            "psychometric-by-participant",
            partial(draw.psychometric_functions, table),
            table,
        )


def estimates(comparison: Comparison) -> Iterator[Section]:
    table = comparison.parameters[comparison.parameters["model"] == comparison.best]
    people, more = _shown(comparison)
    figure = partial(summaries.intervals, table[table["participant"].isin(people)])
    yield Section(
        f"Parameters of {comparison.best}",
        f"Estimates and {intervals(comparison)}. Times are in ms.{more}",
        "parameters",
        figure,
        table,
    )
    if len(contrasts := comparison.contrasts):
        label = [
            f"{row.model}\n{row.parameter}\n{row.condition} less {row.versus}"
            for row in contrasts.itertuples()
        ]
        drawn = contrasts.assign(panel=label)[contrasts["participant"].isin(people)]
        yield Section(
            "Differences between conditions",
            f"Each participant's difference, condition less versus, with {intervals(comparison)}.",
            "contrasts",
            partial(summaries.intervals, drawn, value="difference", by="panel"),
            without_blank_labels(contrasts),
        )
    yield from optional(
        "Mean differences between conditions",
        "With t intervals over participants.",
        comparison.mean_contrasts,
    )
    yield from optional(
        "Differences between groups",
        "Group less versus, in the mean of participants' estimates, with Welch intervals. They "
        "are not corrected for their number.",
        comparison.group_differences,
    )


def diagnostics(fits: Fits) -> Iterator[Section]:
    yield from optional(
        "Fits that failed", "These have no evidence, and no estimates in the tables.", fits.problems
    )
    yield Section(
        "Diagnostics",
        "The deviance ratio sets the data's distance from the model against that of data simulated "
        "from the fit. It is near 1, and the predictive p is not small, where a model is adequate.",
        table=fits.evidence.drop(columns=["message", "evidence_kind"]).dropna(axis=1, how="all"),
    )
    priors = fits.gather(lambda fit: fit.parameters, fits.models)
    columns = [
        "model",
        "parameter",
        "prior_lower",
        "plausible_lower",
        "plausible_upper",
        "prior_upper",
    ]
    if len(priors):
        priors = priors.assign(parameter=priors["parameter"].str.partition("[")[0])[
            columns
        ].drop_duplicates()
        fixed = {(m, name): v for (_, m), fit in fits.fits.items() for name, v in fit.fixed.items()}
        rows = [
            {"model": m, "parameter": name, "fixed": value} for (m, name), value in fixed.items()
        ]
        yield Section(
            "Priors",
            "Spline trapezoids, flat between the plausible bounds.",
            table=pd.concat([priors, pd.DataFrame(rows)], ignore_index=True),
        )
