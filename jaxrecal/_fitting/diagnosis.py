"""What the data say about the prior: bounds pressed on, parameters left open, data outside it."""

from collections import OrderedDict
from typing import NamedTuple

import numpy as np

from _multisensory.files import digest
from jaxrecal._data.records import Data
from jaxrecal._fitting.modes import find_modes
from jaxrecal._fitting.psychometric import measures
from jaxrecal._fitting.target import Target
from jaxrecal._likelihood import prior
from jaxrecal._likelihood.catalogue import BUILT_IN
from jaxrecal._likelihood.forward import Forward
from jaxrecal._likelihood.layout import Layout, layout

# The wide descriptive model, with room to find that data lie outside even the wide priors.
_REFERENCE = BUILT_IN["exponential-bias-shift"].with_priors(
    bias=(-3000, -100, 100, 3000), criterion=(0, 30, 250, 3000), lapse=(0.0001, 0.01, 0.05, 0.95)
)
_PLAINLY = 4.0  # standard deviations
_references: OrderedDict[str, Forward] = OrderedDict()


class Notes(NamedTuple):
    """Per parameter: the bound that it presses on (-1, 0 or 1), and whether it is left open."""

    pressed: np.ndarray
    unidentified: np.ndarray


def parameter_notes(laid: Layout, estimate: np.ndarray, samples: np.ndarray) -> Notes:
    """Judge each free parameter.

    It presses on a bound if it lies within 4 sds of it, in the outer half of the prior's ramp.
    It is not identified if its sd is over 80% of the prior's, or if it shapes only the effects,
    and there are more such parameters than there are different exposures.
    """
    bounds, sd = laid.model.prior_bounds(laid.names), samples.std(0)
    lower, low, high, upper = bounds.T
    below = estimate - lower <= np.minimum((low - lower) / 2, _PLAINLY * sd) + 1e-6 * (
        upper - lower
    )
    above = upper - estimate <= np.minimum((upper - high) / 2, _PLAINLY * sd) + 1e-6 * (
        upper - lower
    )
    open_ = sd > 0.8 * prior.standard_deviation(bounds)
    if laid.model.update is not None:
        blocks = laid.data.blocks
        measured = {"criterion", "lapse", "guess", "tau", "tau_a", "tau_v"}
        measured |= (
            {"bias"} if any(b.phase == "pre" or not b.exposure_trials for b in blocks) else set()
        )
        through_effects = np.array(
            [laid.model.parameter(n).name not in measured for n in laid.names]
        )
        exposures = {
            (b.adapter_soa, b.exposure_trials, b.condition) for b in blocks if b.exposure_trials
        }
        open_ |= through_effects & (through_effects.sum() > len(exposures))
    return Notes(above.astype(int) - below, open_)


def reference_fit(data: Data) -> Forward:
    """Draws from the normal approximation to the wide descriptive fit. Its seed is fixed."""
    key = digest(data)
    if (found := _references.get(key)) is None:
        target, rng = Target(layout(_REFERENCE, data)), np.random.default_rng(0)
        mode = find_modes(target, rng)
        z = rng.multivariate_normal(mode.centres[0], mode.scatters[0], 511, method="cholesky")
        found = Forward(target.layout, target(np.vstack([mode.centres[:1], z])).parameters)
        _references[key] = found
        if len(_references) > 128:
            _references.popitem(last=False)
    return found


def outside_prior(laid: Layout, estimate: np.ndarray, notes: Notes) -> str:
    """Why the data lie outside the model's prior; empty if they do not.

    They do if the fit presses on a bound of `bias`, a tau, `criterion` or `lapse`, and the wide
    descriptive fit puts that parameter more than 4 sds beyond the same bound. With order trials
    alone, `guess` and `criterion` can stand in for a bias, so pressing on theirs counts for it too.
    """
    found = []
    pressing = {
        laid.model.parameter(n).name
        for n, side in zip(laid.names, notes.pressed, strict=True)
        if side
    }
    disguised = laid.data.tasks == ("order",) and bool(pressing & {"guess", "criterion"})
    for label, side in zip(laid.names, notes.pressed, strict=True):
        parameter = laid.model.parameter(label)
        sides = (-1, 1) if disguised and parameter.name == "bias" else (side,) if side else ()
        if not sides or (draws := _descriptive_draws(laid, label)) is None:
            continue
        sd = np.subtract(*np.quantile(draws, [0.84, 0.16])) / 2
        for way in sides:
            bound = parameter.bounds[0 if way < 0 else 3]
            reached = bound
            if parameter.name == "criterion" and way > 0:  # A percept widens the window.
                reached = max(bound, _half_window(laid, estimate, label))
            if way * (draws[0] - reached) > _PLAINLY * sd:
                found.append(f"{label} is about {draws[0]:.3g} {parameter.unit}".rstrip())
                found[-1] += f" but its prior stops at {bound:g}"
    if not found:
        return ""
    return (
        f"The data lie outside the prior: {'; '.join(found)}. Use the wide priors (--wide, or "
        "model.wide()) or set your own (--prior, or model.with_priors())."
    )


def _half_window(laid: Layout, estimate: np.ndarray, label: str) -> float:
    """Half the distance between the fitted decision bounds, where `label` is in force."""
    test = Forward(laid, estimate[None]).values.test
    sets = [i for i, sources in enumerate(laid.test_sources) if label in sources.values()]
    return float(np.mean(test["hi"][0, sets] - test["lo"][0, sets]) / 2)


def _descriptive_draws(laid: Layout, label: str) -> np.ndarray | None:
    """The wide fit's counterpart of a parameter, averaged over the tests that use it."""
    name = laid.model.parameter(label).name
    counterparts = ("tau_a", "tau_v") if name in ("tau", "sigma") else (name,)
    if not set(counterparts) <= {"bias", "tau_a", "tau_v", "criterion", "lapse"}:
        return None
    blocks = [i for i, s in enumerate(laid.test_sets) if label in laid.test_sources[s].values()]
    blocks = [i for i in blocks if laid.data.blocks[i].phase == "pre"] or blocks
    if not blocks:
        return None
    wide = reference_fit(laid.data)
    if name == "bias" and laid.data.tasks == ("order",):
        return -measures(wide).pss_ms[:, blocks].mean(1)
    sets = np.take(wide.layout.test_sets, blocks)
    values = wide.values.test | {"criterion": wide.values.test["hi"]}
    return np.mean([values[counterpart][:, sets] for counterpart in counterparts], axis=(0, 2))
