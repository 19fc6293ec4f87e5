"""The sections that reports are made of."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from _inference.result import PRIOR_COLUMNS
from _multisensory.page import Section
from jaxrecal._analyses import curves
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.fits import Fits, without_blank_labels
from jaxrecal._data.records import SIGN_CONVENTION
from jaxrecal._likelihood.parameters import name_of
from jaxrecal._report import curves as draw
from jaxrecal._report import findings, summaries

# A figure with a panel or a row for each participant shows no more than this many.
_MOST_PANELS = 60
_MOST_GROUPS = 6
SIGNS = f"{SIGN_CONVENTION} An effect is the change in the SOA that seems simultaneous."


def intervals(fits: Fits) -> str:
    return f"{fits.level:.0%} intervals"


def spread(fits: Fits) -> str:
    return (
        f"{'means over participants' if len(fits.kept) > 1 else 'estimates'} and {intervals(fits)}"
    )


def _shown(fits: Fits) -> tuple[list[str], str]:
    more = (
        f" The first {_MOST_PANELS} participants are drawn."
        if len(fits.kept) > _MOST_PANELS
        else ""
    )
    return fits.kept[:_MOST_PANELS], more


def _groups(fits: Fits) -> dict[str, list[str]]:
    """The kept participants of each group; of one nameless group if there are too many to draw."""
    found: dict[str, list[str]] = {}
    for label in fits.kept:
        found.setdefault(fits.fits[label, fits.models[0]].data.group, []).append(label)
    return found if 1 < len(found) <= _MOST_GROUPS else {"": fits.kept}


def apart(fits: Fits, table: pd.DataFrame, column: str = "condition") -> pd.DataFrame:
    """The table with each participant's group in front of a label, to draw groups apart."""
    if table.empty:
        return table
    groups = {label: group for group, own in _groups(fits).items() for label in own}
    both = table["participant"].map(groups) + ", " + table[column]
    return table.assign(**{column: both.str.removeprefix(", ").str.removesuffix(", ")})


def optional(title: str, text: str, table: pd.DataFrame) -> Iterator[Section]:
    if len(table):
        yield Section(title, text, table=without_blank_labels(table))


def _beside_rates(fits: Fits, table: pd.DataFrame) -> pd.DataFrame:
    """The table with a note beside each learning rate, if the exposure's length was assumed."""
    if table.empty or not (assumed := findings.assumed_exposure(fits)):
        return table
    return table.assign(
        note=(table["parameter"].map(name_of) == "learning_rate").map({True: assumed, False: ""})
    )


def _rate_priors(comparison: Comparison) -> str:
    table = comparison.gather(lambda fit: fit.parameters, comparison.models)
    rates = table[table["parameter"].map(name_of) == "learning_rate"]
    family = {model: name for name, models in comparison.members.items() for model in models}
    ends = rates.groupby(rates["model"].map(family), sort=False).agg(
        {"prior_lower": "min", "prior_upper": "max"}
    )
    ranges = ", ".join(f"{low:.2g} to {high:.2g} ({name})" for name, low, high in ends.itertuples())
    return ranges and (
        "\n\nThe learning rate's prior weighs adaptation against no change: the wider it is, the "
        f"more evidence adaptation needs. Here it runs from {ranges}."
    )


def ranking(comparison: Comparison) -> Iterator[Section]:
    if len(comparison.models) < 2:
        return
    factors, kind = comparison.log_bayes_factors, comparison.evidence["evidence_kind"].iloc[0]
    yield Section(
        "Model comparison",
        f"Bars are means with their SEM, and dots are participants. {findings.KINDS[kind]} "
        "Frequency and exceedance are from random-effects selection, which lets participants "
        f"differ in model.{_rate_priors(comparison)}",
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
        apart(fits, observed),
        ["condition", "adapter_soa_ms", *["session"] * bool(unknown)],
        "effect_ms",
        fits.level,
    )
    lines = curves.group_curves(
        apart(fits, predicted),
        ["model", "condition", "exposure_trials"],
        "adapter_soa_ms",
        "effect_ms",
        fits.level,
    )
    table = pd.concat([points.assign(model="observed"), lines], ignore_index=True)
    yield Section(
        "Recalibration effects",
        f"Points are observed effects, from descriptive fits. Shown are {spread(fits)}. {SIGNS}",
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
    each = {
        group: curves.psychometric_table(fits, model, own) for group, own in _groups(fits).items()
    }
    table = pd.concat(
        [
            own.assign(panel=f"{group}: " * bool(group) + own["panel"])
            for group, own in each.items()
        ],
        ignore_index=True,
    )
    text = f"Points are data, and lines are {model}"
    yield Section(
        "Psychometric functions",
        f"{text}: {spread(fits)}. Each post-test is shown with its own pre-test, where it has one.",
        "psychometric",
        partial(draw.psychometric_functions, table),
        table,
    )
    if len(fits.kept) > 1:
        people, more = _shown(fits)
        table = curves.individual_psychometric_table(fits, model, people)
        yield Section(
            "Psychometric functions by participant",
            f"{text}, with {intervals(fits)}, for one post-test each. A process model's bands "
            f"are for a new session.{more}",
            "psychometric-by-participant",
            partial(draw.psychometric_functions, table),
            table,
        )


def estimates(comparison: Comparison) -> Iterator[Section]:
    table = comparison.parameters[comparison.parameters["model"] == comparison.best]
    people, more = _shown(comparison)
    drawn, notes = (
        table[table["participant"].isin(people)],
        _beside_rates(comparison, table)["note"],
    )
    if findings.assumed_exposure(comparison):
        drawn = drawn.assign(parameter=(drawn["parameter"] + "\n" + notes).str.strip())
    figure = partial(summaries.intervals, drawn)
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
            _beside_rates(comparison, without_blank_labels(contrasts)),
        )
    yield from optional(
        "Mean differences between conditions",
        "With t intervals over participants.",
        _beside_rates(comparison, comparison.mean_contrasts),
    )


def measures(fits: Fits, psychometric: pd.DataFrame) -> Iterator[Section]:
    each = curves.measures_table(psychometric[psychometric["participant"].isin(fits.kept)])
    each = apart(fits, each, "test")
    means = curves.group_mean(each, ["measure", "test"], "estimate", fits.level)
    yield Section(
        "Subjective simultaneity, JND and window",
        "The window lies between the 50% points of the two order answers, and the PSS is its "
        "centre; with order trials alone it is their 50% point. The JND is half the distance "
        f"from the 25% to the 75% point. Shown are {spread(fits)}; grey dots are single blocks.",
        "measures",
        partial(summaries.block_measures, means, each),
        means,
    )
    yield Section("Measures of each block", table=psychometric.dropna(axis=1, how="all"))


def cross_validation(comparison: Comparison) -> Iterator[Section]:
    if (table := comparison.cross_validation).empty:
        return
    yield Section(
        "Cross-validation by session",
        "Each session is predicted from the participant's others. The score is the summed log "
        f"probability of its answers, and coverage is the share of {intervals(comparison)} "
        "that hold the session's effect, change in window and deviance.",
        table=table,
    )
    model, rows = table["model"].iloc[0], comparison.held_out
    rows = rows[(rows["model"] == model) & rows["participant"].isin(comparison.kept)]
    yield Section(
        "Residuals of held-out sessions",
        f"Observed less predicted, for {model}, which has the best score. Grey lines are the "
        f"{intervals(comparison)} of the predictions.",
        "residuals",
        partial(summaries.residuals, rows),
        rows,
    )


def diagnostics(fits: Fits) -> Iterator[Section]:
    yield from optional(
        "Left out before fitting", "A blank block is the whole participant.", fits.left_out
    )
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
    columns = ["model", "parameter", *PRIOR_COLUMNS]
    if len(priors):
        priors = priors.assign(parameter=priors["parameter"].map(name_of))[
            columns
        ].drop_duplicates()
        fixed = {(m, name): v for (_, m), fit in fits.fits.items() for name, v in fit.fixed.items()}
        rows = [
            {"model": m, "parameter": name, "fixed": value} for (m, name), value in fixed.items()
        ]
        yield Section(
            "Priors",
            "Spline trapezoids, flat between the plausible bounds.",
            table=_beside_rates(fits, pd.concat([priors, pd.DataFrame(rows)], ignore_index=True)),
        )
