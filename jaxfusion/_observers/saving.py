"""Observers as plain data: a JSON header and named arrays, with no pickle."""

import dataclasses
import os
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from _multisensory.errors import InputError
from _multisensory.files import load_arrays, save_arrays

from .._leaves import named_arrays, with_arrays
from .._tasks.channels import KINDS
from .base import Observer, Provenance, View, with_provenance
from .counts import CountObserver, Patterns
from .custom import ModuleObserver
from .ideal import IdealObserver
from .rnn import RNNObserver

FORMAT: dict[str, Any] = {"kind": "jaxfusion result", "version": 1}


class Record(NamedTuple):
    """The content of a saved file: an observer, or the scores of a test."""

    header: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def save(self, path: str | os.PathLike[str]) -> None:
        save_arrays(path, header=self.header, arrays=self.arrays, **FORMAT)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Record":
        return cls(*load_arrays(path, **FORMAT))

    @property
    def provenance(self) -> Provenance | None:
        """How the observer was trained, if it is a network and the file says."""
        return Provenance(**self.header["provenance"]) if "provenance" in self.header else None


def to_record(observer: Observer) -> Record:
    """An observer's arrays, and the settings that give them meaning."""
    header: dict[str, Any] = {
        "observer": type(observer).__name__,
        "view": dataclasses.asdict(observer.view),
    }
    if observer.provenance:
        header["provenance"] = observer.provenance._asdict()
    if isinstance(observer, CountObserver):
        header |= {"patterns": dataclasses.asdict(observer.patterns), "steps": observer.steps}
    elif isinstance(observer, IdealObserver):
        header |= {"widths": observer.widths, "steps": observer.steps}
        header["shown_by"] = [(type(one).__name__, one.lag) for one in observer.shown_by]
    return Record(header, named_arrays(observer))


def from_record(record: Record, like: eqx.Module | None = None) -> Observer:
    """The observer that `to_record` described."""
    header = record.header
    kind, view = header["observer"], View(**header["view"])
    arrays: dict[str, Any] = {name: jnp.asarray(array) for name, array in record.arrays.items()}
    if kind == CountObserver.__name__:
        patterns = Patterns(**header["patterns"])
        return CountObserver(view=view, patterns=patterns, steps=header["steps"], **arrays)
    if kind == IdealObserver.__name__:
        return _ideal(header, view, record.arrays)
    if kind == RNNObserver.__name__:
        return RNNObserver(view=view, provenance=record.provenance, **arrays)
    if like is None:
        raise InputError(
            "This file holds the weights of a Module of your own, but not its code. "
            "Pass a Module of the same shape as `like`."
        )
    template = like if isinstance(like, Observer) else ModuleObserver(view, like)
    return with_provenance(with_arrays(template, record.arrays), record.provenance)


def _ideal(header: dict[str, Any], view: View, arrays: dict[str, Any]) -> IdealObserver:
    def under(prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    def groups(name: str) -> tuple[Array, ...]:
        return tuple(jnp.asarray(arrays[f"{name}.{i}"]) for i in range(len(under(f"{name}."))))

    return IdealObserver(
        view=view,
        tables=groups("tables"),
        peaks=groups("peaks"),
        widths=header["widths"],
        steps=header.get("steps"),
        shown_by=tuple(
            KINDS[kind](**under(f"shown_by.{index}."), lag=lag)
            for index, (kind, lag) in enumerate(header.get("shown_by", ()))
        ),
        **{name: jnp.asarray(array) for name, array in arrays.items() if "." not in name},  # type: ignore[arg-type]
    )


def save_observer(observer: Observer, path: str | os.PathLike[str]) -> None:
    """Write an observer to an .npz file."""
    to_record(observer).save(path)


def load_observer(path: str | os.PathLike[str], *, like: eqx.Module | None = None) -> Observer:
    """Read an observer that `save_observer` or a sweep wrote.

    A Module of your own is saved without its code, so it needs one of the same shape as `like`.
    """
    record = Record.load(path)
    try:
        return from_record(record, like)
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} does not hold an observer.") from error
