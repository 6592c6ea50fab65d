"""The table of methods. The library, verify, pick, asv and the tests all read it."""

from functools import cache

from logesp._method import Kernels, Method
from logesp._methods import cupy as cuda
from logesp._methods import divide_conquer, fft, naive, sequential, simd
from logesp._methods import torch as plain_torch

METHODS = (
    naive.METHOD,
    sequential.METHOD,
    divide_conquer.METHOD,
    fft.METHOD,
    simd.METHOD,
    plain_torch.METHOD,
    cuda.METHOD,
)

_BY_NAME = {method.name: method for method in METHODS}


def methods() -> tuple[Method, ...]:
    """List the methods, whether or not they can run here.

    Returns
    -------
    tuple of records
        Each has ``name``, ``summary``, ``needs``, ``available``, ``why_unavailable``, ``bound(n)`` (its
        error bound for rows of n scores) and ``refusal(n, k)`` (why it would refuse, or None).

    Examples
    --------
    >>> import logesp
    >>> naive = logesp.methods()[0]
    >>> naive.name, naive.available, naive.bound(10).grad, naive.refusal(10, 3)
    ('naive', True, 16, None)
    """
    return METHODS


def find(name: str) -> Method:
    if not isinstance(name, str) or name not in _BY_NAME:
        raise ValueError(f"method={name!r} is unknown; use 'auto' or one of {', '.join(_BY_NAME)}")
    return _BY_NAME[name]


@cache
def kernels_of(name: str) -> Kernels:
    method = find(name)
    if reason := method.why_unavailable:
        raise RuntimeError(f"method={name!r} is unavailable: {reason}")
    return method.load()
