"""Finding a table's header row, and which column plays which role."""

from collections.abc import Sequence

from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.options import ReadOptions, spell

HEADER_ROWS = 100
_TIMES = ("soa", "adapter_soa")
_NAMES = {
    role: [
        name + unit for name in names for unit in (("", *words.UNITS) if role in _TIMES else ("",))
    ]
    for role, names in words.COLUMNS.items()
}


def header_unit(name: str) -> str | None:
    """The unit in which a column's name ends, as in `SOA (s)`, `soa_ms` and `soaMs`."""
    key = words.key(name)
    for suffix, unit in words.UNITS.items():
        if key.endswith(suffix):
            before = name.casefold().rstrip(" )]").removesuffix(suffix)
            if before.endswith("soa") or not before[-1:].isalnum():
                return unit
    return None


def _candidates(header: Sequence[object], options: ReadOptions) -> dict[str, list[int]]:
    """For each role that occurs, the columns with the best claim to it."""
    names = [words.label(name) for name in header]
    keys = [words.key(name) for name in names]
    taken = {words.key(name) for name in options.columns.values()}
    found = {}
    for role, known in _NAMES.items():
        if role not in options.columns:
            ranks = {i: known.index(k) for i, k in enumerate(keys) if k in known and k not in taken}
            found[role] = [i for i, rank in ranks.items() if rank == min(ranks.values())]
        elif wanted := options.columns[role]:
            found[role] = [i for i, name in enumerate(names) if name == wanted] or [
                i for i, key in enumerate(keys) if key == words.key(wanted)
            ]
    return {role: columns for role, columns in found.items() if columns}


def find_header(rows: Sequence[Sequence[object]], options: ReadOptions) -> tuple[int, int]:
    """The number of known columns in the first row that names the most, and that row's index."""
    best = (0, next((i for i, row in enumerate(rows) if any(map(words.label, row))), 0))
    for index, row in enumerate(rows[:HEADER_ROWS]):
        found = _candidates(row, options)
        if len(found) > best[0]:
            best = (len(found), index)
        if {"soa", "response"} <= found.keys():
            return len(found), index
    return best


def holds_trials(header: Sequence[object], options: ReadOptions) -> bool:
    """Whether a header names both an SOA and a response."""
    return {"soa", "response"} <= _candidates(header, options).keys()


def assign_roles(
    source: str, header: Sequence[str], supplied: Sequence[str], options: ReadOptions
) -> dict[str, int]:
    """Each role's column. `supplied` are the roles that need none."""
    found = _candidates(header, options)
    present = f"Its columns are {words.listing(filter(None, header), 30)}."
    for role, name in options.columns.items():
        if name and role not in found:
            raise InputError(
                f"{source} has no column {name!r}, which --columns (Python: columns=) names as "
                f"the {role}. {present}"
            )
    missing = [
        role
        for role in ("participant", "phase", "soa", "response")
        if role not in found and role not in supplied
    ]
    if missing:
        names = ", ".join("soa_ms" if role == "soa" else role for role in missing)
        remedy = f"Say which is which with {spell('columns', dict.fromkeys(missing, 'NAME'))}."
        if "participant" in missing:
            pattern = spell("name_pattern", "{participant}")
            remedy += f" If the file's name is the participant, use {pattern}."
        if "phase" in missing:
            remedy += f" If all rows are of one phase, use {spell('phase', 'pre')}."
        raise InputError(f"{source} has no column for {names}. {present} {remedy}")
    for role, columns in found.items():
        if len(columns) > 1:
            raise InputError(
                f"{source} has {len(columns)} columns for {role}: "
                f"{words.listing(header[i] for i in columns)}. Rename all but one, or choose with "
                f"{spell('columns', {role: 'NAME'})}."
            )
    return {role: columns[0] for role, columns in found.items()}
