"""The analyses that need no data: power, recovery and sweeps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from _inference.population import Population
from _multisensory.cache import use_compilation_cache
from _multisensory.checks import checked_level, checked_numbers, checked_seed
from _multisensory.digest import digest
from _multisensory.errors import InputError
from _multisensory.files import write_table
from _multisensory.jobs import run_jobs
from jaxrecal._analyses.compare import Comparison
from jaxrecal._analyses.configure import Models, Setup
from jaxrecal._analyses.fits import Fits
from jaxrecal._analyses.power import Plan
from jaxrecal._analyses.recover import Recovery, simulate_groups
from jaxrecal._analyses.sweep import base_values, decoding_table, sweep_table
from jaxrecal._data.records import Data, Design
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.evaluate import planned
from jaxrecal._likelihood.model import Model
from jaxrecal._runs import Folder, load_results, opened, run_fits


def power(
    difference: Mapping[str, float],
    model: Model | str = "correction-specific",
    design: Design | None = None,
    *,
    participants: Sequence[int] = (10, 20, 40, 80),
    population: Mapping[str, Sequence[float]] | None = None,
    parameters_from: Comparison | Population | Folder | None = None,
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
        parameters_from: A pilot's population, comparison or folder, for the other parameters. It
            gives its average group, or else its estimates. By default people are typical ones.
        level: A difference is shown if the interval with this probability excludes zero.
        out: A folder for `power.csv` and `report.html`.
        seed: The same seed gives the same table.
        **options: Those of `compare` for the priors and the runner.
    """
    sizes = np.unique(checked_numbers("participants", participants, 2, 2000, whole=True)).astype(
        int
    )
    level, seed = checked_level(level), checked_seed(seed)
    chosen = Setup.taken_from(options).models([model], people=planned(design), rivals=False)[0]
    design = (design or Design.paper()).in_order() if chosen.history else design
    source = _pilot(parameters_from, chosen.name)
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


def _pilot(
    source: Comparison | Population | Folder | None, model: str
) -> Population | pd.DataFrame | None:
    if isinstance(source, Population):
        if (source.model, source.status) != (model, "ok"):
            raise InputError(
                f"parameters_from must be a valid population of {model}, but this one is of "
                f"{source.model}, with the status {source.status}."
            )
        return source
    if (fits := _loaded(source)) is None:
        return None
    fitted = getattr(fits, "populations", {}).get(model)
    return fitted if fitted and fitted.status == "ok" else fits.parameters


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
