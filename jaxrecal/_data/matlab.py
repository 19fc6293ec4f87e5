"""MATLAB files: plain matrices, and the structures of Li, Hong, Badde and Landy (2025)."""

import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _multisensory import typed
from _multisensory.errors import InputError
from jaxrecal._data.header import by_position, positions
from jaxrecal._data.options import ReadOptions, spell

_NAME = re.compile(r"(pre|post)test_sub(.+)_session(.+)", re.IGNORECASE)
_ORDER = {1: "visual_first", 2: "simultaneous", 3: "auditory_first"}


def matlab_table(path: Path, options: ReadOptions) -> pd.DataFrame:
    """One file's trials, indexed from 1."""
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    name = None if by_position(options) else _NAME.fullmatch(path.stem)
    wanted = ["ExpInfo", "Response"] if name else None
    try:
        content = loadmat(path, simplify_cells=True, variable_names=wanted)
    except (MatReadError, ValueError, TypeError, IndexError, NotImplementedError, zlib.error):
        raise InputError(
            f"{path} is not a .mat file that can be read. Save it from MATLAB with -v7."
        ) from None
    return _published(path, name, content) if name else _matrix(path, content, options)


def _matrix(path: Path, content: dict[str, Any], options: ReadOptions) -> pd.DataFrame:
    """The file's one matrix, or the one that `sheets` names, with its columns by position."""
    found = {
        name: value
        for name, value in content.items()
        if isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype.kind in "fiu"
    }
    chosen = [name for name in found if not options.sheets or name in options.sheets]
    if not found:
        raise InputError(
            f"{path} holds no matrix of numbers, and is not named like pretest_sub3_session1.mat. "
            "Export other MATLAB data with writetable, as CSV."
        )
    if len(chosen) != 1:
        raise InputError(
            f"{path} holds the matrices {typed.listing(found)}. Name the one with a row for each "
            f"trial with {spell('sheets', ['NAME'])}."
        )
    rows, columns = found[chosen[0]].shape
    return pd.DataFrame(found[chosen[0]], range(1, rows + 1), positions(columns))


def _published(path: Path, name: re.Match[str], content: dict[str, Any]) -> pd.DataFrame:
    """The trials in the canonical columns, with times in seconds."""
    phase = name[1].lower()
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
