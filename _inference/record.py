"""Results that are plain data, their files, and their export."""

from dataclasses import dataclass, fields
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from _multisensory.files import load_arrays, save_arrays


def as_arviz(posterior: dict[str, np.ndarray]) -> Any:
    """An ArviZ object, from arrays of (chain, draw)."""
    import arviz

    nested = int(arviz.__version__.split(".")[0]) >= 1
    return arviz.from_dict({"posterior": posterior} if nested else posterior)


@dataclass(frozen=True, eq=False)
class Record:
    """A result whose fields are tables, arrays and what JSON takes."""

    KIND: ClassVar[str]
    FORMAT: ClassVar[int]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit, atomically, as an `.npz` archive that needs no code to be read."""
        header: dict[str, Any] = {"tables": {}}
        arrays = {}
        for name, value in self._flat().items():
            if isinstance(value, pd.DataFrame):
                header["tables"][name], arrays[name] = _to_matrix(value)
            else:
                (arrays if isinstance(value, np.ndarray) else header)[name] = value
        save_arrays(path, kind=self.KIND, version=self.FORMAT, header=header, arrays=arrays)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote."""
        header, arrays = load_arrays(path, kind=cls.KIND, version=cls.FORMAT)
        tables = {k: _from_matrix(kinds, arrays[k]) for k, kinds in header.pop("tables").items()}
        flat = cls._from_flat(header | arrays | tables)
        return cls(**{f.name: flat[f.name] for f in fields(cls)})

    def _flat(self) -> dict[str, Any]:
        """The fields as tables, arrays and what JSON takes. A subclass spreads out its own."""
        return {f.name: getattr(self, f.name) for f in fields(self)}

    @classmethod
    def _from_flat(cls, flat: dict[str, Any]) -> dict[str, Any]:
        """The inverse of `_flat`."""
        return flat


def _to_matrix(table: pd.DataFrame) -> tuple[dict[str, Any], np.ndarray]:
    """A table as numbers, and for each column its number type or the texts that it indexes."""
    kinds: dict[str, Any] = {}
    matrix = np.zeros(table.shape[::-1])
    for i, (name, column) in enumerate(table.items()):
        if column.dtype.kind in "fiu":
            kinds[str(name)], matrix[i] = str(column.dtype), column
        else:
            matrix[i], texts = column.factorize()
            kinds[str(name)] = texts.tolist()
    return kinds, matrix


def _from_matrix(kinds: dict[str, Any], matrix: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: row.astype(kind)
            if isinstance(kind, str)
            else pd.array(kind, "str")[row.astype(int)]
            for (name, kind), row in zip(kinds.items(), matrix, strict=True)
        }
    )
