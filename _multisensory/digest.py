"""A hash of content that is the same in every process, and follows edits to a user's code."""

import dataclasses
import dis
import functools
import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from pathlib import Path
from pickle import PicklingError
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from _multisensory.user_code import is_user_file, is_user_module


def digest(*values: Any) -> str:
    """A hash of arrays, tables, records, containers, functions and classes.

    A user's function counts by its code, defaults, closure, and the globals that it reads, but
    not by its comments or its place in a file. Installed code counts by name.
    """
    return _Hasher().hash(values)[:32]


class _Hasher:
    def __init__(self) -> None:
        # Each value is kept, so that its id is not given to another.
        self.seen: dict[int, tuple[Any, str]] = {}
        self.depth = 0
        self.functions_entered = 0

    def hash(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, float, complex, str):
            return hashlib.sha256(ascii(value).encode()).hexdigest()
        if isinstance(value, bytes):
            return hashlib.sha256(b"bytes" + value).hexdigest()
        if id(value) not in self.seen:
            self.seen[id(value)] = value, f"cycle {self.depth}"
            self.depth += 1
            hashes = " ".join(self.hash(part) for part in self.parts(value))
            self.depth -= 1
            self.seen[id(value)] = value, hashlib.sha256(hashes.encode()).hexdigest()
        return self.seen[id(value)][1]

    def parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (tuple, list):
            yield from ("sequence", *value)
        elif isinstance(value, Mapping):
            # Code may depend on the order of a mapping that it holds; settings do not.
            keys = value if self.functions_entered else sorted(value, key=self.hash)
            yield from ("mapping", *((key, value[key]) for key in keys))
        elif isinstance(value, Set):
            yield from ("set", *sorted(map(self.hash, value)))
        elif isinstance(value, ModuleType):
            yield from _module_parts(value.__name__)
        elif name := _installed_name(value):
            yield from ("installed", name)
        elif isinstance(value, FunctionType):
            self.functions_entered += 1
            yield from _function_parts(value)
            self.functions_entered -= 1
        elif isinstance(value, type):
            yield from _class_parts(value)
        else:
            yield from _object_parts(value)


def _installed_name(value: Any) -> str | None:
    """The name under which an installed module offers this very object."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not (isinstance(module, str) and isinstance(name, str)) or is_user_module(module):
        return None
    offered = getattr(sys.modules.get(module), "__dict__", {}).get(name) is value
    return f"{module}.{name}" if offered or isinstance(value, type) else None


def _module_parts(name: str) -> Iterator[Any]:
    yield from ("module", name)
    spec = None if name == "__main__" else _find_spec(name)
    if spec and spec.has_location and is_user_file(name, spec.origin):
        yield Path(spec.origin).read_bytes()


def _find_spec(name: str) -> Any:
    with suppress(ImportError, ValueError):
        return importlib.util.find_spec(name)


def _function_parts(function: FunctionType) -> Iterator[Any]:
    code = function.__code__
    yield from ("function", function.__defaults__, function.__kwdefaults__)
    scope = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # The variable is not bound yet.
            scope[name] = cell.cell_contents
    # A wrapper takes the `__module__` of what it wraps, but keeps its own globals.
    module = function.__globals__.get("__name__")
    if not is_user_module(module):
        yield from (module, code.co_qualname, scope, code if code.co_name == "<lambda>" else None)
        return
    yield from (code, vars(function))
    steps = list(_instructions(code))
    for step in steps:
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
            scope.setdefault(step.argval, function.__globals__[step.argval])
        elif step.opname == "IMPORT_NAME":
            yield tuple(_module_parts(step.argval))
    attributes = sorted({step.argval for step in steps if step.opcode in dis.hasname})
    for name, value in scope.items():
        yield name, _used_part(value, attributes, ())


def _used_part(value: Any, attributes: list[str], parents: tuple[ModuleType, ...]) -> Any:
    """Of a user's module, the attributes that a function names; of anything else, all of it."""
    if not isinstance(value, ModuleType) or any(value is parent for parent in parents):
        return value
    namespace_package = "__path__" in vars(value) and vars(value).get("__file__") is None
    if not (namespace_package or is_user_module(value.__name__)):
        return value
    used = [name for name in attributes if name in vars(value)]
    return {name: _used_part(vars(value)[name], attributes, (*parents, value)) for name in used}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _class_parts(cls: type) -> Iterator[Any]:
    yield from ("class", cls.__name__, cls.__bases__)
    for name, member in sorted(vars(cls).items()):
        method = hasattr(member, "__get__") and not inspect.isdatadescriptor(member)
        if method or not name.startswith(("__", "_abc_")):
            yield name, member


def _object_parts(value: Any) -> Iterator[Any]:
    if isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts, value.co_names, value.co_varnames)
    elif isinstance(value, MethodType):
        yield from ("method", value.__func__, value.__self__)
    elif isinstance(value, functools.partial):
        yield from ("partial", value.func, value.args, value.keywords)
    elif isinstance(value, property):
        yield from ("property", value.fget)
    elif isinstance(value, functools.cached_property):
        yield from ("property", value.func)
    elif dataclasses.is_dataclass(value):
        yield type(value)
        yield {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    elif hasattr(value, "__array__"):
        yield from _array_parts(value)
    elif hasattr(value, "__wrapped__"):  # Such as jax.jit, jax.custom_jvp and functools.cache.
        rules = {k: v for k, v in getattr(value, "__dict__", {}).items() if inspect.isfunction(v)}
        yield from (type(value), value.__wrapped__, rules)
    else:
        yield type(value)
        with suppress(TypeError, RuntimeError, PicklingError):  # A lock has no content to hash.
            state = value.__reduce_ex__(4)
            yield [list(part) if isinstance(part, Iterator) else part for part in state]


def _array_parts(value: Any) -> Iterator[Any]:
    import numpy as np

    if hasattr(value, "iloc"):
        yield from ("table", [axis.tolist() for axis in value.axes], value.to_numpy())
    elif str(getattr(value, "dtype", "")).startswith("key<"):
        import jax

        yield from (str(value.dtype), jax.random.key_data(value))
    else:
        array = np.asarray(value)
        yield from ("array", str(array.dtype), array.shape)
        yield array.tolist() if array.dtype.hasobject else array.tobytes()
