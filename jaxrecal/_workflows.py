"""Whole analyses: run the fits as jobs, gather them and, given a folder, save and report them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from _multisensory.cache import use_compilation_cache
from _multisensory.device import device_name
from _multisensory.errors import InputError
from _multisensory.files import write_table
from _multisensory.folder import ResultFolder, read_folder
from _multisensory.jobs import Outcome, job_seed, run_jobs
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.configure import Models, Setup
from jaxrecal._analyses.describe import Description, describing, descriptive_models
from jaxrecal._analyses.fits import Fits, fit_jobs, together
from jaxrecal._analyses.history import FAMILY as HISTORY
from jaxrecal._analyses.history import History, history_jobs
from jaxrecal._analyses.recover import Recovery, simulate_groups
from jaxrecal._analyses.screening import LeftOut, screen
from jaxrecal._analyses.sweep import base_values, decoding_table, sweep_table
from jaxrecal._data.records import SIGN_CONVENTION, Data, Design
from jaxrecal._fitting.fit import Settings, fitting
from jaxrecal._fitting.result import Fit, load_fit
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.evaluate import checked_seed, planned
from jaxrecal._likelihood.model import Model

Folder = str | PathLike[str]
_TABLES = {
    "compare": ("evidence", "parameters"),
    "describe": ("evidence", "parameters", "effects", "psychometric", "asymmetry"),
    "recover models": ("evidence", "parameters", "accuracy", "confusion"),
    "recover parameters": ("evidence", "parameters", "accuracy"),
    "sweep": ("sweep",),
}
_HELD_OUT_TABLES = ("cross_validation", "held_out")


def _tables(command: str, record: Mapping[str, Any]) -> tuple[str, ...]:
    held_out = _HELD_OUT_TABLES * bool(record.get("cross_validate"))
    return _TABLES[command] + held_out + ("history",) * ("history" in record)


@contextmanager
def _opened(
    out: Folder | None, command: str, record: Mapping[str, Any]
) -> Iterator[ResultFolder | None]:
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
    shown = {
        k: v for k, v in record.items() if k not in ("groups", "families", "truth", "left_out")
    }
    if isinstance(result, Recovery):
        pages.write_recovery(folder, result, shown, of_models=command == "recover models")
    elif isinstance(result, Description):
        pages.write_description(folder, result, shown)
    elif isinstance(result, Comparison):
        pages.write_comparison(folder, result, shown)


def _run(
    command: str,
    batches: Sequence[tuple[Sequence[Data], Sequence[Model]]],
    notes: Mapping[str, Any],
    *,
    out: Folder | None,
    seed: int,
    workers: int | None = None,
    scheduler: Any = None,
    keep_workers: bool = True,
    progress: bool = True,
    **options: Any,
) -> Any:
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
        "families": families,
        "groups": {data.participant: data.group for people, _ in batches for data in people},
    }
    with _opened(out, command, record) as folder:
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
        if folder:
            _write(folder.path, command, result, record)
    return result


def _participants(
    study: Mapping[str, Data] | Data, paper: bool
) -> tuple[list[Data], dict[str, Any]]:
    people = list(study.values()) if isinstance(study, Mapping) else [study]
    if not people or not all(isinstance(data, Data) for data in people):
        raise InputError("Give a study of one or more participants, as read_trials returns it.")
    notes: dict[str, Any] = {"reading": " ".join(getattr(study, "notes", ())) or None}
    if len(set_aside := getattr(study, "set_aside", ())):
        notes["rows set aside"] = set_aside["reason"].value_counts().to_dict()  # type: ignore[call-overload]
    if paper:
        return people, notes | {"set-up": "as published"}
    people, notes["left_out"] = screen(people)
    if not people:
        reasons = "; ".join(f"{who}: {why}" for who, _, why in notes["left_out"][:5])
        raise InputError(f"No participant is left to analyse ({reasons}). See `jaxrecal check`.")
    return people, notes


def compare(
    study: Mapping[str, Data] | Data,
    models: Models = None,
    *,
    out: Folder | None = None,
    seed: int = 0,
    paper: bool = False,
    cross_validate: bool = False,
    trial_by_trial: bool = False,
    **options: Any,
) -> Comparison:
    """Fit models to every participant, and rank them.

    Args:
        study: What `read_trials` returns, or one participant of it.
        models: Names or `Model`s; by default the paper's six, and the `widening` and `unchanged`
            rivals.
        out: A folder for the tables, the saved fits and `report.html`. A run that was interrupted
            resumes from it.
        seed: Each fit's seed follows from this one, its participant and its model.
        paper: The published set-up: its six models by default, fixed people, the authors' priors,
            and nobody left out for guessing.
        cross_validate: Also predict each session from the others.
        trial_by_trial: Add the models' trial-by-trial forms. Data with top-ups get them anyway,
            and so, if no model is named, do data with no post-test.
        **options: Those of `fit` (`method`, `engine`, `runs`, `level` and the fitter's own).
            For priors: `wide=True`, `priors={name: four bounds}`, `fixed={name: value}`, or
            `options=` a TOML file. For the runner: `workers`, `scheduler` (a Dask client or
            address), `progress`, and `keep_workers=False` to free their memory at the end.
    """
    options |= {"paper": paper, "cross_validate": cross_validate, "trial_by_trial": trial_by_trial}
    setup = Setup.taken_from(options)
    people, notes = _participants(study, setup.paper)
    if cross_validate and all(len({b.session for b in data.blocks}) < 2 for data in people):
        raise InputError("Cross-validation holds out sessions, so it needs two or more.")
    chosen = setup.models(models, people=people)
    return _run("compare", [(people, chosen)], notes, out=out, seed=seed, **options)


def describe(
    study: Mapping[str, Data] | Data,
    *,
    out: Folder | None = None,
    seed: int = 0,
    noise: str | None = None,
    paper: bool = False,
    history: int | None = None,
    **options: Any,
) -> Description:
    """Measure each test block by itself: its PSS, JND and window, and from those the effects.

    Args:
        study: As in `compare`.
        out: As in `compare`.
        seed: As in `compare`.
        noise: `exponential` or `gaussian`; by default whichever fits each participant better.
        paper: Fit the paper's four descriptive models, in which blocks share one curve.
        history: Also measure the effect of this many earlier stimuli, and of the last answer.
        **options: As in `compare`.
    """
    if options.get("cross_validate"):
        raise InputError("Descriptive models predict no new session. Cross-validate with compare.")
    options["paper"] = paper
    setup = Setup.taken_from(options)
    people, notes = _participants(study, setup.paper)
    chosen = setup.models(None, descriptive_models(people, setup.paper, noise))
    chosen = [model for model in chosen if model.descriptive]
    notes |= {} if history is None else {"history": history, "noise": noise}
    return _run("describe", [(people, chosen)], notes, out=out, seed=seed, **options)


def _simulated(
    models: Sequence[Model],
    design: Design | None,
    participants: int,
    seed: int,
    source: Comparison | Folder | None,
) -> tuple[list[Data], dict[str, Any]]:
    fitted = (
        None
        if source is None
        else (source if isinstance(source, Fits) else load_results(source)).parameters
    )
    with use_compilation_cache():
        people, truth = simulate_groups(models, design, participants, checked_seed(seed), fitted)
    posts = [block for block in people[0].blocks if block.phase == "post"]
    return people, {
        "participants per model": participants,
        "true parameters": "those of typical people"
        if source is None
        else "drawn like a fitted group's",
        "adapters (ms)": [f"{block.adapter_soa:g}" for block in posts],
        "test trials per participant": people[0].trials,
        "truth": truth,
    }


def recover_models(
    models: Models = None,
    design: Design | None = None,
    *,
    participants: int = 10,
    parameters_from: Comparison | Folder | None = None,
    out: Folder | None = None,
    seed: int = 0,
    **options: Any,
) -> Recovery:
    """Simulate participants from each model, fit every model to each, and see which wins.

    Args:
        models: By default those of `compare`.
        design: The experiment; by default the paper's.
        participants: Simulated participants per model.
        parameters_from: A comparison, or its folder. True parameters are then drawn with that
            group's mean and sd, and otherwise as in `draw_parameters`.
        out: As in `compare`.
        seed: As in `compare`.
        **options: As in `compare`.
    """
    chosen = Setup.taken_from(options).models(models, people=planned(design))
    people, notes = _simulated(chosen, design, participants, seed, parameters_from)
    return _run("recover models", [(people, chosen)], notes, out=out, seed=seed, **options)


def recover_parameters(
    models: Models = None,
    design: Design | None = None,
    *,
    participants: int = 30,
    parameters_from: Comparison | Folder | None = None,
    out: Folder | None = None,
    seed: int = 0,
    **options: Any,
) -> Recovery:
    """As `recover_models`, but fit only the true model, by default `causal-specific`."""
    chosen = Setup.taken_from(options).models(
        models, ["causal-specific"], planned(design), rivals=False
    )
    people, notes = _simulated(chosen, design, participants, seed, parameters_from)
    batches = [([data for data in people if data.group == model.name], [model]) for model in chosen]
    return _run("recover parameters", batches, notes, out=out, seed=seed, **options)


def sweep(
    vary: str | Sequence[str] | None = None,
    model: Model | str = "causal-specific",
    *,
    values: Sequence[float] | None = None,
    base: Mapping[str, float] | None = None,
    adapter_soas: Sequence[float] | None = None,
    exposure_trials: int = 250,
    out: Folder | None = None,
) -> pd.DataFrame:
    """The predicted effect against the adapter, as one parameter at a time varies.

    Args:
        vary: The parameters; `tau` moves both taus. By default those of the paper's Figure 5,
            or the model's own.
        model: A process model.
        values: The values of the one parameter; by default the paper's range, or the prior's.
        base: The other parameters, where they are to differ from the paper's base values.
        adapter_soas: By default -700 to 700 ms.
        exposure_trials: The length of the exposure.
        out: A folder for `sweep.csv` and `report.html`.
    """
    with use_compilation_cache(), _opened(out, "sweep", {}) as folder:
        table = sweep_table(vary, model, values, base, adapter_soas, exposure_trials)
        if folder:
            from jaxrecal._report.pages import write_sweep

            record: dict[str, Any] = {
                "model": catalogue.model(model).name,
                "vary": vary,
                "values": values,
                "base": base,
            }
            record |= {"adapters": adapter_soas, "exposure_trials": exposure_trials}
            folder.record(record)
            write_table(table, folder.path / "sweep.csv")
            decoding, chosen = None, catalogue.model(model)
            if chosen.answers is catalogue.POPULATION_CODE.answers:
                decoding = decoding_table(
                    base_values(chosen, base) | chosen.fixed, range(-700, 701, 175)
                )
            write_sweep(folder.path, table, decoding, record)
    return table


def load_results(folder: Folder, *, report: bool = False) -> Any:
    """The `Comparison`, `Description` or `Recovery` in a folder, from its saved fits alone.

    With `report`, its tables and `report.html` are written again.
    """
    run = read_folder(folder, load_fit)
    if run.command not in _TABLES or not run.outcomes:
        raise InputError(f"{folder} holds no fits of jaxrecal: it was made by `{run.command}`.")
    result = _gathered(run.command, run.outcomes, run.settings)
    if report:
        with _opened(folder, run.command, run.settings):
            _write(Path(folder), run.command, result, run.settings)
    return result
