"""Which code makes a result: this package's version and sources, and its libraries' versions."""

import functools
import hashlib
import platform
from importlib import metadata
from pathlib import Path

PACKAGES = ("_inference", "_multisensory", "jaxfusion", "jaxrecal")
_LIBRARIES = ("jax", "jaxlib", "numpy", "scipy", "pandas", "matplotlib")


def source_hash(root: Path = Path(__file__).parents[1]) -> str:
    """A hash of our packages' Python files, wherever they lie and however their lines end."""
    files = (file for package in PACKAGES for file in (root / package).rglob("*.py"))
    hasher = hashlib.sha256()
    for name in sorted(file.relative_to(root).as_posix() for file in files):
        if "/." not in name:  # Editors keep hidden copies.
            text = (root / name).read_bytes().replace(b"\r\n", b"\n")
            hasher.update(b"%b\0%b\0" % (name.encode(), text))
    return hasher.hexdigest()[:16]


_AT_IMPORT = source_hash()
_version = functools.cache(metadata.version)


def package_identity() -> dict[str, str]:
    """The part of every fingerprint that stands for our own code.

    After an edit, a process that has been running holds old code and starts workers with new
    code. What it makes is therefore neither version's.
    """
    code = "+".join(dict.fromkeys([_AT_IMPORT, source_hash()]))
    return {"package version": _version("multisensory-jax"), "package code": code}


def current_versions() -> dict[str, str]:
    """The versions that a report shows."""
    names = ("multisensory-jax", *_LIBRARIES)
    return {name: _version(name) for name in names} | {"Python": platform.python_version()}
