"""A stand-in for CuPy, for tests only: NumPy does the array operations and ``shim.h`` runs the kernels.

It is strict where a real GPU would be, or would silently wait: host and device arrays do not mix, operands
must be on the current device, a device value cannot steer Python, and float32 casts flush subnormals.
"""

import numpy as np

from . import cuda, fft, linalg  # noqa: F401
from ._array import lifted, ndarray
from ._raw import RawModule  # noqa: F401

__version__ = "emulated"

_FUNCTIONS = """abs any arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh argsort broadcast_to
concatenate cumsum empty_like exp eye flip floor full full_like invert isdtype isfinite isinf isnan left_shift
linspace log log1p log2 max maximum min minimum moveaxis ones ones_like power reshape right_shift round sort
sqrt stack sum take take_along_axis unstack vecdot where zeros zeros_like"""
globals().update({name: lifted(getattr(np, name)) for name in _FUNCTIONS.split()})
_TYPES = """bool bool_ complex64 complex128 dtype float16 float32 float64 int8 int16 int32 int64 intp
uint8 uint16 uint32 uint64 finfo integer issubdtype"""
globals().update({name: getattr(np, name) for name in _TYPES.split()})


def empty(shape, dtype):
    """Filled with what no result should hold, so that an entry left unwritten shows."""
    array = np.full(shape, -1234.5, dtype)
    cuda.allocate(array.nbytes)
    return ndarray(array)


def asarray(source, dtype=None, order="K"):
    if not isinstance(source, ndarray):
        return ndarray(np.array(source, dtype, order=order))
    if source.device.id != cuda.runtime.getDevice():
        source = ndarray(source.memory.copy())
    return source.astype(dtype or source.dtype, order=order, copy=False)


def ascontiguousarray(array, dtype=None):
    return array.astype(dtype or array.dtype, order="C", copy=False)


__all__ = [name for name in globals() if not name.startswith("_") and name not in ("np", "fft", "linalg")]
