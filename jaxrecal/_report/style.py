"""What the figures share: colours, grids of panels, and one legend above them."""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from _multisensory.plotting import COLOURS, literal, wrapped

RESPONSE_COLOURS = {
    "auditory_first": COLOURS[0],
    "simultaneous": COLOURS[2],
    "visual_first": COLOURS[1],
}
PHASE_STYLES: dict[str, dict[str, Any]] = {
    "pre": {"linestyle": "--", "marker": "o", "markerfacecolor": "white", "linewidth": 0.9},
    "post": {"linestyle": "-", "marker": "o", "linewidth": 1.3},
}
SOA_LABEL = "Test SOA (ms; positive: flash first)"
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
    size = (max(2.1, 7 / columns), max(height, 3.6 / rows))
    figure, axes = wrapped(count, columns, size=size, **options)
    for panel in axes:
        panel.locator_params(axis="x", nbins=max(4, int(size[0])))
        panel.locator_params(axis="y", nbins=max(4, int(1.7 * size[1])))
    return figure, axes


def forest(
    table: pd.DataFrame, columns: int, size: tuple[float, float]
) -> tuple[Figure, list[Axes]]:
    """A panel for each `panel`, with each `row`'s `value`, `lower` and `upper` in its `shade`."""
    groups, rows = list(table.groupby("panel", sort=False)), list(dict.fromkeys(table["row"]))
    figure, axes = wrapped(len(groups), columns, size=size, sharey=True)
    for panel, (name, own) in zip(axes, groups, strict=True):
        at, shades = own["row"].map(rows.index), list(own["shade"])
        panel.hlines(at, own["lower"], own["upper"], color=shades, linewidth=1.2)
        panel.scatter(own["value"], at, c=shades, s=11, zorder=3)
        panel.locator_params(axis="x", nbins=max(3, int(size[0])))
        title(panel, name)
    axes[0].set_yticks(range(len(rows)), row_labels(rows))
    axes[0].set_ylim(len(rows) - 0.3, -0.7)
    return figure, axes


def row_labels(names: Iterable[object]) -> list[str]:
    """Names as typed, in lines that leave room for the panels."""
    return [literal(textwrap.fill(str(name), 40)) for name in names]


def answer_key(table: pd.DataFrame) -> dict[str, Any]:
    """The legend's entries for the table's `response` and `phase`."""
    key = {r.replace("_", " "): {"color": RESPONSE_COLOURS[r]} for r in table["response"].unique()}
    grey = {"color": "0.3", "markersize": 3}
    return key | {f"{p}-test": PHASE_STYLES[p] | grey for p in table["phase"].unique()}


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
