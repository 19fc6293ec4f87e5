"""Observed and predicted curves, gathered and averaged into the tables that the figures draw."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from jaxrecal._analyses.contrasts import t_reach
from jaxrecal._analyses.fits import Fits
from jaxrecal._data.proportions import proportions
from jaxrecal._data.table import to_table

_MOST_PANELS = 24
_ENDS = {"estimate": "ms", "lower": "lower", "upper": "upper"}
_BLOCK = ["session", "participant", "phase", "condition", "task"]


def group_mean(table: pd.DataFrame, by: Sequence[str], value: str, level: float) -> pd.DataFrame:
    """The mean over participants, with a t interval. A lone participant's interval is their own."""
    if table.empty:
        return table
    each = table.groupby([*by, "participant"], dropna=False, sort=False)[
        [value, "lower", "upper"]
    ].mean()
    groups = each.groupby(list(by), dropna=False, sort=False)
    found, sem, count = groups.mean(), groups[value].sem(), groups[value].count()
    reach = t_reach(sem, count, level)
    found["lower"] = found["lower"].where(count == 1, found[value] - reach)
    found["upper"] = found["upper"].where(count == 1, found[value] + reach)
    return found.assign(sem=sem, participants=count).reset_index()


def group_curves(
    table: pd.DataFrame, by: Sequence[str], x: str, value: str, level: float
) -> pd.DataFrame:
    """`group_mean` of curves, after putting those of different designs on one grid."""
    if table.empty or table[x].nunique() <= table.groupby("participant")[x].nunique().min():
        return group_mean(table, [*by, x], value, level)
    grid = np.linspace(table[x].min(), table[x].max(), 41)
    keys, parts = [*by, "participant"], []
    each = table.groupby([*keys, x], dropna=False)[[value, "lower", "upper"]].mean().reset_index()
    for labels, own in each.groupby(keys, dropna=False, sort=False):
        inside = grid[(grid >= own[x].min()) & (grid <= own[x].max())]
        columns = {name: np.interp(inside, own[x], own[name]) for name in (value, "lower", "upper")}
        parts.append(pd.DataFrame(dict(zip(keys, labels, strict=True)) | {x: inside} | columns))
    order = table[list(by)].drop_duplicates()
    return order.merge(group_mean(pd.concat(parts), [*by, x], value, level))


def measures_table(psychometric: pd.DataFrame) -> pd.DataFrame:
    """A row for each measure that a block gives, with a `test` that names its kind of block."""
    table = psychometric.assign(condition=psychometric.get("condition", ""))
    adapter = (
        table["adapter_soa_ms"].map("after {:+g}".format).astype(str).replace("after +0", "after 0")
    )
    test = adapter.where(table["adapter_soa_ms"].notna(), "post " + table["session"])
    test = test.where(table["phase"] == "post", "pre" if (table["phase"] == "post").any() else "")
    table["test"] = (test + " " + table["condition"]).str.strip()
    order = ["phase", "condition", "adapter_soa_ms"]
    table = table.sort_values(order, ascending=[False, True, True], kind="stable")
    parts = [
        table[["participant", "test"]].assign(
            measure=name, **{k: table[f"{name.lower()}_{end}"] for k, end in _ENDS.items()}
        )
        for name in ("PSS", "JND", "Window")
    ]
    return pd.concat(parts, ignore_index=True).dropna(subset="estimate")


def _panels(counts: pd.DataFrame) -> pd.DataFrame:
    """For each test block and task, the panels that it is drawn in.

    A post-test's panel is named after its adapter, or else its session. It also holds that
    participant's pre-tests: its own session's, or else those of its condition, or else all.
    """
    blocks = counts.drop_duplicates(_BLOCK)[[*_BLOCK, "adapter_soa_ms"]]
    adapter = blocks["adapter_soa_ms"]
    names = {soa: f"adapter {soa:+g} ms" if soa else "adapter 0 ms" for soa in adapter.dropna()}
    panel = adapter.map(names).astype(str).where(adapter.notna(), blocks["session"])
    panel = (
        panel.where(blocks["phase"] == "post", "pre-test") + ", " + blocks["condition"]
    ).str.removesuffix(", ")
    blocks["panel"] = panel + ", " + blocks["task"] if blocks["task"].nunique() > 1 else panel
    posts, pres = blocks[blocks["phase"] == "post"], blocks[blocks["phase"] == "pre"]
    pairs = pres.merge(
        posts[["participant", "task", "session", "condition", "adapter_soa_ms", "panel"]],
        "left",
        on=["participant", "task"],
        suffixes=("", "_post"),
    )
    pairs["panel"] = pairs["panel_post"].fillna(pairs["panel"])
    pairs["adapter_soa_ms"] = pairs["adapter_soa_ms_post"]
    for name in ("condition", "session"):
        own = pairs[name] == pairs[f"{name}_post"]
        pairs = pairs[own | ~own.groupby([pairs["participant"], pairs["panel"]]).transform("any")]
    pairs = pairs.drop_duplicates([*_BLOCK, "panel"])
    both = pd.concat([posts, pairs[posts.columns]], ignore_index=True)
    return both.sort_values(["phase", "task", "condition", "adapter_soa_ms"], kind="stable")


def _drawn(
    fits: Fits,
    model: str,
    participants: Sequence[str],
    choose: Callable[[pd.DataFrame], pd.DataFrame],
) -> pd.DataFrame:
    """Mean fitted curves (`probability`) and pooled data (`proportion`) in the chosen panels."""
    counts = to_table([fits.fits[label, model].data for label in participants], counts=True)
    counts = counts.assign(condition=counts.get("condition", ""))
    panels = choose(_panels(counts))[[*_BLOCK, "panel"]]
    curves = panels.merge(
        fits.gather(lambda fit: fit.predictions.responses, [model], participants), on=_BLOCK
    )
    by = ["panel", "phase", "task"]
    fitted = group_curves(curves, [*by, "response"], "soa_ms", "probability", fits.level)
    return pd.concat(
        [fitted, proportions(panels.merge(counts, on=_BLOCK), by=by)], ignore_index=True
    )


def psychometric_table(fits: Fits, model: str, participants: Sequence[str]) -> pd.DataFrame:
    """Psychometric functions over participants, with a `panel` for each kind of post-test."""

    def spread_out(panels: pd.DataFrame) -> pd.DataFrame:
        names = np.array(panels["panel"].unique())
        kept = np.linspace(0, len(names) - 1, min(len(names), _MOST_PANELS)).astype(int)
        return panels[panels["panel"].isin(names[kept])]

    return _drawn(fits, model, participants, spread_out)


def individual_psychometric_table(
    fits: Fits, model: str, participants: Sequence[str]
) -> pd.DataFrame:
    """A `panel` per participant: the post-test nearest to a +200 ms adapter, and its pre-tests."""

    def one_each(panels: pd.DataFrame) -> pd.DataFrame:
        nearest = panels.assign(gap=abs(panels["adapter_soa_ms"] - 200)).sort_values(
            ["phase", "gap"], kind="stable"
        )
        chosen = (
            nearest.drop_duplicates("participant")
            .set_index("participant")
            .loc[list(participants), ["panel"]]
        )
        own = chosen.reset_index().merge(panels, on=["participant", "panel"])
        return own.assign(panel=own["participant"] + ": " + own["panel"])

    return _drawn(fits, model, participants, one_each)
