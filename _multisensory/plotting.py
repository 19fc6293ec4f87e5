"""Figures in one style, made without pyplot and without changing Matplotlib's settings."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS: tuple[str, ...] = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00",
    "#56B4E9", "#332288", "#882255", "#999933", "#555555",
)  # fmt: skip
"""Colours that readers with colour-blindness can tell apart; the first six are Okabe and Ito's."""

_STYLE: dict[Any, Any] = {
    "axes.edgecolor": "#444444",
    "axes.labelsize": 9,
    "axes.linewidth": 0.7,
    "axes.spines.right": False,
    "axes.spines.top": False,
}


def panels(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (3.2, 2.6), **options: Any
) -> tuple[Figure, np.ndarray]:
    """A figure and its (rows, columns) array of axes, each `size` inches wide and high.

    Other options go to `Figure.subplots`.
    """
    import matplotlib
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    from _multisensory.ticks import TidyLayout

    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout=TidyLayout())
        FigureCanvasAgg(figure)
        axes = figure.subplots(rows, columns, squeeze=False, **options)
    for panel in axes.flat:
        panel.set_prop_cycle(color=COLOURS)
        panel.tick_params(labelsize=8, length=3, width=0.7, color="#444444")
        # Titles and legends take their defaults when they are made, outside the context above.
        panel.set_title = functools.partial(panel.set_title, fontsize=10)
        panel.legend = functools.partial(panel.legend, fontsize=8, frameon=False)
    return figure, axes


def wrapped(count: int, columns: int, **options: Any) -> tuple[Figure, list[Axes]]:
    """`count` panels in rows of `columns`. The options are those of `panels`."""
    figure, axes = panels(-(-count // columns), columns, **options)
    for index in range(count, axes.size):
        axes.flat[index].remove()
        axes.flat[index - columns].tick_params(labelbottom=True)
    return figure, list(axes.flat[:count])


def literal(label: str) -> str:
    """The label as Matplotlib must be given it to show it unchanged.

    Matplotlib reads `$x$` as mathematics, and leaves `_x` out of legends.
    """
    text = str(label).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text
