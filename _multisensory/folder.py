"""A run's output folder: what it holds, who is using it, and what may be reused."""

import errno
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Self

import filelock

from _multisensory.errors import InputError
from _multisensory.files import PARTIAL_FILES, StrPath, atomic_path, to_json
from _multisensory.job import Job, Outcome
from _multisensory.manifest import MANIFEST, DamagedManifestError, Manifest, Name
from _multisensory.versions import current_versions, package_identity


@dataclass(frozen=True)
class SavedRun:
    """What a folder holds. An outcome that failed, or was never reached, carries an error."""

    command: str
    settings: dict[str, Any]
    outcomes: list[Outcome]


class ResultFolder:
    """A folder that one run holds, as a context manager, from its first check to its last file.

    Args:
        path: The folder, which is made if need be. It may hold unrelated files.
        command: What makes the results. Another command's folder is refused.
        subfolder: Where the jobs' results go.
        save: Writes a result to a path, as an .npz archive. A command without jobs needs none.
        load: Reads a result back, and raises if it is damaged.
        outputs: The tables that the command writes in the folder, besides `report.html` and
            `figures`. A file of such a name that no run of ours wrote is refused.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        command: str,
        subfolder: str = "results",
        save: Callable[[Any, Path], None] | None = None,
        load: Callable[[Path], Any] | None = None,
        outputs: Sequence[str] = (),
    ) -> None:
        self.path = Path(path)
        self._save, self._load = save, load
        self._outputs = ("report.html", "figures", *outputs)
        self._run = Manifest(self.path, command, subfolder)
        self._claimed = False

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(_lock(self.path))
                self._earlier = self._adopt()
                for folder in ("", "figures", self._run.subfolder):
                    _tidy(self.path / folder)
            except OSError as error:
                raise InputError(
                    f"Cannot write to the folder {self.path}: {error.strerror}. Choose another."
                ) from error
            self._held = stack.pop_all()
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        with self._held:
            if failure is None and not self._claimed and self._run.settings:
                self._earlier.settings = self._run.settings
                if not self._earlier.jobs:
                    self._earlier.versions = {k: [v] for k, v in current_versions().items()}
                self._earlier.write()

    def record(self, settings: Mapping[str, Any]) -> None:
        """Keep the run's settings. Those of an earlier run stay until its results are accepted."""
        new, old = json.loads(to_json(settings)), self._earlier.settings
        # Without jobs there are no fingerprints, and the settings are all that tells runs apart.
        if old and not self._earlier.jobs and (changed := _differences(old, new)):
            self._refuse(f"holds results made with other settings ({changed})")
        self._run.settings = new
        if self._claimed:
            self._run.write()

    def claim(self, jobs: Sequence[Job]) -> None:
        """Make the folder that of these jobs, unless it holds results that are not theirs.

        A run with several rounds of jobs claims them all at the start.
        """
        code = package_identity()
        asked = self._run.jobs | {job.name: {**job.fingerprint, **code} for job in jobs}
        known = self._earlier.jobs | self._run.jobs
        saved = [name for name in known | asked if self._run.result_path(name).exists()]
        for name in saved:
            if name not in known:
                self._refuse_foreign(self._run.result_path(name))
            changed = name in asked and _differences(known[name], asked[name])
            if changed and not self._run.is_signed(name, asked[name]):
                self._refuse(f"holds a result for {_label(name)} that differs in: {changed}")
        if others := [_label(name) for name in saved if name not in asked]:
            listed = "; ".join(others[:3]) + ("; ..." if len(others) > 3 else "")
            self._refuse(
                f"holds results that this run did not ask for ({len(others)}: {listed})",
                remedy="Ask for those too",
            )
        for name in known:
            self._run.error_path(name).unlink(missing_ok=True)
        self._run.jobs, self._claimed = asked, True
        self._run.settings = self._run.settings or self._earlier.settings
        self._run.versions = self._run.versions or (self._earlier.versions if saved else {})
        self._run.write()

    def finished(self, jobs: Iterable[Job]) -> Iterator[Outcome]:
        """The whole results that the folder holds for claimed jobs, read one by one."""
        found = (self.outcome(job.name) for job in jobs)
        return (outcome for outcome in found if outcome.error is None)

    def outcome(self, name: Name) -> Outcome:
        """What the folder holds for a claimed job."""
        assert self._load, "a folder with jobs needs `load`"
        return _outcome(self._run, name, self._load)

    def store(self, outcome: Outcome) -> None:
        """Save a claimed job's result, or the reason why it has none."""
        assert self._save, "a folder with jobs needs `save`"
        if outcome.error is None:
            if self._run.add_versions(current_versions()):
                self._run.write()
            with atomic_path(self._run.result_path(outcome.name)) as partial:
                self._save(outcome.result, partial)
                self._run.sign(partial, outcome.name)
        else:
            with atomic_path(self._run.error_path(outcome.name)) as partial:
                partial.write_bytes(outcome.error.encode(errors="replace"))

    def _adopt(self) -> Manifest:
        """The record of an earlier run of this command here, or else an empty one."""
        try:
            earlier, whole = Manifest.read(self.path), True
        except DamagedManifestError:
            earlier, whole = Manifest.from_results(self.path, self._run.subfolder), False
            if not earlier:
                raise
        if not earlier or earlier.command != self._run.command:
            if earlier and (earlier.jobs or earlier.settings):
                self._refuse(f"holds results of `{earlier.command}`, not of `{self._run.command}`")
            for name in self._outputs:
                path = self.path / name
                if path.exists() and not (path.is_dir() and not any(path.iterdir())):
                    self._refuse_foreign(path)
            earlier = Manifest(self.path, self._run.command, self._run.subfolder)
        if whole:
            earlier.write()
        return earlier

    def _refuse_foreign(self, path: Path) -> NoReturn:
        self._refuse(
            f"already has {path.relative_to(self.path)}, which this run would overwrite",
            remedy="Move it away",
        )

    def _refuse(self, reason: str, *, remedy: str = "Run it as before to resume") -> NoReturn:
        raise InputError(f"The folder {self.path} {reason}. {remedy}, or choose another folder.")


def read_folder(path: StrPath, load: Callable[[Path], Any]) -> SavedRun:
    """The run that a folder holds, finished or not."""
    run = Manifest.read(Path(path))
    if not run:
        raise InputError(f"{path} has no {MANIFEST}. Name a folder that --out has filled.")
    return SavedRun(run.command, run.settings, [_outcome(run, name, load) for name in run.jobs])


def _outcome(run: Manifest, name: Name, load: Callable[[Path], Any]) -> Outcome:
    with suppress(FileNotFoundError):
        return Outcome(name, error=run.error_path(name).read_text(encoding="utf-8"))
    path = run.result_path(name)
    if not path.exists():
        return Outcome(name, error="Not finished. Run the same command again.")
    try:
        result = load(path)
    except Exception as error:  # Whatever the damage, the job can be done again.
        return Outcome(name, error=f"The saved result cannot be read: {error}")
    if run.format > 1 and not run.is_signed(name, run.jobs[name]):
        return Outcome(name, error=f"{path} is not this job's result. Run the same command again.")
    return Outcome(name, result)


def _lock(folder: Path) -> filelock.AcquireReturnProxy:
    """The system's lock or, where the file system has none, a file that stands for one."""
    marker, remedy = folder / ".run.busy", ""
    try:
        try:
            return filelock.FileLock(folder / ".run.lock").acquire(timeout=0)
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP):
                raise
        remedy = f" If that run was killed, delete {marker}."
        return filelock.SoftFileLock(marker).acquire(timeout=0.2)
    except filelock.Timeout:
        raise InputError(
            f"Another run is using {folder}. Wait for it, or choose another folder.{remedy}"
        ) from None


def _tidy(folder: Path) -> None:
    """Check that a folder, if it exists, takes files, and remove those of a killed run."""
    if folder.exists():
        (folder / PARTIAL_FILES.replace("*", "probe")).touch()
        for partial in folder.glob(PARTIAL_FILES):
            partial.unlink()


def _label(name: Name) -> str:
    return " / ".join(name)


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """The keys that differ, with both values where those are short enough to be readable."""
    changes = []
    for key in {**old, **new}:
        before, now = str(old.get(key)), str(new.get(key))
        if before != now:
            readable = max(len(before), len(now)) < 16
            changes.append(f"{key} (was {before}, now {now})" if readable else key)
    return ", ".join(changes)
