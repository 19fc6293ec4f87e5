"""The reading options, checked once, and the TOML file that can hold them."""

import difflib
import math
import shlex
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from _multisensory import typed
from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.records import MAX_EXPOSURE_TRIALS, MAX_SOA_MS, MAX_TOP_UPS, TASKS

TABLES = ("read", "priors", "fixed", "variants")
CHECKS = ("sign", "unit", "unsigned", "copies", "conditions")


def spell(name: str, value: str | float | list[str] | dict[str, Any]) -> str:
    """An option with an example value, in its command-line and its Python spelling."""
    if isinstance(value, dict):
        pairs = []
        for key, item in value.items():
            inner = item.items() if isinstance(item, dict) else ()
            pairs += [f"{key}:{code}={meaning}" for code, meaning in inner] or [f"{key}={item}"]
        given = ",".join(f'"{pair}"' if "," in pair else pair for pair in pairs)
    else:
        given = ",".join(value) if isinstance(value, list) else str(value)
    given = shlex.quote(" ".join(given.split()))
    return f"--{name.replace('_', '-')} {given} (Python: {name}={value!r})"


def unless(check: str) -> str:
    """The last sentence of a refusal by one of `CHECKS`."""
    return f"If the data are right as they are, use {spell('skip_checks', [check])}."


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keyword options of `read_trials`, which documents them, after checking."""

    columns: Mapping[str, str] = field(default_factory=dict)
    responses: Mapping[str, str] = field(default_factory=dict)
    phases: Mapping[str, str] = field(default_factory=dict)
    leading: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    keep: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    drop: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    positive: str = "visual_first"
    unit: str | None = None
    frame_rate: float | None = None
    adapter_unit: str | None = None
    adapter_soa: float | Mapping[str, float] | None = None
    exposure_trials: float | Mapping[str, float] | None = None
    top_ups: float = 0
    task: str | None = None
    phase: str | None = None
    name_pattern: str | None = None
    sheets: tuple[str, ...] = ()
    encoding: str = "utf-8"
    decimal: str | None = None
    participants: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    skip_checks: tuple[str, ...] = ()

    @property
    def tallies(self) -> list[str]:
        """The answers that have a column of counts."""
        return [answer for answer in words.ANSWERS if self.columns.get(answer)]

    def selects(self, participant: str) -> bool:
        """Whether this participant is to be read."""
        wanted = self.participants is None or participant in self.participants
        return wanted and participant not in self.exclude


def load_toml(path: str | PathLike[str]) -> dict[str, Any]:
    """The contents of a TOML file."""
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"The file {path} is not valid TOML in UTF-8: {error}.") from None


def load_options(path: str | PathLike[str]) -> dict[str, Any]:
    """The tables of an options file: any of `read`, `priors`, `fixed` and `variants`."""
    tables = load_toml(path)
    for name, table in tables.items():
        if name not in TABLES:
            raise InputError(
                f"{path}: unknown top-level key {name!r}. The file may hold the tables [read], "
                "[priors], [fixed] and [[variants]]; reading options go under [read]."
            )
        if not isinstance(table, list if name == "variants" else dict):
            heading = "[[variants]]" if name == "variants" else f"[{name}]"
            raise InputError(f"{path}: {name} must be written as a table, under {heading}.")
    return tables


def resolve_options(path: str | PathLike[str] | None, given: Mapping[str, Any]) -> ReadOptions:
    """The file's `[read]` table with the options in `given` laid over it."""
    merged = dict(load_options(path).get("read", {})) if path is not None else {}
    for name, value in given.items():
        if isinstance(value, Mapping) and isinstance(merged.get(name), Mapping):
            merged[name] = {**merged[name], **value}
        elif value is not None:
            merged[name] = value
    known = [option.name for option in fields(ReadOptions)]
    checked = {}
    for name, value in merged.items():
        if name not in known:
            hint = difflib.get_close_matches(name, known, n=1) or known
            raise InputError(f"Unknown reading option {name!r}. Did you mean {', '.join(hint)}?")
        try:
            checked[name] = _CONVERTERS[name](value)
        except ValueError as error:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} (Python: {name}=): {error}.") from None
    return ReadOptions(**checked)


def _one_of(allowed: Iterable[str], value: object) -> str:
    for choice in allowed:
        if typed.key(value) == typed.key(choice):
            return choice
    raise ValueError(f"{value!r} is not one of {', '.join(map(repr, allowed))}")


def _pairs(value: object) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"expected pairs of the form name=value, not {value!r}")
    return value


def _codes(meanings: tuple[str, ...], value: object) -> dict[str, str]:
    return {typed.label(code): _one_of(meanings, item) for code, item in _pairs(value).items()}


def _columns(value: object) -> dict[str, str]:
    columns = {}
    for role, name in _pairs(value).items():
        bare = str(role).removesuffix("_ms")
        columns[_one_of(tuple(words.COLUMNS), bare)] = typed.label(name)
    tallies = [answer for answer in words.ANSWERS if columns.get(answer)]
    if tallies and (len(tallies) < 2 or columns.get("response") or columns.get("count")):
        raise ValueError("name either the response, or a column of counts for every answer")
    return columns


def _values(value: object) -> dict[str, dict[str, str]]:
    roles = [role for role in words.COLUMNS if role not in words.ANSWERS]
    return {
        _one_of(roles, str(role).removesuffix("_ms")): {
            typed.label(old): typed.label(new) for old, new in _pairs(pairs).items()
        }
        for role, pairs in _pairs(value).items()
    }


def _filter(value: object) -> dict[str, tuple[str, ...]]:
    return {typed.label(name): _labels(items) for name, items in _pairs(value).items()}


def _labels(value: object) -> tuple[str, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (typed.label(value),)
    return tuple(typed.label(item) for item in value)


def _number(low: float, high: float, unit: str, value: Any) -> float:
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not low <= number <= high or not (unit or number.is_integer()):
        kind = f"a number of {unit}" if unit else "a whole number"
        raise ValueError(f"{value!r} is not {kind} from {low:,.0f} to {high:,.0f}")
    return number


def _per_session(convert: Callable[[Any], float], value: object) -> float | dict[str, float]:
    if isinstance(value, Mapping):
        return {typed.label(session): convert(item) for session, item in value.items()}
    return convert(value)


def _encoding(value: object) -> str:
    try:
        "a".encode(str(value))
    except LookupError:
        raise ValueError(f"{value!r} is not a known text encoding") from None
    return str(value)


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "columns": _columns,
    "responses": partial(_codes, (*words.ANSWERS, *words.SCORES, words.IGNORE)),
    "phases": partial(_codes, ("pre", "post", "exposure", "top_up", words.IGNORE)),
    "leading": partial(_codes, words.ORDERS),
    "positive": partial(_one_of, words.ORDERS),
    "values": _values,
    "keep": _filter,
    "drop": _filter,
    "unit": partial(_one_of, ("ms", "s", "frames")),
    "adapter_unit": partial(_one_of, ("ms", "s", "frames")),
    "frame_rate": partial(_number, 10, 2000, "Hz"),
    "adapter_soa": partial(_per_session, partial(_number, -MAX_SOA_MS, MAX_SOA_MS, "ms")),
    "exposure_trials": partial(_per_session, partial(_number, 0, MAX_EXPOSURE_TRIALS, "")),
    "top_ups": partial(_number, 0, MAX_TOP_UPS, ""),
    "task": partial(_one_of, TASKS),
    "phase": partial(_one_of, ("pre", "post")),
    "name_pattern": str,
    "sheets": _labels,
    "encoding": _encoding,
    "decimal": partial(_one_of, (".", ",")),
    "participants": _labels,
    "exclude": _labels,
    "skip_checks": lambda value: tuple(_one_of(CHECKS, name) for name in _labels(value)),
}
NAME_THE_MARK = (
    f"Name the file's decimal mark with {spell('decimal', ',')} or {spell('decimal', '.')}."
)
