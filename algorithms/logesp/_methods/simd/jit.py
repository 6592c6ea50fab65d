"""How Numba compiles a kernel's Python. It does so only while ``build`` runs."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# No fast-math: the kernels rely on infinities, NaN and the order of their sums. They allocate nothing,
# so they need none of Numba's runtime.
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True, "no_cpython_wrapper": True, "_nrt": False}


def kernel(function: F) -> F:
    # Unless it is told otherwise, Numba passes a caller's inlining on to its callees.
    return cast(F, numba.njit(function, forceinline=False, **_OPTIONS))


def inline(function: F) -> F:
    """A kernel that is always inlined, so that its vectors stay in registers."""
    return cast(F, numba.njit(function, forceinline=True, **_OPTIONS))


def macro(function: F) -> F:
    """A kernel that is pasted into its caller before anything is optimised.

    For loops whose length is a constant argument, and for glue, whose callees would be optimised anew.
    """
    return cast(F, numba.njit(function, inline="always", **_OPTIONS))
