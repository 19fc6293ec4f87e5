"""The effect of earlier trials: its figure, its section of the report, and its sentence."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from _multisensory.page import Section
from jaxrecal._analyses.history import ANSWER, PHASES, WINDOW, History
from jaxrecal._report.style import colour, finish, grid, title

_FIRST = "stimulus[1]"
_TICKS = {ANSWER: "last\nanswer", WINDOW: "last answer\n(window)"}
_MOST_LABELS = 7


def history_kernel(each: pd.DataFrame, group: pd.DataFrame) -> Figure:
    """The effect of each earlier stimulus and of the last answer, in a panel for each phase.

    Both tables have `phase`, `term` and `estimate`. `each` is a description's `history`, drawn in
    grey. `group` has `lower` and `upper` too, and a colour for each value of any `group` column.
    """
    phases = [phase for phase in PHASES if phase in set(each["phase"])]
    lags = [term for term in dict.fromkeys(each["term"]) if term not in _TICKS]
    answers = [term for term in _TICKS if term in set(each["term"])]
    gap = max(1.5, len(lags) / 4)
    place = {term: float(i) for i, term in enumerate(lags, 1)}
    place |= {term: len(lags) + gap * i for i, term in enumerate(answers, 1)}
    group = group.assign(group=group.get("group", ""))
    teams = list(dict.fromkeys(group["group"]))
    key: dict[str, Any] = {
        t: {"color": colour(i), "marker": "o", "markersize": 4} for i, t in enumerate(teams)
    }
    figure, axes = grid(len(phases), sharey=True)
    for panel, phase in zip(axes, phases, strict=True):
        panel.axhline(0, color="0.5", linewidth=0.7)
        own = each[each["phase"] == phase]
        person, people = pd.factorize(own["participant"])
        beside = 0.15 * ((person + 0.5) / len(people) - 2.5)
        panel.plot(own["term"].map(place) + beside, own["estimate"], ".", color="0.7", markersize=3)
        for team, rows in group[group["phase"] == phase].groupby("group", sort=False):
            x = rows["term"].map(place) + 0.4 * teams.index(team) / len(teams)
            style, joined = key[str(team)], rows["term"].isin(lags)
            panel.vlines(x, rows["lower"], rows["upper"], color=style["color"], linewidth=1.2)
            panel.plot(x[joined], rows["estimate"][joined], linewidth=1, **style)
            panel.plot(x[~joined], rows["estimate"][~joined], linestyle="", **style)
        shown = lags[:: int(np.ceil(len(lags) / _MOST_LABELS))] + answers
        panel.set_xticks([place[t] for t in shown], [_TICKS.get(t, f"{place[t]:g}") for t in shown])
        panel.set_xlim(1 - gap / 2, max(place.values()) + gap / 2)
        title(panel, f"{phase}-tests" if phases != ["pre"] else "")
    return finish(figure, "Stimulus, in trials back", "Effect (ms)", key if len(key) > 1 else {})


def history_sections(history: History, group: pd.DataFrame) -> Iterator[Section]:
    """The figure and both tables. `group` is as in `history_kernel`."""
    if history.table["estimate"].isna().all():
        return
    answer = (
        'the window after "simultaneous" less that after "asynchronous", so a positive value'
        if history.of_window
        else 'the PSS after "visual first" less that after "auditory first", so a negative value'
    )
    yield Section(
        "The effect of earlier trials",
        "A stimulus's effect is the PSS after a flash-first trial less that after a sound-first "
        f"one, so a positive value is recalibration. The last answer's is {answer} is repetition. "
        f"Bars are {history.level:.0%} intervals, and grey dots are participants.",
        "history",
        partial(history_kernel, history.table, group),
        group,
    )
    yield Section(
        "The effect of earlier trials, by participant",
        "In ms. A blank is an effect that the participant's trials leave open.",
        table=history.table,
    )


def history_finding(history: History, group: pd.DataFrame) -> Iterator[str]:
    """The last stimulus's and answer's effects, in the first phase that shows them."""
    if not history.fits:
        return
    rows = group.dropna(subset="estimate") if len(group) else group
    if rows.empty or (rows := rows[rows["term"].isin([_FIRST, ANSWER])]).empty:
        yield "The trials do not show the effect of earlier ones."
        return
    phase = min(rows["phase"], key=PHASES.index)
    moved = "window" if history.of_window else "PSS"
    what = {_FIRST: "last stimulus moves the PSS", ANSWER: f"last answer moves the {moved}"}
    rows = rows[rows["phase"] == phase].assign(group=rows.get("group", ""))
    for team, own in rows.groupby("group", sort=False):
        parts = [
            f"the {what[term]} by {estimate:.0f} ms ({lower:.0f} to {upper:.0f})"
            for term, estimate, lower, upper in own[["term", "estimate", "lower", "upper"]].values
        ]
        where = f" in {phase}-tests" * (history.table["phase"].nunique() > 1)
        who = f", for {team}" * bool(team)
        yield f"From trial to trial{where}{who}, {', and '.join(parts)}."
