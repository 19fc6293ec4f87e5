"""The figure of the data as they were read."""

import math
import textwrap

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from _multisensory.plotting import literal, panels
from jaxrecal._data.proportions import proportions
from jaxrecal._report.style import PHASE_STYLES, RESPONSE_COLOURS, without_mirrored

MAX_PANELS = 120


def raw_proportions(table: pd.DataFrame) -> Figure:
    """The share of each answer against the SOA, before and after exposure.

    `table` is the canonical table, by trial or with counts. There is a panel per participant and
    task, with sessions and conditions pooled; a lone participant gets a panel per session. A
    two-answer task shows one of its answers.
    """
    alone = table["participant"].nunique() == 1 and "session" in table
    unit = "session" if alone else "participant"
    shares = proportions(table, by=[unit, "task", "phase"])
    shares = without_mirrored(shares)
    groups = list(shares.groupby([unit, "task"], sort=False, dropna=False))
    shown = groups[:MAX_PANELS]
    columns = len(shown) if len(shown) <= 3 else math.ceil(math.sqrt(len(shown)))
    rows = math.ceil(len(shown) / columns)
    size = (max(2.1, 6.6 / columns), max(1.6, 3.8 / rows))
    figure, axes = panels(rows, columns, size=size, sharey=True)
    mixed = shares["task"].nunique() > 1
    for panel, ((label, task), own) in zip(axes.flat, shown, strict=False):
        panel.axvline(0, color="0.85", linewidth=0.7)
        for (phase, response), curve in own.groupby(["phase", "response"], sort=False):
            style = {
                "color": RESPONSE_COLOURS[str(response)],
                "markersize": 3,
                **PHASE_STYLES[str(phase)],
            }
            panel.plot(curve["soa_ms"], curve["proportion"], **style)
        title = _session_title(table, label) if alone else str(label)
        panel.set_title(literal(textwrap.fill(f"{title}, {task}" if mixed else title, 22)))
        panel.set(ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
        panel.locator_params(axis="x", nbins=4)
    for panel in axes.flat[len(shown) :]:
        panel.set_visible(False)

    handles = [
        Line2D([], [], color=RESPONSE_COLOURS[name], label=name.replace("_", " "))
        for name in shares["response"].unique()
    ] + [
        Line2D([], [], color="0.3", markersize=3, label=f"{name}-test", **PHASE_STYLES[name])
        for name in shares["phase"].unique()
    ]
    title = f"Participant {table['participant'].iloc[0]}" if alone else "Sessions pooled"
    if len(groups) > len(shown):
        title += f": the first {len(shown)} of {len(groups)} panels"
    figure.legend(
        handles=handles,
        title=literal(title),
        loc="outside upper center",
        ncols=len(handles),
        frameon=False,
        fontsize=8 if columns < 4 else 11,
        columnspacing=1,
    )
    figure.supxlabel("Test SOA (ms); positive: the flash came first", fontsize=10)
    figure.supylabel("Proportion of answers", fontsize=10)
    return figure


def _session_title(table: pd.DataFrame, session: object) -> str:
    if pd.isna([session])[0] or session == "":
        return "Shared baseline"
    own = table[table["session"] == session]
    adapter = own["adapter_soa_ms"].max() if "adapter_soa_ms" in own else math.nan
    return f"Session {session}" + ("" if math.isnan(adapter) else f" ({adapter:g} ms)")
