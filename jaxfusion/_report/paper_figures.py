"""Figures that only `reproduce` draws."""

import numpy as np
import pandas as pd
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from _multisensory.plotting import COLOURS, panels
from _multisensory.ticks import slant

from .._analyses.tables import mean_over_repeats, shown_names
from .figures import plot_accuracy
from .style import TaskAxis, grid, legend_beside, note_training, observer_styles

_NAMED_PATTERNS = 9


def plot_lengths(accuracy: pd.DataFrame) -> Figure:
    """`plot_accuracy` of the observers of both channels, above the curves of those of one."""
    alone = accuracy["observer"].str.contains("@")
    figure = plot_accuracy(accuracy[~alone])
    figure.set_figheight(figure.get_figheight() + 0.6)
    level, means = figure.axes[0], mean_over_repeats(accuracy[alone])
    axis = TaskAxis.of_tests(means)
    for name, style in observer_styles(list(means["observer"].unique())).items():
        axis.draw(level, means[means["observer"] == name], "accuracy", None, "", marker="", **style)
    level.plot([], [], color="#777777", linestyle="--", linewidth=1.2, label="one channel")
    figure.legends.clear()
    legend_beside(figure, level)
    return figure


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
    """The table of `weight_table`: a row for each pattern, sorted by its summed weight."""
    observers = table.groupby("observer", sort=False)
    figure, axes = grid(len(observers), size=(3.9, 3.0))
    tasks = TaskAxis(table["train_task"]).labels
    for panel, (name, rows) in zip(axes, observers, strict=True):
        weights = rows.pivot(index="pattern", columns="train_task", values="weight")
        weights = weights.loc[weights.sum(axis=1).sort_values(ascending=False).index]
        image = panel.imshow(
            weights.reindex(columns=tasks),
            cmap="RdBu_r",
            norm=CenteredNorm(),
            aspect="auto",
            interpolation="nearest",
        )
        named = np.unique(np.linspace(0, len(weights) - 1, _NAMED_PATTERNS).round().astype(int))
        panel.set_yticks(named, weights.index[named], family="monospace")
        panel.set_xticks(range(len(tasks)), tasks)
        slant([text for text in panel.get_xticklabels() if not text.get_text().isdecimal()])
        panel.set(xlabel="Training task", ylabel="Pattern")
        panel.set_title(str(name))
        bar = figure.colorbar(image, ax=panel)
        bar.set_label("Log odds of right per count", fontsize=9)
        bar.ax.tick_params(labelsize=8)
    return figure


def plot_channel_gains(table: pd.DataFrame) -> Figure:
    """The table of `channel_gains`: a dot for each observer and burst length."""
    figure, axes = panels(size=(5.4, 3.6))
    panel, names = axes[0, 0], shown_names(table)
    panel.axline((0, 0), slope=1, color="#999999", linewidth=0.6, zorder=0)
    for name, style in observer_styles(list(table["observer"].unique())).items():
        rows = table[table["observer"] == name]
        x, y = 100 * rows["one_channel"], 100 * rows["two_channels"]
        size = 6 + 5 * rows["train_task"].astype(int)
        panel.scatter(x, y, s=size, color=style["color"], linewidths=0, label=names[name])
    panel.set_xlabel("One channel: points above nlf")
    panel.set_ylabel("Two channels: points above nlf")
    legend_beside(figure, panel)
    note_training(figure, table)
    return figure
