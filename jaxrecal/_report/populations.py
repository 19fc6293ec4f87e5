"""Populations: their figures, their sections of a report, and their sentences."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from _multisensory.page import Section
from jaxrecal._analyses.compare import Comparison
from jaxrecal._report.style import colour, forest, row_labels

_MOST_TOLD = 4
_RATIO = ["ratio", "ratio_lower", "ratio_upper"]


def _forest(table: pd.DataFrame) -> tuple[Figure, list[Any]]:
    """`forest`, sized for the length of the rows' labels."""
    longest = table["row"].str.len().max()
    columns = min(table["panel"].nunique(), 4 if longest < 20 else 3)
    lines = sum(label.count("\n") + 1 for label in row_labels(table["row"].unique()))
    width = min(3.4, 8 / columns) + 0.04 * min(longest, 40) / columns
    return forest(table, columns, (width, 0.9 + 0.22 * lines))


def _with_unit(table: pd.DataFrame) -> pd.Series:
    return (table["parameter"] + " (" + table["unit"] + ")").str.removesuffix(" ()")


def typical_values(typical: pd.DataFrame) -> Figure:
    """A population's `typical`: a panel for each parameter, and a colour for each group."""
    table = typical.assign(
        panel=_with_unit(typical), row=typical["cell"], value=typical["estimate"]
    )
    teams, _ = pd.factorize(typical["cell"].str.partition(", ")[0])
    return _forest(table.assign(shade=[*map(colour, teams.tolist())]))[0]


def _comparisons(differences: pd.DataFrame) -> pd.Series:
    per_unit = differences["level"] == "+1"
    pair = differences["level"] + " against " + differences["versus"]
    what = differences["predictor"] + ": " + pair.mask(per_unit, "per unit")
    return (what + " (" + differences["within"] + ")").str.removesuffix(" ()")


def _shown(differences: pd.DataFrame) -> pd.Series:
    return (differences["lower"] > 0) | (differences["upper"] < 0)


def population_differences(differences: pd.DataFrame) -> Figure:
    """A population's `differences`, as ratios where it has them. Grey ones may be none."""
    ratio = differences["ratio"].notna()
    ends = differences[["difference", "lower", "upper"]].to_numpy(float)
    ends = np.where(ratio.to_numpy()[:, None], differences[_RATIO].to_numpy(float), ends)
    table = pd.DataFrame(ends, differences.index, ["value", "lower", "upper"]).assign(
        panel=_with_unit(differences).mask(ratio, differences["parameter"] + " (ratio)"),
        row=_comparisons(differences),
        shade=_shown(differences).map({True: colour(0), False: "0.55"}),
    )
    figure, axes = _forest(table)
    for panel, (_, own) in zip(axes, table.groupby("panel", sort=False), strict=True):
        is_ratio = ratio[own.index].all()
        panel.axvline(float(is_ratio), color="0.3", linewidth=0.7)
        if is_ratio and (far := np.exp(abs(np.log(own[["lower", "upper"]])).max().max())) > 2:
            tick = 2 ** np.floor(np.log2(far))
            panel.set_xscale("log")
            panel.set_xticks([1 / tick, 1, tick], [f"1/{tick:g}", "1", f"{tick:g}"])
            panel.xaxis.set_minor_locator(NullLocator())
    return figure


def readable(differences: pd.DataFrame) -> pd.DataFrame:
    """The table with one column that says what is compared, and no empty columns."""
    table = differences.assign(compared=_comparisons(differences))
    columns = ["parameter", "compared", "difference", "lower", "upper", "unit", *_RATIO]
    return table[columns].dropna(axis=1, how="all")


def by_model(comparison: Comparison) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """The typical values and differences of each model that was asked about predictors."""
    differences, typical = (comparison.pooled(name) for name in ("differences", "typical"))
    for model, own in differences.groupby("model", sort=False):
        yield str(model), typical[typical["model"] == model], own


def sections(comparison: Comparison) -> Iterator[Section]:
    """For each model: the typical values, the differences, the coefficients and the sds."""
    level = f"{comparison.level:.0%} intervals"
    for model, typical, differences in by_model(comparison):
        fits = [one for one in comparison.populations.values() if one.model == model]
        of = model if model in comparison.populations or model.startswith("history") else ""
        text = (
            f"The median person's values in a hierarchical model of {of or 'each measure'} with "
            f"the predictors {fits[0].predictors}, with {level}. Covariates are at their means."
        )
        if "effect" in set(typical["parameter"]):
            text += " Where adapters are known, an effect is toward its adapter."
        if len(fits) == 1:
            text += (
                f" Its log evidence is {fits[0].log_evidence:.1f} ± {fits[0].log_evidence_se:.1f}."
            )
        yield Section(
            f"Typical values: {of}".removesuffix(": "),
            text,
            f"typical-{of}".rstrip("-"),
            partial(typical_values, typical),
            typical.drop(columns="model"),
        )
        yield Section(
            f"Differences: {of}".removesuffix(": "),
            f"The {level} allow for how precisely each person is measured. They are not corrected "
            "for their number. Grey ones include no difference.",
            f"differences-{of}".rstrip("-"),
            partial(population_differences, differences),
            readable(differences),
        )
    if len(coefficients := comparison.pooled("coefficients")):
        text = "Effects on each parameter's mean, on its scale. Zero is none."
        yield Section("The population's coefficients", text, table=coefficients)
        text = "The sd between people, on the same scales."
        yield Section("The population's spreads", text, table=comparison.pooled("spreads"))


def _told(row: Any) -> str:
    if np.isnan(row.ratio):
        size = (
            f"{row.difference:+.3g} {row.unit}".strip() + f" [{row.lower:+.3g}, {row.upper:+.3g}]"
        )
    else:
        size = f"{row.ratio:.3g} times [{row.ratio_lower:.3g}, {row.ratio_upper:.3g}]"
    return f"{row.parameter}, {row.compared}, {size}"


def finding(comparison: Comparison) -> Iterator[str]:
    """For the leading model, how many intervals exclude no difference, and the clearest."""
    for name, population in comparison.populations.items():
        if population.status != "ok":
            yield f"The population of {name} is {population.status}. {population.message}"
        elif population.message:
            yield f"For {name}: {population.message}"
    each = {model: own for model, _, own in by_model(comparison)}
    for model in [comparison.best] if comparison.best in each else list(each)[:1]:
        own = each[model].assign(compared=_comparisons(each[model]))
        clarity = abs(own["difference"]) / (own["upper"] - own["lower"])
        shown = own.loc[clarity[_shown(own)].sort_values(ascending=False).index]
        text = (
            f"Do the predictors matter{f' in {model}' * (model in comparison.populations)}? Of "
            f"{len(own)} comparisons, {len(shown) or 'none'} show{'s' * (len(shown) < 2)} a "
            f"difference at {comparison.level:.0%}"
        )
        if len(shown):
            told = "; ".join(map(_told, shown.head(_MOST_TOLD).itertuples()))
            chance = (1 - comparison.level) * len(own)
            which = "The clearest" if len(shown) > _MOST_TOLD else "Namely"
            text += f", where chance alone would give about {chance:.1f}. {which}: {told}"
        yield f"{text}."
