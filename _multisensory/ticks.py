"""Tick labels that do not run into each other, whatever the data and their labels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, MultipleLocator

_GAP = 2 / 72  # inches


def slant(labels: Sequence[Text]) -> None:
    """Turn tick labels that would run into their neighbours."""
    for text in labels:
        text.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")


def _upright(panel: Axes) -> list[Text]:
    low, high = sorted(panel.get_xlim())
    labels = (x for x in panel.get_xticklabels() if x.get_text() and not x.get_rotation())
    return [text for text in labels if low <= text.get_position()[0] <= high]


def _crowded(panel: Axes) -> bool:
    spans = sorted(tuple(text.get_window_extent().intervalx) for text in _upright(panel))
    return any(b[0] - a[1] < _GAP * panel.figure.dpi for a, b in pairwise(spans))


def _part(panel: Axes) -> None:
    """Numbers become fewer, with zero kept if it can be. Names, and all else, are turned."""
    if isinstance(panel.xaxis.get_major_locator(), MaxNLocator):
        ticks = [text.get_position()[0] for text in _upright(panel)]
        for every in range(2, len(ticks)):
            for offset in (0, ticks[0]):
                panel.xaxis.set_major_locator(
                    MultipleLocator(every * (ticks[1] - ticks[0]), offset)
                )
                if len(_upright(panel)) > 1 and not _crowded(panel):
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
