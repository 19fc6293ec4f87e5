"""Tasks: a hidden chain, and a table of the symbols that each state shows."""
