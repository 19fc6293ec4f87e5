"""Whole analyses: what the commands do, as functions."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from _inference.population import Population
from _multisensory.cache import use_compilation_cache
from _multisensory.digest import digest
from _multisensory.errors import InputError
from _multisensory.files import write_table
from _multisensory.jobs import run_jobs
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.configure import Models, Setup
from jaxrecal._analyses.describe import Description, descriptive_models
from jaxrecal._analyses.fits import Fits
from jaxrecal._analyses.population import Cohort
from jaxrecal._analyses.power import Plan
from jaxrecal._analyses.predictors import Question
from jaxrecal._analyses.recover import Recovery, simulate_groups
from jaxrecal._analyses.screening import screen
from jaxrecal._analyses.sweep import base_values, decoding_table, sweep_table
from jaxrecal._data.covariates import Covariates, with_groups, with_table
from jaxrecal._data.records import Data, Design, checked_numbers
from jaxrecal._data.spare import Spare
from jaxrecal._fitting.fit import Settings, alone
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.engines import RUNS
from jaxrecal._likelihood.evaluate import checked_seed, planned
from jaxrecal._likelihood.model import Model
from jaxrecal._pooling import measure_pooler, model_pooler
from jaxrecal._runs import Folder, load_results, opened, run_fits


class _Study(NamedTuple):
    """The participants to analyse, the run's notes on them, and their other columns."""

    people: list[Data]
    notes: dict[str, Any]
    spare: Spare

    def question(self, predictors: str | None, *, by_block: bool) -> Question | None:
        """What the population is asked, which the notes then say."""
        if predictors is None:
            found = Question.unasked(self.people, by_block=by_block)
            if not found and len({data.group for data in self.people}) > 1:
                self.notes["groups compared"] = "no: they are too many, or too small"
        else:
            found = Question.of(self.people, self.spare, predictors, by_block=by_block)
        self.notes.update({"predictors": found.formula} if found else {})
        return found


def _participants(study: Mapping[str, Data] | Data, paper: bool, covariates: Covariates) -> _Study:
    people = list(study.values()) if isinstance(study, Mapping) else [study]
    if not people or not all(isinstance(data, Data) for data in people):
        raise InputError("Give a study of one or more participants, as read_trials returns it.")
    notes: dict[str, Any] = {"reading": " ".join(getattr(study, "notes", ())) or None}
    if len(set_aside := getattr(study, "set_aside", ())):
        notes["rows set aside"] = set_aside["reason"].value_counts().to_dict()  # type: ignore[call-overload]
    if paper:
        notes["set-up"] = "as published"
    else:
        people, notes["left_out"] = screen(people)
    if not people:
        reasons = "; ".join(f"{who}: {why}" for who, _, why in notes["left_out"][:5])
        raise InputError(f"No participant is left to analyse ({reasons}). See `jaxrecal check`.")
    spare = with_table(getattr(study, "spare", Spare()), people, covariates)
    return _Study(people if covariates is None else with_groups(people, spare), notes, spare)


def compare(
    study: Mapping[str, Data] | Data,
    models: Models = None,
    *,
    out: Folder | None = None,
    seed: int = 0,
    paper: bool = False,
    cross_validate: bool = False,
    trial_by_trial: bool = False,
    predictors: str | None = None,
    covariates: Covariates = None,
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
        predictors: As in `fit_population`, which is run for each model that is named, or else for
            the leading one. Without predictors or groups, it is not run.
        covariates: As in `fit_population`.
        **options: Those of `fit` (`method`, `engine`, `runs`, `level` and the fitter's own).
            For priors: `wide=True`, `priors={name: four bounds}`, `fixed={name: value}`, or
            `options=` a TOML file. For the runner: `workers`, `scheduler` (a Dask client or
            address), `progress`, and `keep_workers=False` to free their memory at the end.
    """
    options |= {"paper": paper, "cross_validate": cross_validate, "trial_by_trial": trial_by_trial}
    setup = Setup.taken_from(options)
    people, notes, _ = read = _participants(study, setup.paper, covariates)
    if cross_validate and all(len({b.session for b in data.blocks}) < 2 for data in people):
        raise InputError("Cross-validation holds out sessions, so it needs two or more.")
    chosen = setup.models(models, people=people)
    if question := read.question(predictors, by_block=False):
        named = models is not None or bool(setup.variants)
        every = named and not any(model.history for model in chosen)
        options["pooler"] = model_pooler(chosen, people, question, every=every)
    return run_fits("compare", [(people, chosen)], notes, out=out, seed=seed, **options)


def describe(
    study: Mapping[str, Data] | Data,
    *,
    out: Folder | None = None,
    seed: int = 0,
    noise: str | None = None,
    paper: bool = False,
    history: int | None = None,
    predictors: str | None = None,
    covariates: Covariates = None,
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
        predictors: A formula for the population of each measure; see `fit_population`. Here they
            may differ between a person's blocks, as `phase`, `condition`, `session` and
            `adapter_soa` do. With groups, the default is `group * phase`.
        covariates: As in `fit_population`.
        **options: As in `compare`.
    """
    if options.get("cross_validate"):
        raise InputError("Descriptive models predict no new session. Cross-validate with compare.")
    options["paper"] = paper
    setup = Setup.taken_from(options)
    people, notes, _ = read = _participants(study, setup.paper, covariates)
    chosen = setup.models(None, descriptive_models(people, setup.paper, noise))
    chosen = [model for model in chosen if model.descriptive]
    notes |= {} if history is None else {"history": history, "noise": noise}
    asked = read.question(predictors, by_block=True)
    if question := asked or (history and len(people) > 2 and read.question("1", by_block=True)):
        options["pooler"] = measure_pooler(chosen, question, measures=asked is not None)
    return run_fits("describe", [(people, chosen)], notes, out=out, seed=seed, **options)


def fit_population(
    model: Model | str,
    study: Mapping[str, Data],
    predictors: str | None = None,
    *,
    covariates: Covariates = None,
    seed: int = 0,
    engine: str = "moments",
    runs: int = RUNS,
    level: float = 0.9,
) -> Population:
    """Fit a hierarchical model to everyone at once. Check the result's `status`.

    Each parameter is normal over people, on its own scale. Its mean is linear in the predictors,
    and each group has its own sd. Nobody is left out. `compare` does the same as a job, with a
    folder, a cluster and a report.

    Args:
        model: A process model or its name. Its priors only say where the population's is centred.
        study: What `read_trials` returns.
        predictors: Column names joined by `+`, `:` or `*`, as in `group + age`; `1` for none. By
            default `group`, if there are groups. A column that holds text is a category.
        covariates: A table or a file with a row for each participant, such as BIDS's
            `participants.tsv`. Predictors can also be columns of the trials.
        seed: The same seed gives the same fit.
        engine: As in `fit`.
        runs: As in `fit`.
        level: The probability inside the intervals.
    """
    read = _participants(study, True, covariates)
    question = read.question(predictors, by_block=False) or read.question("1", by_block=False)
    chosen, settings = catalogue.model(model), Settings.of(engine=engine, runs=runs, level=level)
    assert question
    for data in read.people:
        alone(chosen, data)
    with use_compilation_cache():
        return Cohort(chosen, read.people, question).fit(settings, checked_seed(seed))


def power(
    difference: Mapping[str, float],
    model: Model | str = "correction-specific",
    design: Design | None = None,
    *,
    participants: Sequence[int] = (10, 20, 40, 80),
    population: Mapping[str, Sequence[float]] | None = None,
    parameters_from: Comparison | Folder | None = None,
    level: float = 0.9,
    out: Folder | None = None,
    seed: int = 0,
    **options: Any,
) -> pd.DataFrame:
    """How often `fit_population` would show a difference between two groups, by their size.

    The columns are `participants` (in each group), `power` and `false_positives`, with the Monte
    Carlo error of each.

    Args:
        difference: One parameter, and how the second group's median differs: by this ratio, or
            for a parameter that may be negative, such as `bias`, by this amount.
        model: A process model or its name.
        design: The experiment; by default the paper's.
        participants: The sizes of each group.
        population: For any parameters, the first group's median, and perhaps its sd on the
            parameter's scale (0.3 on the log scale is about 30%).
        parameters_from: A comparison, or its folder, for the other parameters. It gives its
            population's average group, or else its estimates. By default people are typical ones.
        level: A difference is shown if the interval with this probability excludes zero.
        out: A folder for `power.csv` and `report.html`.
        seed: The same seed gives the same table.
        **options: Those of `compare` for the priors and the runner.
    """
    sizes = np.unique(checked_numbers("participants", participants, 2, 2000, whole=True)).astype(
        int
    )
    level, seed = Settings.of(level=level).level, checked_seed(seed)
    chosen = Setup.taken_from(options).models([model], people=planned(design), rivals=False)[0]
    design = (design or Design.paper()).in_order() if chosen.history else design
    source: Any = _loaded(parameters_from)
    if source is not None:
        fitted = getattr(source, "populations", {}).get(chosen.name)
        source = fitted if fitted and fitted.status == "ok" else source.parameters
    with use_compilation_cache(), opened(out, "power", {}) as folder:
        plan = Plan.of(chosen, design, difference, population or {}, source)
        record: dict[str, Any] = {
            "model": chosen.name,
            "difference": difference,
            "participants": sizes,
        }
        record |= {
            "level": level,
            "seed": seed,
            "design and population": digest((design, plan.arms))[:12],
        }
        if folder:
            folder.record(record)
        last = not options.pop("keep_workers", True)
        outcomes = run_jobs(plan.jobs(seed), last=last, description="Simulating", **options)
        if errors := [outcome.error for outcome in outcomes if outcome.error]:
            raise InputError(f"These people cannot be simulated and fitted: {errors[0]}")
        pools: Any = [outcome.result for outcome in outcomes]
        table = plan.table(pools, sizes.tolist(), level, seed)
        if folder:
            from jaxrecal._report.pages import write_power

            write_table(table, folder.path / "power.csv")
            write_power(folder.path, table, plan.population, record)
    return table


def _loaded(source: Comparison | Folder | None) -> Fits | None:
    return source if source is None or isinstance(source, Fits) else load_results(source)


def _simulated(
    models: Sequence[Model],
    design: Design | None,
    participants: int,
    seed: int,
    source: Comparison | Folder | None,
) -> tuple[list[Data], dict[str, Any]]:
    fitted = loaded.parameters if (loaded := _loaded(source)) else None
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
    return run_fits("recover models", [(people, chosen)], notes, out=out, seed=seed, **options)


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
    return run_fits("recover parameters", batches, notes, out=out, seed=seed, **options)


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
    with use_compilation_cache(), opened(out, "sweep", {}) as folder:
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
