"""Device arrays, held in NumPy arrays that the code under test cannot reach by accident."""

import functools
import weakref
from types import SimpleNamespace

import numpy as np

from . import cuda

#: The arrays whose addresses have been taken, so that a launch can tell what a pointer points to.
addressed = weakref.WeakValueDictionary()


class ndarray:
    __array_ufunc__ = None

    def __init__(self, memory):
        self.memory, self.device = np.asarray(memory), cuda.Device()

    def __getattr__(self, name):
        if name in ("dtype", "itemsize", "nbytes", "ndim", "shape", "size", "strides"):
            return getattr(self.memory, name)
        raise AttributeError(f"the emulated cupy.ndarray has no {name}")

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __bool__(self):
        raise TypeError("the truth of a device array would wait for the device")

    def __len__(self):
        return len(self.memory)

    def get(self):
        cuda.log.append("read back")
        return self.memory.copy()

    def tolist(self):
        return self.get().tolist()

    def astype(self, dtype, order="K", copy=True):
        source = _unwrap(self)
        if source.dtype == dtype:
            return ndarray(source.astype(dtype, order=order, copy=copy))
        with np.errstate(all="ignore"):
            return ndarray(_flushed(_flushed(source).astype(dtype, order=order)))

    @property
    def data(self):
        addressed[address := self.memory.ctypes.data] = self
        return SimpleNamespace(ptr=address)

    @property
    def T(self):
        return ndarray(_unwrap(self).T)


def _flushed(array):
    if array.dtype != np.float32:
        return array
    return np.where(abs(array) < np.finfo(np.float32).tiny, np.copysign(np.float32(0), array), array)


def _unwrap(value):
    if isinstance(value, list | tuple):
        return type(value)(map(_unwrap, value))
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if isinstance(value, ndarray) and value.device.id != cuda.runtime.getDevice():
        raise ValueError(f"an array on device {value.device.id} is used while another is current")
    return value.memory if isinstance(value, ndarray) else value


def lifted(function):
    """A NumPy function, on device arrays."""

    @functools.wraps(function)
    def on_device(*args, **kwargs):
        with np.errstate(all="ignore"):
            result = function(*_unwrap(args), **{name: _unwrap(value) for name, value in kwargs.items()})
        return ndarray(result) if isinstance(result, np.ndarray | np.generic) else result

    return on_device


_OPERATORS = """abs add and eq ge getitem gt invert le lt mul ne neg or pow radd rmul rpow rsub rtruediv
setitem sub truediv"""
for _name in (*(f"__{name}__" for name in _OPERATORS.split()), "ravel", "reshape", "swapaxes", "view"):
    setattr(ndarray, _name, lifted(getattr(np.ndarray, _name)))
