"""The built-in models."""

from difflib import get_close_matches

from _multisensory.errors import InputError
from jaxrecal._likelihood import parameters as table
from jaxrecal._likelihood.model import Model
from jaxrecal._observer import population_code, rules, widening
from jaxrecal._observer.percept import causal_percept

NULL_FAMILY = "unchanged"
_FAMILIES = {
    "causal": (table.CAUSAL_PARAMETERS, causal_percept),
    "contingent": (table.CONTINGENT_PARAMETERS, None),
    "correction": (table.CORRECTION_PARAMETERS, None),
}


def _process(family: str, form: str, rule: rules.Rule) -> Model:
    parameters, percept = _FAMILIES[family]
    noise = "independent" if form == "independent" else "specific"
    return Model(f"{family}-{form}", rule, parameters, noise=noise, percept=percept, family=family)


def _descriptive(noise: str, change: str) -> Model:
    return (
        Model(
            f"{noise}-{change}-shift",
            None,
            [table.WIDENING] if change == "criterion" else [],
            noise="specific" if noise == "exponential" else noise,
            family=f"{change}-shift",
            push=widening.if_beyond if change == "criterion" else None,
            per_session="widening" if change == "criterion" else "bias",
        )
        .paper()
        .wide()
    )


_PAPER = [
    _process(family, form, rule)
    for family, rule in zip(
        _FAMILIES, (rules.CAUSAL, rules.CONTINGENT, rules.CORRECTION), strict=True
    )
    for form in ("specific", "independent")
]
_VARIANTS = [
    _process("causal", "update", rules.CAUSAL_UPDATE),
    _process("contingent", "mirrored", rules.CONTINGENT_MIRRORED),
]
_DESCRIPTIVE = [
    _descriptive(noise, change)
    for change in ("bias", "criterion")
    for noise in ("exponential", "gaussian")
]
_RIVALS = [
    Model(f"{family}-{form}", None, parameters, noise=form, push=push, family=family)
    for family, parameters, push in (
        ("widening", table.WIDENING_PARAMETERS, widening.toward_the_adapter),
        (NULL_FAMILY, (), widening.not_at_all),
    )
    for form in ("specific", "independent")
]
_BY_BLOCK = {
    noise: Model(f"{noise}-by-block", None, [], noise=form, per_session="all").paper().wide()
    for noise, form in (("exponential", "specific"), ("gaussian", "gaussian"))
}
POPULATION_CODE = Model(
    "population-code", None, table.POPULATION_PARAMETERS, answers=population_code.answers
)
BUILT_IN = {
    model.name: model
    for model in (
        *_PAPER,
        *_RIVALS,
        *_VARIANTS,
        POPULATION_CODE,
        *_BY_BLOCK.values(),
        *_DESCRIPTIVE,
    )
}
PAPER_MODELS = tuple(model.name for model in _PAPER)
DEFAULT_MODELS = PAPER_MODELS + tuple(model.name for model in _RIVALS)
DESCRIPTIVE_MODELS = tuple(model.name for model in _DESCRIPTIVE)
BY_BLOCK_MODELS = {noise: model.name for noise, model in _BY_BLOCK.items()}


def model(name: str | Model) -> Model:
    """A built-in model, such as `causal-specific`.

    A suffix such as `+learning_rate@exposure` lets a parameter differ by condition, as
    `Model.by_condition` does. `+fast`, `+leak` and `+habits` are the parts of
    `Model.trial_by_trial`.
    """
    if isinstance(name, Model):
        return name
    base, *variations = str(name).strip().lower().split("+")
    if base not in BUILT_IN:
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(base, BUILT_IN, 1))
        raise InputError(f"Unknown model {base!r}.{hint} The models are {', '.join(BUILT_IN)}.")
    found = BUILT_IN[base]
    parts = {part: part in variations for part in ("fast", "leak", "habits")}
    if any(parts.values()):
        found = found.trial_by_trial(**parts)
    for variation in (variation for variation in variations if variation not in parts):
        parameter, _, during = variation.partition("@")
        found = found.by_condition(parameter, during=during)
    return found
