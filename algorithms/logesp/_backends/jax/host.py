"""The kernels on NumPy views of JAX's buffers."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from logesp import _dispatch, _validate
from logesp._backends import draws
from logesp._method import Array
from logesp._quantities import SAMPLE, Query

_LIBC = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
#: More than any platform's fenv_t.
_Environment = ctypes.c_uint64 * 16
_CALLERS_ENVIRONMENT = _Environment()
_LIBC.fegetenv(_CALLERS_ENVIRONMENT)


@contextmanager
def with_subnormals() -> Iterator[None]:
    """XLA flushes them in the thread that calls back, and threads of ours that began there would for ever."""
    theirs = _Environment()
    _LIBC.fegetenv(theirs)
    _LIBC.fesetenv(_CALLERS_ENVIRONMENT)
    try:
        yield
    finally:
        _LIBC.fesetenv(theirs)


def solve(method: str, rows: Array, query: Query, want_grad: bool) -> list[Array]:
    """The value and, if it is wanted, the gradient. Whatever was traced is checked here."""
    quantity, n = query.quantity, rows.shape[1]
    k, tau = _validate.orders(query.k, n, quantity.lowest_k), _validate.temperature(query.tau)
    if quantity is SAMPLE:
        return [draws.on_host(rows, k, tau, joined(query.operands[0]), method)]
    parameters = tuple(map(_validate.finite_number, quantity.parameters, query.parameters))
    pairs = zip(quantity.operands, query.operands, strict=True)
    operands = tuple(kind.check(array, n) if kind.check else array for kind, array in pairs)
    value, grad = _dispatch.solve_from_host(
        method, rows, Query(quantity, k, tau, operands, parameters), want_grad
    )
    return [value, grad] if want_grad else [value]


def joined(halves: Array) -> Array:
    """Seeds from pairs of uint32."""
    return np.ascontiguousarray(halves).view(np.int64)[..., 0] & draws.SEEDS
