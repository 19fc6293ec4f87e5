"""A design from a file."""

import inspect
from os import PathLike
from pathlib import Path

from _multisensory.errors import InputError
from jaxrecal._data.options import load_toml
from jaxrecal._data.read import read_trials
from jaxrecal._data.records import Design


def read_design(path: str | PathLike[str], *, options: str | PathLike[str] | None = None) -> Design:
    """A TOML file of `Design`'s arguments, or the design of a trial table's first participant.

    `options` is a TOML file of reading options for such a table.
    """
    if Path(path).suffix.lower() != ".toml":
        return next(iter(read_trials(path, options=options).values())).design
    arguments, signature = load_toml(path), inspect.signature(Design)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise InputError(
            f"{path}: {error}. A design has {', '.join(signature.parameters)}."
        ) from None
    return Design(**arguments)
