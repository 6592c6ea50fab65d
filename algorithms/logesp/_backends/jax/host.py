"""The kernels on NumPy views of JAX's buffers."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from logesp import _dispatch, _validate
from logesp._backends import draws
from logesp._problem import Array, Problem
from logesp._quantities import SAMPLE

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


def solve(method: str, problem: Problem) -> list[Array]:
    """The value and, if it is wanted, the gradient. Whatever was traced is checked here."""
    quantity, rows = problem.quantity, problem.rows
    k, tau = _validate.orders(problem.k, rows.shape[1], quantity.lowest_k), _validate.temperature(problem.tau)
    if quantity is SAMPLE:
        return [draws.on_host(rows, k, tau, joined(problem.seeds), method)]
    problem = problem.changed(k=k, tau=tau, alpha=_validate.finite_number("alpha", problem.alpha))
    problem.check_operands()
    value, grad = _dispatch.solve(method, problem)
    return [value, grad] if problem.want_grad else [value]


def joined(halves: Array) -> Array:
    """Seeds from pairs of uint32."""
    return np.ascontiguousarray(halves).view(np.int64)[..., 0] & draws.SEEDS
