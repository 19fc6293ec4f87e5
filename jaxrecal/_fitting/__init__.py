"""Fitters, and the one result type that they share."""
