"""The one exception that the commands print as a message instead of a traceback."""


class InputError(ValueError):
    """The input cannot be used. The message names the cause and, where there is one, the remedy."""
