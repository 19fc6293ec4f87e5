"""Figures of evidences, estimates, recovery and power."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from _multisensory.plotting import literal, panels
from jaxrecal._report.style import (
    GUIDE,
    colour,
    finish,
    forest,
    grid,
    row_labels,
    title,
    title_lines,
)


def bayes_factors(ranking: pd.DataFrame, each: pd.DataFrame, reference: str) -> Figure:
    """Mean log Bayes factors with their SEM as bars, and each participant's as a dot.

    The arguments are a comparison's `ranking`, `log_bayes_factors` and `reference`.
    """
    figure, axes = panels(size=(7, 1.1 + 0.42 * len(ranking)))
    panel, rows = axes[0, 0], np.arange(len(ranking))
    panel.barh(rows, ranking["mean_log_bayes_factor"], height=0.7, color=colour(0), alpha=0.35)
    panel.errorbar(
        ranking["mean_log_bayes_factor"],
        rows,
        xerr=ranking["sem"].fillna(0),
        fmt="none",
        color=colour(0),
    )
    # A participant keeps one height within each bar, and can be followed from model to model.
    heights = np.linspace(-0.25, 0.25, len(each)) * (len(each) > 1)
    panel.plot(
        each[ranking["model"]].to_numpy().ravel(),
        np.add.outer(heights, rows).ravel(),
        "o",
        color="0.2",
        markersize=2.5,
    )
    panel.axvline(0, color="0.5", linewidth=0.7)
    panel.set_yticks(rows, row_labels(ranking["model"]))
    panel.invert_yaxis()
    panel.set_xlabel(literal(f"Log Bayes factor against {reference} (nats)"))
    return figure


def intervals(table: pd.DataFrame, *, value: str = "estimate", by: str = "parameter") -> Figure:
    """Each participant's `value` with its `lower` and `upper`, in a panel for each `by`."""
    team, teams = pd.factorize(table["group"] if "group" in table else np.full(len(table), ""))
    labels = list(dict.fromkeys(table[by]))
    lines = max(len(title_lines(label)) for label in labels)
    most = 5 if all(len(str(label)) <= 16 for label in labels) else 3
    columns = len(labels) if len(labels) <= most else min(most, -(-len(labels) // 2))
    height = 0.9 + 0.2 * lines + 0.3 * (len(teams) > 1) + 0.12 * table["participant"].nunique()
    drawn = table.assign(
        panel=table[by],
        row=table["participant"],
        value=table[value],
        shade=[*map(colour, team.tolist())],
    )
    figure, axes = forest(drawn, columns, (max(7.8 / most, 6 / columns), height))
    for panel in axes if value == "difference" else ():
        panel.axvline(0, **GUIDE)
    key = {
        team: {"color": colour(i), "marker": "o", "markersize": 3} for i, team in enumerate(teams)
    }
    return finish(figure, "", "Participant", key if len(key) > 1 else {})


def confusion_matrix(confusion: pd.DataFrame) -> Figure:
    """A recovery's `confusion`: how often each model wins on each model's data."""
    size = len(confusion)
    figure, axes = panels(size=(2.8 + 0.55 * size, 2 + 0.5 * size))
    panel, shares = axes[0, 0], confusion.to_numpy(float)
    panel.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for (row, column), share in np.ndenumerate(shares):
        text = "" if np.isnan(share) else f"{share:.0%}"
        panel.text(
            column, row, text, ha="center", va="center", size=9, color="w" if share > 0.5 else "0.2"
        )
    panel.set_xticks(
        range(size), row_labels(confusion.columns), rotation=35, ha="right", rotation_mode="anchor"
    )
    panel.set_yticks(range(size), row_labels(confusion.index))
    panel.set(xlabel="Model with the highest evidence", ylabel="True model")
    return figure


def parameter_recovery(table: pd.DataFrame) -> Figure:
    """Estimates and intervals against the truth, from one model's recovered `parameters`."""
    groups = list(table.groupby("parameter", sort=False))
    figure, axes = grid(len(groups), height=2)
    for panel, (name, own) in zip(axes, groups, strict=True):
        ends = [own["true"].min(), own["true"].max()]
        panel.plot(ends, ends, color="0.6", linewidth=0.8)
        panel.vlines(
            own["true"], own["lower"], own["upper"], color=colour(0), alpha=0.3, linewidth=0.8
        )
        panel.plot(own["true"], own["estimate"], "o", color=colour(0), markersize=2.5)
        title(panel, name)
    return finish(figure, "True value", "Estimate", {})


def block_measures(means: pd.DataFrame, each: pd.DataFrame) -> Figure:
    """A panel for each `measure`: its `estimate` in each kind of `test`, and each block's dot."""
    tests, groups = list(dict.fromkeys(means["test"])), list(means.groupby("measure", sort=False))
    figure, axes = panels(1, len(groups), size=(2.5, 1.3 + 0.25 * len(tests)), sharey=True)
    for panel, (name, own) in zip(axes.flat, groups, strict=True):
        dots, rows = each[each["measure"] == name], own["test"].map(tests.index)
        panel.plot(
            dots["estimate"], dots["test"].map(tests.index) + 0.2, ".", color="0.7", markersize=3
        )
        panel.hlines(rows, own["lower"], own["upper"], color=colour(0), linewidth=1.2)
        panel.plot(own["estimate"], rows, "o", color=colour(0), markersize=4)
        panel.locator_params(axis="x", nbins=4)
        panel.set_xlabel(f"{name} (ms)")
    axes[0, 0].set_yticks(range(len(tests)), row_labels(tests))
    axes[0, 0].set_ylim(len(tests) - 0.3, -0.7)
    return figure


def residuals(table: pd.DataFrame) -> Figure:
    """One model's `held_out`: observed less predicted, against the adapter, with the intervals."""
    names = {"effect": "Effect (ms)", "window": "Change in window (ms)", "deviance": "Deviance"}
    groups, people = list(table.groupby("measure", sort=False)), table["participant"].unique()
    figure, axes = grid(len(groups), height=2.6)
    adapters = np.unique(table["adapter_soa_ms"].fillna(0))
    for panel, (name, own) in zip(axes, groups, strict=True):
        # Participants stand side by side at each adapter.
        beside = (pd.Index(people).get_indexer(pd.Index(own["participant"])) + 0.5) / len(
            people
        ) - 0.5
        x = np.searchsorted(adapters, own["adapter_soa_ms"].fillna(0)) + 0.7 * beside
        value, lower, upper = (own[k] - own["predicted"] for k in ("observed", "lower", "upper"))
        panel.axhline(0, **GUIDE)
        panel.vlines(x, lower, upper, color="0.8", linewidth=0.8)
        panel.scatter(
            x, value, s=6, c=np.where(value.between(lower, upper), colour(0), colour(1)), zorder=3
        )
        shown = np.arange(len(adapters))[:: -(-len(adapters) // 5)]
        panel.set_xticks(shown, [f"{adapters[i]:g}" for i in shown])
        title(panel, names[str(name)])
    style = {"marker": "o", "markersize": 3, "linestyle": ""}
    key = {"inside": style | {"color": colour(0)}, "outside": style | {"color": colour(1)}}
    return finish(figure, "Adapter SOA (ms), in order", "Observed less predicted", key)


def power_curve(table: pd.DataFrame) -> Figure:
    """The table of `power`, with bars of two Monte Carlo errors."""
    figure, axes = panels(size=(5, 3.2))
    panel = axes[0, 0]
    for i, name in enumerate(("power", "false_positives")):
        panel.errorbar(
            table["participants"],
            table[name],
            2 * table[f"{name}_se"],
            marker="o",
            markersize=4,
            color=colour(i),
            label=name.replace("_", " "),
        )
    panel.axhline(0.8, color="0.8", linewidth=0.7, zorder=0)
    panel.set(xlabel="Participants in each group", ylabel="Share of studies", ylim=(0, 1.02))
    panel.set_xlim(left=0)
    panel.legend()
    return figure
