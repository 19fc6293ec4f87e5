"""Figures of any sweep's accuracy table, of accuracy against time, and of one trial."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from _multisensory.plotting import literal, panels
from _multisensory.ticks import slant

from .._analyses.tables import matched, mean_over_repeats, shown_names
from .style import TaskAxis, grid, legend_beside, note_training, observer_styles

_LABELLED_CELLS = 12


def plot_accuracy(accuracy: pd.DataFrame) -> Figure:
    """Observers trained and tested alike, under the ceiling, and their paired gaps to it.

    Bars are one standard error of the mean, over the test trials and the repeats together.
    Bands are one standard deviation between repeats.
    """
    table = matched(mean_over_repeats(accuracy))
    names = shown_names(table)
    figure, axes = panels(1, 2, size=(3.7, 2.9))
    level, gap = axes[0]
    axis = TaskAxis.of_tests(table)
    axis.draw_ceiling(level, table)
    gap.axhline(0, color="black", linewidth=1.2, zorder=1)
    for name, style in observer_styles(list(table["observer"].unique())).items():
        if name != "ideal":
            rows = table[table["observer"] == name]
            axis.draw(level, rows, "accuracy", "total_se", names[name], **style)
            axis.draw(gap, rows, "gap", "gap_total_se", names[name], **style)
            axis.draw_spread(level, rows, "accuracy", style["color"])
            axis.draw_spread(gap, rows, "gap", style["color"])
    level.set_ylabel("Accuracy (%)")
    gap.set_ylabel("Points below the ideal observer")
    gap.invert_yaxis()
    for panel in (level, gap):
        axis.finish(panel)
    legend_beside(figure, level)
    note_training(figure, table)
    return figure


def plot_generalisation(accuracy: pd.DataFrame) -> Figure:
    """A panel for each observer, with a line across the test tasks for each training task."""
    table = mean_over_repeats(accuracy)
    observers = table.groupby("observer", sort=False)
    figure, axes = grid(len(observers), size=(2.8, 2.4), sharey=True)
    axis, names = TaskAxis.of_tests(table), shown_names(table)
    colours = colormaps["viridis"](np.linspace(0, 0.9, len(axis.labels)))
    for panel, (name, rows) in zip(axes, observers, strict=True):
        axis.draw_ceiling(panel, table)
        for trained, colour in zip(axis.labels, colours, strict=True):
            line = rows[rows["train_task"] == trained]
            axis.draw(panel, line, "accuracy", "total_se", trained, color=colour, markersize=2)
        axis.finish(panel, prefix="test")
        panel.set_title(literal(names[str(name)]))
    figure.supylabel("Accuracy (%)", fontsize=9)
    legend_beside(figure, axes[0], title="Trained on")
    note_training(figure, table)
    return figure


def plot_matrices(accuracy: pd.DataFrame) -> Figure:
    """Each observer's train/test matrix: accuracy as numbers and as colours, on one scale."""
    table = mean_over_repeats(accuracy)
    observers = table.groupby("observer", sort=False)
    tasks, names = TaskAxis(table["test_task"]).labels, shown_names(table)
    side = 1.5 + 0.2 * min(len(tasks), _LABELLED_CELLS)
    figure, axes = grid(len(observers), size=(side + 0.1, side + 0.1))
    known = 100 * table["accuracy"].dropna()
    low, high = (known.min(), max(known.max(), known.min() + 1)) if len(known) else (0, 100)
    scale = Normalize(low, high)
    for panel, (name, rows) in zip(axes, observers, strict=True):
        matrix = rows.pivot(index="train_task", columns="test_task", values="accuracy")
        levels = 100 * matrix.reindex(index=tasks, columns=tasks).to_numpy(float)
        image = panel.imshow(levels, cmap="YlGnBu", norm=scale)
        if len(tasks) <= _LABELLED_CELLS:
            for row, column in np.argwhere(np.isfinite(levels)):
                ink = "white" if scale(levels[row, column]) > 0.55 else "black"
                text = f"{levels[row, column]:.1f}"
                size = 5.5 if len(tasks) > 6 else 7
                panel.text(column, row, text, ha="center", va="center", fontsize=size, color=ink)
        labels = [literal(task) for task in tasks]
        panel.set_xticks(range(len(tasks)), labels)
        slant([text for text in panel.get_xticklabels() if len(text.get_text()) > 2])
        panel.set_yticks(range(len(tasks)), labels)
        panel.set(xlabel="Test task", ylabel="Training task")
        panel.set_title(literal(names[str(name)]))
    bar = figure.colorbar(image, ax=axes, shrink=0.7, aspect=30)
    bar.set_label("Accuracy (%)", fontsize=9)
    bar.ax.tick_params(labelsize=8)
    note_training(figure, table)
    return figure


def plot_accuracy_over_time(table: pd.DataFrame) -> Figure:
    """The table that `accuracy_over_time` makes. Bands are one standard error."""
    return _against_steps(table, "Steps seen")


def plot_speed_accuracy(table: pd.DataFrame) -> Figure:
    """The table that `speed_accuracy` makes: a dot for each bound. Bands are one standard error."""
    return _against_steps(table, "Mean reaction time (steps)", marker="o", markersize=3)


def _against_steps(table: pd.DataFrame, label: str, **marks: Any) -> Figure:
    table = table.fillna({"recipe": "", "training": ""})
    figure, axes = panels(size=(5.4, 3.1))
    panel, names = axes[0, 0], shown_names(table)
    for name, style in observer_styles(list(table["observer"].unique())).items():
        rows = table[table["observer"] == name].sort_values("steps")
        x, y, se = rows["steps"], 100 * rows["accuracy"], 100 * rows["se"]
        panel.plot(x, y, label=literal(names[name]), linewidth=1.2, **style, **marks)
        panel.fill_between(x, y - se, y + se, color=style["color"], alpha=0.2, linewidth=0)
    panel.set(xlabel=label, ylabel="Accuracy (%)")
    legend_beside(figure, panel)
    note_training(figure, table)
    return figure


def plot_trial(trial: pd.DataFrame) -> Figure:
    """The table that `trial_table` makes: bursts and channels above, beliefs below."""
    channels = trial.filter(regex="^channel_")
    beliefs = trial.filter(regex="^p_right_").rename(columns=lambda c: c.removeprefix("p_right_"))
    first = trial.iloc[0]
    observers = pd.DataFrame(
        [(k, first.get(f"recipe_{k}", ""), first.get(f"training_{k}", "")) for k in beliefs],
        columns=["observer", "recipe", "training"],
    )
    names = shown_names(observers)
    figure, axes = panels(2, 1, size=(7.4, 1.7), sharex=True, height_ratios=(1, 1.6))
    shown, belief = axes[:, 0]
    for row, column in enumerate(channels):
        shown.vlines(
            trial["step"], -row, 0.4 * channels[column] - row, color="#333333", linewidth=0.6
        )
    shown.set_yticks(-np.arange(channels.shape[1]), [c.replace("_", " ") for c in channels.columns])
    direction = {-1: "moves left", 0: "is absent", 1: "moves right"}[trial["direction"].iloc[0]]
    shown.set_title(f"The target {direction}; ticks point up for right and down for left")
    for name, style in observer_styles(list(beliefs.columns)).items():
        belief.plot(
            trial["step"], beliefs[name], label=literal(names[name]), linewidth=1.1, **style
        )
    bursts = np.flatnonzero(np.diff(trial["emitting"], prepend=0, append=0)).reshape(-1, 2) - 0.5
    for panel in (shown, belief):
        for index, (start, end) in enumerate(bursts):
            label = None if index else "emitting"
            panel.axvspan(start, end, color="#dddddd", linewidth=0, zorder=0, label=label)
    belief.set(xlabel="Step", ylabel="P(right)", ylim=(-0.02, 1.02), xlim=(-1, len(trial)))
    legend_beside(figure, belief)
    note_training(figure, observers)
    return figure
