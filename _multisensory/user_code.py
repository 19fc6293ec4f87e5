"""Telling a user's code from installed code, and sending it to workers as it is in memory."""

import functools
import io
import os
import pickle
import site
import sys
import sysconfig
import threading
from importlib import metadata
from pathlib import Path
from types import FunctionType
from typing import Any

import cloudpickle

# These count as installed even in an editable checkout.
_INSTALLED = {"jaxrecal", "jaxfusion", "_multisensory", "jax", "equinox", "optax"}
_REGISTRY_LOCK = threading.Lock()


@functools.cache
def package_version() -> str:
    """The version of multisensory-jax."""
    return metadata.version("multisensory-jax")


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
            buffer = io.BytesIO()
            _Pickler(buffer).dump(value)
            return buffer.getvalue()
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType) and is_user_module(value.__module__):
            return _same_function, (cloudpickle.dumps(value),)
        return super().reducer_override(value)


@functools.lru_cache(maxsize=64)
def _same_function(pickled: bytes) -> Any:
    """One object for each function, since `jax.jit` would compile every new copy again."""
    return pickle.loads(pickled)
