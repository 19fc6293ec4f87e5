"""The figure of the data as they were read."""

import math
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from jaxrecal._data.proportions import proportions
from jaxrecal._report.style import (
    GUIDE,
    PHASE_STYLES,
    RESPONSE_COLOURS,
    SOA_LABEL,
    answer_key,
    finish,
    grid,
    title,
    without_mirrored,
)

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
    figure, axes = grid(len(shown), height=1.6, sharey=True)
    mixed = shares["task"].nunique() > 1
    for panel, ((label, task), own) in zip(axes, shown, strict=True):
        panel.axvline(0, **GUIDE)
        for (phase, response), curve in own.groupby(["phase", "response"], sort=False):
            style: dict[str, Any] = PHASE_STYLES[str(phase)] | {
                "color": RESPONSE_COLOURS[str(response)]
            }
            panel.plot(curve["soa_ms"], curve["proportion"], markersize=3, **style)
        name = _session_title(table, label) if alone else str(label)
        title(panel, f"{name}, {task}" if mixed else name)
        panel.set(ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
    heading = f"Participant {table['participant'].iloc[0]}" if alone else "Sessions pooled"
    if len(groups) > len(shown):
        heading += f": the first {len(shown)} of {len(groups)} panels"
    return finish(figure, SOA_LABEL, "Share of answers", answer_key(shares), heading)


def _session_title(table: pd.DataFrame, session: object) -> str:
    if pd.isna([session])[0] or session == "":
        return "Shared baseline"
    own = table[table["session"] == session]
    adapter = own["adapter_soa_ms"].max() if "adapter_soa_ms" in own else math.nan
    return f"Session {session}" + ("" if math.isnan(adapter) else f" ({adapter:g} ms)")
