"""Errors that users may catch."""

from _multisensory.errors import InputError

__all__ = ["InputError", "TrainingError"]


class TrainingError(RuntimeError):
    """Training diverged or did not converge. No observer is returned."""
