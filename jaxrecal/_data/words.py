"""The words that the reader knows without being told, and how typed text is compared."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

IGNORE = "ignore"
ORDERS = ("visual_first", "auditory_first")
ANSWERS = ("auditory_first", "simultaneous", "visual_first", "asynchronous")
SCORES = ("correct", "incorrect")

# Each role's column names, as keys. An earlier name wins over a later one.
COLUMNS: dict[str, tuple[str, ...]] = {
    "participant": ("participant", "participantid", "subject", "subjectid", "subj", "observer"),
    "session": ("session", "sessionid"),
    "adapter_soa": ("adaptersoa", "adaptorsoa", "adapter", "adaptor"),
    "phase": ("phase",),
    "soa": ("soa", "testsoa"),
    "response": ("response", "resp", "answer"),
    "task": ("task",),
    "group": ("group",),
    "condition": ("condition",),
    "exposure_trials": ("exposuretrials",),
    "count": ("count", "counts"),
    "trial": ("trial", "trialnumber", "trialnum", "trialno", "trialindex"),
    "leading": (),
    # Columns of counts, one for each answer.
    **dict.fromkeys(ANSWERS, ()),
}
# Names that may hold counts, but may as well hold trial numbers or the pitch of a tone.
COUNT_LIKE = ("n", "freq", "frequency", "ntrials", "trials", "nresponses", "number", "weight")
UNITS = {"ms": "ms", "msec": "ms", "milliseconds": "ms", "s": "s", "sec": "s", "seconds": "s"}
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "none", "null", "[]", "-", "."})

RESPONSE_WORDS = {
    **dict.fromkeys(("auditoryfirst", "audiofirst", "soundfirst"), "auditory_first"),
    **dict.fromkeys(("visualfirst", "flashfirst", "lightfirst"), "visual_first"),
    **dict.fromkeys(("simultaneous", "synchronous"), "simultaneous"),
    **dict.fromkeys(("asynchronous", "notsimultaneous"), "asynchronous"),
}
PHASE_WORDS = {
    **dict.fromkeys(("pre", "pretest", "baseline"), "pre"),
    **dict.fromkeys(("post", "posttest"), "post"),
    **dict.fromkeys(("practice", "training"), IGNORE),
    "exposure": "exposure",
    "topup": "top_up",
}
TASK_WORDS = {
    "ternary": "ternary",
    **dict.fromkeys(("order", "toj"), "order"),
    **dict.fromkeys(("simultaneity", "sj"), "simultaneity"),
}
LEADING_WORDS = {
    **dict.fromkeys(("auditory", "audio", "sound"), "auditory_first"),
    **dict.fromkeys(("visual", "flash", "light"), "visual_first"),
    **{word: meaning for word, meaning in RESPONSE_WORDS.items() if meaning in ORDERS},
}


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
