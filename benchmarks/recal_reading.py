"""How long `read_trials` takes on 540,000 rows, against a plain `pandas.read_csv`.

Run: python benchmarks/recal_reading.py
"""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from jaxrecal._data.read import read_trials

ROWS = 540_000
PARTICIPANTS = 100


def simulated_table(*, sessions: int, distinct_soas: int) -> pd.DataFrame:
    """`ROWS` ternary trials, spread evenly over participants, sessions and phases."""
    rng = np.random.default_rng(0)
    block = np.arange(ROWS) * (PARTICIPANTS * sessions * 2) // ROWS
    session = block // 2 % sessions
    soa = rng.choice(np.linspace(-500, 500, distinct_soas).round(3), ROWS)
    measured = soa + rng.laplace(0, 60, ROWS)
    answers = np.array(["auditory_first", "simultaneous", "visual_first"])
    return pd.DataFrame(
        {
            "participant": block // (2 * sessions) + 1,
            "session": session + 1,
            "adapter_soa_ms": 100 * (session % 9 - 4),
            "phase": np.where(block % 2, "post", "pre"),
            "trial": np.arange(ROWS) - np.searchsorted(block, block) + 1,
            "soa_ms": soa,
            "response": answers[np.digitize(measured, [-100, 100])],
        }
    )


def main() -> None:
    """Print the best of three runs for the paper's design, and with more sessions or SOAs."""
    print(f"{ROWS:,} rows, {PARTICIPANTS} participants")
    print("sessions     SOAs  read_trials (s)  read_csv (s)  ratio")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trials.csv")
        for sessions, soas in ((9, 15), (90, 15), (9, 150), (9, 100_000)):
            simulated_table(sessions=sessions, distinct_soas=soas).to_csv(path, index=False)
            ours, plain = (
                min(timeit.repeat(partial(read, path), number=1, repeat=3))
                for read in (read_trials, pd.read_csv)
            )
            print(f"{sessions:8} {soas:8,} {ours:16.2f} {plain:13.2f} {ours / plain:6.1f}")


if __name__ == "__main__":
    main()
