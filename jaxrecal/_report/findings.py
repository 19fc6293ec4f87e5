"""The findings in words, as the report opens with them and the commands print them."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

from _inference.selection import DECISIVE
from jaxrecal._analyses import curves
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.describe import PAPERS_MEASURE, Description
from jaxrecal._analyses.fits import Fits
from jaxrecal._analyses.rapid import WITH, WITHOUT, Rapid, mean_sizes, rapid, sizes
from jaxrecal._analyses.recover import Recovery
from jaxrecal._analyses.verdict import Contest, Direction, Verdict, direction, verdict
from jaxrecal._data.records import SIGN_CONVENTION
from jaxrecal._fitting.result import Fit, exposure_note
from jaxrecal._likelihood.catalogue import NULL_FAMILY
from jaxrecal._likelihood.parameters import name_of
from jaxrecal._report import populations
from jaxrecal._report.history import history_finding

_MOST_CAVEATS = 3
_SIZES = {
    "after_one_trial_ms": "the PSS is {0.estimate:.0f} ms [{0.lower:.0f}, {0.upper:.0f}] later "
    "after a flash-first trial than after a sound-first one",
    "fast_share": "{0.estimate:.0%} [{0.lower:.0%}, {0.upper:.0%}] of the effect in the post-tests "
    "is fast",
}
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


def _left_out(fits: Fits) -> Iterator[str]:
    """Who and what is left out, and why, as one paragraph."""
    parts = []
    for (whole, reason), own in fits.left_out.groupby([fits.left_out["block"] == "", "reason"]):
        blocks = [f"block {row.block} of participant {row.participant}" for row in own.itertuples()]
        more = f" and {len(blocks) - 4} more" if len(blocks) > 4 else ""
        what = _people(own["participant"]) if whole else "; ".join(blocks[:4]) + more
        parts.append(f"Left out ({reason}): {what}.")
    if len(fits.problems):
        who = _people(fits.problems["participant"].unique())
        parts.append(
            f"Left out of the group figures, for want of a valid fit of every model: {who}."
        )
    for row in fits.problems.drop_duplicates("status").itertuples():
        parts.append(f"{row.status} ({row.model}, participant {row.participant}): {row.message}")
    if parts:
        yield " ".join(parts)


def _with(fits: Iterable[Fit], kind: str, name: str | None = None) -> list[Fit]:
    """The fits that have this kind of caution, about this parameter if one is named."""
    return [
        fit
        for fit in fits
        if any(c.kind == kind and name in (None, *map(name_of, c.names)) for c in fit.cautions)
    ]


def _misfit(fits: list[Fit]) -> Iterator[str]:
    if poor := _with(fits, "misfit"):
        yield (
            f"The data scatter more than {poor[0].model} predicts for {len(poor)} of "
            f"{_count(len(fits))} (median {np.median([fit.deviance_ratio for fit in poor]):.1f} "
            "times the expected deviance), so intervals may be too narrow."
        )


def assumed_exposure(fits: Fits) -> str:
    """The words that stand beside a learning rate whose number of trials nobody gave."""
    return max(exposure_note(fit.data) for fit in fits.fits.values())


def _kind(fits: Fits) -> list[str]:
    kind = next(iter(fits.fits.values())).evidence_kind
    return [] if kind == "estimate" else [KINDS[kind]]


def _lead(contest: Contest) -> str:
    """Why a leader is no winner, or by how much it wins."""
    if contest.carrier:
        return (
            f"{contest.first} leads {contest.second} by {contest.lead:.1f} nats, but participant "
            f"{contest.carrier} carries that sum: without them the lead is {contest.rest:.1f}"
        )
    if contest.mimic:
        return (
            f"{contest.first} leads by {contest.lead:.1f} nats, but {contest.mimic} fits about as "
            "well, so that lead rests on the priors"
        )
    if contest.winner:
        return f"{contest.first} is {contest.lead:.1f} nats ahead of {contest.second}"
    return f"{contest.first} and {contest.second} are within {DECISIVE:.0f} nats of each other"


def _against(toward: Direction) -> str:
    return (
        f"The effects run against the adapters, by {-toward.mean:.0f} ms on average "
        f"[{-toward.upper:.0f}, {-toward.lower:.0f}], which is the opposite of recalibration. "
        f"Check the adapter's sign. {SIGN_CONVENTION}"
    )


def _adaptation(found: Verdict, adaptation: Contest) -> Iterator[str]:
    sign = 1 if adaptation.first != NULL_FAMILY else -1
    size = f"The summed log Bayes factor against no change is {sign * adaptation.lead:+.1f}"
    adapts = adaptation.winner not in ("", NULL_FAMILY)
    if found.direction and found.direction.against:
        adapts = False
        yield f"Do people adapt? Not as any of these models has it. {_against(found.direction)}"
    elif adaptation.carrier:
        yield (
            f"Do people adapt? Undecided for the group. {size}, but participant "
            f"{adaptation.carrier} carries that sum: without them it is "
            f"{sign * adaptation.rest:+.1f}."
        )
    else:
        answer = "Yes" if adapts else "No" if adaptation.winner else "Undecided"
        yield f"Do people adapt? {answer}. {size}."
    if (mechanism := found.mechanism) and adapts:
        answer = f"The {mechanism.winner} family" if mechanism.winner else "Undecided"
        yield f"By which mechanism? {answer}: {_lead(mechanism)}."
    elif mechanism:
        yield "By which mechanism? None is named, since adaptation is not shown."


def _taus(contest: Contest) -> str:
    answer = {"specific": "Yes", "independent": "No", "": "Undecided"}[contest.winner]
    named = contest._replace(first=f"the {contest.first} form", second=f"the {contest.second} form")
    return f"Do the auditory and visual taus differ? {answer}: {_lead(named)}."


def _single_models(comparison: Comparison, contest: Contest) -> str:
    if not contest.winner:
        return f"The evidence singles out no model: {_lead(contest)}."
    top, count = comparison.ranking.iloc[0], len(comparison.kept)
    text = f"{contest.first} has the highest evidence, {contest.lead / count:.1f} nats per "
    text += f"participant ahead of {contest.second}."
    if count > 1:
        text += (
            f" It is best for {top['wins']} of {_count(count)}, and its protected exceedance "
            f"probability is {top['protected_exceedance']:.2f}."
        )
    return text


def _part(question: str, contest: Contest, part: str) -> str:
    answer = {WITH: "Yes", WITHOUT: "No", "": "Undecided"}[contest.winner]
    first, second = (f"the model {side} {part}" for side in (contest.first, contest.second))
    return f"{question} {answer}: {_lead(contest._replace(first=first, second=second))}."


def _trial_by_trial(comparison: Comparison, found: Rapid) -> Iterator[str]:
    if found.fast:
        yield _part("Is there rapid recalibration?", found.fast, "a fast state")
    if found.fast and found.fast.winner == WITH:
        if len(each := sizes(comparison, found.shown)):
            means = mean_sizes(each, comparison.level).itertuples()
            told = [_SIZES[str(row.measure)].format(row) for row in means if row.measure in _SIZES]
            yield f"In {found.shown}, {', and '.join(told)}."
        if rule := found.rule:
            answer = f"The {rule.winner} one" if rule.winner else "Undecided"
            yield f"By which rule? {answer}: {_lead(rule)}."
    if found.leak:
        yield _part("Does the slow state learn from top-ups?", found.leak, "such learning")
        if not found.leak.winner:
            yield "The learning rate is therefore open: it differs many times between the two."


def _answers(comparison: Comparison) -> Iterator[str]:
    if not comparison.kept:
        yield "No participant has a valid fit of every model, so there is no ranking."
        return
    found = verdict(comparison)
    if found.adaptation:
        yield from _adaptation(found, found.adaptation)
    elif found.direction and found.direction.against:
        yield _against(found.direction)
    yield from _trial_by_trial(comparison, parts := rapid(comparison))
    if found.taus:
        yield _taus(found.taus)
    if parts.fast or parts.leak:
        return
    if found.models:
        yield _single_models(comparison, found.models)
    elif not (found.adaptation or found.taus):
        yield f"{', '.join(comparison.models)}: fitted to {_count(len(comparison.kept))}."


def caveats(comparison: Comparison) -> Iterator[str]:
    """What could change a comparison's finding, the weightiest first."""
    yield from _left_out(comparison)
    valid = [comparison.fits[label, m] for label in comparison.kept for m in comparison.models]
    best = [fit for fit in valid if fit.model == comparison.best]
    if not valid:
        return
    exposures = [block for fit in best for block in fit.data.blocks if block.exposure_trials]
    processes = [fit for fit in valid if fit.predictions.psychometric.empty]
    if not any(fit.data.exposed for fit in best):
        if not rapid(comparison).shown:
            yield "No test follows an exposure, so the data say nothing about adaptation."
    elif processes and len(comparison.models) > 1 and not verdict(comparison).adaptation:
        yield "No null here matches the other models, so the ranking cannot show that people adapt."
    if any("sd_day" not in {*map(name_of, fit.samples), *fit.fixed} for fit in processes):
        yield (
            "These fits take each person to be the same in every session. Any variation between "
            "days then counts as evidence, and intervals are too narrow."
        )
    elif processes and len(processes) < len(valid):
        yield "Descriptive models have a parameter for each session, which counts against them."
    yield from _kind(comparison)
    if processes and len({abs(block.adapter_soa) for block in exposures}) == 1:
        yield "Adapters of one size can hardly tell one mechanism from another."
    yield from _misfit(best)
    if capped := _with(valid, "upper", "learning_rate"):
        who = _people(dict.fromkeys(fit.participant for fit in capped))
        families = ", ".join(dict.fromkeys(fit.family for fit in capped))
        yield f"The learning rate of {families} presses on its prior's upper bound for {who}."
    if (assumed := assumed_exposure(comparison)) and any(
        "learning_rate" in map(name_of, f.samples) for f in valid
    ):
        yield f"Every learning rate {assumed}, since the data give no number (--exposure-trials)."


def comparison_finding(comparison: Comparison) -> list[str]:
    """The answers, then at most three things that could change them."""
    return [
        *_answers(comparison),
        *populations.finding(comparison),
        *islice(caveats(comparison), _MOST_CAVEATS),
    ]


def _effect_sizes(effects: pd.DataFrame, level: float) -> str:
    known = effects["adapter_soa_ms"].notna().all()
    place = (
        effects["adapter_soa_ms"].map("after the {:g} ms adapter".format)
        if known
        else "in session " + effects["session"]
    )
    if "condition" in effects:
        place = (place + " (" + effects["condition"] + ")").str.removesuffix(" ()")
    means = curves.group_mean(effects.assign(place=place), ["place"], "effect_ms", level)
    rows = list(means.sort_values("effect_ms").itertuples())
    ends = dict.fromkeys(
        f"{row.effect_ms:+.0f} ms [{row.lower:+.0f}, {row.upper:+.0f}] {row.place}"
        for row in (rows[0], rows[-1])
    )
    verb = "ranges from" if len(ends) > 1 else "is"
    text = f"The mean effect on subjective simultaneity {verb} {' to '.join(ends)}."
    if not (toward := direction(effects, level)):
        return text
    if toward.against:
        return f"{text} {_against(toward)}"
    return (
        f"{text} Toward the adapter it averages {toward.mean:+.0f} ms "
        f"[{toward.lower:+.0f}, {toward.upper:+.0f}]."
    )


def _curve_sizes(description: Description) -> str:
    """Each measure before any exposure, or else after; for each of a few conditions."""
    tests = description.psychometric
    tests = tests[tests["participant"].isin(description.kept)]
    before = tests[tests["phase"] == "pre"]
    tests = (before if len(before) else tests).assign(phase="pre")
    if any(fit.data.tasks == ("order",) for fit in description.measured.fits.values()):
        tests = tests.assign(window_ms=np.nan) if PAPERS_MEASURE in description.models else tests
    if "condition" in tests and tests["condition"].nunique() > 4:
        tests = tests.drop(columns="condition")
    means = curves.group_mean(
        curves.measures_table(tests), ["measure", "test"], "estimate", description.level
    )
    parts = [
        f"{'window' if name == 'Window' else name!s} "
        + " and ".join(
            f"{row.estimate:.0f} ms" + f" ({row.test})" * bool(row.test) for row in own.itertuples()
        )
        for name, own in means.groupby("measure", sort=False)
    ]
    when = (
        " before exposure"
        if 0 < len(before) < len(description.psychometric) and len(description.effects)
        else ""
    )
    return f"Means{when}: {'; '.join(parts)}."


def description_finding(description: Description) -> list[str]:
    """The size of the effects and of the curves, then at most three things to know."""
    found, notes = [], [*_left_out(description), *_kind(description)]
    if not (kept := description.kept):
        return ["No participant has a valid fit of every model.", *notes]
    notes += _misfit([fit for (k, _), fit in description.measured.fits.items() if k in kept])
    effects = description.effects[description.effects["participant"].isin(kept)]
    if len(measured := effects.dropna(subset="effect_ms")):
        found.append(_effect_sizes(measured, description.level))
    elif len(effects):
        found.append("Effects need both a pre-test and a post-test, so only curves are described.")
    found.append(_curve_sizes(description))
    found += populations.finding(description)
    found += history_finding(description.kernels, description.group_history)
    if PAPERS_MEASURE not in description.models:
        noise = description.psychometric.drop_duplicates("participant")["noise"].value_counts()
        used = " and ".join(f"{name} noise for {_count(count)}" for name, count in noise.items())
        return [*found, f"The curves have {used}.", *notes[:_MOST_CAVEATS]]
    if len(description.models) < 4:
        notes.append(
            "The criterion-shift models need post-tests with known adapters (--adapter-soa), and "
            "were not fitted."
        )
    return [*found, *_answers(description), *notes[:_MOST_CAVEATS]]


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
        table, level = recovery.accuracy, recovery.level
        found.append(
            f"The {level:.0%} intervals hold the true value {table['coverage'].mean():.0%} of "
            "the time."
        )
        if len(poor := table.loc[table["correlation"] < 0.7, "parameter"].unique()):
            found.append(f"Estimates correlate below 0.7 with the truth for: {', '.join(poor)}.")
    return found + _kind(recovery) + [*_left_out(recovery)]


def power_finding(table: pd.DataFrame) -> str:
    """The least size with 80% power, or else the power of the greatest."""
    enough = table[table["power"] >= 0.8]
    row = enough.iloc[0] if len(enough) else table.iloc[-1]
    return "No size here reaches 80% power. " * enough.empty + (
        f"With {row['participants']:.0f} "
        f"in each group the power is {row['power']:.0%} ± {row['power_se']:.0%}, and "
        f"{row['false_positives']:.0%} of studies show a difference that is not there."
    )
