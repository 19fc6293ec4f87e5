"""Refusals of trials that would count twice: versions of a file, and tables pasted again."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from math import lgamma
from typing import NoReturn

import numpy as np
import pandas as pd

from _multisensory.errors import InputError
from jaxrecal._data.options import ReadOptions, spell, unless
from jaxrecal._data.records import MIN_TRIALS
from jaxrecal._data.rows import Rows

_CONTENT = ["post", "task", "soa", "answer"]
# How unlikely, in nats, it must be that two runs agree by chance: row for row, and in their counts.
_TELLING_ROWS = 12.0
_TELLING_COUNTS = 7.0


def check_copies(trials: pd.DataFrame, sheets: Sequence[Rows], options: ReadOptions) -> None:
    """Raise `InputError` if some of the trials are there twice."""
    if len(sheets) > 1:
        _check_sheets(trials, sheets, options)
        _check_versions(trials, sheets)
    _check_numbers(trials, sheets)
    _check_halves(trials, sheets)


def _refuse(first: pd.Series, second: pd.Series, sheets: Sequence[Rows]) -> NoReturn:
    a, b = (sheets[row["source"]].source for row in (first, second))
    if first["source"] == second["source"]:
        where = f"{a}: the rows from {first['row']} and those from {second['row']}"
        remedy = "Delete the second copy."
    else:
        where, remedy = f"{a} and {b}", "Read only one of them."
    raise InputError(
        f"{where} hold the same trials of participant {first['participant']!r}, which would count "
        f"twice. {remedy} {unless('copies')}"
    )


def _check_sheets(trials: pd.DataFrame, sheets: Sequence[Rows], options: ReadOptions) -> None:
    """Sheets of one workbook that share a block are more often two versions than two halves."""
    books: dict[tuple[object, int, int], int] = {}
    tests = trials[["source", "block", "task"]].drop_duplicates().to_numpy()
    for here, block, task in () if options.sheets else tests:
        if (other := books.setdefault((sheets[here].path or here, block, task), here)) != here:
            raise InputError(
                f"{sheets[other].source} and {sheets[here].source} hold trials of the same test. "
                f"Name the sheet or sheets to read with {spell('sheets', ['NAME'])}."
            )


def _check_versions(trials: pd.DataFrame, sheets: Sequence[Rows]) -> None:
    """One file's trials are another's: trimmed, sorted, counted or as they were."""
    unlabelled = trials.groupby(_CONTENT, sort=False).ngroup().to_numpy()
    labelled = unlabelled + len(trials) * trials["block"].to_numpy()
    soa, count = trials["soa"].to_numpy(), trials["count"].to_numpy()
    for *pair, named_alike in _comparable(trials, sheets):
        content = unlabelled if named_alike else labelled
        short, long = sorted(pair, key=lambda rows: count[rows].sum())
        share = count[short].sum() / count[long].sum()
        if len(short) < MIN_TRIALS or share < 0.5:
            continue
        kinds = np.unique(content[np.r_[long, short]], return_inverse=True)[1]
        if (np.bincount(kinds, np.r_[count[long], -count[short]]) < 0).any():
            continue
        rest = iter(content[long].tolist())
        in_order = all(trial in rest for trial in content[short].tolist())
        if (in_order and (share == 1 or _shuffled(soa[short]))) or (
            share >= 0.95 and (named_alike or _surprise(trials.iloc[short])[1] > _TELLING_COUNTS)
        ):
            _refuse(trials.iloc[pair[0][0]], trials.iloc[pair[1][0]], sheets)


def _comparable(
    trials: pd.DataFrame, sheets: Sequence[Rows]
) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """Pairs of sets of rows, from two files, of which one may be a version of the other.

    With each comes whether the two files' names suggest it.
    """
    block, source = trials["block"].to_numpy(), trials["source"].to_numpy()
    by_person = defaultdict(list)
    for rows in map(np.asarray, trials.groupby(["source", "person"]).indices.values()):
        by_person[trials["person"].iat[rows[0]]].append((rows, set(block[rows].tolist())))
    for own in by_person.values():
        for (a, in_a), (b, in_b) in combinations(own, 2):
            if shared := list(in_a & in_b):
                yield a[np.isin(block[a], shared)], b[np.isin(block[b], shared)], False
    # Labels from the names P1 and P1_cleaned differ, so such files share no block.
    whole = {
        source[rows[0]]: np.asarray(rows) for rows in trials.groupby("source").indices.values()
    }
    names = {path.with_suffix(""): i for i in whole if (path := sheets[i].path)}
    for path, index in names.items():
        for end in range(1, len(path.name)):
            start = path.parent / path.name[:end]
            if not path.name[end].isdigit() and start in names:
                yield whole[names[start]], whole[index], True


def _shuffled(soa: np.ndarray) -> bool:
    """Whether SOAs are too irregular for two runs to agree by chance, as sorted ones may."""
    levels = len(np.unique(soa))
    return levels > 0.9 * len(soa) or len(np.unique(soa[:-1] + 1j * soa[1:])) > 2 * levels


def _surprise(trials: pd.DataFrame) -> tuple[float, float]:
    """-log of the chance that this observer gives these answers again, and these counts of them."""
    counts = trials.groupby(["block", "task", "soa", "answer"])["count"].sum()
    cells = counts.groupby(["block", "task", "soa"])
    rows = float(-counts @ np.log(counts / cells.transform("sum")))
    orders = sum(map(lgamma, cells.sum() + 1)) - sum(map(lgamma, counts + 1))
    return rows, rows - orders


def _telling(trials: pd.DataFrame) -> bool:
    """Whether a second run could not well agree with these trials row for row by chance."""
    return _shuffled(trials["soa"].to_numpy()) or _surprise(trials)[0] > _TELLING_ROWS


def _check_numbers(trials: pd.DataFrame, sheets: Sequence[Rows]) -> None:
    """Trial numbers may start afresh in each run, but then they do not hold the same trials."""
    numbered = trials[trials["trial"].notna()]
    key = ["block", "task", "trial"]
    if numbered.empty or not (again := numbered.duplicated(key)).any():
        return
    first = numbered.groupby(key)[["soa", "answer"]].transform("first")
    same = (numbered[["soa", "answer"]] == first)[again].groupby(numbered["person"]).all()
    # Where runs share one order of SOAs, a keen observer may well answer two of them alike.
    if (same["soa"] & ~same["answer"]).any():
        return
    for person in same.index[same.all(axis=1)]:
        own = numbered["person"] == person
        copies = numbered[own & again]
        once = copies.drop_duplicates(key)
        if len(once) >= MIN_TRIALS and _telling(once):
            original = numbered[(numbered[key] == copies.iloc[0][key]).all(axis=1)]
            _refuse(original.iloc[0], copies.iloc[0], sheets)


def _check_halves(trials: pd.DataFrame, sheets: Sequence[Rows]) -> None:
    """A table's second half is its first, row for row."""
    columns = [trials[name].to_numpy() for name in ("soa", "block", "task", "answer", "count")]
    for rows in trials.groupby("source").indices.values():
        a, b = np.array_split(rows, 2)
        alike = len(a) >= 2 * MIN_TRIALS and all(np.array_equal(x[a], x[b]) for x in columns)
        if alike and _telling(trials.iloc[a]):
            _refuse(trials.iloc[a[0]], trials.iloc[b[0]], sheets)
