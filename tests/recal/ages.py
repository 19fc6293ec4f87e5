"""Studies of young and older adults, who differ in precision and perhaps in learning rate.

The trials come from `people`, which shares no code with jaxrecal.
"""

import numpy as np
import pandas as pd

from tests.recal import people

SOAS = np.array([-500, -400, -300, -200, -100, -50, 50, 100, 200, 300, 400, 500])
GROUPS = {"older": (110, 240), "young": (60, 140)}
# The young and the older adults' median learning rate, and its sd on the log scale.
ROWS = {
    "equal": (0.0003, 0.0003, 0.25),
    "equal and high": (0.0008, 0.0008, 0.35),
    "halved": (0.0008, 0.0004, 0.35),
}


def trials(p, rng, repeats=10):
    """A shared pre-test and a post-test after each of -250 and 250 ms, on three days."""
    shifts = [0, *people.final_shifts("correction", p, np.array([-250.0, 250.0]), 250, rng)]
    soa, blocks = np.repeat(SOAS, repeats), []
    for session, adapter, shift in zip(("", "1", "2"), (np.nan, -250, 250), shifts, strict=True):
        day, own = rng.standard_normal((2, 3))
        offset, lo, hi, factor = people.block_state("", p, adapter, bool(session), shift, day, own)
        m = soa + offset + people.errors(p, rng, len(soa), factor)
        said = people.answers("simultaneity", m, lo, hi, p, rng)
        blocks.append(
            {"session": session, "adapter_soa_ms": adapter, "phase": "post" if session else "pre"}
            | {"soa_ms": soa, "response": said}
        )
    return pd.concat(map(pd.DataFrame, blocks))


def study(rates, seed, *, each=20, varying=True, slope=0.0):
    """The trials, with a `score` on which the log learning rate has this slope."""
    rng, tables = np.random.default_rng(seed), []
    for (group, (tau, criterion)), rate in zip(GROUPS.items(), rates[1::-1], strict=True):
        for i in range(each):
            score, own = rng.normal(50, 10), tau * rng.lognormal(0, 0.2)
            p = {"bias": rng.normal(-10, 25), "tau_a": own, "tau_v": own, "lapse": 0.02}
            p["criterion"] = criterion * rng.lognormal(0, 0.2)
            p["learning_rate"] = rate * rng.lognormal(slope * (score - 50), rates[2])
            p |= {name: varying * x * rng.lognormal(0, 0.25) for name, x in people.REAL.items()}
            p["sd_effect"] /= 3
            head = {"participant": f"{group}{i + 1}", "group": group, "score": round(score, 2)}
            tables.append(trials(p, rng).assign(**head, exposure_trials=250))
    return pd.concat(tables, ignore_index=True)
