"""Summaries of the accuracy table. Accuracies and their differences are fractions."""

import pandas as pd

_CELL = ["observer", "train_task", "test_task"]


def is_fixed(task: pd.Series) -> pd.Series:
    """Which task labels are burst lengths."""
    return task.astype(str).str.fullmatch("[0-9]+")


def mean_over_repeats(accuracy: pd.DataFrame) -> pd.DataFrame:
    """One row per observer and pair of tasks, with the `repeats` that worked and their `repeat_sd`.

    Repeats share their test trials, so averaging them does not shrink the standard errors.
    `ceiling` is the test task's ideal accuracy on the largest test.
    """
    accuracy = accuracy.astype(dict.fromkeys(_CELL, str))
    columns = ["accuracy", "se", "gap", "gap_se"]
    groups = accuracy.groupby(_CELL, sort=False)
    table = groups[columns].mean()
    table["repeats"], table["repeat_sd"] = groups["accuracy"].count(), groups["accuracy"].std()
    table = table.reset_index()
    largest = accuracy.sort_values("test_trials", ascending=False, kind="stable")
    table["ceiling"] = table["test_task"].map(
        largest.groupby("test_task")["ideal_accuracy"].first()
    )
    return table


def matched(means: pd.DataFrame) -> pd.DataFrame:
    """The rows in which training and test are on the same task."""
    return means[means["train_task"] == means["test_task"]].reset_index(drop=True)


def fixed_lengths(means: pd.DataFrame) -> pd.DataFrame:
    """The rows in which both tasks have bursts of one length."""
    return means[is_fixed(means["train_task"]) & is_fixed(means["test_task"])].reset_index(
        drop=True
    )


def mismatch_cost(means: pd.DataFrame) -> pd.DataFrame:
    """A(k, k') - max_j A(j, k') against k - k', for training on k and testing on k'."""
    table = fixed_lengths(means)[[*_CELL, "accuracy"]]
    best = table.groupby(["observer", "test_task"])["accuracy"].transform("max")
    return table.assign(
        length_difference=table["train_task"].astype(int) - table["test_task"].astype(int),
        below_best=table["accuracy"] - best,
    )


def mixed_bursts(means: pd.DataFrame) -> pd.DataFrame:
    """Observers trained on mixed bursts, beside the span of those trained on one length."""
    fixed = is_fixed(means["train_task"])
    span = means[fixed].groupby(["observer", "test_task"])["accuracy"]
    spans = span.agg(fixed_lowest="min", fixed_highest="max").reset_index()
    return means[~fixed].merge(spans, on=["observer", "test_task"], how="left")
