"""Summaries of the accuracy table. Accuracies and their differences are fractions."""

import pandas as pd

TAUGHT_SUFFIX = "-taught"
"""Ends the label of a taught network that stands beside one of the same name. It is not shown."""
_CELL = ["observer", "train_task", "test_task"]
_NETWORK = ["recipe", "training"]
_LENGTHS = ["test_burst", "test_steps"]


def is_fixed(task: pd.Series) -> pd.Series:
    """Which task labels are burst lengths."""
    return task.astype(str).str.fullmatch("[0-9]+")


def total_se(table: pd.DataFrame, column: str) -> pd.Series:
    """sqrt(se^2 + repeat_sd^2 / repeats), where `column` is the se over the shared test trials."""
    return (table[column] ** 2 + (table["repeat_sd"] ** 2 / table["repeats"]).fillna(0)) ** 0.5


def mean_over_repeats(accuracy: pd.DataFrame) -> pd.DataFrame:
    """One row per observer and pair of tasks, with the `repeats` that worked and their `repeat_sd`.

    Repeats share their test trials, so averaging them does not shrink `se` and `gap_se`.
    `total_se` and `gap_total_se` add the spread between repeats to them.
    `ceiling` is the test task's ideal accuracy on the largest test.
    """
    accuracy = accuracy.astype(dict.fromkeys(_CELL, str))
    accuracy = accuracy.reindex(columns=accuracy.columns.union(_NETWORK + _LENGTHS, sort=False))
    columns = ["accuracy", "se", "gap", "gap_se"]
    groups = accuracy.groupby(_CELL, sort=False)
    table = groups[columns].mean()
    table["repeats"], table["repeat_sd"] = groups["accuracy"].count(), groups["accuracy"].std()
    table["total_se"], table["gap_total_se"] = total_se(table, "se"), total_se(table, "gap_se")
    table[_LENGTHS] = groups[_LENGTHS].first()
    table[_NETWORK] = groups[_NETWORK].first().astype("string").fillna("")
    table = table.reset_index()
    largest = accuracy.sort_values("test_trials", ascending=False, kind="stable")
    table["ceiling"] = table["test_task"].map(
        largest.groupby("test_task")["ideal_accuracy"].first()
    )
    return table


def shown_names(table: pd.DataFrame) -> dict[str, str]:
    """Each observer's label, with its recipe if it is a network: "rnn (taught)"."""
    names = {name: name for name in table["observer"]}
    for name, recipes in table[table["recipe"] != ""].groupby("observer")["recipe"]:
        names[name] = f"{str(name).removesuffix(TAUGHT_SUFFIX)} ({' or '.join(recipes.unique())})"
    return names


def training_notes(table: pd.DataFrame) -> list[str]:
    """A sentence for each way in which the table's networks were trained."""
    networks = table[table["recipe"] != ""]
    sizes, notes = networks["observer"].value_counts().to_dict(), []
    for (recipe, training), rows in networks.groupby(_NETWORK, sort=False):
        who = [
            str(name).removesuffix(TAUGHT_SUFFIX)
            + ("" if len(own) == sizes[name] else f" on {'/'.join(own['train_task'].unique())}")
            for name, own in rows.groupby("observer", sort=False)
        ]
        notes.append(f"{', '.join(who)} ({recipe}): {training}.")
    return notes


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
    table = fixed_lengths(means).filter([*_CELL, "accuracy", *_NETWORK])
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


def channel_gains(means: pd.DataFrame) -> pd.DataFrame:
    """Accuracy with one channel and with two, each less that of `nlf`, which on one is `lf`."""
    table = matched(fixed_lengths(means))
    accuracy = table.set_index(["observer", "test_task"])["accuracy"]
    rows = table[(table["observer"] + "@0").isin(table["observer"])].reset_index(drop=True)

    def of(observers: pd.Series | str) -> pd.Series:
        keys = pd.MultiIndex.from_frame(rows.assign(observer=observers)[["observer", "test_task"]])
        return accuracy.reindex(keys).reset_index(drop=True)

    return rows[["observer", "train_task", *_NETWORK]].assign(
        one_channel=of(rows["observer"] + "@0") - of("lf@0"),
        two_channels=rows["accuracy"] - of("nlf"),
    )
