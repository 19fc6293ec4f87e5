"""What the report on a plan says."""

from functools import partial

from _inference.selection import DECISIVE
from _multisensory.page import Section

from .._analyses.planning import ExperimentPlan
from .choice_figures import plot_tasks
from .choices import Account


def plan_account(found: ExperimentPlan) -> Account:
    """The best task and its recovery, and then every task's closest pair."""
    settings = dict(found.settings)
    tasks, subjects = settings.pop("tasks"), settings.pop("subjects")
    settings |= {f"task {label}": one for label, one in tasks.items()}
    if not found.best:
        return Account("Plan", ["No task could be ranked."], found.ranking, [], settings)
    columns = ["task", "observer", "rival", "accuracy", "trials", "nats"]
    ranking = found.ranking[columns].rename(
        columns={"rival": "closest rival", "accuracy": "share correct"}
    )
    sections = [
        Section(
            "Tasks",
            "For each task, the observer that a rival can imitate best, and the log likelihood "
            "ratio that is expected between the two. separations.csv has every pair.",
            "tasks",
            partial(plot_tasks, found.ranking),
            ranking,
        )
    ]
    if len(found.recovery):
        fitted = found.recovery.groupby(["trials", "observer", "best"], sort=False).size()
        sections += [
            Section(
                "Recovery",
                f"Subjects simulated on task {found.best}, and fitted with every observer and the "
                f"guesser. Decisively means by {DECISIVE:g} nats or more.",
                table=found.identified,
            ),
            Section("Who was taken for whom", table=fitted.unstack(fill_value=0).reset_index()),
        ]
    subject = ", ".join(f"{name} {value:.3g}" for name, value in subjects[found.best].items())
    finding = [*_finding(found), f"This assumes subjects with {subject}."]
    return Account("Which task tells the observers apart", finding, ranking, sections, settings)


def _finding(found: ExperimentPlan) -> list[str]:
    top = found.ranking[found.ranking["task"] == found.best].iloc[-1]
    apart = "{observer} and {rival}, {nats:,.1f} nats apart in {trials:,} trials".format(**top)
    if top["nats"] < DECISIVE:
        lines = [f"No task tells all the observers apart. The best, {found.best}, leaves {apart}."]
    else:
        lines = [f"Task {found.best} is the best. Its closest pair is {apart}."]
    for trials, rows in found.identified.groupby("trials"):
        worst = rows.iloc[int((rows["identified"] / rows["subjects"]).argmin())]
        line = (
            f"With {trials:,} trials, {rows['identified'].sum()} of {rows['subjects'].sum()} "
            f"simulated subjects were identified, {rows['decisively'].sum()} of them decisively."
        )
        if worst["identified"] < worst["subjects"]:
            line += " The fewest were {identified} of {subjects}, for {observer}.".format(**worst)
        lines.append(line)
    return lines
