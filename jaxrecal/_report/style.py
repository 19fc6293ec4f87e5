"""What the figures share: colours, grids of panels, and one legend above them."""

import math
import re
import textwrap
from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from _multisensory.plotting import COLOURS, literal, panels

RESPONSE_COLOURS = {
    "auditory_first": COLOURS[0],
    "simultaneous": COLOURS[2],
    "visual_first": COLOURS[1],
}
PHASE_STYLES: dict[str, dict[str, Any]] = {
    "pre": {"linestyle": "--", "marker": "o", "markerfacecolor": "white", "linewidth": 0.9},
    "post": {"linestyle": "-", "marker": "o", "linewidth": 1.3},
}
GUIDE: dict[str, Any] = {"color": "0.85", "linewidth": 0.7, "zorder": 0}


def without_mirrored(table: pd.DataFrame) -> pd.DataFrame:
    """The rows to draw. Of two answers, one curve is the other's mirror image."""
    mirrored = table["response"].isin(["auditory_first", "asynchronous"])
    return table[~mirrored | (table["task"] == "ternary")]


def colour(index: int) -> str:
    """The palette, repeated as need be."""
    return COLOURS[index % len(COLOURS)]


def grid(
    count: int, *, columns: int | None = None, height: float = 1.7, **options: Any
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, about as wide as a page."""
    columns = columns or (count if count <= 3 else math.ceil(math.sqrt(count)))
    rows = math.ceil(count / columns)
    figure, axes = panels(
        rows, columns, size=(max(2.1, 7 / columns), max(height, 3.6 / rows)), **options
    )
    for index in range(count, axes.size):
        axes.flat[index].remove()
        axes.flat[index - columns].tick_params(labelbottom=True)
    for panel in axes.flat[:count]:
        panel.locator_params(nbins=4)
    return figure, list(axes.flat[:count])


def title_lines(text: object) -> list[str]:
    """A title in lines that fit a panel of 2.1 inches. Each suffix of a model starts a line."""
    parts = re.split(r"\n|(?<=\w)(?=\+[a-z])", str(text))
    return [line for part in parts for line in textwrap.wrap(part, 26)]


def title(panel: Axes, text: object) -> None:
    """A panel's title, shown as typed. A fixed height spares Matplotlib measuring the axes."""
    panel.set_title(literal("\n".join(title_lines(text))), y=1)


def finish(
    figure: Figure, x: str, y: str, key: Mapping[str, Mapping[str, Any]], heading: str | None = None
) -> Figure:
    """Add the shared axis labels, and a legend with a line style for each label."""
    figure.supxlabel(x, fontsize=9)
    figure.supylabel(y, fontsize=9)
    if key:
        longest = max(map(len, key))
        figure.legend(
            handles=[Line2D([], [], label=literal(label), **style) for label, style in key.items()],
            title=heading and literal(heading),
            loc="outside upper center",
            ncols=max(1, min(len(key), int(figure.get_figwidth() / (0.5 + 0.06 * longest)))),
            fontsize=8,
            frameon=False,
        )
    return figure
