"""Figures that only `reproduce` draws."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from _multisensory.plotting import COLOURS, panels

from .._analyses.tables import shown_names
from .style import TaskAxis, grid, legend_beside, note_training, observer_styles

_NAMED_PATTERNS = 9


def plot_mismatch(table: pd.DataFrame) -> Figure:
    """The table of `mismatch_cost`: a dot for each pair of lengths, and their means as a line."""
    figure, axes = panels(size=(5.4, 3.1))
    panel, names = axes[0, 0], shown_names(table)
    for name, style in observer_styles(list(table["observer"].unique())).items():
        rows = table[table["observer"] == name]
        x, y = rows["length_difference"], 100 * rows["below_best"]
        panel.scatter(x, y, s=5, color=style["color"], alpha=0.3, linewidths=0)
        panel.plot(y.groupby(x).mean(), label=names[name], linewidth=1.2, **style)
    panel.set_xlabel("Training length minus test length, k - k'")
    panel.set_ylabel("A(k, k') - max A(j, k') (points)")
    legend_beside(figure, panel)
    note_training(figure, table)
    return figure


def plot_mixed(table: pd.DataFrame) -> Figure:
    """The table of `mixed_bursts`: a panel for each observer."""
    observers = table.groupby("observer", sort=False)
    figure, axes = grid(len(observers), size=(3.0, 2.6), sharey=True)
    axis, names = TaskAxis.of_tests(table), shown_names(table)
    for panel, (name, rows) in zip(axes, observers, strict=True):
        axis.draw_ceiling(panel, table)
        low, high = (axis.values(rows, column) for column in ("fixed_lowest", "fixed_highest"))
        panel.vlines(
            axis.x, low, high, color="#cccccc", linewidth=7, zorder=0, label="one length (span)"
        )
        for (trained, line), colour in zip(
            rows.groupby("train_task"), COLOURS[6:][::2], strict=False
        ):
            axis.draw(panel, line, "accuracy", "total_se", str(trained), color=colour, markersize=2)
        axis.finish(panel, prefix="test")
        panel.set_title(names[str(name)])
    figure.supylabel("Accuracy (%)", fontsize=9)
    legend_beside(figure, axes[0], title="Trained on")
    note_training(figure, table)
    return figure


def plot_emitting(table: pd.DataFrame) -> Figure:
    """The table of `emitting_table`: each task's distribution, as bars about its tick."""
    figure, axes = panels(size=(6.4, 3.0))
    panel = axes[0, 0]
    axis = TaskAxis(table["task"], "burst length")
    for x, name in zip(axis.x, axis.labels, strict=True):
        rows = table[(table["task"] == name) & (table["probability"] > 1e-4)]
        width = 0.85 * rows["probability"] / rows["probability"].max()
        panel.barh(rows["emitting_steps"], width, height=1, left=x - width / 2, color=COLOURS[0])
    axis.finish(panel)
    panel.use_sticky_edges = False
    panel.set_ylabel("Emitting steps in a trial")
    return figure


def plot_weights(table: pd.DataFrame) -> Figure:
    """The table of `weight_table`: by pattern where they are few, or else by rights minus lefts."""
    observers = table.groupby("observer", sort=False)
    figure, axes = grid(len(observers), size=(3.7, 2.6))
    tasks = TaskAxis(table["train_task"]).labels
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(tasks)))
    for panel, (name, rows) in zip(axes, observers, strict=True):
        order = rows.sort_values("net_right", kind="stable")["pattern"].unique().tolist()
        named = len(order) <= _NAMED_PATTERNS
        x = rows["pattern"].map(order.index) if named else rows["net_right"]
        panel.axhline(0, color="#999999", linewidth=0.6)
        for i, (task, colour) in enumerate(zip(tasks, colours, strict=True)):
            own = rows["train_task"] == task
            shifted = x[own] + 0.7 * (i + 0.5) / len(tasks) - 0.35
            size = 10 if named else 3
            panel.scatter(
                shifted, rows["weight"][own], s=size, color=colour, linewidths=0, label=task
            )
        if named:
            panel.set_xticks(range(len(order)), order)
        panel.set_xlabel("Pattern" if named else "Rights minus lefts in the pattern")
        panel.set_ylabel("Log odds of right per count")
        panel.set_title(str(name))
    if axes:
        legend_beside(figure, axes[0], title="Trained on")
    return figure
