"""Figures of fits to choices, of free weights, and of a plan."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import stdtrit

from _multisensory.plotting import COLOURS, literal, panels

from .._choices.parameters import NAMES
from .style import grid, legend_beside

_MOST_PANELS = 12
_MOST_ROWS = 30
_ZERO: dict[str, Any] = {"color": "#999999", "linewidth": 0.7, "zorder": 0}


def _name_rows(panel: Axes, labels: Any) -> None:
    step = -(-len(labels) // _MOST_ROWS)
    panel.set_yticks(range(0, len(labels), step), [literal(x[:50]) for x in list(labels)[::step]])
    panel.set_ylim(len(labels) - 0.5, -0.5)


def _height(rows: int) -> float:
    return 1.0 + 0.22 * min(max(rows, 3), _MOST_ROWS)


def plot_evidence(factors: pd.DataFrame) -> Figure:
    """How far each observer is behind each subject's best, from (subject, observer) evidence."""
    behind = factors.rsub(factors.max(axis=1), axis=0)[factors.sum().sort_values().index[::-1]]
    figure, ((panel,),) = panels(size=(5.5, _height(behind.shape[1] + 2)))
    rows = np.arange(behind.shape[1])
    shifts = np.linspace(-0.25, 0.25, len(behind) + 2)[1:-1, None]
    panel.plot(
        behind.to_numpy().ravel(),
        (rows + shifts).ravel(),
        "o",
        markersize=4,
        alpha=0.7,
        clip_on=False,
    )
    panel.set_xscale("symlog", linthresh=1, linscale=0.4)
    panel.xaxis.set_major_formatter("{x:,.0f}")
    panel.set_xlim(-0.3, max(10, 1.5 * behind.to_numpy().max()))
    panel.grid(axis="y", color="#e5e5e5")
    panel.set_xlabel("Nats behind the subject's best observer (a point is a subject)")
    _name_rows(panel, behind.columns)
    return figure


def plot_parameters(table: pd.DataFrame) -> Figure:
    """Estimates and intervals, with a panel for each parameter and a row for each subject."""
    row, labels = (table["subject"] + ": " + table["observer"]).factorize()
    names = [name for name in NAMES if name in set(table["parameter"])]
    figure, (axes,) = panels(
        1, len(names), size=(max(2.1, 4 / len(names)), _height(len(labels))), sharey=True
    )
    for panel, name in zip(axes, names, strict=True):
        own = (table["parameter"] == name).to_numpy()
        panel.hlines(row[own], table["lower"][own], table["upper"][own], linewidth=1)
        panel.plot(table["estimate"][own], row[own], "o", markersize=3.5)
        panel.axvline(0, **_ZERO)
        panel.xaxis.set_major_locator(MaxNLocator(3))
        panel.set_xlabel(name.capitalize())
    _name_rows(axes[0], labels)
    return figure


def plot_curves(table: pd.DataFrame) -> Figure:
    """The share of right choices against the fit, for the first subjects."""
    groups = list(table.groupby(["subject", "observer"], sort=False))[:_MOST_PANELS]
    figure, axes = grid(len(groups), size=(2.8, 2.2), sharey=True)
    for panel, ((subject, observer), rows) in zip(axes, groups, strict=True):
        se = np.sqrt(rows["observed"] * (1 - rows["observed"]) / rows["trials"])
        panel.plot(rows["drive"], rows["predicted"], color=COLOURS[1], linewidth=1.2)
        panel.errorbar(rows["drive"], rows["observed"], se, fmt="o", markersize=3, elinewidth=0.7)
        panel.set_title(literal(f"{subject}: {observer}"[:35]))
        panel.set(xlabel="gain * z + bias", ylim=(-0.03, 1.03))
    figure.supylabel("Share of right choices", fontsize=9)
    return figure


def _draw_weights(
    panel: Axes, x: pd.Series, rows: pd.DataFrame, level: float, **style: Any
) -> None:
    """One subject's weights with their intervals, or several subjects' with that of their mean."""
    weight, reach = rows["weight"].set_axis(x), (rows["upper"] - rows["weight"]).to_numpy()
    if rows["subject"].nunique() > 1:
        panel.plot(x, weight, ".", color=style["color"], alpha=0.25, markersize=4)
        groups = weight.groupby(level=0)
        weight, reach = groups.mean(), groups.sem() * stdtrit(groups.count() - 1, (1 + level) / 2)
    panel.errorbar(weight.index, weight, reach, marker="o", markersize=3.5, linewidth=1.1, **style)
    panel.axhline(0, **_ZERO)
    panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def plot_kernel(table: pd.DataFrame, level: float = 0.9) -> Figure:
    """The weight of a signal against its step. Several lengths get a panel for each channel."""
    by_length = table["up_to_steps"].nunique() > 1
    apart, lines = ("channel", "up_to_steps") if by_length else ("up_to_steps", "channel")
    parts = list(table.groupby(apart))[:_MOST_PANELS]
    figure, axes = grid(len(parts), size=(5.5 if len(parts) == 1 else 3.6, 2.8), sharey=True)
    for panel, (channel, own) in zip(axes, parts, strict=True):
        for number, (label, rows) in enumerate(own.groupby(lines)):
            style = {"color": COLOURS[number % len(COLOURS)], "label": str(label)}
            _draw_weights(panel, (rows["first_step"] + rows["last_step"]) / 2, rows, level, **style)
        panel.set_xlabel("Step")
        panel.set_title(f"Channel {channel}" if len(parts) > 1 else "")
    axes[0].set_ylabel("Weight (log odds per unit)")
    if 1 < table[lines].nunique() <= len(COLOURS):
        legend_beside(
            figure, axes[0], title="trials of up\nto these steps" if by_length else "channel"
        )
    return figure


def plot_pairs(table: pd.DataFrame, level: float = 0.9) -> Figure:
    """The weight of two signals that agree against their lag, for each two channels."""
    figure, ((panel,),) = panels(size=(5.5, 2.8))
    groups = list(table.groupby(["first_channel", "second_channel"]))
    for number, ((first, second), rows) in enumerate(groups):
        style = {"color": COLOURS[number % len(COLOURS)], "label": f"{first}, then {second}"}
        apart = 0.25 * ((number + 0.5) / len(groups) - 0.5)
        _draw_weights(panel, rows["lag"] + apart, rows, level, **style)
    panel.set(xlabel="Lag (steps)", ylabel="Weight of a pair (log odds)")
    if 1 < len(groups) <= len(COLOURS):
        legend_beside(figure, panel, title="channels")
    return figure


def plot_tasks(ranking: pd.DataFrame) -> Figure:
    """The separation of the best tasks' closest pairs, at the greatest number of trials."""
    rows = ranking[ranking["trials"] == ranking["trials"].max()].head(_MOST_ROWS)
    figure, ((panel,),) = panels(size=(7, _height(len(rows))))
    bars = panel.barh(range(len(rows)), rows["nats"], height=0.65)
    pairs = [literal(text) for text in rows["observer"] + " and " + rows["rival"]]
    panel.bar_label(bars, pairs, fontsize=7, padding=3)
    panel.margins(x=0.25)
    panel.set_xlabel(f"Nats between the closest pair, in {rows['trials'].max():,} trials")
    _name_rows(panel, rows["task"])
    return figure
