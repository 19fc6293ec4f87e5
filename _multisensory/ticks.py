"""Tick labels that do not run into each other, whatever the data and their labels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

_GAP = 2 / 72  # inches


def slant(labels: Sequence[Text]) -> None:
    """Turn tick labels that would run into their neighbours."""
    for text in labels:
        text.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")


def _crowded(panel: Axes) -> bool:
    low, high = sorted(panel.get_xlim())
    upright = (x for x in panel.get_xticklabels() if x.get_text() and not x.get_rotation())
    shown = (text for text in upright if low <= text.get_position()[0] <= high)
    spans = sorted(tuple(text.get_window_extent().intervalx) for text in shown)
    return any(b[0] - a[1] < _GAP * panel.figure.dpi for a, b in pairwise(spans))


def _part(panel: Axes) -> None:
    """Numbers become fewer. Names, and numbers that still do not fit, are turned."""
    if isinstance(locator := panel.xaxis.get_major_locator(), MaxNLocator):
        for bins in range(len(panel.get_xticks()) - 1, 0, -1):
            locator.set_params(nbins=bins)
            if not _crowded(panel):
                return
    slant(panel.get_xticklabels())


class TidyLayout(ConstrainedLayoutEngine):
    """The constrained layout, after which crowded labels on an x axis are parted."""

    def execute(self, fig: Figure) -> Any:
        found = super().execute(fig)
        crowded = [panel for panel in fig.axes if _crowded(panel)]
        for panel in filter(_crowded, crowded):  # Panels may share an axis.
            _part(panel)
        return super().execute(fig) if crowded else found
