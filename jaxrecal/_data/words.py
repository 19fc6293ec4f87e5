"""The words that the reader knows without being told."""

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
