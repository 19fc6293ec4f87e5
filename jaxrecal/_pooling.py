"""The populations of a run: which there are, and how they are run, saved and reused.

They are saved beside the run's fits, each under its fingerprint. So other predictors reuse the
fits, and lose no earlier population.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from _inference.population import Population
from _multisensory.cache import use_compilation_cache
from _multisensory.digest import digest
from _multisensory.errors import InputError
from _multisensory.files import safe_name
from _multisensory.job import Job, Outcome
from _multisensory.jobs import run_jobs
from _multisensory.versions import package_identity
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.describe import Description
from jaxrecal._analyses.pooled_measures import history_jobs, measure_jobs
from jaxrecal._analyses.population import Cohort
from jaxrecal._analyses.predictors import Question
from jaxrecal._data.records import Data
from jaxrecal._fitting.fit import Settings
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.model import Model

POPULATIONS = "populations"
Pooler = Callable[[Comparison, Settings, int], list[Job]]
"""From a run's fits, settings and seed to its populations' jobs."""


def model_pooler(
    models: Sequence[Model], people: Sequence[Data], question: Question, *, every: bool
) -> Pooler:
    """For every process model, or for the leading one. Someone outside a prior counts too."""
    cohorts = {m.name: Cohort(m, people, question) for m in models if not m.descriptive}

    def jobs(comparison: Comparison, settings: Settings, seed: int) -> list[Job]:
        ranked = list(comparison.ranking.get("model", ()))
        names = list(cohorts) if every else [name for name in ranked if name in cohorts][:1]
        return [cohorts[name].job(settings, seed) for name in names]

    return jobs


def measure_pooler(models: Sequence[Model], question: Question, *, measures: bool) -> Pooler:
    """For the history's terms, and perhaps for each block's measures."""

    def jobs(description: Any, _: Settings, seed: int) -> list[Job]:
        own = measure_jobs(description, models, question, seed) if measures else ()
        return [*own, *history_jobs(description, question, seed)]

    return jobs


def saved_names(jobs: Iterable[Job]) -> dict[str, str]:
    """The name of each population's file."""
    code = package_identity()
    return {
        job.name[0]: safe_name(job.name[0], digest((job.fingerprint, code))[:16]) for job in jobs
    }


def load_populations(folder: Path, names: Mapping[str, str]) -> dict[str, Population]:
    """Those that a run's record names. One that is not there has failed."""
    found = {}
    for key, name in names.items():
        try:
            found[key] = Population.load(folder / POPULATIONS / f"{Path(name).name}.npz")
        except InputError as error:
            found[key] = Population.failed(key, f"{error} Run the same command again.")
    return found


def run_populations(
    jobs: Sequence[Job], folder: Path | None, names: Mapping[str, str], **runner: Any
) -> dict[str, Population]:
    """Those that the folder lacks are run, and saved under their `saved_names`."""
    found = load_populations(folder, names) if folder else {}
    missing = [job for job in jobs if job.name[0] not in found or found[job.name[0]].status != "ok"]

    def keep(outcome: Outcome) -> None:
        (key,) = outcome.name
        found[key] = outcome.result or Population.failed(key, str(outcome.error))
        if folder:
            found[key].save(folder / POPULATIONS / f"{names[key]}.npz")

    with use_compilation_cache():
        run_jobs(missing, here=True, arrived=keep, description="Pooling", **runner)
    return {job.name[0]: found[job.name[0]] for job in jobs}


def pooled_anew(result: Comparison) -> dict[str, Population]:
    """The populations of a folder of format 1, which has none. Its people were taken to be fixed.

    Its fits hold their data but no code, so a user's own model gets none.
    """
    fits = [result.fits[label, result.best] for label in result.kept]
    people, by_block = [fit.data for fit in fits], isinstance(result, Description)
    pooler = None
    if question := Question.unasked(people, by_block=by_block):
        if by_block:
            pooler = measure_pooler([], question, measures=True)
        else:
            try:
                model = catalogue.model(result.best).paper().fix(**fits[0].fixed)
                pooler = model_pooler([model], people, question, every=True)
            except InputError:
                message = "The folder does not hold that model's code. Give it to fit_population."
                return {result.best: Population.failed(result.best, message)}
    jobs = pooler(result, Settings(level=result.level), 0) if pooler else []
    return run_populations(jobs, None, {})
