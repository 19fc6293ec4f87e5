"""Write api.md from the docstrings of the public names."""

import inspect
from functools import cached_property
from pathlib import Path

import jaxfusion
import jaxrecal

PACKAGES = ("jaxrecal", "jaxfusion", "_inference", "_multisensory")


def signature(name, value):
    """The call, without annotations, and with only those defaults that are plain values."""
    if inspect.isclass(value) and issubclass(value, Exception):
        return name
    parts = []
    for parameter in inspect.signature(value).parameters.values():
        plain = isinstance(parameter.default, int | float | str | tuple | None)
        default = parameter.default if plain or parameter.default is parameter.empty else ...
        if parameter.name not in ("self", "cls"):
            parts.append(parameter.replace(annotation=parameter.empty, default=default))
    return f"{name}{inspect.Signature(parts)}".replace("Ellipsis", "...")


def members(cls):
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith(PACKAGES):
            found |= {k: v for k, v in vars(base).items() if not k.startswith("_")}
    for name, member in found.items():
        is_property = isinstance(member, property | cached_property)
        if (is_property or inspect.isroutine(member)) and (
            doc := inspect.getdoc(getattr(cls, name))
        ):
            call = name if is_property else signature(name, getattr(cls, name))
            yield f"- `{call}`: {' '.join(doc.split())}"


def entries(module):
    yield f"## {module.__name__}\n"
    for name in sorted(module.__all__, key=str.lower):
        value = getattr(module, name)
        if not inspect.ismodule(value):
            yield f"### {name}\n\n```text\n{signature(name, value)}\n"
            yield f"{inspect.getdoc(value)}\n```\n"
            if inspect.isclass(value) and (listed := list(members(value))):
                yield "\n".join(listed) + "\n"


def page():
    head = "# API reference\n\n`make docs` writes this page from the docstrings.\n"
    modules = (jaxrecal, jaxrecal.figures, jaxfusion)
    return "\n".join([head, *(entry for module in modules for entry in entries(module))])


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
