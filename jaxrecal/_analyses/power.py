"""The power of `fit_population` to show that two groups differ in one parameter.

A full fit of each simulated study would take hours. So a pool of people is simulated once for each
group, and each person's likelihood of that parameter is found with the others integrated over
their true population. A study is a resample of the pools, and its posterior is exact on a grid.
What it costs not to know the other parameters' differences is taken from the Fisher information.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from _inference.population import Population
from _inference.power import Arm, Pool, likelihoods, rejection_rates
from _inference.scales import Scale
from _multisensory.checks import checked_numbers
from _multisensory.errors import InputError
from _multisensory.job import Job, job_seed
from jaxrecal._analyses.population import crowd_of, scales_of
from jaxrecal._analyses.simulate import draw_rows, simulate_data
from jaxrecal._data.records import Design
from jaxrecal._likelihood.engines import MOMENTS
from jaxrecal._likelihood.evaluate import design_layout
from jaxrecal._likelihood.layout import layout
from jaxrecal._likelihood.model import Model
from jaxrecal._likelihood.pooled import from_pooled, to_pooled

POOL = 600
_PEOPLE_IN_A_JOB = 100
_LEAST_SD = 0.02


@dataclass(frozen=True, eq=False)
class Plan:
    """Two groups in one design. `arms` has their means and sds, in standard values."""

    model: Model
    design: Design | None
    scales: dict[str, Scale]
    parameter: str
    arms: tuple[Arm, Arm]

    @classmethod
    def of(
        cls,
        model: Model,
        design: Design | None,
        difference: Mapping[str, float],
        given: Mapping[str, Sequence[float]],
        source: Population | pd.DataFrame | None,
    ) -> Self:
        """From a user's arguments; see `power`."""
        laid = design_layout(model, design)
        scales = scales_of([laid])
        if model.descriptive or not isinstance(difference, Mapping) or len(difference) != 1:
            raise InputError(
                "Give a process model and one parameter's difference, as in --difference "
                "learning_rate=0.5 (Python: {'learning_rate': 0.5})."
            )
        if unknown := [name for name in (*difference, *given) if name not in scales]:
            raise InputError(f"{model.name} has no {unknown[0]} here. It has {', '.join(scales)}.")
        rows = draw_rows(laid, 500, 0, None if isinstance(source, Population) else source)
        rows = to_pooled(laid, rows)
        standard = np.array([s.standard(x) for s, x in zip(scales.values(), rows.T, strict=True)])
        mean, sd = standard.mean(1), standard.std(1)
        known = _fitted(source, scales) if isinstance(source, Population) else {}
        for i, (name, scale) in enumerate(scales.items()):
            if name in (pairs := {**known, **given}):
                pair = checked_numbers(name, pairs[name], -1e6, 1e6)
                if len(pair) > 2 or not scale.holds(pair[0]) or (pair[1:] < 0).any():
                    raise InputError(
                        f"{name} takes a median between {scale.domain[0]:g} and "
                        f"{scale.domain[1]:g}, and perhaps an sd, not {pairs[name]}."
                    )
                mean[i] = scale.standard(pair[0])
                sd[i] = pair[1] / scale.step if len(pair) > 1 else sd[i]
        ((name, size),) = difference.items()
        scale, at = scales[name], list(scales).index(name)
        size = checked_numbers(f"The difference in {name}", size, -1e4, 1e4)[0]
        median = scale.natural(mean[at])
        changed = median + size if scale.kind == "linear" else median * size
        if changed == median or not scale.holds(changed):
            how = "an amount to add" if scale.kind == "linear" else "a ratio"
            raise InputError(
                f"The difference in {name} is {how}, and {size:g} would take the median from "
                f"{median:.3g} to {changed:.3g}."
            )
        first = Arm(mean, sd.clip(_LEAST_SD))
        second = first._replace(
            mean=np.where(np.arange(len(mean)) == at, scale.standard(changed), mean)
        )
        return cls(model, design, scales, name, (first, second))

    @property
    def population(self) -> pd.DataFrame:
        """Each parameter's median in both groups, and its sd on its scale."""
        (first, sds), (second, _) = self.arms
        rows = [
            (
                name,
                scale.natural(first[i]),
                scale.natural(second[i]),
                scale.unit,
                scale.step * sds[i],
                scale.kind,
            )
            for i, (name, scale) in enumerate(self.scales.items())
        ]
        columns = ["parameter", "median", "changed_median", "unit", "sd", "scale"]
        return pd.DataFrame(rows, columns=columns)

    def _pool(self, arm: Arm, seed: int) -> Pool:
        rng, laid = np.random.default_rng(seed), design_layout(self.model, self.design)
        standard = rng.normal(*arm, (_PEOPLE_IN_A_JOB, len(self.scales))).T
        rows = [
            s.natural(z).clip(*s.domain)
            for s, z in zip(self.scales.values(), standard, strict=True)
        ]
        truth = from_pooled(laid, np.transpose(rows))
        people = [simulate_data(laid, row, int(rng.integers(2**31)), "") for row in truth]
        layouts = [layout(self.model, data) for data in people]
        crowd = crowd_of(layouts, [MOMENTS] * len(people), self.scales)
        at = list(self.scales).index(self.parameter)
        return likelihoods(crowd, standard[..., None], self.arms, arm, at, rng)

    def jobs(self, seed: int) -> list[Job]:
        """The first group's pool, and then the second's."""
        names = [(str(k), str(part)) for k in (0, 1) for part in range(POOL // _PEOPLE_IN_A_JOB)]
        return [
            Job(name, partial(self._pool, self.arms[int(name[0])], job_seed(seed, *name)), {})
            for name in names
        ]

    def table(
        self, parts: Sequence[Pool], sizes: Sequence[int], level: float, seed: int
    ) -> pd.DataFrame:
        """From the results of `jobs`."""
        halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        pools = [Pool(*map(np.concatenate, zip(*half, strict=True))) for half in halves]
        at, rng = list(self.scales).index(self.parameter), np.random.default_rng(seed)
        rows = [(n, *rejection_rates(pools, self.arms, at, n, level, rng)) for n in sizes]
        columns = ["participants", "power", "power_se", "false_positives", "false_positives_se"]
        return pd.DataFrame(rows, columns=columns)


def _fitted(population: Population, scales: Mapping[str, Scale]) -> dict[str, Sequence[float]]:
    """The medians and sds, averaged over the groups."""
    found = {}
    for name, own in population.typical.groupby("parameter"):
        if scale := scales.get(str(name)):
            sds = population.spreads["estimate"][population.spreads["parameter"] == name]
            found[str(name)] = [
                scale.unlink(scale.link(own["estimate"].to_numpy()).mean()),
                sds.mean(),
            ]
    return found  # type: ignore[return-value]
