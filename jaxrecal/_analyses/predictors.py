"""What a population is asked: its formula, and each block's values of the predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from _inference.predictors import MAX_TERMS, Predictors, parse
from _multisensory.errors import InputError
from jaxrecal._data.covariates import predictor_table
from jaxrecal._data.records import Data
from jaxrecal._data.spare import Spare

_NO_GROUP = "no group"


@dataclass(frozen=True, eq=False)
class Question:
    """A checked formula.

    Attributes:
        formula: As it was given, or chosen.
        table: The predictors, indexed by each block's participant and label.
        groups: For each participant, the label of the sds that they share: their group, or else
            their level of the first category that differs only between people.
    """

    formula: str
    table: pd.DataFrame
    groups: dict[str, str]

    @classmethod
    def of(cls, people: Sequence[Data], spare: Spare, formula: str, *, by_block: bool) -> Self:
        """Whatever these people cannot answer is refused. `by_block` is for `describe`."""
        terms = parse(formula)
        names = list(dict.fromkeys(name for term in terms for name in term))
        table = predictor_table(people, spare, names, by_block=by_block)
        groups = {data.participant: data.group or _NO_GROUP for data in people}
        if len(set(groups.values())) < 2:
            each = table.select_dtypes("category").groupby(level=0, sort=False)
            first = each.first().loc[:, each.nunique().max() == 1]
            groups = dict(first.iloc[:, 0].items()) if first.size else dict.fromkeys(groups, "")  # type: ignore[arg-type]
        found = cls(formula, table, groups)
        if by_block:
            Predictors.of(table, terms, strict=True)
        between = found.between(list(groups), strict=not by_block)
        if len(people) <= max(2, len(between.names)):
            raise InputError(
                f"The predictors {formula or 1!r} have {len(between.names)} coefficients between "
                f"people. A population of those needs more than {len(people)} participants."
            )
        return found

    @classmethod
    def unasked(cls, people: Sequence[Data], *, by_block: bool) -> Self | None:
        """Whether groups differ; in `describe`, before and after exposure. None without groups."""
        groups = {data.group for data in people}
        if not 1 < len(groups) <= min(len(people) - 1, MAX_TERMS // (1 + by_block)):
            return None
        named = [replace(data, group=data.group or _NO_GROUP) for data in people]
        phases = {(data.group, block.phase) for data in people for block in data.blocks}
        both = by_block and len(phases) == 2 * len(groups)
        return cls.of(named, Spare(), "group * phase" if both else "group", by_block=by_block)

    def between(self, participants: Sequence[str], *, strict: bool = False) -> Predictors:
        """The design of these people, from the terms that do not differ within anyone."""
        each = self.table.groupby(level=0, sort=False)
        terms = [own for own in parse(self.formula) if each[list(own)].nunique().max().max() == 1]
        return Predictors.of(each.first().loc[list(participants)], terms, strict=strict)

    def of_blocks(self, blocks: Sequence[tuple[str, str]]) -> Predictors:
        """The design of these blocks, from the terms that they can show."""
        return Predictors.of(self.table.loc[list(blocks)], parse(self.formula), strict=False)
