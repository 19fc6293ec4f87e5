"""The sections of the report of `reproduce`, in the order of the paper."""

from functools import partial
from typing import Any

import pandas as pd

from _multisensory.page import Section

from .._analyses import paper, tables
from .._analyses.results import Results
from .._tasks.names import task
from . import figures, paper_figures

BARS = "Bars are one standard error of the mean, over the test trials and any repeats together."
_BANDS = "Bands are one standard deviation between repeats."

_CLAIMS = (
    ("nlf", "lf", "Fusing the channels nonlinearly"),
    ("nlf3", "nlf", "A window of three steps"),
    ("rnn", "nlf3", "A network in place of the window"),
    ("rnn", "rnn22", "A larger network"),
    ("rnn22", "nlf3", "A network with as few weights as the window"),
    ("rnn-taught", "rnn", "Teaching a network the ideal posterior, with tied units"),
    ("ideal", "ideal@0", "A second channel"),
)


def paper_findings(contrasts: pd.DataFrame) -> list[str]:
    """What each ingredient is worth, at the shortest and the longest bursts."""
    findings = []
    for observer, minus, subject in _CLAIMS:
        rows = contrasts[(contrasts["observer"] == observer) & (contrasts["minus"] == minus)]
        ends = [
            f"{100 * row['difference']:+.2f} ± {100 * row['total_se']:.2f} points "
            f"at k = {row['task']}"
            for row in rows[rows["task"].isin(["1", "8"])].to_dict("records")
        ]
        if ends:
            pair = f"{observer} minus {minus}"
            if recipe := rows["recipe"].iloc[0]:
                pair += f"; recipe: {recipe}"
            findings.append(f"{subject} ({pair}) gives {' and '.join(ends)}.")
    return findings


def paper_sections(
    results: Results, accuracy: pd.DataFrame, contrasts: pd.DataFrame
) -> list[Section]:
    """Every analysis of the paper, each with its figure and its table."""
    main = accuracy[accuracy["observer"].isin(paper.MAIN_OBSERVERS)]
    fixed, means = tables.fixed_lengths(main), tables.mean_over_repeats(main)

    def alike(title: str, name: str, text: str, observers: tuple[str, ...], plot: Any) -> Section:
        rows = tables.matched(tables.fixed_lengths(accuracy[accuracy["observer"].isin(observers)]))
        table = tables.mean_over_repeats(rows)
        return Section(title, f"{text} {BARS} {_BANDS}", name, partial(plot, rows), table)

    trial = paper.example_trial(results)
    mismatch, mixed = tables.mismatch_cost(means), tables.mixed_bursts(means)
    emitting = paper.emitting_table({name: task(name) for name in results.layout.tasks})
    weights = paper.weight_table(results)
    gains = tables.channel_gains(tables.mean_over_repeats(accuracy))
    return [
        Section(
            "Figure 1G: one trial",
            "A clear trial at k = 8, and the belief of each observer trained on that task. Of 200 "
            "trials, it is the one in which bursts raise the ideal P(right) the most.",
            "figure-1g",
            partial(figures.plot_trial, trial),
            trial,
        ),
        alike(
            "Figure 2A: accuracy against burst length",
            "figure-2a",
            "Each observer is trained and tested on the same length k. Dashed curves see "
            "channel 0 alone. The right panel compares each observer with the ideal one on the "
            "same trials.",
            (*paper.MAIN_OBSERVERS, *paper.UNISENSORY),
            paper_figures.plot_lengths,
        ),
        Section(
            "Figure 2B1-D1: training on one length, testing on another",
            "The panel for ideal shows the ideal observer of the training task, which is no longer "
            "ideal on the others.",
            "figure-2bc",
            partial(figures.plot_generalisation, fixed),
            tables.fixed_lengths(means),
        ),
        Section(
            "Figure 2B2-D2: the cost of training on the wrong length",
            "Accuracy after training on k and testing on k', minus that of the best training "
            "length for k'. Dots are pairs of lengths, and lines are their means.",
            "figure-2d",
            partial(paper_figures.plot_mismatch, mismatch),
            mismatch,
        ),
        Section(
            "Figure 3: mixed bursts",
            "Observers trained on bursts of mixed length. Grey bars span the same observer trained "
            "on each single length.",
            "figure-3",
            partial(paper_figures.plot_mixed, mixed),
            mixed,
        ),
        matrices_section(main, "Figure 4: every pair of tasks", "figure-4"),
        Section(
            "Figure S1: emitting steps per trial",
            "Exact distributions, from each task's chain; width shows probability. Every task has "
            "the same mean, but longer bursts leave more trials with little evidence.",
            "figure-s1",
            partial(paper_figures.plot_emitting, emitting),
            emitting,
        ),
        alike(
            "Figure S2: small and large networks",
            "figure-s2",
            "rnn22 has 685 weights, nlf3 has 729, and rnn has 10,903. The paper gives 663 for its "
            "small network, but 685 by its own formula.",
            ("nlf3", *paper.NETWORKS, *paper.TAUGHT, "ideal"),
            figures.plot_accuracy,
        ),
        Section(
            "Figure S3: learned weights",
            "A row for each pattern, sorted by its weight summed over the tasks; nine rows at most "
            "are named. A pattern lists L, 0 or R for each channel. Counts add up to a constant, "
            "so only differences between weights matter.",
            "figure-s3",
            partial(paper_figures.plot_weights, weights),
            weights,
        ),
        Section(
            "Figure S4: one channel against two",
            "What each observer gains over nlf, with channel 0 alone and with both. Larger dots "
            "are longer bursts, and on the line the gains are equal. With one channel nlf is lf.",
            "figure-s4",
            partial(paper_figures.plot_channel_gains, gains),
            gains,
        ),
        Section(
            "Paired differences",
            "Observers trained and tested alike, as fractions. The table is also in contrasts.csv.",
            table=contrasts,
        ),
    ]


def matrices_section(accuracy: pd.DataFrame, title: str, name: str) -> Section:
    """The train/test matrix of each observer."""
    text = "Numbers and colours are accuracies in percent. The table has the gaps to the ceiling."
    table = tables.mean_over_repeats(accuracy)
    return Section(title, text, name, partial(figures.plot_matrices, accuracy), table)
