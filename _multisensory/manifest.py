"""What a folder says about its results.

`run.json` names the command, its settings, the versions, and each job with its fingerprint. It is
written before any result that it describes, and a result is whole or absent, so a run may die
anywhere. A hidden copy stands in for it if it is damaged. From format 2 on, each result also names
its own job, in the comment of its zip archive, which NumPy passes over.
"""

import json
import zipfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from _multisensory.errors import InputError
from _multisensory.files import atomic_path, safe_name, to_json
from _multisensory.versions import current_versions

MANIFEST = "run.json"
_COPY = ".run-copy.json"
_FORMAT = 2
Name = tuple[str, ...]


class DamagedManifestError(InputError):
    """Neither `run.json` nor its copy can be read."""


@dataclass
class Manifest:
    """A run. A library has several `versions` if the run was resumed after an upgrade."""

    folder: Path
    command: str
    subfolder: str
    settings: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, list[str]] = field(default_factory=dict)
    jobs: dict[Name, dict[str, str]] = field(default_factory=dict)
    format: int = _FORMAT

    def result_path(self, name: Name) -> Path:
        return self.folder / self.subfolder / f"{safe_name(*name)}.npz"

    def error_path(self, name: Name) -> Path:
        return self.result_path(name).with_suffix(".failed")

    def add_versions(self, versions: dict[str, str]) -> bool:
        """Whether any of them was new."""
        new = [name for name in versions if versions[name] not in self.versions.get(name, ())]
        for name in new:
            self.versions.setdefault(name, []).append(versions[name])
        return bool(new)

    def sign(self, path: Path, name: Name) -> None:
        """Write into a result whose it is."""
        job = {"command": self.command, "name": name, "fingerprint": self.jobs[name]}
        with zipfile.ZipFile(path, "a") as archive:
            archive.comment = to_json(job | {"versions": current_versions()}).encode()

    def is_signed(self, name: Name, fingerprint: dict[str, str]) -> bool:
        """Whether the result under a job's name was made by that job."""
        job = _signature(self.result_path(name))
        return (job.get("name"), job.get("fingerprint")) == (list(name), fingerprint)

    def write(self) -> None:
        content = {key: getattr(self, key) for key in ("command", "subfolder", "settings")}
        jobs = [{"name": name, "fingerprint": value} for name, value in self.jobs.items()]
        content |= {"versions": self.versions, "jobs": jobs}
        text = to_json({"multisensory_jax_format": self.format, **content}, indent=1)
        for name in (_COPY, MANIFEST):
            with atomic_path(self.folder / name) as partial:
                partial.write_text(text, encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self | None:
        """The run in a folder, if there is one."""
        path, copy = folder / MANIFEST, folder / _COPY
        if not path.is_file():
            # A folder that was emptied may have kept its hidden files.
            run = cls._parse(copy)
            return run if run and any(run.result_path(job).exists() for job in run.jobs) else None
        if run := cls._parse(path) or cls._parse(copy):
            return run
        raise DamagedManifestError(
            f"{path} is damaged, or another program wrote it. Run the command that filled the "
            "folder again. If that is refused too, use another folder; each saved result still "
            "opens by itself."
        )

    @classmethod
    def from_results(cls, folder: Path, subfolder: str) -> Self | None:
        """The run as its results tell it, which is without its settings."""
        run = cls(folder, "", subfolder)
        for job in filter(None, map(_signature, sorted((folder / subfolder).glob("*.npz")))):
            run.command, run.jobs[tuple(job["name"])] = job["command"], job["fingerprint"]
            run.add_versions(job["versions"])
        return run if run.jobs else None

    @classmethod
    def _parse(cls, path: Path) -> Self | None:
        try:
            saved = json.loads(path.read_bytes())
            if (number := saved["multisensory_jax_format"]) <= _FORMAT:
                jobs = {tuple(job["name"]): dict(job["fingerprint"]) for job in saved["jobs"]}
                head = saved["command"], saved["subfolder"], dict(saved["settings"])
                run = cls(path.parent, *head, dict(saved.get("versions", {})), jobs, number)
                for fingerprint in jobs.values() if number == 1 else ():
                    run.add_versions({"multisensory-jax": fingerprint["package version"]})
                return run
        except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
            return None
        raise InputError(f"A newer version wrote {path.parent}. Upgrade multisensory-jax.")


def result_versions(folder: Path) -> dict[str, str]:
    """The versions that made a folder's results. A run without jobs is made anew each time."""
    run = Manifest.read(folder)
    if not (run and run.jobs and run.versions):
        return current_versions()
    return {
        name: ", ".join(run.versions.get(name, ["not recorded"])) for name in current_versions()
    }


def _signature(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError, KeyError, zipfile.BadZipFile):
        with zipfile.ZipFile(path) as archive:
            job = json.loads(archive.comment)
        return {key: job[key] for key in ("command", "name", "fingerprint", "versions")}
    return {}
