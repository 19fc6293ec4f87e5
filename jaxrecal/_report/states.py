"""What a report says and shows about trial-by-trial models."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from _multisensory.page import Section
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.fits import without_blank_labels
from jaxrecal._analyses.rapid import mean_sizes, rapid, sizes
from jaxrecal._data.records import SIGN_CONVENTION
from jaxrecal._report.style import GUIDE, colour, finish, grid, title

_MOST_PANELS = 12
_STYLES: dict[str, dict[str, Any]] = {
    "fast": {"color": colour(1), "linewidth": 0.6},
    "slow": {"color": colour(0), "linewidth": 1.6},
}
_MEASURES = {
    "after_one_trial_ms": "after one trial (ms)",
    "fast_ms": "fast, toward the adapter (ms)",
    "slow_ms": "slow, toward the adapter (ms)",
    "fast_share": "share that is fast",
}


def state_course(table: pd.DataFrame) -> Figure:
    """Each `state`'s `effect_ms` against the `stimulus`, with a panel for each `participant`.

    The slow state has a band (`lower`, `upper`). Stimuli whose `kind` is `exposure` are shaded.
    """
    groups = list(table.groupby("participant", sort=False))
    figure, axes = grid(len(groups), columns=min(len(groups), 3 - (len(groups) < 5)), sharey=True)
    for panel, (label, own) in zip(axes, groups, strict=True):
        panel.axhline(0, **GUIDE)
        for state in (state for state in _STYLES if state in set(own["state"])):
            rows, style = own[own["state"] == state], _STYLES[state]
            panel.plot(rows["stimulus"], rows["effect_ms"], **style)
            if state == "slow":
                band: dict[str, Any] = {"color": style["color"], "alpha": 0.25, "linewidth": 0}
                panel.fill_between(rows["stimulus"], rows["lower"], rows["upper"], **band)
        shade: dict[str, Any] = {
            "transform": panel.get_xaxis_transform(),
            "color": "0.93",
            "linewidth": 0,
        }
        panel.fill_between(rows["stimulus"], 0, 1, rows["kind"] == "exposure", zorder=0, **shade)
        adapter = own["adapter_soa_ms"].iloc[0]
        exposed = pd.notna(adapter) and own["phase"].iloc[0] == "post"
        title(panel, f"Participant {label}" + f", adapter {adapter:+g} ms" * exposed)
    key = {state: style for state, style in _STYLES.items() if state in set(table["state"])}
    if (table["kind"] == "exposure").any():
        key["exposure"] = {"color": "0.9", "linewidth": 7}
    counted = ", counting top-ups" * bool((table["phase"] == "post").any())
    return finish(figure, f"Stimulus{counted}", "Recalibration effect (ms)", key)


def sections(comparison: Comparison) -> Iterator[Section]:
    """The states' course in the best model that has any, and the size of the fast one."""
    if not (model := rapid(comparison).shown):
        return
    people = comparison.kept[:_MOST_PANELS]
    course = comparison.gather(lambda fit: fit.predictions.states, [model], people)
    more = f" The first {_MOST_PANELS} participants are drawn." * (people != comparison.kept)
    rank = 1 + list(comparison.ranking["model"]).index(model)
    yield Section(
        "The states through a session",
        f"What each state of {model} (rank {rank} of {len(comparison.models)}) adds to the SOA "
        "that seems simultaneous, as expected from the stimuli before it. The session is the "
        f"first, or the one whose adapter is nearest to +200 ms.{more} {SIGN_CONVENTION}",
        "states",
        partial(state_course, course),
        without_blank_labels(course),
    )
    if len(each := sizes(comparison, model)):
        means = mean_sizes(each, comparison.level).assign(participant="all")
        table = pd.concat([means, each][len(comparison.kept) == 1 :], ignore_index=True)
        yield Section(
            "How much is fast",
            f"In {model}, with {comparison.level:.0%} intervals. The effect after one trial is the "
            "PSS after a flash-first test trial less that after a sound-first one. The others are "
            "means over the post-tests. The model allows no negative effect, so the comparison, "
            "and not an interval here, says whether there is one.",
            table=table.assign(measure=table["measure"].map(_MEASURES))[
                ["measure", "participant", "estimate", "lower", "upper"]
            ],
        )
