"""What a comparison supports: whether people adapt, by which mechanism, and with which noise."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, stdtr

from _inference.selection import DECISIVE
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.contrasts import t_reach
from jaxrecal._fitting.result import Fit
from jaxrecal._likelihood.catalogue import BUILT_IN, NULL_FAMILY
from jaxrecal._likelihood.parameters import name_of

_AGAINST = 0.01  # one-sided
_FORMS = ("specific", "independent")
_OF_THE_NULL = {p.name for form in _FORMS for p in BUILT_IN[f"{NULL_FAMILY}-{form}"].parameters}

Hypothesis = Sequence[Sequence[str]]
"""The whole group follows one of these lists of models, and each person any model in it."""


class Contest(NamedTuple):
    """The leading hypothesis, and its summed log Bayes factor over the next.

    Attributes:
        carrier: A participant without whom less than half of the lead, and no decisive one, is
            left; or `""`.
        rest: The lead without the participant who adds most to it.
        mimic: A rival that fits about as well, so that the lead is the priors'; or `""`.
    """

    first: str
    second: str
    lead: float
    carrier: str
    rest: float
    mimic: str = ""

    @property
    def winner(self) -> str:
        """The leader, if the evidence supports it for the group, or else `""`."""
        return self.first if self.lead >= DECISIVE and not (self.carrier or self.mimic) else ""


def contest(factors: pd.DataFrame, hypotheses: Mapping[str, Hypothesis]) -> Contest:
    """From log Bayes factors as (participant, model)."""

    def support(hypothesis: Hypothesis) -> np.ndarray:
        """With everyone, and then without each participant in turn."""
        each = np.array(
            [logsumexp(factors[list(own)], axis=1) - np.log(len(own)) for own in hypothesis]
        )
        sums = each.sum(1, keepdims=True) - np.pad(each, ((0, 0), (1, 0)))
        return logsumexp(sums, axis=0) - np.log(len(hypothesis))

    found = {name: support(hypothesis) for name, hypothesis in hypotheses.items()}
    first, *others = sorted(found, key=lambda name: -found[name][0])
    lead, *without = found[first] - np.max([found[name] for name in others], axis=0)
    carried = len(factors) > 1 and lead >= DECISIVE and min(without) < min(DECISIVE, lead / 2)
    carrier = str(factors.index[int(np.argmin(without))]) if carried else ""
    return Contest(first, others[0], float(lead), carrier, float(min(without)))


def _mimic(
    comparison: Comparison, people: list[str], families: Mapping[str, Sequence[str]], first: str
) -> str:
    """The best fitting other family, unless `first` fits clearly better.

    A family whose priors suit the people gains a little from each of them, even where all families
    predict the same, and in a group that adds up to a decisive lead. The posterior mean of the log
    likelihood has no such part. It falls by half a nat for each parameter that the data measure,
    so a gain under that for each person may be only a rival's spare parameter.
    """
    fit = {
        family: sum(max(comparison.fits[k, m].mean_log_likelihood for m in models) for k in people)
        for family, models in families.items()
    }
    own, rival = fit.pop(first), max(fit, key=fit.__getitem__)
    return rival if own - fit[rival] < len(people) / 2 else ""


class Direction(NamedTuple):
    """The mean effect toward the adapter, in ms, with a t interval."""

    mean: float
    lower: float
    upper: float
    against: bool


def direction(effects: pd.DataFrame, level: float) -> Direction | None:
    """Over participants if there are five or more, and otherwise over their sessions."""
    if effects.empty:
        return None
    side = np.sign(effects["adapter_soa_ms"])
    toward = (effects["effect_ms"] * side)[side != 0].dropna()
    each = toward.groupby(effects["participant"]).mean()
    values = each if len(each) >= 5 else toward
    if len(values) < 2 or not (error := float(np.std(values, ddof=1) / len(values) ** 0.5)):
        return None
    mean, freedom = float(values.mean()), len(values) - 1
    reach = t_reach(error, len(values), level)
    return Direction(
        mean, mean - reach, mean + reach, bool(stdtr(freedom, mean / error) < _AGAINST)
    )


class Verdict(NamedTuple):
    """The contests that a comparison's models allow. The others are `None`.

    Attributes:
        adaptation: `adapt` against `unchanged`.
        mechanism: Between the families that adapt.
        taus: `specific` against `independent`, over the families that have both.
        models: Between single models, if the other contests do not tell them all apart.
        direction: That of the observed effects.
    """

    adaptation: Contest | None
    mechanism: Contest | None
    taus: Contest | None
    models: Contest | None
    direction: Direction | None


def form(fit: Fit) -> str:
    """Whether it has two taus or one."""
    names = {*map(name_of, fit.samples), *fit.fixed}
    return "specific" if "tau_a" in names else "independent" if "tau" in names else ""


def freedom(fit: Fit) -> frozenset[tuple[str, str]]:
    """What a model may do besides adapting: vary between days, conditions and trials."""
    labels = [(name_of(label), str(label)) for label in fit.samples]
    found = {(name, label) for name, label in labels if name in _OF_THE_NULL and label != name}
    days = any(name == "sd_day" for name, _ in labels)
    return frozenset(
        {("tau" if "tau" in k else k, x.removeprefix(k)) for k, x in found}
        | {("days", str(days))}
        | {(part, "") for part in fit.parts}
    )


def _matched(comparison: Comparison, *, habits: bool) -> dict[str, list[str]]:
    """The families' models that differ from a null only in adapting, if there are any.

    Otherwise a better noise, or a condition's own criterion, would pass for adaptation. Nulls are
    tried in turn: first those that have `habits`, or first those that have none.
    """
    fits = {model: comparison.fits[comparison.kept[0], model] for model in comparison.models}
    nulls = comparison.members.get(NULL_FAMILY, ())
    for null in sorted(nulls, key=lambda name: bool(fits[name].parts) != habits):
        like = [model for model, fit in fits.items() if freedom(fit) == freedom(fits[null])]
        families = {k: [m for m in own if m in like] for k, own in comparison.members.items()}
        each = [
            forms for own in families.values() if (forms := {form(fits[m]) for m in own} - {""})
        ]
        if len(like) > len(families[NULL_FAMILY]) and (common := set.intersection(*each)):
            kept = {
                k: [m for m in own if form(fits[m]) in {*common, ""}] for k, own in families.items()
            }
            return {name: models for name, models in kept.items() if models}
    return {}


def verdict(comparison: Comparison) -> Verdict:
    """The verdict on the kept participants, of whom there must be one."""
    everyone, best = comparison.kept, comparison.best
    families, plain = (_matched(comparison, habits=habits) for habits in (True, False))
    exposed = [label for label in everyone if comparison.fits[label, best].data.exposed]

    def between(people: list[str], hypotheses: Mapping[str, Hypothesis]) -> Contest | None:
        possible = people and len(hypotheses) > 1 and all(hypotheses.values())
        return contest(comparison.log_bayes_factors.loc[people], hypotheses) if possible else None

    observed = comparison.gather(lambda fit: fit.predictions.observed, [best], exposed)
    forms = {m: form(comparison.fits[everyone[0], m]) for own in plain.values() for m in own}
    paired = [own for own in plain.values() if {*_FORMS} <= {*map(forms.get, own)}]
    distinct = sum(len({*map(forms.get, own)}) for own in plain.values())
    adapting = {name: models for name, models in families.items() if name != NULL_FAMILY}
    mechanism = between(exposed, {name: [models] for name, models in adapting.items()})
    if mechanism and mechanism.winner:
        mechanism = mechanism._replace(mimic=_mimic(comparison, exposed, adapting, mechanism.first))
    null = [families[NULL_FAMILY]] if families else []
    singly = {model: [[model]] for model in comparison.models}
    return Verdict(
        between(exposed, {"adapt": [*adapting.values()], NULL_FAMILY: null}),
        mechanism,
        between(
            everyone, {k: [[m for m in own if forms[m] == k] for own in paired] for k in _FORMS}
        ),
        None if distinct == len(singly) else between(everyone, singly),
        direction(observed, comparison.level),
    )
