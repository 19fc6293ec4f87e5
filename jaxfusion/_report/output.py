"""A run's tables, figures and page, made from its saved results."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from _multisensory.errors import InputError
from _multisensory.files import write_table
from _multisensory.folder import read_folder
from _multisensory.page import Section, write_report

from .._analyses.paper import contrast_table
from .._analyses.results import IDEAL, Results
from .._analyses.study import open_folder
from .._analyses.tables import matched, mean_over_repeats, shown_names, training_notes
from .._observers.saving import Record
from .._training.recipes import Recipe
from .experiments import rewrite_experiment
from .figures import plot_accuracy
from .paper import BARS, matrices_section, paper_findings, paper_sections

_AUTOMATIC = {
    "batch": "set by the trials' length",
    "trials": "new ones for every update",
    "mirror": "an RNN's units are tied if the task is symmetric and their number is even",
}
"""What a recipe does where a setting is None."""


def write_output(results: Results, folder: Path, command: str) -> pd.DataFrame:
    """Write the tables, figures and `report.html`, and return the accuracy table."""
    accuracy = results.accuracy()
    write_table(accuracy, folder / "accuracy.csv")
    findings = _findings(accuracy)
    if command == "reproduce":
        contrasts = contrast_table(results)
        write_table(contrasts, folder / "contrasts.csv")
        title = "Fusing multisensory signals across channels and time: the paper's analyses"
        findings += paper_findings(contrasts)
        sections = paper_sections(results, accuracy, contrasts)
    else:
        title, sections = "Observers across tasks", _sweep_sections(accuracy)
    if len(failed := accuracy[accuracy["status"] != "ok"]):
        errors = failed.groupby("error", sort=False).size().reset_index(name="rows")
        sections.insert(0, Section("What failed", table=errors))
        findings.insert(0, f"{len(failed)} of {len(accuracy)} rows failed or are unfinished.")
    findings += [_method(results), *_training(results, accuracy)]
    write_report(
        folder, title=title, finding=findings, sections=sections, settings=_settings(results)
    )
    return accuracy


def _settings(results: Results) -> dict[str, Any]:
    shown = {k.replace("_", " "): v for k, v in results.settings.items() if v not in (None, [], ())}
    shown |= {f"task {name}": value for name, value in shown.pop("task settings").items()}
    if recipe := shown.get("recipe"):
        recipe = recipe | {"trials": shown.get("trials", recipe["trials"])}
        shown["recipe"] = {k: _AUTOMATIC[k] if v is None else v for k, v in recipe.items()}
    return shown


def _findings(accuracy: pd.DataFrame) -> list[str]:
    table = matched(mean_over_repeats(accuracy))
    gaps = table[table["observer"] != IDEAL].groupby("observer")["gap"].mean(skipna=False)
    gaps = gaps.dropna().sort_values().rename(index=shown_names(table))
    ranked = [f"{100 * gap:.2f} for {name}" for name, gap in gaps.items()]
    if not ranked:
        return []
    return [
        "Points below the ideal observer, trained and tested alike and averaged over the tasks: "
        f"{', '.join(ranked)}."
    ]


def _method(results: Results) -> str:
    settings = results.settings
    text = f"Each task has {settings['test_trials']:,} test trials, which all observers share"
    if settings["network_test_trials"]:
        text += f"; networks meet the first {settings['network_test_trials']:,}"
    if settings.get("by_posterior"):
        text += (
            ". An answer scores its exact chance of being correct, which has the same mean as "
            "scoring 0 or 1 and far less noise. A network's accuracy is that of the ideal "
            "observer of its channels, less their paired difference"
        )
    return f"{text}."


def _training(results: Results, accuracy: pd.DataFrame) -> list[str]:
    notes = training_notes(accuracy)
    if not notes:
        return []
    recipe = results.settings["recipe"]
    if (accuracy["recipe"] == "taught").any():
        notes.append(
            "Count observers learn from labels alone, so a taught network's lead over them is not "
            "due to its architecture alone."
        )
    if recipe["updates"] < Recipe.updates:
        notes.append(f"Fewer updates than the default {Recipe.updates:,} may undertrain a network.")
    return [" ".join(notes)]


def _sweep_sections(accuracy: pd.DataFrame) -> list[Section]:
    sections = [
        Section(
            "Trained and tested alike",
            f"The ceiling is the exact Bayesian observer of each task. {BARS} On the right they "
            "are paired, over the same test trials. The table gives fractions.",
            "accuracy",
            partial(plot_accuracy, accuracy),
            matched(mean_over_repeats(accuracy)),
        )
    ]
    if accuracy["test_task"].nunique() > 1:
        sections.append(matrices_section(accuracy, "Every pair of tasks", "matrices"))
    return sections


def report(folder: str | os.PathLike[str]) -> Path:
    """Write a run's tables, figures and report from its folder, and return the page's path."""
    path = Path(folder)
    return path / "report.html" if rewrite_experiment(path) else rewrite_output(path)[0]


def rewrite_output(folder: Path) -> tuple[Path, pd.DataFrame]:
    """The page that `report` writes, and the accuracy table."""
    package, _, command = read_folder(folder, lambda path: None).command.partition(" ")
    if package != "jaxfusion":
        raise InputError(f"{folder} holds no results of jaxfusion. Try `jaxrecal report`.")
    with open_folder(folder, command):
        saved = read_folder(folder, Record.load)
        if not saved.settings:
            raise InputError(f"{folder} holds no results yet. Run `{saved.command}` again.")
        results = Results(saved.settings, {outcome.name: outcome for outcome in saved.outcomes})
        return folder / "report.html", write_output(results, folder, command)
