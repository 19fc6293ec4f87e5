"""Analyses: accuracies of observers across tasks, as tables."""
