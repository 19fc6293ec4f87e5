"""The columns of a study's trials that no role took. They are not looked at until one is named."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int


class SpareSheet(NamedTuple):
    """One sheet's, for its test trials. `block` indexes `Spare.blocks`."""

    name: str
    header: list[str]
    cells: pd.DataFrame
    decimal_point: bool
    block: Int[np.ndarray, " row"]


class Spare(NamedTuple):
    """All sheets', each block's participant and label, and how the files were read."""

    sheets: Sequence[SpareSheet] = ()
    blocks: Sequence[tuple[str, str]] = ()
    encoding: str = "utf-8"
    decimal: str | None = None
