"""Sending a user's equinox Module to a worker.

cloudpickle rebuilds a class empty and fills it in afterwards, but equinox reads a class's fields
once, as it is made. A Module from a script or a notebook would arrive without its weights.
"""

import dataclasses
import io
import pickle
import types
from functools import lru_cache
from typing import Any

import cloudpickle
import equinox as eqx


@dataclasses.dataclass(frozen=True)
class Portable:
    """Pickles as `value` itself, with any Module classes that travel by value kept whole."""

    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        buffer = io.BytesIO()
        _ModulePickler(buffer).dump(self.value)
        return _unpack, (buffer.getvalue(),)


@lru_cache(maxsize=16)
def _unpack(pickled: bytes) -> Any:
    """One copy of each class for all of a worker's jobs, since a new copy would compile anew."""
    return pickle.loads(pickled)


class _ModulePickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        is_module = isinstance(value, type(eqx.Module))
        if reduced is NotImplemented or not is_module:
            return reduced
        static = {f.name: f.metadata.get("static", False) for f in dataclasses.fields(value)}
        return _class_with_fields, (value.__name__, value.__bases__, static), *reduced[2:]


def _class_with_fields(name: str, bases: tuple[type, ...], static: dict[str, bool]) -> type:
    namespace = {field: eqx.field(static=flag, kw_only=True) for field, flag in static.items()}
    namespace["__annotations__"] = dict.fromkeys(static, Any)
    return types.new_class(name, bases, exec_body=lambda body: body.update(namespace))
