"""The figures that only `reproduce` draws."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from _multisensory.plotting import literal, panels
from jaxrecal._report.style import RESPONSE_COLOURS, colour, grid, title

_COLOURS = RESPONSE_COLOURS | {"sound": colour(0), "flash": colour(1)}
_AXES = {
    "latency": ("Arrival of each signal", "Time (ms)", "Density (per ms)"),
    "measurement": ("Their difference", "Measured SOA (ms)", "Density (per ms)"),
    "percept": ("After causal inference", "Perceived SOA (ms)", "Density (per ms)"),
    "answer": ("The answers", "Test SOA (ms; positive: flash first)", "Probability"),
}
_DARKEST = 30.0  # nats
_MOST_NUMBERED = 16


def observer_stages(table: pd.DataFrame, criterion: float) -> Figure:
    """A panel for each `stage`, with each `curve`'s `value` against `time_ms`."""
    figure, axes = grid(len(_AXES), height=2.5)
    for panel, (stage, (heading, x, y)) in zip(axes, _AXES.items(), strict=True):
        for name, own in table[table["stage"] == stage].groupby("curve", sort=False):
            shade, label = _COLOURS.get(str(name), "0.2"), str(name).replace("_", " ")
            panel.plot(own["time_ms"], own["value"], color=shade, linewidth=1.3, label=label)
        if stage == "percept":
            shade = _COLOURS["simultaneous"]
            panel.axvspan(-criterion, criterion, color=shade, alpha=0.15, label="simultaneous")
        if stage == "answer":
            panel.set(ylim=(0, 1.2), yticks=[0, 0.5, 1])
            panel.legend(loc="upper center", ncols=3, handlelength=0.7, columnspacing=0.7)
        elif stage != "measurement":
            panel.legend(loc="center left", handlelength=1)
        title(panel, heading)
        panel.set(xlabel=x, ylabel=y, ylim=(0, None))
    return figure


def evidence_map(behind: pd.DataFrame, close: pd.Series) -> Figure:
    """Log evidences below each participant's best, as (model, participant), and a count a model."""
    models, people = behind.shape
    figure, axes = panels(size=(7.5, 1.1 + 0.36 * models))
    panel, nats = axes[0, 0], behind.to_numpy(float)
    image = panel.imshow(nats, cmap="Blues_r", vmin=0, vmax=_DARKEST, aspect="auto")
    if people <= _MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(nats):
            shade = "w" if value < 0.4 * _DARKEST else "0.2"
            panel.text(column, row, f"{value:.1f}", ha="center", va="center", size=7, color=shade)
    shown = np.arange(people)[:: -(-people // _MOST_NUMBERED)]
    panel.set_xticks(shown, map(literal, behind.columns[shown]))
    panel.set_yticks(range(models), [literal(f"{m} ({close[m]})") for m in behind.index])
    panel.set_xlabel("Participant")
    bar = figure.colorbar(image, extend="max", pad=0.02)
    bar.set_label("Behind the best (nats)", size=9)
    bar.ax.tick_params(labelsize=8)
    return figure
