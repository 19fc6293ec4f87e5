"""From names, priors and an options file to the models of a run."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from _multisensory.errors import InputError
from jaxrecal._data.options import load_options
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.model import Model


def _variant(entry: Any) -> Model:
    keys = set(entry) if isinstance(entry, dict) else set()
    if not {"model", "vary", "during"} <= keys <= {"model", "vary", "during", "name"}:
        raise InputError(f"A variant has model, vary, during and optionally name, not {entry!r}.")
    names = [entry["vary"]] if isinstance(entry["vary"], str) else entry["vary"]
    model = catalogue.model(entry["model"]).by_condition(*names, during=entry["during"])
    return model.named(str(entry.get("name", model.name)))


def _targets(model: Model, key: str) -> list[str]:
    """The parameters that a key such as `lapse`, `tau` or `causal:learning_rate` sets."""
    scope, _, name = key.rpartition(":")
    if scope not in ("", model.name, model.name.partition("+")[0], model.family):
        return []
    names = ("tau", "tau_a", "tau_v") if name == "tau" else (name,)
    return [parameter.name for parameter in model.parameters if parameter.name in names]


def _apply(models: list[Model], edit: str, values: Mapping[str, Any], shared: bool) -> list[Model]:
    """Edit the models. A file is `shared` between commands, so it may speak of other models."""
    # The more particular a key, the later it is applied.
    for key in sorted(values, key=lambda key: (":" in key, not key.endswith("tau"))):
        touched = [(model, name) for model in models for name in _targets(model, key)]
        if not touched and not (
            shared and any(_targets(m, key) for m in catalogue.BUILT_IN.values())
        ):
            raise InputError(f"None of {', '.join(m.name for m in models)} has a parameter {key}.")
        families = {model.family for model, _ in touched}
        if key == "learning_rate" and len(families) > 1 and values[key] != 0:
            raise InputError(
                "learning_rate has another scale in each family. Name one, as in "
                f"{min(families)}:learning_rate."
            )
        models = [getattr(m, edit)(**dict.fromkeys(_targets(m, key), values[key])) for m in models]
    return models


def is_paper(options: Mapping[str, Any]) -> bool:
    """Whether an analysis's keywords, or the file that they name, ask for the published set-up."""
    tables = load_options(options["options"]) if options.get("options") else {}
    return bool(options.get("paper")) or tables.get("priors", {}).get("preset") == "paper"


def configure(
    models: str | Model | Iterable[str | Model] | None,
    default: Sequence[str],
    *,
    paper: bool = False,
    wide: bool = False,
    priors: Mapping[str, Sequence[float]] | None = None,
    fixed: Mapping[str, float] | None = None,
    options: str | PathLike[str] | None = None,
) -> list[Model]:
    """The models, with the options file's variants added and all priors applied. Keywords win."""
    tables = load_options(options) if options else {}
    if isinstance(models, str):
        models = models.split(",")
    named = default if models is None else [models] if isinstance(models, Model) else models
    found = [*map(catalogue.model, named), *map(_variant, tables.get("variants", ()))]
    names = [model.name for model in found]
    if not names or len(set(names)) < len(names):
        raise InputError(
            f"Give one or more models, each with its own name (see Model.named): {names}."
        )
    from_file = dict(tables.get("priors", {}))
    if (preset := from_file.pop("preset", None)) not in (None, "paper", "wide"):
        raise InputError(f"The preset of priors is paper or wide, not {preset!r}.")
    if is_paper({"paper": paper, "options": options}):
        found = [model.paper() for model in found]
    if wide or preset == "wide":
        found = [model.wide() for model in found]
    for bounds, values, shared in (
        (from_file, tables.get("fixed", {}), True),
        (priors or {}, fixed or {}, False),
    ):
        found = _apply(_apply(found, "with_priors", bounds, shared), "fix", values, shared)
    return found
