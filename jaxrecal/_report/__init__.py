"""Figures, which compute nothing, and the pages that hold them."""
