"""What a comparison supports: whether people adapt, by which mechanism, and with which noise."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, stdtr, stdtrit

from jaxrecal._analyses.compare import Comparison
from jaxrecal._likelihood.catalogue import NULL_FAMILY
from jaxrecal._likelihood.parameters import name_of

DECISIVE = 3.0  # nats: odds of 20 to 1
_AGAINST = 0.01  # one-sided

Hypothesis = Sequence[Sequence[str]]
"""The whole group follows one of these lists of models, and each person any model in it."""


class Contest(NamedTuple):
    """The leading hypothesis, and its summed log Bayes factor over the next.

    Attributes:
        carrier: A participant without whom less than half of the lead, and no decisive one, is
            left; or `""`.
        rest: The lead without the participant who adds most to it.
    """

    first: str
    second: str
    lead: float
    carrier: str
    rest: float

    @property
    def winner(self) -> str:
        """The leader, if the evidence supports it for the group, or else `""`."""
        return self.first if self.lead >= DECISIVE and not self.carrier else ""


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
    reach = error * stdtrit(freedom, (1 + level) / 2)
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


def verdict(comparison: Comparison) -> Verdict:
    """The verdict on the kept participants, of whom there must be one."""
    factors, families = comparison.log_bayes_factors, comparison.members

    def between(hypotheses: Mapping[str, Hypothesis]) -> Contest | None:
        return (
            contest(factors, hypotheses)
            if len(hypotheses) > 1 and all(hypotheses.values())
            else None
        )

    def form(model: str) -> str:
        fit = comparison.fits[comparison.kept[0], model]
        names = {*map(name_of, fit.samples), *fit.fixed}
        return "specific" if "tau_a" in names else "independent" if "tau" in names else ""

    observed = comparison.gather(
        lambda fit: fit.predictions.observed, [comparison.best], comparison.kept
    )
    toward = direction(observed, comparison.level)
    singly = between({model: [[model]] for model in comparison.models})
    adapting = {name: [models] for name, models in families.items() if name != NULL_FAMILY}
    if NULL_FAMILY not in families or not adapting:
        return Verdict(None, None, None, singly, toward)
    forms = {model: form(model) for model in comparison.models}
    paired = [
        own for own in families.values() if {"specific", "independent"} <= {*map(forms.get, own)}
    ]
    told_apart = all(len({*map(forms.get, own)}) == len(own) for own in families.values())
    return Verdict(
        between(
            {"adapt": [own for (own,) in adapting.values()], NULL_FAMILY: [families[NULL_FAMILY]]}
        ),
        between(adapting),
        between(
            {
                k: [[m for m in own if forms[m] == k] for own in paired]
                for k in ("specific", "independent")
            }
        ),
        None if told_apart else singly,
        toward,
    )
