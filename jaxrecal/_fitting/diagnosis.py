"""What the data say about the prior: parameters that they leave open, and data outside it."""

import numpy as np

from _inference.calls import Steps
from _inference.result import PLAINLY
from jaxrecal._fitting.psychometric import measures
from jaxrecal._fitting.reference import shared_curve
from jaxrecal._fitting.result import Fit
from jaxrecal._likelihood.forward import Forward
from jaxrecal._likelihood.layout import Layout
from jaxrecal._likelihood.parameters import WIDE, name_of
from jaxrecal._observer.variation import VARIATION

_TYPICAL_DAY_MS = 15


def left_open(laid: Layout) -> list[str]:
    """The parameters that shape only a rule's effects, if they outnumber the kinds of exposure."""
    if not laid.has_shift or laid.model.history:
        return []
    blocks = laid.data.blocks
    measured = {"criterion", "lapse", "guess", "tau", "tau_a", "tau_v", *VARIATION}
    if not all(block.exposure_trials for block in blocks):
        measured.add("bias")
    through_effects = [label for label in laid.names if name_of(label) not in measured]
    exposures = {
        (b.adapter_soa, b.exposure_trials, b.condition) for b in blocks if b.exposure_trials
    }
    return through_effects if len(through_effects) > len(exposures) else []


def outside_prior(laid: Layout, fit: Fit) -> Steps[str]:
    """Why the data lie outside the model's prior; empty if they do not.

    They do if the fit presses on a bound of `bias`, a tau, `criterion` or `lapse`, and the wide
    descriptive fit puts that parameter more than 4 sds beyond the same bound. With order trials
    alone, `guess` and `criterion` can stand in for a bias, so pressing on theirs counts for it too.
    So can a session's or a block's own freedom, so there a bias with the user's prior is always
    judged.
    """
    sides = {"lower": -1, "upper": 1}
    pressed = {c.names[0]: [sides[c.kind]] for c in fit.cautions if c.kind in sides}
    disguised = laid.data.tasks == ("order",) and {"guess", "criterion"} & {*map(name_of, pressed)}
    flexible = laid.model.observer.varies or laid.model.per_session == "all"
    if disguised or (flexible and laid.model.parameter("bias").bounds != WIDE["bias"]):
        pressed |= {label: [-1, 1] for label in laid.names if name_of(label) == "bias"}
    found = []
    for label in filter(pressed.__contains__, laid.names):
        parameter = laid.model.parameter(label)
        blocks = [i for i, sources in enumerate(laid.sources) if label in sources.values()]
        if (draws := (yield from _descriptive_draws(laid, parameter.name, blocks))) is None:
            continue
        sd = np.subtract(*np.quantile(draws, [0.84, 0.16])) / 2
        if parameter.name == "bias":
            # The fitted sd_day cannot serve, since it takes up what the bias cannot reach.
            sd = np.hypot(
                sd, _TYPICAL_DAY_MS * laid.model.observer.varies / len(set(laid.sessions)) ** 0.5
            )
        for way in pressed[label]:
            reached = bound = parameter.bounds[0 if way < 0 else 3]
            if parameter.name == "criterion" and way > 0 and laid.model.percept:
                test = (yield from Forward.at(laid, np.array([[*fit.estimate.values()]]))).test
                reached = max(bound, np.mean((test["hi"] - test["lo"])[0, blocks]) / 2)
            if way * (draws[0] - reached) > PLAINLY * sd:
                found.append(f"{label} is about {draws[0]:.3g} {parameter.unit}".rstrip())
                found[-1] += f" but its prior stops at {bound:g}"
    if not found:
        return ""
    return (
        f"The data lie outside the prior: {'; '.join(found)}. Set your own (--prior, or "
        "model.with_priors()). Beside --paper, --wide or model.wide() gives the wide ones."
    )


def _descriptive_draws(laid: Layout, name: str, blocks: list[int]) -> Steps[np.ndarray | None]:
    """The wide fit's counterpart of a parameter, averaged over the tests that use it."""
    counterparts = ("tau_a", "tau_v") if name in ("tau", "sigma") else (name,)
    if not blocks or not set(counterparts) <= {"bias", "tau_a", "tau_v", "criterion", "lapse"}:
        return None
    blocks = [i for i in blocks if laid.data.blocks[i].phase == "pre"] or blocks
    wide = yield from shared_curve(laid.data)
    if name == "bias" and laid.data.tasks == ("order",):
        return -(yield from measures(wide)).pss_ms[:, blocks].mean(1)
    values = wide.test | {"criterion": wide.test["hi"]}
    return np.mean([values[counterpart][:, blocks] for counterpart in counterparts], axis=(0, 2))
