"""What each report holds."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from _multisensory.page import Section, write_report
from jaxrecal._analyses import curves
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.describe import OBSERVED, Description
from jaxrecal._analyses.fits import without_blank_labels
from jaxrecal._analyses.recover import Recovery
from jaxrecal._report import curves as draw
from jaxrecal._report import findings, summaries
from jaxrecal._report import sections as parts


def write_comparison(folder: Path, comparison: Comparison, settings: Mapping[str, Any]) -> None:
    """The report of `compare`."""
    sections: list[Section] = []
    if kept := comparison.kept:
        best, ranked = comparison.best, list(comparison.ranking["model"])
        observed = comparison.gather(lambda fit: fit.predictions.observed, [best], kept)
        predicted = pd.concat(
            [comparison.gather(lambda fit: fit.predictions.curve, [m], kept) for m in ranked]
        )
        sections += [
            *parts.ranking(comparison),
            *parts.effects(comparison, observed, predicted, best),
            *parts.responses(comparison, best),
        ]
        if len(course := comparison.gather(lambda fit: fit.predictions.course, [best], kept)):
            course = curves.group_curves(
                course, ["condition", "adapter_soa_ms"], "trial", "effect_ms"
            )
            text = f"How the effect builds up in {best}: {parts.spread(comparison)}."
            sections.append(
                Section(
                    "The exposure phase",
                    text,
                    "course",
                    partial(draw.exposure_course, course),
                    without_blank_labels(course),
                )
            )
        sections += parts.estimates(comparison)
    write_report(
        folder,
        title="Temporal recalibration: model comparison",
        finding=findings.comparison_finding(comparison),
        sections=[*sections, *parts.diagnostics(comparison)],
        settings=settings,
    )


def write_description(folder: Path, description: Description, settings: Mapping[str, Any]) -> None:
    """The report of `describe`."""
    sections: list[Section] = []
    if description.kept:
        observed = description.gather(
            lambda fit: fit.predictions.effects, [OBSERVED], description.kept
        )
        sections += [
            *parts.effects(description, observed, pd.DataFrame(), OBSERVED),
            *parts.responses(description, OBSERVED),
        ]
        sections += parts.optional(
            "Asymmetry",
            "The sum of the maximum-likelihood effects over opposite adapters, with "
            f"{parts.intervals(description)} from 1,000 bootstrap resamples. Zero is symmetric.",
            description.asymmetry,
        )
        sections += parts.optional(
            "Subjective simultaneity, JND and window",
            "The window lies between the 50% points of the two order answers, and the PSS is its "
            "centre; with order trials alone it is their 50% point. The JND is half the distance "
            "from the 25% to the 75% point.",
            description.psychometric,
        )
        sections += parts.ranking(description)
    write_report(
        folder,
        title="Temporal recalibration: description",
        finding=findings.description_finding(description),
        sections=[*sections, *parts.diagnostics(description)],
        settings=settings,
    )


def write_recovery(
    folder: Path, recovery: Recovery, settings: Mapping[str, Any], *, of_models: bool
) -> None:
    """The report of `recover`."""
    sections = []
    if of_models:
        figure, text = (
            partial(summaries.confusion_matrix, recovery.confusion),
            "Each row is one model's simulated participants.",
        )
        sections.append(
            Section("Model recovery", text, "confusion", figure, recovery.confusion.reset_index())
        )
    text = f"Coverage is the share of {parts.intervals(recovery)} that hold the true value."
    sections += parts.optional("Accuracy of the estimates", text, recovery.accuracy)
    for model, own in recovery.parameters.groupby("model", sort=False):
        text = f"Estimates with {parts.intervals(recovery)}. The line is the truth."
        sections.append(
            Section(
                f"Parameters of {model}",
                text,
                f"parameters-{model}",
                partial(summaries.parameter_recovery, own),
                own,
            )
        )
    write_report(
        folder,
        title=f"Temporal recalibration: {'model' if of_models else 'parameter'} recovery",
        finding=findings.recovery_finding(recovery, of_models=of_models),
        sections=[*sections, *parts.diagnostics(recovery)],
        settings=settings,
    )


def write_sweep(folder: Path, table: pd.DataFrame, settings: Mapping[str, Any]) -> None:
    """The report of `sweep`."""
    write_report(
        folder,
        title="Temporal recalibration: parameter sweep",
        finding=[
            f"The effect that {settings['model']} predicts as "
            f"{', '.join(table['parameter'].unique())} varies."
        ],
        sections=[
            Section(
                "Effect curves",
                f"Each curve is one value of its panel's parameter. {parts.SIGNS}",
                "sweep",
                partial(draw.sweep_curves, table),
                table,
            )
        ],
        settings=settings,
    )
