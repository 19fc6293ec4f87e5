"""What the report on choices says."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from _inference.selection import DECISIVE
from _multisensory.page import Section

from .._analyses.comparison import ChoiceComparison
from .._choices.checks import MISFIT_P
from .._choices.observers import GUESSER
from .choice_figures import plot_curves, plot_evidence, plot_kernel, plot_pairs, plot_parameters

_HEADINGS = {
    "summed": "log Bayes factor against the guesser",
    "wins": "subjects won",
    "frequency": "share of the population",
    "protected_exceedance": "chance of being the most common",
    "as_good": f"within {DECISIVE:g} nats",
    "lead": "lead (nats)",
    "misfit_p": "p of the test for misfit",
}


class Account(NamedTuple):
    """A page's content, and the `table` that the terminal shows."""

    title: str
    finding: list[str]
    table: pd.DataFrame
    sections: list[Section]
    settings: dict[str, Any]


def comparison_account(found: ChoiceComparison) -> Account:
    """The finding, and then the evidence, the best observer's fit and the free weights."""
    level, sections, ranking = f"{100 * found.settings['level']:g}%", [], found.ranking
    if len(ranking):
        group = ["wins", "frequency", "protected_exceedance"] * (len(found.subjects) > 1)
        ranking = ranking[["observer", "log_evidence", "summed", *group]].rename(columns=_HEADINGS)
        sections = _observer_sections(found, ranking, level)
    if found.weights:
        sections += _weight_sections(found, level)
    settings = {
        name: value or None for name, value in found.settings.items() if name != "unlike_task"
    }
    settings |= {
        "seed": found.settings["seed"],
        "trials with no answer": settings.pop("unanswered"),
    }
    return Account("Observers fitted to choices", _finding(found), ranking, sections, settings)


def _finding(found: ChoiceComparison) -> list[str]:
    lines = _verdict(found) if found.best else ["No subject has a valid fit of every observer."]
    everyone, subjects = found.evidence["subject"].unique(), found.subjects

    def among(labels: Iterable[str], what: str) -> None:
        if labels := list(dict.fromkeys(labels)):
            names = ", ".join(labels[:12]) + ", ..." * (len(labels) > 12)
            who = f"{len(labels)} of {len(everyone)} subjects ({names})"
            lines.append(f"For {who if len(everyone) > 1 else 'this subject'}, {what}.")

    among(
        found.settings["unlike_task"],
        "the signals are unlike those of the task that the observers know. Check its settings",
    )
    against = [
        s for (s, _), fit in found.fits.items() for c in fit.cautions if c.kind == "reversed"
    ]
    among(against, "the choices go against the signals. Check which answer is coded as right")
    misfits = subjects.loc[subjects["misfit_p"] < MISFIT_P, "subject"]
    among(
        misfits,
        "even the best observer leaves a pattern in the choices unexplained, so it is only the "
        "nearest of these, and its parameters may mislead",
    )
    if found.best != GUESSER and len(everyone) > 1:
        among(
            subjects.loc[subjects["best"] == GUESSER, "subject"],
            "no observer does better than guessing",
        )
    paired = [s for s, own in found.weights.items() if own.pairs_log_bayes_factor >= DECISIVE]
    among(paired, "signals that agree do not simply add up: pairs have weights of their own")
    among(
        (label for label in everyone if label not in found.log_bayes_factors.index),
        "a fit is not ok, and so the ranking leaves their choices out",
    )
    if count := found.settings["unanswered"]:
        lines.append(f"Trials with no answer, which are left out: {count:,}.")
    return lines


def _verdict(found: ChoiceComparison) -> list[str]:
    summed, best = found.ranking.set_index("observer")["summed"], found.best
    if best == GUESSER:
        return ["No observer accounts for the choices better than guessing does."]
    behind = summed[best] - summed.iloc[1:]
    if close := list(behind.index[behind < DECISIVE]):
        lines = [
            f"These choices do not tell {best} from {' or '.join(close)}: "
            f"their evidence is within {DECISIVE:g} nats."
        ]
    else:
        lines = [
            f"{best} has the most evidence, {behind.iloc[0]:,.1f} nats more than {behind.index[0]}."
        ]
    subjects = found.subjects
    if len(subjects) > 1:
        clear = subjects.loc[subjects["lead"] >= DECISIVE, "best"].value_counts()
        counts = [f"{name} for {count}" for name, count in clear.items()]
        counts += [f"none for {rest}"] if (rest := len(subjects) - clear.sum()) else []
        lines.append(
            f"That sums over {len(subjects)} subjects, as if all were alike. Taken one by one, the "
            f"best by {DECISIVE:g} nats or more is {', '.join(counts)}."
        )
    return lines


def _observer_sections(found: ChoiceComparison, ranking: pd.DataFrame, level: str) -> list[Section]:
    best = {s: found.fits[s, name] for s, name in found.subjects[["subject", "best"]].to_numpy()}
    curves = pd.concat(
        fit.curve.assign(subject=s, observer=fit.observer) for s, fit in best.items()
    )
    own = found.parameters.merge(curves[["subject", "observer"]].drop_duplicates())
    return [
        Section(
            "Evidence",
            "The evidence is the probability of the choices under an observer, averaged over the "
            f"priors of its gain, bias, lapse and leak. A lead of {DECISIVE:g} nats is odds of 20 "
            "to 1. The guesser has a bias alone.",
            "evidence",
            partial(plot_evidence, found.log_bayes_factors),
            ranking,
        ),
        Section(
            "Each subject",
            f"A p below {MISFIT_P:g} means that free weights find something in the choices that "
            "the best observer lacks.",
            table=found.subjects.rename(columns=_HEADINGS),
        ),
        Section(
            "Parameters",
            f"Posterior medians and {level} intervals, for each subject's best observer. A leak "
            "above 0 favours late evidence, and one below 0 early evidence. parameters.csv has "
            "those of every observer.",
            "parameters",
            partial(plot_parameters, own),
            own,
        ),
        Section(
            "Choices against the fit",
            "Trials are grouped by the best observer's gain * z + bias. Points are the subject's "
            "choices with their standard errors, and the line is the fit. The figure has the first "
            "12 subjects.",
            "curves",
            partial(plot_curves, curves),
            curves[["subject", "observer", "drive", "trials", "observed", "predicted"]].reset_index(
                drop=True
            ),
        ),
    ]


def _weight_sections(found: ChoiceComparison, level: str) -> list[Section]:
    bars = f"Bars are {level} intervals."
    if len(found.weights) > 1:
        bars = f"Faint marks are the subjects, and bars are {level} intervals of their mean."
    kernel = Section(
        "Psychophysical kernel",
        "The change in the log odds of a right choice for one unit of signal, by channel and "
        f"step. It assumes no observer. {bars}",
        "kernel",
        partial(plot_kernel, found.kernel, found.settings["level"]),
        found.kernel.rename(columns={"up_to_steps": "in trials of up to these steps"}),
    )
    pairs = Section(
        "Pairs",
        "What is added to the log odds when two signals point the same way, beyond their own "
        f"weights. It is 0 for a subject who adds signals up. {bars}",
        "pairs",
        partial(plot_pairs, found.pairs, found.settings["level"]),
        found.pairs.rename(columns={"log_bayes_factor": "log Bayes factor of all pairs"}),
    )
    return [kernel, pairs] if len(found.pairs) else [kernel]
