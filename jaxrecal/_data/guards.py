"""Refusals of data that parse well but would be misread: by unit, by sign or by label.

Each takes the table of trials, with the `block` and `task` of every row settled.
"""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd

from _multisensory import typed
from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.copies import check_copies
from jaxrecal._data.frames import MOST_FRAMES, frames_evidence
from jaxrecal._data.header import header_unit
from jaxrecal._data.options import ReadOptions, spell, unless
from jaxrecal._data.records import MIN_TRIALS, SIGN_CONVENTION, TASKS
from jaxrecal._data.rows import Rows
from jaxrecal._data.sessions import Run

# No screen resolves a range of SOAs this narrow in ms, and few designs exceed it in seconds.
SECONDS_BELOW = 5.0
# The chance that one level of a test refuses a study in which everybody guesses.
FALSE_ALARMS = 1e-5
# The log Bayes factor for frames. SOAs in ms reach it in fewer than 1 study in 1,000.
_FRAMES_EVIDENCE = 7.0
# Which stimulus each of `words.ANSWERS` puts first, with the sign of the SOA.
_DIRECTION = np.array([-1.0, 0.0, 1.0, 0.0])
_SIMULTANEOUS = words.ANSWERS.index("simultaneous")
_SIMULTANEITY = TASKS.index("simultaneity")


def run_guards(
    trials: pd.DataFrame, blocks: Sequence[Run], sheets: Sequence[Rows], options: ReadOptions
) -> None:
    """Raise `InputError` if the trials look misread, by any check that is not skipped."""
    people = pd.factorize(np.array([run.participant for run in blocks], dtype=object))[0]
    trials = trials.assign(person=people[trials["block"]])
    _check_baselines(trials, blocks)
    if "copies" not in options.skip_checks:
        check_copies(trials, sheets, options)
    if "conditions" not in options.skip_checks:
        _check_conditions(trials, sheets)
    if "unit" not in options.skip_checks:
        _check_frames(trials, sheets)
        _check_unit(trials, blocks, sheets)
    if "unsigned" not in options.skip_checks:
        _check_unsigned(trials, sheets)
    if "sign" not in options.skip_checks:
        _check_sign(trials, blocks, sheets, options)
        _check_peak(trials, sheets)


def _cell(row: pd.Series, role: str, sheets: Sequence[Rows]) -> str:
    return sheets[row["source"]].cell(row["row"], role)


def _farthest(trials: pd.DataFrame, role: str) -> pd.Series:
    return trials.iloc[int(trials[role].abs().argmax())]


def _check_baselines(trials: pd.DataFrame, blocks: Sequence[Run]) -> None:
    """A few pre-test rows whose session cell is empty are no baseline of their own."""
    sizes = np.bincount(trials["block"], trials["count"])
    smallest: dict[str, float] = {}
    for run, size in zip(blocks, sizes, strict=True):
        if run.session and not run.post:
            smallest[run.participant] = min(size, smallest.get(run.participant, size))
    for run, size in zip(blocks, sizes, strict=True):
        if not run.session and size < min(MIN_TRIALS, smallest.get(run.participant, 0) / 4):
            raise InputError(
                f"{run.place}: the row names no session, though the other pre-test rows of "
                f"participant {run.participant!r} do. Fill it in, or set such rows aside with "
                f"{spell('drop', {'session': ''})}."
            )


def _check_conditions(trials: pd.DataFrame, sheets: Sequence[Rows]) -> None:
    """A column that only numbers the SOAs, or their sizes, leaves no condition with a curve."""
    labelled = trials[trials["condition"] != ""]
    for soa, fewest in ((labelled["soa"], 2), (labelled["soa"].abs(), 3)) if len(labelled) else ():
        within = soa.groupby([labelled["person"], labelled["condition"]], observed=True)
        single = (within.min() == within.max()).groupby("person").all()
        own = labelled.assign(soa=soa)[labelled["person"].isin(single.index[single])]
        people = own.groupby("person").agg(soas=("soa", "nunique"), trials=("count", "sum"))
        if len(bad := people.index[(people["soas"] >= fewest) & (people["trials"] >= MIN_TRIALS)]):
            row = own[own["person"] == bad[0]].iloc[0]
            raise InputError(
                f"{_cell(row, 'condition', sheets)}: each condition of participant "
                f"{row['participant']!r} has one SOA{' and its negative' * (fewest == 3)}, so the "
                "column seems to number the SOAs. Leave it out with "
                f"{spell('columns', {'condition': ''})}. {unless('conditions')}"
            )


def _check_frames(trials: pd.DataFrame, sheets: Sequence[Rows]) -> None:
    """Small whole numbers are not ms if they are tiny, or if the answers resolve them too well."""
    size = trials["soa"].abs()
    unlike = (size > MOST_FRAMES) | (size != size.round())
    small = trials[~unlike.groupby([trials["source"], trials["person"]]).transform("any")]
    suspects = [own for _, own in small.groupby(["source", "person"])]
    evidence = np.array([frames_evidence(own) for own in suspects])
    tiny = np.array([0 < own["soa"].abs().max() <= SECONDS_BELOW for own in suspects])
    if suspects and (
        tiny.any() or max(evidence.sum(), evidence.max() - np.log(len(evidence))) > _FRAMES_EVIDENCE
    ):
        row = _farthest(suspects[np.argmax(tiny if tiny.any() else evidence)], "soa")
        remedy = spell("frame_rate", 60)
        if header_unit(sheets[row["source"]].names["soa"]):
            remedy += f" and {spell('unit', 'frames')}"
        raise InputError(
            f"{_cell(row, 'soa', sheets)}: the SOAs are whole numbers up to {abs(row['soa']):g}, "
            "and nobody tells so few ms apart. If they count frames, give the screen's frame rate "
            f"in Hz, as in {remedy}. For seconds, use {spell('unit', 's')}, and for numbered "
            f"levels {spell('values', {'soa': {'1': 'MS'}})}. {unless('unit')}"
        )


def _check_unit(trials: pd.DataFrame, blocks: Sequence[Run], sheets: Sequence[Rows]) -> None:
    size = trials["soa"].abs()
    widest = size.groupby([trials["source"], trials["block"]]).transform("max")
    overall = size.groupby([trials["source"], trials["person"]]).transform("max")
    trial_count = trials.groupby(["source", "block"])["count"].transform("sum")
    narrow = (overall <= SECONDS_BELOW) | ((widest <= SECONDS_BELOW) & (trial_count >= MIN_TRIALS))
    adapter = trials["adapter_soa"].abs()
    largest = adapter.groupby([trials["source"], trials["person"]]).transform("max")
    for role, option, bad in (
        ("soa", "unit", narrow & (size > 0)),
        (
            "adapter_soa",
            "adapter_unit",
            (adapter > 0) & ((largest <= SECONDS_BELOW) | (adapter < 1)),
        ),
    ):
        if bad.any():
            row = _farthest(trials[bad], role)
            raise InputError(
                f"{_cell(row, role, sheets)}: an SOA of size {abs(row[role]):g} ms is far too "
                "small, so the unit seems to be seconds, not milliseconds. If the whole column is "
                f"in seconds, use {spell(option, 's')}. {unless('unit')}"
            )
    given = [abs(run.adapter_soa) for run in blocks if abs(run.adapter_soa) > 0]
    if given and (min(given) < 1 or max(given) <= SECONDS_BELOW):
        raise InputError(
            f"An adapter of {min(given):g} ms looks like seconds: --adapter-soa (Python: "
            f"adapter_soa=) is always in ms, whatever the file's unit. {unless('unit')}"
        )


def _check_unsigned(trials: pd.DataFrame, sheets: Sequence[Rows]) -> None:
    """SOAs of one sign pass only where the answers bear that sign out."""
    one_sided = _one_sided(trials, ["person"])
    suspects = [own for _, own in trials[one_sided].groupby("person")]
    if len(sheets) > 1:
        in_file = ~one_sided & _one_sided(trials, ["source", "person"])
        # One file among several is judged by its order answers alone: it may be half a design.
        ordered = trials[in_file & (trials["task"] != _SIMULTANEITY)]
        suspects += [own for _, own in ordered.groupby(["source", "person"])]
    for own in suspects:
        if own["count"].sum() >= MIN_TRIALS and own["soa"].nunique() > 2 and _looks_unsigned(own):
            row = _farthest(own, "soa")
            raise InputError(
                f"{_cell(row, 'soa', sheets)}: the SOAs of participant {row['participant']!r} "
                f"(up to {abs(row['soa']):g} ms) all have one sign, and the answers do not bear it "
                "out: they seem unsigned, with the sign missing. Name the column that says which "
                f"stimulus came first with {spell('columns', {'leading': 'NAME'})}. "
                f"{unless('unsigned')}"
            )


def _one_sided(trials: pd.DataFrame, by: list[str]) -> pd.Series:
    soa = trials.groupby(by)["soa"]
    return (soa.transform("min") >= 0) | (soa.transform("max") <= 0)


def _looks_unsigned(own: pd.DataFrame) -> bool:
    size, count = own["soa"].abs().to_numpy(), own["count"].to_numpy()
    low, high = np.quantile(np.unique(size), [0.25, 0.75])
    if (own["task"] == _SIMULTANEITY).all():
        # Folded about zero, "simultaneous" peaks at the smallest SOAs.
        return _excess(own, (size > low) & (size < high), size <= low) < 3
    # Folded about zero, the longest SOAs get both orders equally often.
    agreement = (np.sign(own["soa"]) * _DIRECTION[own["answer"]]).to_numpy()
    against, along = (count[(size >= high) & (agreement == side)].sum() for side in (-1, 1))
    # Nor does the balance tip from one order to the other, as it does around a far-off bias.
    short = (count * agreement)[size <= low].sum()
    tips = short < 0 < along - against - 2 * np.sqrt(along + against)
    return not tips and bool(min(against, along) >= max(3, 0.25 * (against + along)))


def _excess(own: pd.DataFrame, here: np.ndarray, there: np.ndarray) -> float:
    """The z score by which "simultaneous" is more common in one set of rows than in another."""
    count = own["count"].to_numpy()
    yes = count * (own["answer"].to_numpy() == _SIMULTANEOUS)
    n, m = count[here].sum(), count[there].sum()
    pooled = yes[here | there].sum() / max(n + m, 1)
    if not (n and m and 0 < pooled < 1):
        return 0.0
    difference = yes[here].sum() / n - yes[there].sum() / m
    return float(difference / np.sqrt(pooled * (1 - pooled) * (1 / n + 1 / m)))


def _threshold(tests: int) -> float:
    return -NormalDist().inv_cdf(FALSE_ALARMS / tests)


def _trends(trials: pd.DataFrame) -> pd.DataFrame:
    """Per block, the covariance of SOA and reported order, and its variance under guessing.

    This is Mantel's test for trend. A bias or a shift moves a block's means, which drop out.
    """
    x, y, n = trials["soa"], _DIRECTION[trials["answer"]], trials["count"]
    terms = {"n": n, "x": n * x, "y": n * y, "xx": n * x * x, "yy": n * y * y, "xy": n * x * y}
    keys = [trials[name] for name in ("source", "person", "block", "task")]
    s = pd.DataFrame(terms).groupby(keys).sum()
    spread = (s["xx"] - s["x"] ** 2 / s["n"]) * (s["yy"] - s["y"] ** 2 / s["n"])
    return pd.DataFrame(
        {
            "trend": s["xy"] - s["x"] * s["y"] / s["n"],
            "variance": spread.clip(lower=0) / (s["n"] - 1).clip(lower=1),
            "study": 0,
        }
    ).reset_index()


def _check_sign(
    trials: pd.DataFrame, blocks: Sequence[Run], sheets: Sequence[Rows], options: ReadOptions
) -> None:
    trends = _trends(trials)

    def scores(level: str) -> pd.Series:
        sums = trends.groupby(level)[["trend", "variance"]].sum()
        return sums["trend"] / np.sqrt(sums["variance"] + 1e-6)

    for level in ("person", "block", "source", "study"):
        z = scores(level)
        if (z < -_threshold(len(z))).any():
            break
    else:
        return
    flagged = trends[trends[level].isin(z.index[z < -_threshold(len(z))])]
    worst = flagged.iloc[int(flagged["trend"].argmin())]
    sheet, run = sheets[int(worst["source"])], blocks[int(worst["block"])]
    where = f"{sheet.source}, columns {sheet.names['soa']!r} and {sheet.names['response']!r}"
    if (scores("block") > _threshold(len(blocks))).any() or (scores("person") > 4).any():
        people = list(dict.fromkeys(blocks[i].participant for i in flagged["block"]))
        raise InputError(
            f"{where}: the responses of participant {typed.listing(people)} run against the sign "
            f"of the SOA (most of all in the test at {run.place}), while others follow it. Mend "
            "the sign convention or the swapped keys there, or use "
            f"{spell('exclude', people[:12])}. {unless('sign')}"
        )
    other = next(order for order in words.ORDERS if order != options.positive)
    raise InputError(
        f"{where}: the responses run against the sign of the SOA. Here, "
        f"{SIGN_CONVENTION} If the file's sign convention is that positive means "
        f"{other.replace('_', ' ')}, use "
        f"{spell('positive', other)}; if not, the response codes are swapped. {unless('sign')}"
    )


def _check_peak(trials: pd.DataFrame, sheets: Sequence[Rows]) -> None:
    """No observer says "simultaneous" more often at both ends of the range than between them."""
    # Post-tests differ in their shifts, so they are not pooled, and serve only if nothing else can.
    usable = ~trials["post"] | trials.groupby("person")["post"].transform("all")
    tests = trials.loc[usable, ["person", "condition", "task", "soa", "answer", "count"]]
    tests["test"] = trials["block"].where(trials["post"], -1)[usable]
    groups = tests.groupby(["person", "condition", "task", "test"])
    for _, own in groups:
        soa = own["soa"].to_numpy()
        low, high = np.quantile(soa, [0.25, 0.75])
        middle = (soa > low) & (soa < high)
        # Both ends must stand out, so each needs half of the evidence.
        least = min(_excess(own, soa <= low, middle), _excess(own, soa >= high, middle))
        if least > _threshold(groups.ngroups) / np.sqrt(2) + 0.5:
            row = trials.loc[own.index[0]]
            raise InputError(
                f"{_cell(row, 'response', sheets)}: participant {row['participant']!r} answers "
                "'simultaneous' more often at long SOAs of either sign than at short ones, so the "
                f"codes seem swapped. Check --responses (Python: responses=). {unless('sign')}"
            )
