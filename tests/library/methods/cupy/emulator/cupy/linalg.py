"""Only because array-api-compat wraps it on import."""

import numpy as np

from ._array import lifted

__all__ = list(np.linalg.__all__)
globals().update({name: lifted(getattr(np.linalg, name)) for name in __all__})
