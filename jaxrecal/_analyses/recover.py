"""Recovery: fit simulated participants, and see whether the truth comes back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from _multisensory.job import job_seed
from jaxrecal._analyses.fits import Fits
from jaxrecal._analyses.simulate import draw_rows, simulate_data
from jaxrecal._data.records import Data, Design
from jaxrecal._likelihood.evaluate import design_layout
from jaxrecal._likelihood.model import Model

Truth = dict[str, dict[str, float]]
"""The true parameters, by simulated participant."""


def simulate_groups(
    models: Sequence[Model],
    design: Design | None,
    count: int,
    seed: int,
    fitted: pd.DataFrame | None,
) -> tuple[list[Data], Truth]:
    """`count` participants from each model. A participant's group is the model that made them."""
    participants, truth = [], {}
    if any(model.history for model in models):
        design = (design or Design.paper()).in_order()
    for model in models:
        laid = design_layout(model, design)
        for number, row in enumerate(draw_rows(laid, count, seed, fitted), 1):
            label = f"{model.name} {number}"
            participants.append(
                simulate_data(laid, row, job_seed(seed, "trials", label), label, model.name)
            )
            truth[label] = dict(zip(laid.names, row.tolist(), strict=True))
    return participants, truth


@dataclass(frozen=True, eq=False, repr=False)
class Recovery(Fits):
    """Fits of simulated participants. Besides these tables it has `evidence` and `fits`.

    Attributes:
        truth: Each simulated participant's true parameters.
    """

    truth: Truth

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """The share of each true model's participants (rows) that each model wins (columns).

        Participants with a failed fit are counted in `dropped`, and are not in the shares.
        """
        table = self.evidence[self.evidence["participant"].isin(self.kept)]
        winners = table.loc[table.groupby("participant")["log_evidence"].idxmax()]
        counts = pd.crosstab(winners["group"], winners["model"])
        counts = counts.reindex(index=self.models, columns=self.models, fill_value=0)
        return counts.div(counts.sum(axis=1), axis=0).rename_axis(index="true_model", columns=None)

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """`true` beside `estimate`, from each participant's own model.

        `rank` is the share of posterior draws below the truth, which is uniform if the truth was
        drawn from the prior and the fits are right.
        """
        columns = [
            "participant",
            "model",
            "parameter",
            "true",
            "estimate",
            "sd",
            "lower",
            "upper",
            "rank",
        ]
        parts = []
        for (participant, model), fit in self.fits.items():
            if fit.status == "ok" and model == fit.data.group:
                true = np.array([self.truth[participant][str(name)] for name in fit.samples])
                rank = np.mean(fit.samples.to_numpy() < true, axis=0)
                parts.append(
                    fit.parameters.assign(
                        participant=participant, model=model, true=true, rank=rank
                    )
                )
        return (
            pd.concat(parts, ignore_index=True)[columns] if parts else pd.DataFrame(columns=columns)
        )

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """For each parameter: correlation with the truth, bias, RMSE, and coverage."""
        rows = []
        for (model, name), own in self.parameters.groupby(["model", "parameter"], sort=False):
            error = own["estimate"] - own["true"]
            varied = len(own) > 2 and own["estimate"].std() > 0 and own["true"].std() > 0
            rows.append(
                {
                    "model": model,
                    "parameter": name,
                    "correlation": own["estimate"].corr(own["true"]) if varied else np.nan,
                    "mean_error": error.mean(),
                    "rmse": (error**2).mean() ** 0.5,
                    "coverage": own["true"].between(own["lower"], own["upper"]).mean(),
                    "participants": len(own),
                }
            )
        return pd.DataFrame(rows)
