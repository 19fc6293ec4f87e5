"""Telling a user's code from installed code, and sending it to workers as it is in memory."""

import dataclasses
import functools
import io
import os
import pickle
import site
import sys
import sysconfig
import threading
from pathlib import Path
from types import FunctionType, new_class
from typing import Any

import cloudpickle

from _multisensory.versions import PACKAGES

# These count as installed even in an editable checkout.
_INSTALLED = {*PACKAGES, "jax", "equinox", "optax"}
_REGISTRY_LOCK = threading.Lock()


@functools.cache
def is_user_file(module: str, file: str) -> bool:
    """Whether the module's file lies outside Python's library and the installed packages."""
    installed = module.partition(".")[0] in _INSTALLED or file.endswith((".so", ".pyd"))
    return not installed and not os.path.realpath(file).startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    folders += [entry for entry in sys.path if entry.endswith(("site-packages", "dist-packages"))]
    return tuple(f"{Path(folder).resolve()}{os.sep}" for folder in folders)


def is_user_module(name: str | None) -> bool:
    """Whether code of this module can be edited without any package changing its version."""
    if name == "__main__" or name not in sys.modules:
        return True
    file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
    return isinstance(file, str) and is_user_file(name, file)


def pack(value: Any) -> bytes:
    """Pickle `value` for a worker, with the user's functions and classes by value.

    By name, a cluster could not import them, and a local worker would run the file as it was
    when that worker imported it, which need not be the code that was fingerprinted.
    """
    with _REGISTRY_LOCK:
        registered = cloudpickle.list_registry_pickle_by_value()
        modules = [
            module
            for name, module in sys.modules.copy().items()
            if is_user_module(name) and name not in registered and module.__name__ == name
        ]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            return _pickled(_Pickler, value)
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


class _ModulePickler(cloudpickle.Pickler):
    """Keeps the fields of equinox Modules whose classes travel by value.

    cloudpickle rebuilds a class empty and fills it in afterwards, but equinox reads a class's
    fields once, as it is made. A Module from a notebook would arrive without its weights.
    cloudpickle would also update an edited class in place, and `jax.jit` would keep its old code.
    """

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if reduced is NotImplemented or not _is_module_class(value):
            return reduced
        static = {f.name: f.metadata.get("static", False) for f in dataclasses.fields(value)}
        return _class_with_fields, (value.__name__, value.__bases__, static), *reduced[2:]


class _Pickler(_ModulePickler):
    """Sends Modules and the user's functions so that a worker keeps one copy of each.

    The outermost Module goes whole, whoever defined it, so that its parts share their classes.
    """

    def reducer_override(self, value: Any) -> Any:
        own_function = isinstance(value, FunctionType) and is_user_module(value.__module__)
        if own_function or _is_module_class(type(value)):
            return _same_object, (_pickled(_ModulePickler, value),)
        return super().reducer_override(value)


def _pickled(pickler: type[cloudpickle.Pickler], value: Any) -> bytes:
    buffer = io.BytesIO()
    pickler(buffer).dump(value)
    return buffer.getvalue()


@functools.lru_cache(maxsize=64)
def _same_object(pickled: bytes) -> Any:
    """`jax.jit` would compile every new copy again."""
    return pickle.loads(pickled)


def _is_module_class(value: Any) -> bool:
    return "equinox" in sys.modules and isinstance(value, type(sys.modules["equinox"].Module))


def _class_with_fields(name: str, bases: tuple[type, ...], static: dict[str, bool]) -> type:
    import equinox

    namespace = {field: equinox.field(static=flag, kw_only=True) for field, flag in static.items()}
    namespace["__annotations__"] = dict.fromkeys(static, Any)
    return new_class(name, bases, exec_body=lambda body: body.update(namespace))
