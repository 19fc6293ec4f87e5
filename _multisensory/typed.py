"""How the text that people type into tables is compared and quoted."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "none", "null", "[]", "-", "."})


def label(value: object) -> str:
    """A cell as text, without the space around it. A stored number 1.0 is `1`."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if value is None or value is pd.NA or value != value:
        return ""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def key(value: object) -> str:
    """A cell without its case, spacing and punctuation. Numbers keep their sign and value."""
    text = unicodedata.normalize("NFKC", label(value)).casefold().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[+-]?\d+([.,]\d*)?", text):
        return label(float(text.replace(",", ".")))
    if text in MISSING:
        return text
    return re.sub(r"[\s_.()\[\]]+|(?<=\w)-(?=\w)", "", text) or text


def listing(labels: Iterable[object], limit: int = 12) -> str:
    """The first labels, quoted, for a message. One is cut only if nobody would paste it back."""
    shown = [repr(text[:500]) + "..." * (len(text) > 500) for text in map(label, labels)]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest
