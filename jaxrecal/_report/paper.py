"""The report of `reproduce`: the paper's figures, and then its appendices."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _multisensory.page import Section, write_report
from jaxrecal._analyses import curves, paper
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.describe import PAPERS_MEASURE
from jaxrecal._analyses.fits import Fits, without_blank_labels
from jaxrecal._analyses.paper import VARIANT, WINNER, Reproduction
from jaxrecal._analyses.recover import Recovery
from jaxrecal._analyses.sweep import base_values, decoding_table
from jaxrecal._likelihood.catalogue import PAPER_MODELS, POPULATION_CODE
from jaxrecal._report import curves as draw
from jaxrecal._report import paper_figures, summaries
from jaxrecal._report import sections as parts

_MOST_PEOPLE = 12  # who get a figure each
_WORDS = {"sem": "SEM", "published_sem": "published SEM", "estimate": "ours"}


def paper_finding(found: Reproduction) -> list[str]:
    """The winner, how near the estimates are to the paper's, and who is left out."""
    comparison, table = found.comparison, found.published.dropna()
    near = abs(table["estimate"] - table["published"]) <= table["published_sem"]
    lines = [
        f"In the published set-up, {comparison.best} has the highest evidence over "
        f"{len(comparison.kept)} participants. The paper's winner is {WINNER}.",
        "That set-up takes people to be the same every day. By default, compare lets them vary.",
    ]
    if len(near):
        far = ", ".join(result.split()[0] for result in table["result"][~near])
        lines.append(
            f"Of the {len(near)} parameters with a published SEM, {near.sum()} have a mean within "
            f"it{far and f' (not {far})'}."
        )
    if found.variant.kept:
        right = np.nanmean(np.diag(found.variant.confusion))
        lines.append(
            f"Recovery tells {WINNER} from {VARIANT} for {right:.0%} of {len(found.variant.kept)} "
            "simulated participants, where chance is 50%. The paper could not tell them apart."
        )
    if dropped := found.fitted.dropped:
        lines.append(
            f"Left out, for want of a valid fit of every model: participant {', '.join(dropped)}. "
            f"The paper leaves out participant {paper.OUTLIER}, and numbers 6 to 10 as 5 to 9."
        )
    if len(found.problems):
        who, model, status, message = found.problems.iloc[0]
        lines.append(
            f"Fits that failed: {len(found.problems)}. The first is {status} ({model}, participant "
            f"{who}): {message}"
        )
    return lines


def _with_sem(means: pd.DataFrame) -> pd.DataFrame:
    return means.assign(
        lower=means["effect_ms"] - means["sem"], upper=means["effect_ms"] + means["sem"]
    )


def _effects(title: str, text: str, name: str, by: str, *tables: pd.DataFrame) -> Section:
    """Observed effects, and then any predicted ones."""
    table = pd.concat([tables[0].assign(model="observed"), *tables[1:]], ignore_index=True)
    figure = partial(draw.effect_curves, *tables, by=by)
    return Section(title, text, name, figure, without_blank_labels(table))


def _responses(title: str, name: str, fits: Fits, model: str, people: list[str]) -> Section:
    table = curves.psychometric_table(fits, model, people)
    text = f"Points are data, and lines are {model}, with {parts.intervals(fits)}."
    return Section(title, text, name, partial(draw.psychometric_functions, table), table)


def _evidences(title: str, name: str, comparison: Comparison, note: str = "") -> Iterator[Section]:
    if not comparison.kept:
        return
    behind = paper.behind_the_best(comparison)
    close = (behind < np.log(10)).sum(axis=1)
    yield Section(
        title,
        "Each model's log evidence below that participant's best. In brackets is the number of "
        f"participants for whom it is within a factor of 10. {note}".strip(),
        name,
        partial(paper_figures.evidence_map, behind, close),
        behind.assign(**{"within a factor of 10": close}).rename_axis(columns=None).reset_index(),
    )


def _sweep(title: str, text: str, name: str, table: pd.DataFrame) -> Section:
    return Section(title, text, name, partial(draw.sweep_curves, table), table)


def _confusion(title: str, name: str, recovery: Recovery) -> Section:
    text = (
        f"Each row is {len(recovery.participants) // len(recovery.models)} participants, simulated "
        "with the fitted group's mean and sd."
    )
    figure = partial(summaries.confusion_matrix, recovery.confusion)
    return Section(title, text, name, figure, recovery.confusion.reset_index())


def _figures(found: Reproduction, observed: pd.DataFrame, each: pd.DataFrame) -> Iterator[Section]:
    comparison, description = found.comparison, found.description
    points = curves.group_mean(observed, ["condition", "adapter_soa_ms"], "effect_ms", paper.LEVEL)
    if description.kept:
        title, points = "Figure 2: answers before and after exposure", _with_sem(points)
        yield _responses(title, "figure-2-answers", description, PAPERS_MEASURE, description.kept)
        text = f"Means and their SEM. {parts.SIGNS}"
        yield _effects("Figure 2: the observed effect", text, "figure-2-effects", "model", points)
    means = {str(name): value for name, value in found.estimates["mean"][WINNER].items()}
    stages = paper.stages(means)
    yield Section(
        "Figures 3 and 6: from latencies to answers",
        f"For the group's mean {WINNER} observer. The densities are for a flash that leads by "
        f"{paper.EXAMPLE_SOA:g} ms. Causal inference draws many percepts toward zero.",
        "figures-3-and-6",
        partial(paper_figures.observer_stages, stages, means["criterion"]),
        stages,
    )
    yield replace(
        next(parts.ranking(comparison)),
        title="Figure 4A: model comparison",
        text="Bars are means with their SEM, and dots are participants. contingent-specific "
        "follows the paper's equation, and contingent-mirrored the code that gave its figure.",
        name="figure-4a",
    )
    by = ["model", "condition", "exposure_trials"]
    lines = _with_sem(curves.group_curves(each, by, "adapter_soa_ms", "effect_ms", paper.LEVEL))
    title = "Figure 4B: predicted and observed effects"
    yield _effects(title, "Means and their SEM.", "figure-4b", "model", points, lines)
    text = f"{WINNER} at the paper's base values, as one parameter varies; tau is both taus."
    yield _sweep("Figure 5: what shapes the effect", text, "figure-5", paper.figure_5())


def _people(found: Reproduction, observed: pd.DataFrame, each: pd.DataFrame) -> Iterator[Section]:
    comparison, description = found.comparison, found.description
    people, text = comparison.kept[:_MOST_PEOPLE], f"With {parts.intervals(comparison)}."
    text += f" The first {_MOST_PEOPLE} participants are drawn." * (people != comparison.kept)
    observed, each = (t[t["participant"].isin(people)] if len(t) else t for t in (observed, each))
    note = "These models have wider priors than the authors', so the evidences differ from theirs."
    yield from _evidences("Appendix 1: the descriptive models", "appendix-1", description, note)
    if len(observed):
        title = "Appendix 2: each participant's effects"
        yield _effects(title, text, "appendix-2-effects", "participant", observed)
    if len(index := description.asymmetry):
        yield Section(
            "Appendix 2B: asymmetry",
            f"The sum of the effects over opposite adapters, with {parts.intervals(description)} "
            "from resampling the trials.",
            "appendix-2b",
            partial(
                summaries.intervals,
                index.assign(difference=index["asymmetry_ms"], panel="Asymmetry (ms)"),
                value="difference",
                by="condition" if "condition" in index else "panel",
            ),
            index,
        )
    yield from _evidences("Appendix 4: the process models", "appendix-4", comparison)
    for model in (name for name in PAPER_MODELS if name.endswith("-specific")):
        title, own = f"Appendix 5: each participant and {model}", each[each["model"] == model]
        yield _effects(title, text, f"appendix-5-{model}", "participant", observed, own)
    table = found.estimates.reset_index().rename(columns=_WORDS)
    text = "Over participants; times are in ms. compare/parameters.csv has each one's."
    yield Section("Appendix 6: estimates", text, table=table)
    for label in people:
        title = f"Appendix 6: the answers of participant {label}"
        yield _responses(title, f"appendix-6-{label}", comparison, WINNER, [label])


def _simulations(found: Reproduction) -> Iterator[Section]:
    text = "As Figure 5, but with both taus at 60 ms and p_common at 0.5."
    yield _sweep("Appendix 7: further parameters", text, "appendix-7", paper.appendix_7())
    decoding = decoding_table(base_values(POPULATION_CODE, None), range(-700, 701, 175))
    yield Section(
        "Appendix 8: a population code",
        "The units' responses after one adapter, and the decoder's bias after each.",
        "appendix-8",
        partial(draw.population_code, decoding),
        decoding,
    )
    yield _confusion("Appendix 11: model recovery", "appendix-11", found.models)
    yield _confusion(f"Appendix 12: {WINNER} against {VARIANT}", "appendix-12", found.variant)
    if len(table := found.parameters.parameters):
        yield Section(
            "Appendix 13: parameter recovery",
            f"For {WINNER}, with {parts.intervals(found.parameters)}. The line is the truth.",
            "appendix-13",
            partial(summaries.parameter_recovery, table),
            table,
        )


def write_reproduction(folder: Path, found: Reproduction, settings: Mapping[str, Any]) -> None:
    """The report of `reproduce`."""
    comparison, description = found.comparison, found.description
    observed = description.gather(
        lambda fit: fit.predictions.effects, [PAPERS_MEASURE], description.kept
    ).drop(columns="model", errors="ignore")
    each = pd.concat(
        comparison.gather(lambda fit: fit.predictions.curve, [model])
        for model in comparison.ranking["model"]
    )
    table = found.published.rename(columns=_WORDS)
    asymmetry = table["result"].str.startswith("asymmetry")
    text = (
        "Means over participants. Times are in ms. Bayes factors are against "
        f"{comparison.reference}, and the published ones rest on noisy lower bounds."
    )
    write_report(
        folder,
        title="Li, Hong, Badde and Landy (2025), reproduced",
        finding=paper_finding(found),
        sections=[
            Section("Our results beside the paper's", text, table=table[~asymmetry]),
            *parts.optional("The asymmetry beside the paper's", "In ms.", table[asymmetry]),
            *_figures(found, observed, each),
            *_people(found, observed, each),
            *_simulations(found),
            *parts.optional("Fits that failed", "These are in no figure.", found.problems),
        ],
        settings=settings,
    )
