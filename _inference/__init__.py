"""Fitters, evidence and group selection for any `Problem`. It knows no model. Private."""
