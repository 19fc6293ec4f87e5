"""The `.mat` files of Li, Hong, Badde and Landy (2025), one per participant, session and phase."""

import re
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from _multisensory.errors import InputError

_NAME = re.compile(r"(pre|post)test_sub(.+)_session(.+)", re.IGNORECASE)
_ORDER = {1: "visual_first", 2: "simultaneous", 3: "auditory_first"}


def matlab_table(path: Path) -> pd.DataFrame:
    """One file's trials in the canonical columns, with times in seconds, indexed by trial."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    name = _NAME.fullmatch(path.stem)
    if name is None:
        raise InputError(
            f"{path}: a .mat file must be named like pretest_sub3_session1.mat or "
            "posttest_sub3_session1.mat. Export other MATLAB data with writetable, as CSV."
        )
    phase = name[1].lower()
    try:
        content = loadmat(path, simplify_cells=True, variable_names=["ExpInfo", "Response"])
    except (MatReadError, ValueError, TypeError, IndexError, NotImplementedError, zlib.error):
        raise InputError(
            f"{path} is not a .mat file that can be read. Save it from MATLAB with -v7."
        ) from None
    try:
        soa = np.asarray(content["ExpInfo"]["trialSOA"], dtype=float).ravel()
        order = np.asarray(content["Response"]["order"], dtype=float).ravel()
        adapter = float(content["ExpInfo"]["adaptor"]) if phase == "post" else np.nan
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(
            f"{path} must hold the numbers ExpInfo.trialSOA, Response.order and, in a post-test, "
            "ExpInfo.adaptor."
        ) from None
    if len(soa) != len(order):
        raise InputError(
            f"{path} has {len(soa)} values in ExpInfo.trialSOA but {len(order)} in Response.order."
        )
    return pd.DataFrame(
        {
            "participant": name[2],
            "session": name[3],
            "adapter_soa_s": adapter,
            "phase": phase,
            "soa_s": soa,
            "response": [_ORDER.get(code, code) for code in order.tolist()],
            "task": "ternary",
        },
        index=range(1, len(soa) + 1),
    )
