"""What the figures share: an observer's colour, the axis of tasks, and the ceiling."""

import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from _multisensory.plotting import COLOURS, literal, wrapped
from _multisensory.ticks import slant

from .._analyses.tables import TAUGHT_SUFFIX, training_notes

_USUAL = dict(zip(("lf", "nlf", "nlf2", "nlf3", "rnn"), COLOURS, strict=False), rnn22=COLOURS[7])
_SPARE = (COLOURS[8], COLOURS[9])
_BLUES = (COLOURS[6], COLOURS[5])
"""These look like `lf`, so they are the last to be given out."""
_LENGTHS = {"test_burst": "burst length", "test_steps": "trial length (steps)"}
_NOTE_LETTERS_PER_INCH = 17


def observer_styles(observers: Sequence[str]) -> dict[str, dict[str, Any]]:
    """The same colour for a usual observer in every figure.

    Unisensory forms are dashed, and a network's taught twin is dotted.
    """
    family = {name: name.partition("@")[0].removesuffix(TAUGHT_SUFFIX) for name in observers}
    families = dict.fromkeys(family.values())
    others = [name for name in families if name not in (*_USUAL, "ideal")]
    unused = [colour for name, colour in _USUAL.items() if name not in families]
    colours = _USUAL | dict(zip(others, cycle([*_SPARE, *unused, *_BLUES])))
    return {
        name: {
            "color": colours.get(family[name], "black"),
            "linestyle": "--" if "@" in name else "-" if name == family[name] else ":",
        }
        for name in observers
    }


def grid(count: int, *, size: tuple[float, float], **options: Any) -> tuple[Figure, list[Axes]]:
    """`count` panels, in rows of three at most."""
    columns = 2 if count == 4 else min(max(count, 1), 3)
    figure, axes = wrapped(max(count, 1), columns, size=size, **options)
    return figure, axes[:count]


def legend_beside(figure: Figure, panel: Axes, *, title: str | None = None) -> None:
    """One legend for the figure, from `panel`, where it cannot hide any data."""
    handles, labels = panel.get_legend_handles_labels()
    options: dict[str, Any] = {"fontsize": 8, "title_fontsize": 8, "frameon": False}
    figure.legend(handles, labels, loc="outside right upper", title=title, **options)


def note_training(figure: Figure, table: pd.DataFrame) -> None:
    """Say under the figure how the table's networks were trained."""
    width = int(_NOTE_LETTERS_PER_INCH * figure.get_figwidth())
    lines = [line for note in training_notes(table) for line in textwrap.wrap(note, width)]
    if lines:
        figure.set_figheight(figure.get_figheight() + 0.13 * len(lines))
        figure.supxlabel(literal("\n".join(lines)), x=0.01, ha="left", fontsize=7, color="#444444")


class TaskAxis:
    """Tasks along the x axis: numbered ones in order and joined by lines, and then the others.

    `quantity` is what the numbers stand for.
    """

    def __init__(self, tasks: pd.Series, quantity: str = "task") -> None:
        self.quantity = quantity
        labels = list(tasks.unique())
        self.lengths = sorted((name for name in labels if name.isdecimal()), key=int)
        self.labels = [*self.lengths, *(name for name in labels if not name.isdecimal())]
        others = len(self.labels) - len(self.lengths)
        lengths = np.array([int(name) for name in self.lengths], float)
        apart = max(np.ptp(lengths) / 7, 1) if self.lengths else 1
        self.x = np.concatenate(
            [lengths, lengths.max(initial=0) + apart * (1.5 + np.arange(others))]
        )

    @classmethod
    def of_tests(cls, means: pd.DataFrame) -> "TaskAxis":
        """The test tasks. Their labels are called lengths only if they are the tasks' lengths."""
        rows = means[means["test_task"].str.isdecimal()]
        numbers = [int(name) for name in rows["test_task"]]
        fitting = (
            quantity
            for column, quantity in _LENGTHS.items()
            if rows[column].dropna().tolist() == numbers
        )
        return cls(means["test_task"], next(fitting, "task"))

    def values(self, rows: pd.DataFrame, column: str) -> np.ndarray:
        """A column of fractions as percentages, in the order of the axis."""
        by_task = rows.groupby("test_task")[column].first()
        return 100 * by_task.reindex(self.labels).to_numpy(float)

    def draw(
        self,
        panel: Axes,
        rows: pd.DataFrame,
        column: str,
        error: str | None,
        label: str,
        **style: Any,
    ) -> None:
        """One series, with error bars from the column `error`."""
        y, joined = self.values(rows, column), slice(len(self.lengths))
        style = {"marker": "o", "markersize": 3, "linewidth": 1.2, **style}
        panel.plot(self.x[joined], y[joined], label=literal(label), **style)
        bars = None if error is None else self.values(rows, error)
        style["linestyle"] = "none"
        panel.errorbar(self.x, y, bars, elinewidth=0.7, **style)

    def draw_spread(self, panel: Axes, rows: pd.DataFrame, column: str, colour: str) -> None:
        """A band of one standard deviation between repeats, along the joined tasks."""
        joined = slice(len(self.lengths))
        y, sd = (self.values(rows, name)[joined] for name in (column, "repeat_sd"))
        panel.fill_between(self.x[joined], y - sd, y + sd, color=colour, alpha=0.25, linewidth=0)

    def draw_ceiling(self, panel: Axes, rows: pd.DataFrame) -> None:
        """The accuracy of each test task's own ideal observer."""
        style = {"color": "black", "marker": "_", "markersize": 7, "zorder": 1}
        self.draw(panel, rows, "ceiling", None, "ideal (ceiling)", **style)

    def finish(self, panel: Axes, *, prefix: str = "") -> None:
        """Ticks and a label."""
        panel.set_xticks(self.x, [literal(name) for name in self.labels])
        named = panel.get_xticklabels()[len(self.lengths) :]
        slant(named)
        label = f"{prefix} {'task' if named else self.quantity}".strip()
        panel.set_xlabel(label.capitalize())
