"""The product tree of Berrada, Zisserman and Kumar, each level one batched array operation."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from logesp._method import Bound, Kernels, Method
from logesp._methods.limits import refuse_long_work
from logesp._problem import Array

#: From this length on, a dot product along the coefficients beats a loop across the nodes.
_DOT_FROM_LENGTH = 48


def convolve(a: Array, b: Array, start: int, stop: int, /) -> Array:
    """Coefficients start to stop − 1 of a·b: windows sliding over a, each against b reversed."""
    length = len(b)
    order = "F" if length >= _DOT_FROM_LENGTH else "C"
    lead = length - 1 - start
    if lead == 0 and stop <= len(a) and order == "C":
        padded = a
    else:
        padded = np.zeros((lead + stop, *a.shape[1:]), order=order)  # type: ignore[call-overload]
        padded[lead : lead + len(a)] = a
    windows = as_strided(padded, (stop - start, length, *a.shape[1:]), (padded.strides[0], *padded.strides))
    if order == "F":
        return np.vecdot(np.moveaxis(windows, 1, -1), np.moveaxis(np.asfortranarray(b[::-1]), 0, -1))
    return np.einsum("ji...,i...->j...", windows, b[::-1])


def _load() -> Kernels:
    from logesp._arrays import tree
    from logesp._arrays.kernels import ArrayKernels

    return ArrayKernels(tree.solver(lambda leaves, length: convolve), chunk_rows=lambda n, k: 2**16 // n)


METHOD = Method(
    name="divide_conquer",
    summary="The paper's product tree, each level one batched array operation",
    needs=(),
    # Sums of positive terms only, about log₂ n deep.
    bound=lambda n, k=None: Bound(value=16, grad=32, tail=64, loss=64, loss_grad=64),
    load=_load,
    refusal=refuse_long_work,
    work=lambda n, k: n * (150 + k),
)
