"""From names, priors and an options file to the models of a run."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from _multisensory.errors import InputError
from jaxrecal._analyses.lineup import lineup, needs_order
from jaxrecal._data.options import load_options
from jaxrecal._data.records import Data
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.model import Model

Models = str | Model | Iterable[str | Model] | None


def _variant(entry: Any) -> Model:
    keys = set(entry) if isinstance(entry, dict) else set()
    if not {"model", "vary", "during"} <= keys <= {"model", "vary", "during", "name"}:
        raise InputError(f"A variant has model, vary, during and optionally name, not {entry!r}.")
    names = [entry["vary"]] if isinstance(entry["vary"], str) else entry["vary"]
    model = catalogue.model(entry["model"]).by_condition(*names, during=entry["during"])
    return model.named(str(entry.get("name", model.name)))


def targets(model: Model, key: str) -> list[str]:
    """The parameters that a key such as `lapse`, `tau` or `causal:learning_rate` sets."""
    scope, _, name = key.rpartition(":")
    if scope not in ("", model.name, model.name.partition("+")[0], model.family):
        return []
    names = ("tau", "tau_a", "tau_v") if name == "tau" else (name,)
    return [parameter.name for parameter in model.parameters if parameter.name in names]


def _every_model() -> Iterator[Model]:
    for model in catalogue.BUILT_IN.values():
        yield model.trial_by_trial(leak=True, habits=True) if model.update else model


def _apply(models: list[Model], edit: str, values: Mapping[str, Any], shared: bool) -> list[Model]:
    """Edit the models. A file is `shared` between commands, so it may speak of other models."""
    # The more particular a key, the later it is applied.
    for key in sorted(values, key=lambda key: (":" in key, not key.endswith("tau"))):
        touched = [(model, name) for model in models for name in targets(model, key)]
        if not touched and not (shared and any(targets(m, key) for m in _every_model())):
            raise InputError(f"None of {', '.join(m.name for m in models)} has a parameter {key}.")
        families = {model.family for model, _ in touched}
        if key in ("learning_rate", "fast_rate") and len(families) > 1 and values[key] != 0:
            raise InputError(
                f"{key} has another scale in each family. Name one, as in {min(families)}:{key}."
            )
        models = [getattr(m, edit)(**dict.fromkeys(targets(m, key), values[key])) for m in models]
    return models


@dataclass(frozen=True)
class Setup:
    """An analysis's options about its models, with the options file read once."""

    paper: bool
    wide: bool
    trial_by_trial: bool
    variants: Sequence[Any]
    edits: Sequence[tuple[Mapping[str, Any], Mapping[str, Any], bool]]
    """Priors, fixed values, and whether they are the file's. Keywords come last, and win."""

    @classmethod
    def taken_from(cls, options: dict[str, Any]) -> Self:
        """Remove `paper`, `wide`, `trial_by_trial`, `priors`, `fixed` and `options`."""
        tables = load_options(path) if (path := options.pop("options", None)) else {}
        from_file = dict(tables.get("priors", {}))
        if (preset := from_file.pop("preset", None)) not in (None, "paper", "wide"):
            raise InputError(f"The preset of priors is paper or wide, not {preset!r}.")
        paper, wide, trial_by_trial = (
            bool(options.pop(key, False)) or preset == key
            for key in ("paper", "wide", "trial_by_trial")
        )
        priors, fixed = (options.pop(key, None) or {} for key in ("priors", "fixed"))
        edits = (from_file, tables.get("fixed", {}), True), (priors, fixed, False)
        return cls(paper, wide, trial_by_trial, tables.get("variants", ()), edits)

    def models(
        self,
        models: Models,
        default: Sequence[str] = (),
        people: Sequence[Data] = (),
        *,
        rivals: bool = True,
    ) -> list[Model]:
        """The models, with the file's variants added and all priors applied.

        Args:
            models: Those that the user named, if any.
            default: Otherwise these, or else those of `compare`.
            people: The data, which may call for trial-by-trial forms.
            rivals: Whether the models are to compete, and not each to be taken as true.
        """
        if isinstance(models, str):
            models = models.split(",")
        default = default or (catalogue.PAPER_MODELS if self.paper else catalogue.DEFAULT_MODELS)
        named = default if models is None else [models] if isinstance(models, Model) else models
        found = [*map(catalogue.model, named), *map(_variant, self.variants)]
        names = [model.name for model in found]
        if not names or len(set(names)) < len(names):
            raise InputError(
                f"Give one or more models, each with its own name (see Model.named): {names}."
            )
        unnamed = models is None
        if self.trial_by_trial or (not self.paper and needs_order(people, by_default=unnamed)):
            found = lineup(
                found, people, asked=self.trial_by_trial, by_default=unnamed, rivals=rivals
            )
        if self.paper:
            found = [model.paper() for model in found]
        if self.wide:
            found = [model.wide() for model in found]
        for bounds, values, shared in self.edits:
            found = _apply(_apply(found, "with_priors", bounds, shared), "fix", values, shared)
        return found


def configure(models: Models, default: Sequence[str], **options: Any) -> list[Model]:
    """`Setup.models` for these options, where no data bear on the choice."""
    return Setup.taken_from(options).models(models, default, rivals=False)
