"""The comparison of models across a group."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from _inference.population import COLUMNS, Population
from _inference.selection import ranked, select_models
from jaxrecal._analyses import contrasts
from jaxrecal._analyses.fits import Fits, without_blank_labels

__all__ = ["Comparison", "select_models"]

_REFERENCES = ("unchanged-specific", "unchanged-independent", "correction-independent")


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Fits):
    """Models fitted to a study. Besides these tables it has `evidence`, `parameters` and `fits`."""

    pool: Callable[[], dict[str, Population]] = field(default=dict, kw_only=True)

    @cached_property
    def _log_evidence(self) -> pd.DataFrame:
        table = self.evidence.pivot(index="participant", columns="model", values="log_evidence")
        return table.loc[self.kept, self.models]

    @cached_property
    def reference(self) -> str:
        """The model that Bayes factors are relative to: the null, the paper's, or the worst."""
        known = [name for name in _REFERENCES if name in self.models]
        return known[0] if known else str(self._log_evidence.sum().idxmin())

    @cached_property
    def log_bayes_factors(self) -> pd.DataFrame:
        """Each kept participant's log evidence less the reference's, as (participant, model)."""
        return self._log_evidence.sub(self._log_evidence[self.reference], axis=0)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The models by mean log Bayes factor, with wins and random-effects selection."""
        return ranked(self.log_bayes_factors, "model")

    @property
    def best(self) -> str:
        """The model with the highest summed evidence; `""` if no participant was kept."""
        return str(self.ranking["model"].iloc[0]) if self.kept else ""

    @cached_property
    def members(self) -> dict[str, list[str]]:
        """The models of each family."""
        found: dict[str, list[str]] = {}
        for model in self.models:
            found.setdefault(self.fits[self.participants[0], model].family, []).append(model)
        return found

    @cached_property
    def families(self) -> pd.DataFrame:
        """The ranking by family. A family's evidence is the mean of its models'."""
        pooled = {
            family: logsumexp(self.log_bayes_factors[models], axis=1) - np.log(len(models))
            for family, models in self.members.items()
            if self.kept
        }
        return ranked(pd.DataFrame(pooled), "family")

    @cached_property
    def by_group(self) -> pd.DataFrame:
        """The ranking within each group of participants; empty if there is only one group."""
        groups = pd.Series(
            {label: self.fits[label, self.models[0]].data.group for label in self.kept}
        )
        if groups.nunique() < 2:
            return pd.DataFrame()
        parts = {k: ranked(own, "model") for k, own in self.log_bayes_factors.groupby(groups)}
        return pd.concat(parts, names=["group"]).reset_index(level=0).reset_index(drop=True)

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """Posterior differences between conditions, for each participant and varying parameter."""
        return self.gather(contrasts.between_conditions, self.models)

    @cached_property
    def mean_contrasts(self) -> pd.DataFrame:
        """Those differences averaged over the kept participants, with a t interval."""
        own = self.gather(contrasts.between_conditions, self.models, self.kept)
        return contrasts.mean_over_participants(own, self.level)

    @cached_property
    def populations(self) -> dict[str, Population]:
        """The hierarchical fits: by model, or in a description by measure."""
        return self.pool()

    def pooled(self, name: str) -> pd.DataFrame:
        """One of the populations' tables, such as `typical` or `differences`, under `model`."""
        parts = [getattr(p, name).assign(model=p.model) for p in self.populations.values()]
        columns = ["model", *COLUMNS[name]]
        parts = [part[columns] for part in parts if len(part)]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=columns)

    @property
    def population(self) -> pd.DataFrame:
        """The populations' coefficients, each on its parameter's linear, log or logit scale."""
        return self.pooled("coefficients").drop(columns="scale")

    @cached_property
    def group_differences(self) -> pd.DataFrame:
        """`group` less `versus` in each parameter's typical value, in its units and as a ratio."""
        table = self.pooled("differences").rename(columns={"level": "group"})
        table = table[table.pop("predictor").str.casefold() == "group"].reset_index(drop=True)
        return table[[*table.columns.drop("within"), "within"]]

    @cached_property
    def held_out(self) -> pd.DataFrame:
        """Each session's measures beside their prediction from the other sessions."""
        return without_blank_labels(self.gather(lambda fit: fit.predictions.held_out, self.models))

    @cached_property
    def cross_validation(self) -> pd.DataFrame:
        """Each model's summed score on held-out sessions, and the coverage of each measure.

        A session counts if every model predicts it. `behind` is the distance to the best score,
        with its standard error over sessions.
        """
        if (table := self.held_out).empty:
            return table
        session = ["participant", "session"]
        scores = table[table["participant"].isin(self.kept)].pivot_table("score", session, "model")
        if (scores := scores.reindex(columns=self.models).dropna()).empty:
            return pd.DataFrame()
        table = table.merge(scores[[]].reset_index(), on=session)
        inside = table["observed"].between(table["lower"], table["upper"])
        coverage = inside.groupby([table["model"], table["measure"]], sort=False).mean().unstack()
        behind = scores.rsub(scores[scores.sum().idxmax()], axis=0)
        found = {"sessions": len(scores), "score": scores.sum(), "behind": behind.sum()}
        found["se"] = behind.sem() * len(scores)
        summary = pd.DataFrame(found).join(coverage.add_suffix("_coverage"))
        return summary.sort_values("behind", kind="stable").rename_axis("model").reset_index()

    def __repr__(self) -> str:
        head = f"Log Bayes factors against {self.reference}, {len(self.kept)} participants"
        left_out = f"; left out: {', '.join(self.dropped)}" if self.dropped else ""
        return f"{head}{left_out}\n{self.ranking.round(2).to_string(index=False)}"
