"""Which forms of the models compete, given what the data hold."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from jaxrecal._data.records import Data
from jaxrecal._data.sequence import TEST
from jaxrecal._likelihood import catalogue
from jaxrecal._likelihood.model import Model


def _changing_adapters(data: Data) -> bool:
    """Whether only the rows of exposure and top-ups say what the adapters were."""
    return data.lacks_adapter and any(
        np.isfinite(own.soa[own.kind != TEST]).any() for b in data.blocks if (own := b.sequence)
    )


def needs_order(people: Sequence[Data], *, by_default: bool) -> bool:
    """Whether only trial-by-trial models can give these data their due."""
    tests_alone = all(data.ordered and {b.phase for b in data.blocks} == {"pre"} for data in people)
    between = any(data.topped_up or _changing_adapters(data) for data in people)
    return bool(people) and (between or (tests_alone and by_default))


def _without_exposure(model: Model, by_default: bool) -> Iterator[Model]:
    """Without its fast state a rule is the null. Habits are there or not, as fits are short."""
    if model.update or (by_default and model.push):
        null = catalogue.model(f"{catalogue.NULL_FAMILY}-{model.noise}")
        for own in [model.trial_by_trial()] * bool(model.update) + [null]:
            yield from (own, own.trial_by_trial(habits=True))
    else:
        yield from (model, model.trial_by_trial(habits=True))


def _with_exposure(model: Model, top_ups: bool) -> Iterator[Model]:
    """All have habits, so that a part is judged against models that differ in it alone."""
    for fast, leak in product((False, True), (False, True)[: 1 + top_ups]):
        yield model.trial_by_trial(fast=fast, leak=leak, habits=True)


def lineup(
    models: Sequence[Model], people: Sequence[Data], *, asked: bool, by_default: bool, rivals: bool
) -> list[Model]:
    """The models with their trial-by-trial forms.

    Args:
        models: One that is trial by trial already only gains a form that learns from top-ups.
        people: The data, or a design's.
        asked: Whether the user asked for these forms. Block models that ignore top-ups then stay.
        by_default: Whether the user named no model. After an exposure, the forms are then those of
            the `-specific` models.
        rivals: Whether to add the forms that a comparison needs.
    """
    top_ups, exposed = (any(getattr(data, k) for data in people) for k in ("topped_up", "exposed"))
    changing = any(map(_changing_adapters, people))
    found: list[Model] = []
    for model in models:
        if model.descriptive or model.answers:
            found.append(model)
        elif model.history:
            found += [model, model.trial_by_trial(fast=False, leak=top_ups and rivals)]
        elif not rivals:
            found += [model.trial_by_trial(), model.trial_by_trial(leak=top_ups)]
        elif not exposed:
            found += _without_exposure(model, by_default)
        elif not (changing and by_default and model.needs_adapter and not model.update):
            if not model.needs_adapter or (not changing and (asked or not model.update)):
                found.append(model)
            if not by_default or model.noise == "specific":
                found += _with_exposure(model, top_ups)
    # A model that the user gave is kept, rather than a built-in one of the same name.
    given = {model.name: model for model in models}
    return list({model.name: given.get(model.name, model) for model in found}.values())
