"""The effect of earlier trials, as a job for each participant and phase, and its table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from _inference.calls import Steps
from _multisensory.checks import checked_numbers
from _multisensory.digest import digest
from _multisensory.errors import InputError
from _multisensory.job import Job
from jaxrecal._analyses.fits import Fits, Work
from jaxrecal._data.lags import lagged
from jaxrecal._data.records import Data
from jaxrecal._data.runs import stretches
from jaxrecal._fitting.history import fit_kernel
from jaxrecal._fitting.result import Fit

FAMILY = "history"
_NAME = "The analysis of history"
MAX_LAGS = 20
ANSWER, WINDOW = "answer[1]", "window[1]"
PHASES = ("pre", "post")
COLUMNS = ["participant", "phase", "term", "estimate", "lower", "upper", "sd"]


def _fitting(name: str, data: Data, lags: int, noise: str | None, level: float) -> Steps[Fit]:
    kernel = yield from fit_kernel(lagged(stretches(data, _NAME), lags), noise)
    reach = ndtri((1 + level) / 2) * kernel.sd
    table = pd.DataFrame(
        {"parameter": [*(f"stimulus[{lag}]" for lag in range(1, lags + 1)), ANSWER, WINDOW]}
        | {"estimate": kernel.estimate, "sd": kernel.sd}
        | {"lower": kernel.estimate - reach, "upper": kernel.estimate + reach, "unit": "ms"}
        | {"note": np.where(np.isnan(kernel.sd), "not identified", "")}
    )
    shown = [True] * lags + [data.tasks != ("simultaneity",), "simultaneity" in data.tasks]
    fit = Fit(
        data=data,
        model=name,
        family=FAMILY,
        engine="",
        method="scoring",
        evidence_kind="",
        seed=0,
        level=level,
        status="ok",
        observations=data.trials,
        parameters=table[shown].reset_index(drop=True),
    )
    failure = "The search for the effects of earlier trials did not settle. Try a shorter history."
    return fit if kernel.converged else fit.invalid("not_converged", failure)


def history_jobs(people: Sequence[Data], lags: int, noise: str | None, level: float) -> list[Job]:
    """A job named `(participant, "history-pre")`, or `-post`, for each one's phases."""
    if np.ndim(lags):
        raise InputError(f"history is one number, of earlier trials, not {lags!r}.")
    lags = int(checked_numbers("history", lags, 1, MAX_LAGS, whole=True)[0])
    jobs = []
    for data in people:
        for phase in PHASES:
            own = replace(data, blocks=tuple(b for b in data.blocks if b.phase == phase))
            if stretches(own, _NAME):  # This refuses trials in no known order.
                name = f"{FAMILY}-{phase}"
                settings = {"history": str(lags), "noise": str(noise), "level": str(level)}
                work = Work(partial(_fitting, name, own, lags, noise, level))
                fingerprint = {"data": digest(own)} | settings
                jobs.append(Job((data.participant, name), work, fingerprint, FAMILY))
    return jobs


@dataclass(frozen=True, eq=False)
class History(Fits):
    """The results of `history_jobs`."""

    @cached_property
    def _terms(self) -> pd.DataFrame:
        table = self.gather(
            lambda f: f.parameters.assign(phase=f.data.blocks[0].phase), self.models
        )
        return table.rename(columns={"parameter": "term"}).reindex(columns=COLUMNS)

    @property
    def of_window(self) -> bool:
        """Whether `answer[1]` is the change in the window, as in a simultaneity task alone."""
        return ANSWER not in set(self._terms["term"])

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each valid fit's terms in ms, which are NaN where its trials leave them open."""
        return self._terms.replace({"term": {WINDOW: ANSWER}}) if self.of_window else self._terms
