"""Which session each row belongs to, and each session's adapter and exposure length."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from _multisensory import typed
from _multisensory.errors import InputError
from jaxrecal._data.options import ReadOptions, spell
from jaxrecal._data.records import DEFAULT_EXPOSURE_TRIALS


@dataclass
class Run:
    """One participant's rows that agree in everything but task, SOA and response.

    `place` is the file and row of the first of them. A number that is not given is NaN.
    """

    place: str
    participant: str
    session: str
    post: bool
    condition: str
    group: str
    adapter_soa: float
    exposure_trials: float
    phase_is_session: bool
    exposure_assumed: bool = False


def settle_sessions(runs: list[Run], options: ReadOptions, notes: list[str]) -> None:
    """Complete one participant's runs in place, with their session's label, adapter and length."""
    _find_baseline(runs, notes)
    _label_sessions(runs, options)
    sessions = defaultdict(list)
    for run in runs:
        sessions[run.session].append(run)
    for session, members in sessions.items():
        posts = [run for run in members if run.post]
        adapter = _session_value(members, "adapter_soa", "adapters", options, notes)
        length = _session_value(posts, "exposure_trials", "exposure lengths", options, notes)
        if posts and math.isnan(adapter):
            notes.append(
                "Not every session has one known adapter SOA. Give it with --adapter-soa (Python: "
                "adapter_soa=), or the SOA of each exposure row, to fit more than descriptions."
            )
        for run in members:
            run.adapter_soa = adapter if session else math.nan
            run.exposure_trials = length if run.post else 0
    _refuse_split_sessions(sessions)


def settle_lengths(
    blocks: Sequence[Run], counted: Mapping[tuple[str, str], int], notes: list[str]
) -> None:
    """Give post-tests of no stated length the number of their exposure rows, or the default."""
    used = set()
    for run in blocks:
        rows = counted.get((run.participant, run.session), 0) if run.post else 0
        if math.isnan(run.exposure_trials):
            run.exposure_trials, run.exposure_assumed = rows or DEFAULT_EXPOSURE_TRIALS, not rows
            used.add(rows)
        elif rows and rows != run.exposure_trials:
            notes.append(
                "Where an exposure length is given, it was used, and not the differing number of "
                "exposure rows."
            )
    if 0 in used:
        notes.append(
            f"The default of {DEFAULT_EXPOSURE_TRIALS} exposure trials was used where none is "
            "given; change it with --exposure-trials (Python: exposure_trials=)."
        )
    if used := used - {0}:
        span = f"{min(used)} to {max(used)}" if len(used) > 1 else f"{min(used)}"
        notes.append(f"Exposure rows were counted: {span} in a session.")


def _refuse_split_sessions(sessions: Mapping[str, list[Run]]) -> None:
    """Labels such as `1` and `1.0` are two sessions only if their adapters or phases say so."""
    seen: dict[str, list[Run]] = {}
    for session, runs in sessions.items():
        others = seen.setdefault(typed.key(session), runs)
        complete = all(len({run.post for run in own}) == 2 for own in (runs, others))
        if others is not runs and not complete and len(_adapters(runs + others)) < 2:
            raise InputError(
                f"{others[0].session!r} ({others[0].place}) and {session!r} ({runs[0].place}) look "
                "like one session spelt in two ways. Spell them alike, or make them plainly differ."
            )


def _adapters(runs: list[Run]) -> set[float]:
    return {run.adapter_soa for run in runs if not math.isnan(run.adapter_soa)}


def _find_baseline(runs: list[Run], notes: list[str]) -> None:
    """Take the label off pre-tests whose label names no session of their own."""
    pres = [run for run in runs if not run.post]
    labels = {run.session for run in pres}
    after = {run.session for run in runs if run.post}
    if not after or labels <= {""} or labels & after:
        return
    if all(run.phase_is_session for run in pres):
        paired = len(_adapters(pres)) > 1 or (len(labels) > 1 and bool(_adapters(pres)))
    elif len(labels) == 1 and not _adapters(pres):
        paired = False
    else:
        return
    if not paired:
        notes.append(f"{typed.listing(sorted(labels))} is the baseline that all sessions share.")
    for run in pres:
        run.session = ""
        run.adapter_soa = run.adapter_soa if paired else math.nan


def _label_sessions(runs: list[Run], options: ReadOptions) -> None:
    """Give a label to every run but the shared baseline."""
    labelled = defaultdict(set)
    for run in runs:
        if run.session:
            labelled[run.adapter_soa].add(run.session)
    any_adapter = bool(_adapters(runs))
    for run in runs:
        unknown = math.isnan(run.adapter_soa)
        if run.session or (unknown and not run.post):
            continue
        if labelled:
            matches = labelled.get(run.adapter_soa, set())
            if unknown or len(matches) != 1:
                raise InputError(
                    f"{run.place}: the row names no session, though other rows of participant "
                    f"{run.participant!r} do, and its adapter does not single one out. Fill in "
                    "the session. A shared baseline has neither session nor adapter."
                )
            (run.session,) = matches
            continue
        adapter = run.adapter_soa
        if unknown and isinstance(options.adapter_soa, float):
            adapter = run.adapter_soa = options.adapter_soa
        elif unknown and any_adapter:
            raise InputError(
                f"{run.place}: this post-test row has neither a session nor an adapter SOA."
            )
        name = "post" if math.isnan(adapter) else typed.label(adapter)
        run.session = f"{name} {run.condition}".strip()


def _session_value(
    runs: list[Run], option: str, plural: str, options: ReadOptions, notes: list[str]
) -> float:
    """The one value that a session's rows give, or else the option's, or else NaN."""
    if not runs:
        return math.nan
    stated: dict[float, Run] = {}
    for run in runs:
        if not math.isnan(value := getattr(run, option)):
            stated.setdefault(value, run)
    session = runs[0].session
    if len(stated) > 1:
        (a, first), (b, second) = list(stated.items())[:2]
        raise InputError(
            f"Session {session!r} of participant {first.participant!r} has two {plural}: "
            f"{a:g} ({first.place}) and {b:g} ({second.place}). A session has one; "
            "name the column that tells them apart with "
            f"{spell('columns', {'session': 'NAME'})}."
        )
    given = getattr(options, option)
    if isinstance(given, Mapping):
        given = given.get(session)
    if not stated:
        return math.nan if given is None else given
    (value,) = stated
    if given is not None and given != value:
        notes.append(
            f"Where the data give {option}, they were used, and not --{option.replace('_', '-')} "
            f"(Python: {option}=)."
        )
    return value
