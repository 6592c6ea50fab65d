import numpy as np

from ._array import lifted

__all__ = list(np.fft.__all__)
globals().update({name: lifted(getattr(np.fft, name)) for name in __all__})
