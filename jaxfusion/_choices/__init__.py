"""Observers and free weights, fitted to the choices of people and animals."""
