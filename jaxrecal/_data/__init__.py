"""Trials in, counts out: reading, checking and counting. No JAX here."""
