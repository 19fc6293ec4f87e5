"""A formula of column names, and the design matrix that formulaic builds from it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from _multisensory.errors import InputError

MAX_TERMS = 32
_MOST_NAMES = 8


def parse(formula: str) -> list[tuple[str, ...]]:
    """The terms of a formula, each as its names. Nothing is evaluated, and names are only text."""
    if not isinstance(formula, str):
        raise InputError(f"Predictors are a formula such as 'group + age', not {formula!r}.")
    terms: dict[frozenset[str], tuple[str, ...]] = {}
    for summand in formula.split("+") if formula.strip() not in ("", "1") else ():
        parts = [[name.strip() for name in part.split(":")] for part in summand.split("*")]
        if not all(map(all, parts)) or sum(map(len, parts)) > _MOST_NAMES:
            raise InputError(
                f"Cannot read the predictors {formula!r}. A formula has only column names, joined "
                f"by + : or *, with at most {_MOST_NAMES} in a product."
            )
        for count in range(1, len(parts) + 1):
            for chosen in combinations(parts, count):
                names = tuple(dict.fromkeys(name for part in chosen for name in part))
                terms.setdefault(frozenset(names), names)
    return list(terms.values())


class Contrast(NamedTuple):
    """Two rows of the design that differ in one predictor, at given levels of its partners."""

    predictor: str
    level: str
    versus: str
    within: str
    rows: Float[np.ndarray, "2 term"]


@dataclass(frozen=True, eq=False)
class Predictors:
    """The design of some units: people, or their blocks.

    Attributes:
        table: For each name, floats, or a `Categorical` whose first level is the reference.
        terms: See `parse`.
        spec: Formulaic's recipe for the matrix.
        names: The columns of the matrix that these units can tell apart.
    """

    table: pd.DataFrame
    terms: Sequence[tuple[str, ...]]
    spec: Any
    names: list[str]

    @classmethod
    def of(cls, table: pd.DataFrame, terms: Sequence[tuple[str, ...]], *, strict: bool) -> Self:
        """Unless `strict`, a term that these units cannot show is left out, and not refused."""
        from formulaic import Formula
        from formulaic.parser.types import Factor, Term

        constant = [name for term in terms for name in term if table[name].nunique() < 2]
        if constant and strict:
            raise InputError(
                f"The predictor {constant[0]!r} is {table[constant[0]].iloc[0]} throughout, so it "
                "can explain nothing. Leave it out."
            )
        terms = [term for term in terms if not set(term) & set(constant)]
        table = table[list(dict.fromkeys(name for term in terms for name in term))]
        table = table.reset_index(drop=True)
        for name in table.select_dtypes("category"):
            table[name] = table[name].cat.remove_unused_categories()
        for term in terms:
            if np.prod([len(_levels(table[name])) or 1 for name in term]) > 4 * MAX_TERMS:
                raise _too_many(f"The term {':'.join(term)} has")
        # Factors that are made as look-ups never pass through formulaic's parser or Python's.
        made = [Term([Factor(name, eval_method="lookup") for name in term]) for term in terms]
        formula = Formula([Term([Factor("1", eval_method="literal")]), *made])
        matrix = formula.get_model_matrix(table.assign(**{"": 1.0}), context={})
        if matrix.shape[1] > MAX_TERMS:
            raise _too_many("The predictors have")
        values = matrix.to_numpy(float)
        values = np.c_[values[:, :1], values[:, 1:] - values[:, 1:].mean(0)]
        values /= np.linalg.norm(values, axis=0).clip(1e-300)
        kept: list[int] = []
        for column, name in enumerate(matrix.columns):
            if np.linalg.matrix_rank(values[:, [*kept, column]], tol=1e-7) > len(kept):
                kept.append(column)
            elif strict:
                raise InputError(
                    f"In these data the term {name} follows from the terms before it, so its "
                    "effect cannot be told from theirs. Leave it out."
                )
        return cls(table, terms, matrix.model_spec, list(matrix.columns[kept]))

    def _whole(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.spec.get_model_matrix(table.assign(**{"": 1.0}), context={})

    @cached_property
    def _design(self) -> pd.DataFrame:
        return self._whole(self.table)

    @cached_property
    def matrix(self) -> Float[np.ndarray, "unit term"]:
        """The design of the units."""
        return self._design[self.names].to_numpy(float)

    @property
    def confounded(self) -> list[str]:
        """The columns that follow from the others in these units, and are left out."""
        return [name for name in self._design.columns if name not in self.names]

    def own_effects(self, person: np.ndarray) -> dict[str, Float[np.ndarray, "unit column"]]:
        """The columns of a person's own effect of each term, in what differs within people.

        Categories that together tell all of a person's cells apart are the residual, and no term.
        """
        within = [name for name, x in self.table.items() if x.groupby(person).nunique().max() > 1]
        found = {}
        for names in dict.fromkeys(tuple(x for x in term if x in within) for term in self.terms):
            factors = [name for name in names if name in self.factors]
            if not names or set(factors) == set(within):
                continue
            level = self.table.groupby(factors, observed=True).ngroup() if factors else 0 * person
            columns = np.eye(level.max() + 1)[level]
            for name in set(names) - set(factors):
                apart = self.table[name] - self.table[name].groupby(person).transform("mean")
                columns = columns * (apart / apart.std()).to_numpy()[:, None]
            found[f"effect of {':'.join(names)}"] = columns
        return found

    @property
    def factors(self) -> list[str]:
        """The predictors that are categories."""
        return list(self.table.select_dtypes("category").columns)

    def _mean_row(self, values: Mapping[str, Any]) -> np.ndarray:
        """The mean design, if every unit had these values and kept its others.

        It is NaN if it depends on how confounded terms share their effect.
        """
        table = self.table.copy()
        for name, value in values.items():
            table[name] = pd.Series(value, table.index, table[name].dtype)
        whole = self._whole(table).mean()
        row = whole[self.names].to_numpy(float)
        implied = (
            row @ np.linalg.lstsq(self.matrix, self._design[self.confounded].to_numpy(float))[0]
        )
        return row if np.allclose(implied, whole[self.confounded], atol=1e-6) else row * np.nan

    def _seen(self, factors: Sequence[str]) -> list[dict[str, str]]:
        """The combinations of these factors' levels that some unit has."""
        seen = set(map(tuple, self.table[list(factors)].to_numpy().tolist()))
        every = product(*(_levels(self.table[name]) for name in factors))
        return [dict(zip(factors, one, strict=True)) for one in every if one in seen]

    def cells(self) -> Iterator[tuple[str, np.ndarray]]:
        """The label and mean design of each combination of categories."""
        for cell in self._seen(self.factors):
            if np.isfinite(row := self._mean_row(cell)).all():
                yield _label(cell), row

    def contrasts(self) -> Iterator[Contrast]:
        """Each pair of a factor's levels, and one unit of a covariate about its mean."""
        for name, column in self.table.items():
            name = str(name)
            partners = {other for term in self.terms if name in term for other in term} - {name}
            factors = [other for other in self.factors if other in partners]
            for cell in self._seen(factors):
                if name in self.factors:
                    both = self._seen([name, *factors])
                    seen = [one[name] for one in both if cell.items() <= one.items()]
                    pairs = [(b, a, (b, a)) for a, b in combinations(seen, 2)]
                else:
                    middle = column.mean()
                    pairs = [("+1", f"{middle:.4g}", (middle + 1, middle))]
                for level, versus, values in pairs:
                    rows = np.array([self._mean_row(cell | {name: value}) for value in values])
                    if np.isfinite(rows).all():
                        yield Contrast(name, level, versus, _label(cell), rows)


def _label(cell: Mapping[str, str]) -> str:
    """Groups and phases go by their own words, and other levels follow their predictor's name."""
    return ", ".join(
        level
        if name.casefold() in ("group", "phase") and level[:1].isalpha()
        else f"{name} {level}"
        for name, level in cell.items()
    )


def _levels(column: pd.Series) -> list[str]:
    return list(column.cat.categories) if isinstance(column.dtype, pd.CategoricalDtype) else []


def _too_many(subject: str) -> InputError:
    return InputError(
        f"{subject} more than the limit of {MAX_TERMS} coefficients. A column that holds any text "
        "is taken as categories, with a coefficient for each."
    )
