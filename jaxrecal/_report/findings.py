"""The findings in words, as the report opens with them and the commands print them."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.describe import OBSERVED, Description
from jaxrecal._analyses.fits import Fits
from jaxrecal._analyses.recover import Recovery

KINDS = {
    "estimate": "Evidences are importance-sampling estimates.",
    "elbo": "Evidences are VBMC's lower bounds (ELBO), not estimates.",
    "bic": "Evidences are the approximation -BIC/2, and intervals are normal approximations.",
}


def _people(labels: Iterable[str]) -> str:
    labels = list(labels)
    more = f" and {len(labels) - 12} more" if len(labels) > 12 else ""
    return f"participant{'s' if len(labels) > 1 else ''} {', '.join(labels[:12])}{more}"


def _count(number: int) -> str:
    return f"{number} participant{'' if number == 1 else 's'}"


def failures(fits: Fits) -> list[str]:
    """Who is left out of the group figures, and why."""
    if not fits.dropped:
        return []
    first = fits.problems.drop_duplicates("status")
    return [
        "Left out of the group figures, for want of a valid fit of every model: "
        f"{_people(fits.dropped)}."
    ] + [
        f"{row.status} ({row.model}, participant {row.participant}): {row.message}"
        for row in first.itertuples()
    ]


def cautions(fits: Fits, model: str) -> list[str]:
    """The warnings of one model's fits, gathered by kind."""
    own = [fits.fits[label, model] for label in fits.kept]
    found = []
    for words, heading in (
        ("bound", "presses on a prior bound"),
        ("identified", "is not identified"),
    ):
        people: dict[str, list[str]] = {}
        for fit in own:
            for name, note in zip(fit.parameters["parameter"], fit.parameters["note"], strict=True):
                if words in note:
                    people.setdefault(f"{name} {note}" if "bound" in note else name, []).append(
                        fit.participant
                    )
        if people:
            listed = "; ".join(f"{name} ({_people(labels)})" for name, labels in people.items())
            found.append(f"Where {model} {heading}: {listed}.")
    if switched := [
        fit.participant for fit in own if any("monte-carlo" in w for w in fit.warnings)
    ]:
        found.append(f"{model} needed the monte-carlo engine for {_people(switched)}.")
    if poor := [fit for fit in own if any(w.startswith("misfit") for w in fit.warnings)]:
        ratio = np.median([fit.deviance_ratio for fit in poor])
        found.append(
            f"The data scatter more than {model} predicts for {len(poor)} of {_count(len(own))} "
            f"(median {ratio:.1f} times the expected deviance), so intervals may be too narrow."
        )
    return found


def _pressed_elsewhere(fits: Fits, shown: str) -> list[str]:
    counts = Counter(
        warning.partition(" presses")[0]
        for (_, model), fit in fits.fits.items()
        for warning in fit.warnings
        if model != shown and fit.status == "ok" and " presses on its " in warning
    )
    listed = ", ".join(f"{name} ({count})" for name, count in counts.most_common())
    return [f"Fits of the other models that press on a prior bound: {listed}."] if counts else []


def _verdict(comparison: Comparison) -> list[str]:
    if not comparison.kept:
        return ["No participant has a valid fit of every model, so there is no ranking."]
    count = _count(len(comparison.kept))
    if len(comparison.models) == 1:
        return [f"{comparison.best} was fitted to {count}."]
    first, second = comparison.ranking.iloc[0], comparison.ranking.iloc[1]
    lead = first["mean_log_bayes_factor"] - second["mean_log_bayes_factor"]
    text = f"{first['model']} has the highest evidence, {lead:.1f} nats per participant "
    text += f"ahead of {second['model']}."
    if lead * len(comparison.kept) < 1.1:
        text += " That is too close to call."
    if len(comparison.kept) > 1:
        text += (
            f" It is best for {first['wins']} of {count}, and its protected exceedance "
            f"probability is {first['protected_exceedance']:.2f}."
        )
    return [text]


def _kind(fits: Fits) -> list[str]:
    kind = next(iter(fits.fits.values())).evidence_kind
    return [] if kind == "estimate" else [KINDS[kind]]


def comparison_finding(comparison: Comparison) -> list[str]:
    """The winner, then whatever qualifies it."""
    best = comparison.best
    notes = cautions(comparison, best) + _pressed_elsewhere(comparison, best)
    valid = [fit for fit in comparison.fits.values() if fit.status == "ok"]
    if len({fit.predictions.psychometric.empty for fit in valid}) > 1:
        notes.append(
            "Descriptive models have wider priors than process models, which counts against them."
        )
    if valid and not any(block.phase == "post" for fit in valid for block in fit.data.blocks):
        notes.insert(0, "There are no post-tests, so the data say nothing about the update rules.")
    return _verdict(comparison) + _kind(comparison) + failures(comparison) + notes


def _effect_sizes(effects: pd.DataFrame) -> str:
    known = effects["adapter_soa_ms"].notna().all()
    place = (
        effects["adapter_soa_ms"].map("after the {:g} ms adapter".format)
        if known
        else "in session " + effects["session"]
    )
    if "condition" in effects:
        place = (place + " (" + effects["condition"] + ")").str.removesuffix(" ()")
    means = effects.groupby(place)["effect_ms"].mean().sort_values()
    ends = list(dict.fromkeys(f"{means.iloc[i]:+.0f} ms {means.index[i]}" for i in (0, -1)))
    verb = "ranges from" if len(ends) > 1 else "is"
    return f"The mean effect on subjective simultaneity {verb} {' to '.join(ends)}."


def description_finding(description: Description) -> list[str]:
    """The size of the effects and of the window, then the best description."""
    found = []
    if kept := description.kept:
        effects, tests = (
            t[t["participant"].isin(kept)] for t in (description.effects, description.psychometric)
        )
        if len(effects := effects.dropna(subset="effect_ms")):
            found.append(_effect_sizes(effects))
        else:
            found.append(
                "Effects need both a pre-test and a post-test, so only curves are described."
            )
        window, jnd = tests.groupby("participant")[["window_ms", "jnd_ms"]].mean().mean()
        # Order trials alone say little about the window.
        weak = any(description.fits[label, OBSERVED].data.tasks == ("order",) for label in kept)
        found.append(
            f"The mean JND is {jnd:.0f} ms"
            + ("." if weak else f", and the mean window {window:.0f} ms.")
        )
    if len(description.models) < 4:
        found.append(
            "The criterion-shift models need post-tests with known adapters (--adapter-soa), and "
            "were not fitted."
        )
    found += _verdict(description) + _kind(description) + failures(description)
    return found + cautions(description, OBSERVED)


def recovery_finding(recovery: Recovery, *, of_models: bool) -> list[str]:
    """How often the true model wins, and how often the intervals hold the truth."""
    found = []
    if of_models and recovery.kept:
        right = dict(zip(recovery.models, np.diag(recovery.confusion), strict=True))
        right = {model: share for model, share in right.items() if not np.isnan(share)}
        worst = min(right, key=right.__getitem__)
        share = np.mean(list(right.values()))
        found.append(f"The true model has the highest evidence for {share:.0%} of participants.")
        if right[worst] < share:
            found[-1] += f" The hardest to recover is {worst}, at {right[worst]:.0%}."
    if len(recovery.accuracy):
        table, level = recovery.accuracy, next(iter(recovery.fits.values())).level
        found.append(
            f"The {level:.0%} intervals hold the true value {table['coverage'].mean():.0%} of "
            "the time."
        )
        if len(poor := table.loc[table["correlation"] < 0.7, "parameter"].unique()):
            found.append(f"Estimates correlate below 0.7 with the truth for: {', '.join(poor)}.")
    return found + _kind(recovery) + failures(recovery)
