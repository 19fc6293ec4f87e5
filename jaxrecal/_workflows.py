"""The analyses of a study's data: what the commands do, as functions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from _inference.population import Population
from _multisensory.cache import use_compilation_cache
from _multisensory.checks import checked_seed
from _multisensory.errors import InputError
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.configure import Models, Setup
from jaxrecal._analyses.describe import Description, descriptive_models
from jaxrecal._analyses.population import Cohort
from jaxrecal._analyses.predictors import Question
from jaxrecal._analyses.screening import screen
from jaxrecal._data.covariates import Covariates, with_groups, with_table
from jaxrecal._data.records import Data
from jaxrecal._data.spare import Spare
from jaxrecal._fitting.fit import Settings, alone
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.engines import RUNS
from jaxrecal._likelihood.model import Model
from jaxrecal._pooling import measure_pooler, model_pooler
from jaxrecal._runs import Folder, run_fits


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
