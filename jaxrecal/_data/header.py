"""Finding a table's header row, and which column plays which role."""

import re
from collections.abc import Sequence

from _multisensory import typed
from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.options import ReadOptions, spell

HEADER_ROWS = 100
BY_POSITION = (
    "If a table has no header, give its columns by position, as in "
    f"{spell('columns', {'soa': '#1', 'response': '#2'})}."
)
_TIMES = ("soa", "adapter_soa")
_POSITION = re.compile(r"#([1-9]\d{0,3})")
_NUMBER = re.compile(r"[+\-\N{MINUS SIGN}]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan", re.IGNORECASE)
# An earlier name wins: the documented `soa_ms` comes before `soa`, and frames come last.
_NAMES = {
    role: [
        *(name + unit for name in names for unit in ("ms", "", *words.UNITS)),
        *(name + "frames" for name in names),
    ]
    if role in _TIMES
    else list(names)
    for role, names in words.COLUMNS.items()
}


def header_unit(name: str) -> str | None:
    """The unit in which a column's name ends, as in `SOA (s)`, `soa_ms` and `soaMs`, or frames."""
    key = typed.key(name)
    for suffix, unit in words.UNITS.items():
        if key.endswith(suffix):
            before = name.casefold().rstrip(" )]").removesuffix(suffix)
            if before.endswith("soa") or not before[-1:].isalnum():
                return unit
    return "frames" if re.search("frames|^frame|frame$", key) else None


def positions(count: int) -> list[str]:
    """The names of the columns of a table that has no header."""
    return [f"#{number}" for number in range(1, count + 1)]


def _position(name: str) -> int | None:
    return int(found[1]) - 1 if (found := _POSITION.fullmatch(name)) else None


def by_position(options: ReadOptions) -> bool:
    """Whether the SOA's column is given by its position, so that a table needs no header."""
    return _position(options.columns.get("soa", "")) is not None


def named_column(header: Sequence[str], wanted: str) -> list[int]:
    """The columns that a user's name means: as typed, or loosely, or as a position such as `#2`."""
    return (
        [i for i, name in enumerate(header) if name == wanted]
        or [i for i, name in enumerate(header) if typed.key(name) == typed.key(wanted)]
        or [i for i in range(len(header)) if i == _position(wanted)]
    )


def _candidates(header: Sequence[object], options: ReadOptions) -> dict[str, list[int]]:
    """For each role that occurs, the columns with the best claim to it."""
    names = [typed.label(name) for name in header]
    keys = [typed.key(name) for name in names]
    found = {role: named_column(names, name) for role, name in options.columns.items() if name}
    taken = {i for columns in found.values() for i in columns}
    unwanted = {*options.columns, *(("response", "count") if options.tallies else ())}
    for role, known in _NAMES.items():
        if role not in unwanted:
            ranks = {i: known.index(k) for i, k in enumerate(keys) if k in known and i not in taken}
            found[role] = [i for i, rank in ranks.items() if rank == min(ranks.values())]
    # Of two columns of trial numbers, neither is known to give the order.
    if len(found.get("trial", ())) > 1 and "trial" not in options.columns:
        del found["trial"]
    return {role: columns for role, columns in found.items() if columns}


def _complete(found: dict[str, list[int]], options: ReadOptions) -> bool:
    return {"soa", *(options.tallies or ["response"])} <= found.keys()


def find_header(
    rows: Sequence[Sequence[object]], options: ReadOptions
) -> tuple[int, int, list[str]]:
    """The number of known columns in the first row that names the most, its index, and its names.

    Where the SOA is given by position, the table starts at the first number in that column. The
    row above is its header if it has a name there; otherwise the columns are named `#1`, `#2`, ...
    """
    texts = [[typed.label(cell) for cell in row] for row in rows[:HEADER_ROWS]]
    start = next((i for i, row in enumerate(texts) if any(row)), 0)
    best = (0, start, texts[start] if texts else [])
    soa = _position(options.columns.get("soa", ""))
    for index, row in enumerate(texts):
        if soa is None:
            found = _candidates(row, options)
            known = len(found.keys() - {"trial"})
            if _complete(found, options):
                return known, index, row
            if known > best[0]:
                best = (known, index, row)
        elif soa < len(row) and _NUMBER.fullmatch(row[soa]):
            above = texts[index - 1] if index else []
            named = len(above) >= len(row) - (not row[-1]) > soa and above[soa]
            header = above if named else positions(len(row))
            return len(_candidates(header, options)), index - 1, header
    return best


def holds_trials(header: Sequence[object], options: ReadOptions) -> bool:
    """Whether a header names both an SOA and a response."""
    return _complete(_candidates(header, options), options)


def assign_roles(
    source: str, header: Sequence[str], supplied: Sequence[str], options: ReadOptions
) -> dict[str, int]:
    """Each role's column. `supplied` are the roles that need none."""
    found = _candidates(header, options)
    present = f"Its columns are {typed.listing(filter(None, header), 30)}."
    for role, name in options.columns.items():
        if name and role not in found:
            raise InputError(
                f"{source} has no column {name!r}, which --columns (Python: columns=) names as "
                f"the {role}. {present}"
            )
    needed = ("participant", "soa") if options.tallies else ("participant", "soa", "response")
    if missing := [role for role in needed if role not in found and role not in supplied]:
        names = ", ".join("soa_ms" if role == "soa" else role for role in missing)
        raise InputError(
            f"{source} has no column for {names}. {present} {_remedy(header, missing)}"
        )
    for role, columns in found.items():
        if len(columns) > 1:
            raise InputError(
                f"{source} has {len(columns)} columns for {role}: "
                f"{typed.listing(header[i] for i in columns)}. Rename all but one, or choose with "
                f"{spell('columns', {role: 'NAME'})}."
            )
    return {role: columns[0] for role, columns in found.items()}


def _remedy(header: Sequence[str], missing: list[str]) -> str:
    """What to do about roles with no column, by the layout that the header suggests."""
    remedy = f"Say which is which with {spell('columns', dict.fromkeys(missing, 'NAME'))}."
    numbered = [name for name in header if re.search(r"\d", name)]
    if "soa" in missing and all(
        _POSITION.fullmatch(x) or _NUMBER.fullmatch(x) for x in header if x
    ):
        remedy = BY_POSITION
    elif {"soa", "response"} <= set(missing) and len(numbered) >= max(4, len(header) / 2):
        ids = [name for name in header if name not in numbered]
        return (
            f"{remedy} If it has one column for each SOA, reshape it to one row for each: "
            f"pandas.read_csv(FILE).melt(id_vars={ids}, var_name='soa_ms', value_name='n'). Then "
            "turn those names into signed numbers, add a column with the other answer's counts, "
            f"and use {spell('columns', {'simultaneous': 'n', 'asynchronous': 'NAME'})}."
        )
    elif "response" in missing:
        example = spell("columns", {"auditory_first": "NAME", "visual_first": "NAME"})
        remedy += f" If each answer has a column of counts, name them all, as in {example}."
    if "participant" in missing:
        pattern = spell("name_pattern", "{participant}")
        remedy += f" If the file's name is the participant, use {pattern}."
    return remedy
