"""The paper's study, and its analyses that need more than the accuracy table."""

from collections.abc import Mapping
from itertools import product

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float

from .._observers.base import Observer, Provenance
from .._observers.counts import CountObserver
from .._tasks.names import PAPER_TASKS, task
from .._tasks.sampling import Trials
from .._tasks.task import Task
from .._training.recipes import Recipe
from .._training.train import train
from .results import NO_NETWORK, Cell, Results, provenance_of
from .study import Study
from .tables import TAUGHT_SUFFIX, total_se

COUNT_OBSERVERS = ("lf", "nlf", "nlf2", "nlf3")
MAIN_OBSERVERS = (*COUNT_OBSERVERS, "rnn", "ideal")
NETWORKS = ("rnn", "rnn22")
TAUGHT = tuple(name + TAUGHT_SUFFIX for name in NETWORKS)
UNISENSORY = ("lf@0", "nlf2@0", "nlf3@0", "rnn@0", "ideal@0")
"""With one channel, `nlf` is `lf`."""

CONTRASTS = (
    *(("nlf", "lf"), ("nlf2", "nlf"), ("nlf3", "nlf2"), ("nlf3", "nlf")),
    *(("rnn", "nlf2"), ("rnn", "rnn22"), ("ideal", "nlf3")),
    *((name, "nlf3") for name in (*NETWORKS, *TAUGHT)),
    *(("ideal", name) for name in (*NETWORKS, *TAUGHT)),
    *zip(TAUGHT, NETWORKS, strict=True),
    *((name.partition("@")[0], name) for name in UNISENSORY),
)


def paper_study(*, quick: bool, repeats: int, seed: int) -> Study:
    """All that `reproduce` trains and tests. A quick study only shows that everything runs.

    Only the networks that learn from the labels of both channels are repeated.
    """
    fewer = {"updates": 150} if quick else {}
    smaller = {"trials": 10_000, "test_trials": 4_000}
    sizes: dict = smaller if quick else {"network_test_trials": 5_000}
    names = ("1", "4", "8", "uniform", "levy") if quick else PAPER_TASKS
    matched_only = ("rnn22", *TAUGHT, *UNISENSORY)
    labels = (*MAIN_OBSERVERS, *matched_only)
    return Study(
        observers={label: label.removesuffix(TAUGHT_SUFFIX) for label in labels},
        tasks={name: task(name) for name in names},
        recipe=Recipe.named("labels", **fewer),
        other_recipes=dict.fromkeys(TAUGHT, Recipe.named("taught", **fewer)),
        matched_only=matched_only,
        once=tuple(label for label in labels if label not in NETWORKS),
        by_posterior=True,
        repeats=repeats,
        seed=seed,
        **sizes,
    )


def demo_study(seed: int) -> Study:
    """A small study with one observer of each kind, on trials a fifth as long as the paper's."""
    return Study(
        observers={name: name for name in ("lf", "nlf2", "rnn22", "ideal")},
        tasks={name: task(name, steps=100, p_emit=0.1) for name in ("1", "4", "8")},
        trials=20_000,
        test_trials=10_000,
        recipe=Recipe(updates=500),
        seed=seed,
    )


def trial_table(
    trials: Trials, observers: Mapping[str, Observer], *, trial: int = 0
) -> pd.DataFrame:
    """One trial, step by step: `emitting`, each `channel_N`, and each `p_right_<observer>`.

    `recipe_<observer>` and `training_<observer>` say how each network was trained.
    """
    signals = np.asarray(trials.signals[trial])
    networks = {
        f"{column}_{name}": text
        for name, observer in observers.items()
        for column, text in provenance_of(observer)._asdict().items()
        if text
    }
    return pd.DataFrame(
        {
            "step": np.arange(len(signals)),
            "direction": int(trials.direction[trial]),
            "emitting": np.asarray(trials.emitting[trial]).astype(int),
            **{f"channel_{index}": shown for index, shown in enumerate(signals.T)},
            **{f"p_right_{k}": o.probability_right(signals[None])[0] for k, o in observers.items()},
            **networks,
        }
    )


def example_trial(results: Results) -> pd.DataFrame:
    """Of 200 trials at k = 8, the one whose bursts raise the ideal P(right) the most."""
    bursts = task(8)
    trials = bursts.sample(jax.random.key(results.settings["seed"]), 200)
    belief = train("ideal", bursts).probability_right(trials.signals)
    rise = np.sum(np.diff(belief, prepend=0.5), axis=1, where=np.asarray(trials.emitting))
    trained = {name: results.observer(name, "8") for name in ("lf", "nlf3", "rnn", "ideal")}
    observers = {name: observer for name, observer in trained.items() if observer is not None}
    return trial_table(trials, observers, trial=int(np.argmax(rise)))


def emitting_steps(task: Task) -> Float[np.ndarray, " count"]:
    """The exact chance that a trial has 0, 1, ... emitting steps."""
    chain = task.chain
    by_count = np.zeros((*chain.initial.shape, task.steps + 1))
    by_count[..., 0] = chain.initial
    for step in range(task.steps):
        if step:
            by_count = chain.transition.swapaxes(1, 2) @ by_count
        by_count[:, chain.emitting] = np.roll(by_count[:, chain.emitting], 1, axis=-1)
    chance = by_count.sum(axis=1)
    if chain.redraw:
        chance[:, 0] = 0
    return chain.prior @ (chance / chance.sum(axis=1, keepdims=True))


def emitting_table(tasks: Mapping[str, Task]) -> pd.DataFrame:
    """`emitting_steps` for each task, without the counts whose chance is below one in a million."""
    chances = pd.concat(
        {name: pd.Series(emitting_steps(task)) for name, task in tasks.items()},
        names=["task", "emitting_steps"],
    )
    return chances[chances >= 1e-6].reset_index(name="probability")


def weight_table(results: Results) -> pd.DataFrame:
    """The first repeat's log odds of right per count, and each pattern's rights minus lefts."""
    rows = [
        (name, train_task, pattern, pattern.count("R") - pattern.count("L"), weight)
        for name, train_task in product(COUNT_OBSERVERS, results.layout.tasks)
        if isinstance(observer := results.observer(name, train_task), CountObserver)
        for pattern, weight in zip(
            observer.patterns.labels, observer.weights[0].tolist(), strict=True
        )
    ]
    return pd.DataFrame(rows, columns=["observer", "train_task", "pattern", "net_right", "weight"])


def contrast_table(results: Results) -> pd.DataFrame:
    """Paired differences between observers trained and tested alike, averaged over repeats.

    `se` is over the test trials, and `total_se` adds the spread between repeats. `recipe` and
    `training` are those of the pair's first network.
    """
    layout, networks, rows = results.layout, results.networks, []
    for pair, name, repeat in product(CONTRASTS, layout.tasks, range(layout.repeats)):
        if repeat and set(pair) <= set(layout.once):
            continue
        cells = (Cell(one, name, name, 0 if one in layout.once else repeat) for one in pair)
        if difference := results.difference(*cells):
            network = networks.get((pair[0], name)) or networks.get((pair[1], name), NO_NETWORK)
            rows.append((*pair, name, *difference, *network))
    keys = ["observer", "minus", "task"]
    each = pd.DataFrame(rows, columns=[*keys, "difference", "se", *Provenance._fields])
    table = each.groupby(keys, sort=False, as_index=False).agg(
        difference=("difference", "mean"),
        se=("se", "mean"),
        repeats=("difference", "count"),
        repeat_sd=("difference", "std"),
        recipe=("recipe", "first"),
        training=("training", "first"),
    )
    table.insert(5, "total_se", total_se(table, "se"))
    return table
