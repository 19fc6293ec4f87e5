"""Figures of effects and psychometric functions."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from _multisensory.plotting import literal
from jaxrecal._report.style import (
    GUIDE,
    PHASE_STYLES,
    RESPONSE_COLOURS,
    SOA_LABEL,
    answer_key,
    colour,
    finish,
    grid,
    title,
    without_mirrored,
)

_ADAPTER = "Adapter SOA (ms; positive: flash first)"
_EFFECT = "Recalibration effect (ms)"
_MARKERS = "osD^v<>P"
_DODGE = 3.0  # points between the marks of conditions


def _band(panel: Axes, table: pd.DataFrame, x: str, y: str, **style: Any) -> None:
    at, value, lower, upper = table.sort_values(x)[[x, y, "lower", "upper"]].to_numpy(float).T
    panel.fill(
        np.r_[at, at[::-1]], np.r_[lower, upper[::-1]], color=style["color"], alpha=0.2, linewidth=0
    )
    panel.plot(at, value, **style)


def _filled(table: pd.DataFrame | None, by: str) -> pd.DataFrame:
    columns = [by, "condition", "model", "exposure_trials"]
    table = pd.DataFrame() if table is None else table
    return table.assign(**{name: "" for name in columns if name not in table})


def effect_curves(
    observed: pd.DataFrame, predicted: pd.DataFrame | None = None, *, by: str = "panel"
) -> Figure:
    """Effects against the adapter: observed ones as points, predicted ones as curves with bands.

    Both tables have `adapter_soa_ms`, `effect_ms`, `lower` and `upper`, and may have `condition`.
    There is a panel for each value of `by`, and a table without that column is drawn in them all.
    Observed effects of unknown adapters are drawn by `session`.
    """
    observed, predicted = _filled(observed, by), _filled(predicted, by)
    labels = [label for label in dict.fromkeys([*predicted[by], *observed[by]]) if label != ""] or [
        ""
    ]
    conditions = list(dict.fromkeys([*observed["condition"], *predicted["condition"]]))
    series = ["condition", "exposure_trials"]
    kinds = list(dict.fromkeys(map(tuple, predicted[series].to_numpy().tolist())))
    unknown = len(observed) > 0 and observed["adapter_soa_ms"].isna().any()
    sessions = list(dict.fromkeys(observed["session"])) if unknown else []
    figure, axes = grid(len(labels), sharex=True, sharey=True)

    def line(condition: str, trials: Any) -> dict[str, Any]:
        lengths = [n for c, n in kinds if c == condition]
        dashes = ("-", "--", ":", "-.")[lengths.index(trials) % 4]
        return {"color": colour(conditions.index(condition)), "linestyle": dashes, "linewidth": 1.4}

    def point(condition: str) -> dict[str, Any]:
        index = conditions.index(condition)
        shade = colour(index) if len(conditions) > 1 else "0.15"
        return {"color": shade, "marker": _MARKERS[index % 8], "markersize": 3.5, "linestyle": ""}

    for panel, label in zip(axes, labels, strict=True):
        panel.axhline(0, **GUIDE)
        for (condition, trials), curve in predicted[predicted[by].isin([label, ""])].groupby(
            series
        ):
            _band(panel, curve, "adapter_soa_ms", "effect_ms", **line(str(condition), trials))
        for condition, own in observed[observed[by].isin([label, ""])].groupby("condition"):
            x = own["session"].map(sessions.index) if unknown else own["adapter_soa_ms"]
            style = point(str(condition))
            bars = panel.vlines(x, own["lower"], own["upper"], color=style["color"], linewidth=0.9)
            aside = _DODGE * (conditions.index(condition) - (len(conditions) - 1) / 2)
            for artist in (bars, *panel.plot(x, own["effect_ms"], **style)):
                artist.set_transform(offset_copy(panel.transData, figure, aside, units="points"))
        if unknown:
            panel.set_xticks(range(len(sessions)), map(literal, sessions))
            panel.set_xlim(-0.5, len(sessions) - 0.5)
        title(panel, label)
    key = {f"observed {c}".strip(): point(c) for c in dict.fromkeys(observed["condition"])}
    lengths_differ = len(kinds) > len({c for c, _ in kinds})
    key |= {
        f"model {c}".strip() + (f", {n} trials" if lengths_differ else ""): line(c, n)
        for c, n in kinds
    }
    return finish(figure, "Session" if unknown else _ADAPTER, _EFFECT, key if len(key) > 1 else {})


def psychometric_functions(table: pd.DataFrame) -> Figure:
    """Fitted curves with bands (`probability`, `lower`, `upper`) and data (`proportion`).

    The table also has `panel`, `phase`, `task`, `response` and `soa_ms`. Of a two-answer task, one
    answer is shown.
    """
    table = without_mirrored(table)
    groups = list(table.groupby("panel", sort=False))
    figure, axes = grid(len(groups), sharex=True, sharey=True)
    for panel, (label, own) in zip(axes, groups, strict=True):
        for (phase, response), rows in own.groupby(["phase", "response"], sort=False):
            style: dict[str, Any] = PHASE_STYLES[str(phase)] | {
                "color": RESPONSE_COLOURS[str(response)]
            }
            fitted = rows["probability"].notna().to_numpy()
            _band(panel, rows[fitted], "soa_ms", "probability", **style | {"marker": ""})
            points = rows[["soa_ms", "proportion"]].to_numpy()[~fitted].T
            style |= {"linestyle": "", "markersize": 2.5, "markeredgewidth": 0.6}
            panel.plot(*points, **style)
        title(panel, label)
        panel.set(ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
    return finish(figure, SOA_LABEL, "Share of answers", answer_key(table))


def _graded(panel: Axes, table: pd.DataFrame, level: str, x: str, palette: str) -> dict[str, Any]:
    """A curve for each value of `level`, in graded colours. Returns the legend's entries."""
    groups = list(table.groupby(level))
    key = {}
    for shade, (value, own) in zip(np.linspace(0, 0.9, len(groups)), groups, strict=True):
        style = key[f"{value:.4g}"] = {"color": colormaps[palette](shade), "linewidth": 1.4}
        if "lower" in own:
            _band(panel, own, x, "effect_ms", **style)
        else:
            panel.plot(own[x], own["effect_ms"], label=f"{value:.4g}", **style)
    panel.axhline(0, **GUIDE)
    return key


def exposure_course(table: pd.DataFrame) -> Figure:
    """The effect against the exposure `trial`: a curve for each adapter, a panel per condition."""
    groups = list(_filled(table, "condition").groupby("condition", sort=False))
    figure, axes = grid(len(groups), sharey=True)
    key: dict[str, Any] = {}
    for panel, (label, own) in zip(axes, groups, strict=True):
        key |= _graded(panel, own, "adapter_soa_ms", "trial", "viridis")
        title(panel, label)
    return finish(figure, "Exposure trial", _EFFECT, key if len(key) <= 24 else {}, _ADAPTER)


def sweep_curves(table: pd.DataFrame) -> Figure:
    """The table of `sweep`: a panel for each parameter, and a curve for each of its values."""
    groups = list(table.groupby("parameter", sort=False))
    figure, axes = grid(len(groups), height=2.5, sharex=True)
    for panel, (name, own) in zip(axes, groups, strict=True):
        _graded(panel, own, "value", "adapter_soa_ms", "viridis")
        title(panel, name)
        panel.legend(loc="upper left", handlelength=1, labelspacing=0.15, borderaxespad=0.1)
    return finish(figure, _ADAPTER, _EFFECT, {})


def population_code(table: pd.DataFrame) -> Figure:
    """The paper's Appendix 8: adapted tuning curves, and the estimate's bias for each adapter."""
    figure, (tuning, bias) = grid(2, height=2.8)
    adapters = np.unique(table["adapter_soa_ms"])
    shown = adapters[np.argmin(abs(adapters - 200))]
    own = table[table["adapter_soa_ms"] == shown]
    tuning.plot(own["soa_ms"], own.filter(like="unit"), color="0.3", linewidth=0.5)
    tuning.axvline(shown, color=colour(1), linewidth=1)
    tuning.set_ylabel("Response")
    title(tuning, f"After adapter {shown:+g} ms")
    key = _graded(
        bias, table.rename(columns={"bias_ms": "effect_ms"}), "adapter_soa_ms", "soa_ms", "viridis"
    )
    bias.set_ylabel("Estimate less SOA (ms)")
    return finish(figure, SOA_LABEL, "", key, _ADAPTER)
