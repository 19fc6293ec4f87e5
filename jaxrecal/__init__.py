"""Fit and compare process models of audiovisual temporal recalibration.

Times are in ms. SOA is `t_audio - t_visual`: positive means the flash came first.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
