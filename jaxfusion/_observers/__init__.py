"""Observers: equinox Modules that judge the direction from the signals."""
