"""What each report holds."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from _inference.power import STUDIES
from _multisensory.page import Section, write_report
from jaxrecal._analyses import curves
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.describe import Description
from jaxrecal._analyses.fits import Fits, without_blank_labels
from jaxrecal._analyses.recover import Recovery
from jaxrecal._report import curves as draw
from jaxrecal._report import findings, populations, states, summaries
from jaxrecal._report import sections as parts
from jaxrecal._report.history import history_sections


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
            *populations.sections(comparison),
            *states.sections(comparison),
            *parts.effects(comparison, observed, predicted, best),
            *parts.responses(comparison, best),
            *parts.cross_validation(comparison),
        ]
        if len(course := comparison.gather(lambda fit: fit.predictions.course, [best], kept)):
            course = curves.group_curves(
                parts.apart(comparison, course),
                ["condition", "adapter_soa_ms"],
                "trial",
                "effect_ms",
                comparison.level,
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
    finding = findings.comparison_finding(comparison)
    if others := [text for text in findings.caveats(comparison) if text not in finding]:
        sections.append(Section("Further cautions", "\n\n".join(others)))
    write_report(
        folder,
        title="Temporal recalibration: model comparison",
        finding=finding,
        sections=[*sections, *parts.diagnostics(comparison)],
        settings=settings,
    )


def write_description(folder: Path, description: Description, settings: Mapping[str, Any]) -> None:
    """The report of `describe`."""
    sections: list[Section] = []
    if kept := description.kept:
        measured = Fits(
            {key: fit for key, fit in description.measured.fits.items() if key[0] in kept}
        )
        (model,) = measured.models
        observed = measured.gather(lambda fit: fit.predictions.effects, [model])
        sections += [
            *populations.sections(description),
            *parts.effects(measured, observed, pd.DataFrame(), model),
            *parts.responses(measured, model),
            *parts.measures(measured, description.psychometric),
            *history_sections(description.kernels, description.group_history),
        ]
        sections += parts.optional(
            "Asymmetry",
            f"The sum of the effects over opposite adapters, with {parts.intervals(description)}. "
            "Zero is symmetric. The intervals allow for the trials' noise, and not for variation "
            "between days.",
            description.asymmetry,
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


def write_sweep(
    folder: Path, table: pd.DataFrame, decoding: pd.DataFrame | None, settings: Mapping[str, Any]
) -> None:
    """The report of `sweep`. `decoding` is the population code's own table."""
    sections = []
    if decoding is not None:
        text = "At the base values: the units' responses after one adapter, and the decoder's bias."
        figure = partial(draw.population_code, decoding)
        sections.append(Section("The adapted population", text, "population", figure, decoding))
    write_report(
        folder,
        title="Temporal recalibration: parameter sweep",
        finding=[
            f"The effect that {settings['model']} predicts as "
            f"{', '.join(table['parameter'].unique())} varies."
        ],
        sections=[
            *sections,
            Section(
                "Effect curves",
                f"Each curve is one value of its panel's parameter. {parts.SIGNS}",
                "sweep",
                partial(draw.sweep_curves, table),
                table,
            ),
        ],
        settings=settings,
    )


def write_power(
    folder: Path, table: pd.DataFrame, population: pd.DataFrame, settings: Mapping[str, Any]
) -> None:
    """The report of `power`."""
    text = (
        f"The share of {STUDIES:,} simulated studies in which the {settings['level']:.0%} interval "
        "shows the difference, and the share in which it shows one between two like groups. Bars "
        "are two Monte Carlo errors. It approximates the full hierarchical fit."
    )
    write_report(
        folder,
        title="Temporal recalibration: power",
        finding=[findings.power_finding(table)],
        sections=[
            Section("Power", text, "power", partial(summaries.power_curve, table), table),
            Section("The two groups", "Each parameter is normal on its scale.", table=population),
        ],
        settings=settings,
    )
