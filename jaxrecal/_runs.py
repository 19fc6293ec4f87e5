"""A run: its fits as jobs, their populations, and the folder that saves and reports them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from _multisensory.cache import use_compilation_cache
from _multisensory.checks import checked_seed
from _multisensory.device import device_name
from _multisensory.errors import InputError
from _multisensory.files import write_table
from _multisensory.folder import ResultFolder, read_folder
from _multisensory.job import Outcome, job_seed
from _multisensory.jobs import run_jobs
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.describe import Description, describing
from jaxrecal._analyses.fits import Fits, fit_jobs, together
from jaxrecal._analyses.history import FAMILY as HISTORY
from jaxrecal._analyses.history import History, history_jobs
from jaxrecal._analyses.recover import Recovery
from jaxrecal._analyses.screening import LeftOut
from jaxrecal._data.records import SIGN_CONVENTION, Data
from jaxrecal._fitting.fit import Settings, fitting
from jaxrecal._fitting.result import Fit, load_fit
from jaxrecal._likelihood.model import Model
from jaxrecal._pooling import (
    POPULATIONS,
    Pooler,
    load_populations,
    pooled_anew,
    run_populations,
    saved_names,
)

Folder = str | PathLike[str]
_TABLES = {
    "compare": ("evidence", "parameters"),
    "describe": ("evidence", "parameters", "effects", "psychometric", "asymmetry"),
    "recover models": ("evidence", "parameters", "accuracy", "confusion"),
    "recover parameters": ("evidence", "parameters", "accuracy"),
    "sweep": ("sweep",),
    "power": ("power",),
}
_NOT_SHOWN = ("groups", "families", "truth", "left_out", POPULATIONS)
_HELD_OUT_TABLES = ("cross_validation", "held_out")


def _tables(command: str, record: Mapping[str, Any]) -> tuple[str, ...]:
    held_out = _HELD_OUT_TABLES * bool(record.get("cross_validate"))
    asked = {"history": "history", "population": "predictors"}
    return _TABLES[command] + held_out + tuple(name for name in asked if asked[name] in record)


@contextmanager
def opened(
    out: Folder | None, command: str, record: Mapping[str, Any]
) -> Iterator[ResultFolder | None]:
    """The folder, held for this run; None if there is none."""
    if out is None:
        yield None
        return
    outputs = [f"{name}.csv" for name in _tables(command, record)]
    with ResultFolder(
        out, command=command, subfolder="fits", save=Fit.save, load=load_fit, outputs=outputs
    ) as folder:
        yield folder


def _gathered(command: str, outcomes: Sequence[Outcome], record: Mapping[str, Any]) -> Fits:
    """The result, from the jobs' outcomes and the run's record alone, as a folder holds them."""
    fits = {}
    for outcome in outcomes:
        participant, model = outcome.name
        fit, error = outcome.result, outcome.error
        if fit and (fit.participant, fit.model) != outcome.name:
            error = f"Its file holds {fit.model} of participant {fit.participant}."
            fit = None
        fits[participant, model] = fit or Fit(
            data=Data(participant, (), record["groups"][participant]),
            model=model,
            family=record["families"].get(model, HISTORY),
            seed=job_seed(record["seed"], *outcome.name),
            status="failed",
            message=str(error),
            **{name: record[name] for name in ("method", "engine", "evidence_kind", "level")},
        )
    if command.startswith("recover"):
        return Recovery(fits, record["truth"])
    screened = tuple(LeftOut(*row) for row in record.get("left_out", ()))
    if command != "describe":
        return Comparison(fits, screened=screened)
    kernels = {key: fits.pop(key) for key, fit in list(fits.items()) if fit.family == HISTORY}
    return Description(fits, screened=screened, kernels=History(kernels))


def _write(folder: Path, command: str, result: Fits, record: Mapping[str, Any]) -> None:
    from jaxrecal._report import pages

    for name in _tables(command, record):
        write_table(getattr(result, name), folder / f"{name}.csv")
    if "predictors" not in record and (folder / POPULATIONS).exists():
        (folder / "population.csv").unlink(missing_ok=True)  # An earlier question's.
    shown = {k: v for k, v in record.items() if k not in _NOT_SHOWN}
    if isinstance(result, Recovery):
        pages.write_recovery(folder, result, shown, of_models=command == "recover models")
    elif isinstance(result, Description):
        pages.write_description(folder, result, shown)
    elif isinstance(result, Comparison):
        pages.write_comparison(folder, result, shown)


def run_fits(
    command: str,
    batches: Sequence[tuple[Sequence[Data], Sequence[Model]]],
    notes: Mapping[str, Any],
    *,
    out: Folder | None,
    seed: int,
    pooler: Pooler | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    keep_workers: bool = True,
    progress: bool = True,
    **options: Any,
) -> Any:
    """Fit each batch's models to its people. `pooler` then gives the populations' jobs."""
    checked_seed(seed)
    settings = Settings.of(predictions=not command.startswith("recover"), **options)
    run = describing if command == "describe" else fitting
    jobs = [
        job for people, models in batches for job in fit_jobs(people, models, settings, seed, run)
    ]
    if "history" in notes:
        jobs += history_jobs(batches[0][0], notes["history"], notes.get("noise"), settings.level)
    families = {model.name: model.family for _, models in batches for model in models}
    record = {
        "models": list(families),
        "method": settings.fitter.method,
        "engine": settings.engine.name,
        **({"runs": settings.engine.runs} if settings.engine.runs else {}),
        **settings.fitter.options,
        **({"cross_validate": True} if settings.cross_validate else {}),
        "evidence_kind": settings.fitter.evidence_kind,
        "level": settings.level,
        "seed": seed,
        "device": "a Dask cluster" if scheduler else device_name(),
        "sign": SIGN_CONVENTION,
        **notes,
        POPULATIONS: {},
        "families": families,
        "groups": {data.participant: data.group for people, _ in batches for data in people},
    }
    with opened(out, command, record) as folder:
        if folder:
            folder.record(record)
        outcomes = run_jobs(
            jobs,
            workers=workers,
            together=together,
            on_host=settings.fitter.on_host,
            scheduler=scheduler,
            folder=folder,
            last=not keep_workers,
            progress=progress,
            description="Fitting",
        )
        result = _gathered(command, outcomes, record)
        if pooler and isinstance(result, Comparison):
            with use_compilation_cache():
                pooled = pooler(result, settings, seed)
            names, path = saved_names(pooled), folder.path if folder else None
            if folder:
                folder.record(record | {POPULATIONS: names})
            found = run_populations(pooled, path, names, scheduler=scheduler, progress=progress)
            result = replace(result, pool=found.copy)
        if folder:
            _write(folder.path, command, result, record)
    return result


def load_results(folder: Folder, *, report: bool = False) -> Any:
    """The `Comparison`, `Description` or `Recovery` in a folder, from its saved fits alone.

    With `report`, its tables and `report.html` are written again.
    """
    run = read_folder(folder, load_fit)
    if run.command not in _TABLES or not run.outcomes:
        raise InputError(f"{folder} holds no fits of jaxrecal: it was made by `{run.command}`.")
    result = _gathered(run.command, run.outcomes, run.settings)
    if isinstance(result, Comparison):
        names = run.settings.get(POPULATIONS)
        saved = None if names is None else load_populations(Path(folder), names)
        result = replace(result, pool=partial(pooled_anew, result) if saved is None else saved.copy)
    if report:
        with opened(folder, run.command, run.settings):
            _write(Path(folder), run.command, result, run.settings)
    return result
