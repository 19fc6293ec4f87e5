"""The folder of a comparison of choices or of a plan: its tables and its page."""

from pathlib import Path
from typing import Any

from _multisensory.errors import InputError
from _multisensory.folder import read_folder
from _multisensory.page import Section, write_report

from .._analyses import fitting, planning
from .._analyses.comparison import ChoiceComparison
from .._analyses.planning import ExperimentPlan
from .._observers.saving import Record
from .choices import Account, comparison_account
from .plans import plan_account

Experiment = ChoiceComparison | ExperimentPlan

_COMMANDS: dict[str, Any] = {
    "jaxfusion fit": (fitting.open_folder, fitting.load_result, ChoiceComparison),
    "jaxfusion plan": (planning.open_folder, Record.load, ExperimentPlan),
}


def account_of(found: Experiment) -> Account:
    """What the page and the terminal say."""
    return plan_account(found) if isinstance(found, ExperimentPlan) else comparison_account(found)


def write_experiment(found: Experiment, folder: Path) -> None:
    """Write the tables, the figures and `report.html`."""
    found.write_tables(folder)
    title, finding, _, sections, settings = account_of(found)
    failed = [Section("What failed", table=found.problems)] * bool(len(found.problems))
    write_report(
        folder, title=title, finding=finding, sections=failed + sections, settings=settings
    )


def rewrite_experiment(folder: Path) -> Experiment | None:
    """Write them again from saved results. None if the folder is another command's."""
    command = read_folder(folder, lambda path: None).command
    if command not in _COMMANDS:
        return None
    open_folder, load, kind = _COMMANDS[command]
    with open_folder(folder):
        saved = read_folder(folder, load)
        if not saved.settings:
            raise InputError(f"{folder} holds no results yet. Run `{command}` again.")
        write_experiment(found := kind.of(saved.outcomes, saved.settings), folder)
    return found
