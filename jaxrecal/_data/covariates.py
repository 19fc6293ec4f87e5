"""The predictors' values for each block: from its labels, the trials' columns or a second table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike

import numpy as np
import pandas as pd
from natsort import natsorted, ns

from _multisensory import typed
from _multisensory.cells import Column
from _multisensory.errors import InputError
from jaxrecal._data import words
from jaxrecal._data.header import named_column
from jaxrecal._data.options import NAME_THE_MARK, ReadOptions
from jaxrecal._data.records import Data
from jaxrecal._data.sources import Sheet, load_sheets
from jaxrecal._data.spare import Spare, SpareSheet

Covariates = str | PathLike[str] | pd.DataFrame | None
_LABELS = ("group", "phase", "session", "condition", "adapter_soa")


def _person(label: object) -> str:
    """BIDS writes `sub-01` for the participant whom a table of trials may call 1."""
    return typed.key(re.sub(r"^sub-", "", typed.label(label), flags=re.IGNORECASE))


def _participant_column(sheet: Sheet, people: Sequence[Data]) -> int:
    """By its name, or else the only named column that holds everyone. R's row numbers have none."""
    names = (*words.COLUMNS["participant"], "id")
    found = [i for name in names for i in named_column(sheet.header, name)][:1] or [
        i
        for i, name in enumerate(sheet.header)
        if name
        and {_person(d.participant) for d in people} <= {*map(_person, sheet.cells.iloc[:, i])}
    ]
    if len(found) != 1:
        raise InputError(
            f"{sheet.name} has no column that plainly holds the participants. Name it participant. "
            f"Its columns are {typed.listing(filter(None, sheet.header), 30)}."
        )
    return found[0]


def _spelling(text: str) -> str:
    return " ".join(text.casefold().split())


def with_table(spare: Spare, people: Sequence[Data], covariates: Covariates) -> Spare:
    """`spare`, and the columns of a table with a row for each participant."""
    if covariates is None:
        return spare
    known = list(spare.blocks)
    blocks = [(data.participant, block.label) for data in people for block in data.blocks]
    options = ReadOptions(encoding=spare.encoding, decimal=spare.decimal)
    sheets = list(load_sheets(covariates, options, []))
    if len(sheets) != 1 or not len(sheets[0].cells):
        raise InputError("The covariates are one table, with a row for each participant.")
    (sheet,) = sheets
    at = _participant_column(sheet, people)
    written = sheet.cells.iloc[:, at].map(typed.label).to_numpy(object)
    loose = np.array([_person(label) for label in written], object)
    alike = pd.Series([_person(data.participant) for data in people]).duplicated(keep=False)
    rows = {}
    for data, ambiguous in zip(people, alike, strict=True):
        own = written == data.participant
        own = own if own.any() or ambiguous else loose == _person(data.participant)
        if not own.any():
            raise InputError(
                f"{sheet.name} has no row for participant {data.participant!r}. Its column "
                f"{sheet.header[at]!r} holds {typed.listing(filter(None, written))}. Add the row, "
                "or leave them out with --exclude."
            )
        rows[data.participant] = np.flatnonzero(own)
    pairs = [(row, i) for i, (who, _) in enumerate(blocks, len(known)) for row in rows[who]]
    place, block = np.array(pairs).T
    header = ["" if i == at else name for i, name in enumerate(sheet.header)]
    added = SpareSheet(sheet.name, header, sheet.cells.take(place), sheet.decimal_point, block)
    return spare._replace(sheets=[*spare.sheets, added], blocks=[*known, *blocks])


def _key(name: str) -> str:
    """A name is matched loosely, unless it has brackets: those are no part of a formula."""
    return name if re.search(r"[()\[\]]", name) else typed.key(name)


def _columns(spare: Spare, name: str) -> Iterator[tuple[SpareSheet, Column]]:
    """Each sheet's column of this name, without its missing cells. `none` may be a level."""
    for sheet in spare.sheets:
        found = [i for i, own in enumerate(sheet.header) if own == name] or [
            i for i, own in enumerate(sheet.header) if own and typed.key(own) == _key(name)
        ]
        if len(found) > 1:
            raise InputError(f"{sheet.name} has {len(found)} columns named {name!r}.")
        for i in found:
            column = Column.of(sheet.name, sheet.header[i], sheet.cells.iloc[:, i])
            given = ~column.map(lambda x: typed.label(x).lower() in typed.MISSING - {"none"}, bool)
            yield sheet._replace(block=sheet.block[given]), column.take(given)


def _values(spare: Spare, name: str, people: set[str]) -> pd.DataFrame | None:
    """The distinct `participant, label, value` of a column: numbers, if most of them are."""
    if not (columns := list(_columns(spare, name))):
        return None
    texts = [typed.label(value).lower() for _, column in columns for value in column.values]
    texts = [text for text in texts if text != "none"] or texts
    digits = sum(bool(re.fullmatch(r"\W?\d*[.,]?\d+(e[+-]?\d+)?", text)) for text in texts)
    numeric = digits >= len(texts) / 2 and typed.key(name) != "group"
    parts = []
    for sheet, column in columns:
        wanted = np.array([who in people for who, _ in spare.blocks])[sheet.block]
        column = column.take(wanted)
        value = (
            column.numbers(decimal=spare.decimal, point=sheet.decimal_point, remedy=NAME_THE_MARK)
            if numeric
            else column.map(typed.label)
        )
        parts.append(pd.DataFrame({"block": sheet.block[wanted], "value": value}).drop_duplicates())
    found = pd.concat(parts)
    if not numeric:  # "Male" and "male" are one level, under its commonest spelling.
        spellings = found["value"].groupby(found["value"].map(_spelling).to_numpy())
        found["value"] = spellings.transform(lambda own: own.mode().iloc[0])
    labels = pd.DataFrame(
        [spare.blocks[i] for i in found["block"]], columns=["participant", "label"]
    )
    return labels.assign(value=found["value"].to_numpy()).drop_duplicates()


def _refuse_several(values: pd.DataFrame, name: str, by: list[str], remedy: str) -> None:
    distinct = values.drop_duplicates([*by, "value"])
    if (several := distinct.duplicated(by, keep=False)).any():
        who = distinct[several]["participant"].iloc[0]
        own = distinct[several & (distinct["participant"] == who)]["value"]
        raise InputError(
            f"The predictor {name!r} has several values for participant {who!r}: "
            f"{typed.listing(own, 4)}. {remedy}"
        )


def with_groups(people: Sequence[Data], spare: Spare) -> list[Data]:
    """The participants, with the groups that a table of covariates gives them."""
    given = _values(spare, "group", {data.participant for data in people})
    if given is None:
        return list(people)
    own = [(data.participant, "", data.group) for data in people if data.group]
    both = pd.concat([pd.DataFrame(own, columns=given.columns), given])
    both = both[~both.assign(value=both["value"].map(_spelling), label="").duplicated()]
    _refuse_several(both, "group", ["participant"], "The trials and the covariates must agree.")
    groups = dict(zip(both["participant"], both["value"], strict=True))
    return [replace(data, group=groups.get(data.participant, "")) for data in people]


def block_labels(people: Sequence[Data]) -> pd.DataFrame:
    """A row for each block, with its `participant`, its `label` and the parts of that."""
    rows = [
        (data.participant, b.label, data.group, b.phase, b.session, b.condition, b.adapter_soa)
        for data in people
        for b in data.blocks
    ]
    return pd.DataFrame(rows, columns=["participant", "label", *_LABELS])


def predictor_table(
    people: Sequence[Data], spare: Spare, names: Sequence[str], *, by_block: bool
) -> pd.DataFrame:
    """The named predictors, indexed by each block's participant and label.

    If nobody has two values, one that some of a participant's rows leave out is theirs throughout.
    Unless `by_block`, a predictor that differs within a participant is refused.
    """
    blocks = block_labels(people)
    index = pd.MultiIndex.from_frame(blocks[["participant", "label"]])
    table, roles = {}, {typed.key(role): role for role in _LABELS}
    for name in names:
        if role := roles.get(_key(name)):
            values = blocks[["participant", "label"]].assign(value=_labels(blocks, role))
        elif (found := _values(spare, name, set(blocks["participant"]))) is not None:
            values = found
        else:
            known = dict.fromkeys(own for sheet in spare.sheets for own in sheet.header if own)
            raise InputError(
                f"There is no column {name!r} to predict from. A formula has only names, joined by "
                f"+ : or *, and these are known: {typed.listing([*_LABELS, *known], 30)}. Others "
                "can come from --covariates (Python: covariates=)."
            )
        values = values.dropna()
        if not by_block:
            remedy = "A model's population takes one for each person; describe takes more."
            _refuse_several(values, name, ["participant"], remedy)
        _refuse_several(values, name, ["participant", "label"], "It must hold through a block.")
        column = values.set_index(["participant", "label"])["value"].reindex(index)
        single = values.drop_duplicates(["participant", "value"]).set_index("participant")["value"]
        if single.index.is_unique:
            column = single.reindex(index, level="participant")
        if column.isna().any():
            absent = dict.fromkeys(column.index[column.isna()].get_level_values(0))
            raise InputError(
                f"The predictor {name!r} is missing for participant {typed.listing(absent)}. Fill "
                "it in, or leave them out with --exclude (Python: exclude=)."
            )
        if column.dtype.kind != "f":
            levels = natsorted(set(column), alg=ns.IGNORECASE | ns.REAL * (role == "adapter_soa"))
            levels.sort(key=lambda level: level not in _FIRST.get(role or "", ()))
            column = column.astype(pd.CategoricalDtype(levels))
        table[name] = column
    return pd.DataFrame(table, index)


_FIRST: Mapping[str, tuple[str, ...]] = {"phase": ("pre",), "adapter_soa": ("none",)}


def _labels(blocks: pd.DataFrame, role: str) -> pd.Series:
    """A block's own label as a category. A pre-test has no adapter, and everyone needs a group."""
    if role == "adapter_soa":
        adapters = blocks[role].map("{:g}".format).replace("nan", "unknown")
        return adapters.where(blocks["phase"] == "post", "none")
    return blocks[role].replace("", None if role == "group" else "none")
