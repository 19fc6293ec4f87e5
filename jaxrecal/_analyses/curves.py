"""Observed and predicted curves, gathered and averaged into the tables that the figures draw."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from jaxrecal._analyses.fits import Fits
from jaxrecal._data.proportions import proportions
from jaxrecal._data.table import to_table

_MOST_PANELS = 24


def group_mean(table: pd.DataFrame, by: Sequence[str], value: str) -> pd.DataFrame:
    """The mean over participants, with `lower` and `upper` one SEM away.

    Where there is one participant, with one row, the interval is that row's own.
    """
    if table.empty:
        return table
    each = table.groupby([*by, "participant"], dropna=False, sort=False)[
        [value, "lower", "upper"]
    ].mean()
    groups = each.groupby(list(by), dropna=False, sort=False)
    found, sem, count = groups.mean(), groups[value].sem(), groups[value].count()
    found["lower"] = found["lower"].where(count == 1, found[value] - sem)
    found["upper"] = found["upper"].where(count == 1, found[value] + sem)
    return found.assign(sem=sem, participants=count).reset_index()


def group_curves(table: pd.DataFrame, by: Sequence[str], x: str, value: str) -> pd.DataFrame:
    """`group_mean` of curves, after putting those of different designs on one grid."""
    if table.empty or table[x].nunique() <= table.groupby("participant")[x].nunique().min():
        return group_mean(table, [*by, x], value)
    grid = np.linspace(table[x].min(), table[x].max(), 41)
    keys, parts = [*by, "participant"], []
    for labels, own in table.sort_values(x).groupby(keys, dropna=False, sort=False):
        inside = grid[(grid >= own[x].min()) & (grid <= own[x].max())]
        columns = {name: np.interp(inside, own[x], own[name]) for name in (value, "lower", "upper")}
        parts.append(pd.DataFrame(dict(zip(keys, labels, strict=True)) | {x: inside} | columns))
    return group_mean(pd.concat(parts), [*by, x], value)


def _with_panels(table: pd.DataFrame, several_tasks: bool) -> pd.DataFrame:
    """Name each block's panel: by its adapter, or else its session. Pre-tests get `""`."""
    adapter = table["adapter_soa_ms"]
    names = {
        soa: f"adapter {soa:+g} ms" if soa else "adapter 0 ms" for soa in adapter.dropna().unique()
    }
    panel = adapter.map(names).astype(str).where(adapter.notna(), table["session"])
    condition = table.get("condition", "")
    panel = (panel + ", " + condition).str.removesuffix(", ")
    panel = panel + ", " + table["task"] if several_tasks else panel
    return table.assign(condition=condition, panel=panel.where(table["phase"] == "post", ""))


def _curves_and_counts(
    fits: Fits, model: str, participants: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    curves = fits.gather(lambda fit: fit.predictions.responses, [model], participants)
    counts = to_table([fits.fits[label, model].data for label in participants], counts=True)
    several = counts["task"].nunique() > 1
    return _with_panels(curves, several), _with_panels(counts, several)


def psychometric_table(fits: Fits, model: str, participants: Sequence[str]) -> pd.DataFrame:
    """Mean fitted curves (`probability`) and pooled data (`proportion`), a `panel` per post-test.

    Every panel also holds the pre-tests of its task, pooled over sessions.
    """
    curves, counts = _curves_and_counts(fits, model, participants)
    by = ["panel", "phase", "task"]
    rows = pd.concat(
        [
            group_curves(curves, [*by, "response"], "soa_ms", "probability"),
            proportions(counts, by=by),
        ]
    )
    posts = counts[counts["phase"] == "post"].sort_values(
        ["task", "condition", "adapter_soa_ms"], kind="stable"
    )
    panels = posts.drop_duplicates("panel")
    panels = panels.iloc[
        np.unique(np.linspace(0, len(panels) - 1, min(len(panels), _MOST_PANELS)).astype(int))
    ]
    parts = [
        rows[rows["panel"].isin([panel, ""]) & (rows["task"] == task)].assign(panel=panel)
        for panel, task in zip(panels["panel"], panels["task"], strict=True)
    ]
    return pd.concat(parts or [rows.assign(panel=rows["task"])], ignore_index=True)


def individual_psychometric_table(
    fits: Fits, model: str, participants: Sequence[str]
) -> pd.DataFrame:
    """A `panel` per participant: the pre-tests, and the post-test nearest to a +200 ms adapter."""
    curves, counts = _curves_and_counts(fits, model, participants)
    nearest = counts.assign(pre=counts["phase"] == "pre", gap=abs(counts["adapter_soa_ms"] - 200))
    chosen = nearest.sort_values(["pre", "gap"], kind="stable").groupby("participant").first()

    def shown(table: pd.DataFrame) -> pd.DataFrame:
        panel, task = (table["participant"].map(chosen[name]) for name in ("panel", "task"))
        keep = ((table["panel"] == panel) | (table["panel"] == "")) & (table["task"] == task)
        return table.assign(panel=(table["participant"] + ": " + panel).str.removesuffix(": "))[
            keep
        ]

    by = ["panel", "phase", "task"]
    fitted = group_mean(shown(curves), [*by, "response", "soa_ms"], "probability")
    return pd.concat([fitted, proportions(shown(counts), by=by)], ignore_index=True)
