"""Fusion of signals across channels and time: tasks, observers, and the ideal observer."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
