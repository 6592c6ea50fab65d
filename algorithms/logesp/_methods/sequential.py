"""Add one class at a time: e_j ← a·e_j + b·e_{j−1}, in O(nk).

The gradient pairs the product of the classes before i with the product of those after it. Only every
256th prefix is kept; the rest are recomputed on the way back, so memory is not O(nk).
"""

from typing import TYPE_CHECKING

import numpy as np

from logesp._method import Bound, Kernels, Method
from logesp._methods.limits import refuse_long_work
from logesp._problem import Array

if TYPE_CHECKING:
    from logesp._arrays.coins import Product

#: Classes between checkpoints. A factor sums to at most 1 + e, so rescaling there prevents overflow.
_SEGMENT = 256


def _running_products(start: Array, a: Array, b: Array) -> Array:
    """``start`` times the first 0, 1, 2, … of the factors: shape (factors + 1, coefficients, rows)."""
    length, rows = start.shape
    if rows >= length:
        table = np.empty((len(a) + 1, length, rows))
    else:  # NumPy's inner loop runs along memory, so put the longer axis there.
        table = np.empty((len(a) + 1, rows, length)).transpose(0, 2, 1)
    table[0] = start
    done = 0
    for stop in [*np.flatnonzero((a != 1).any(axis=1)).tolist(), len(a)]:
        # Where a = 1 in every row, the additions are one cumulative sum for each coefficient.
        if stop - done > length:
            run = table[done : stop + 1]
            run[1:, 0] = run[0, 0]
            for j in range(1, length):
                np.multiply(b[done:stop], run[:-1, j - 1], out=run[1:, j])
                np.cumsum(run[1:, j], axis=0, out=run[1:, j])
                run[1:, j] += run[0, j]  # Last, or small terms would be lost against it one by one.
            done = stop
        for i in range(done, min(stop + 1, len(a))):
            before, after = table[i], table[i + 1]
            np.multiply(a[i], before, out=after)
            after[1:] += b[i] * before[:-1]
        done = stop + 1
    return table


def _multiply(a: Array, b: Array, degree: int) -> "Product":
    from logesp._arrays.coins import Product, binary_scale

    prefix = np.zeros((degree + 1, a.shape[1]))
    prefix[0] = 1
    total_exponent = np.zeros(a.shape[1])
    checkpoints = []
    for start in range(0, len(a), _SEGMENT):
        segment = slice(start, start + _SEGMENT)
        extended = _running_products(prefix, a[segment], b[segment])[-1]
        exponent, scale = binary_scale(extended)
        checkpoints.append((segment, prefix, scale))
        prefix, total_exponent = extended * scale, total_exponent + exponent

    def pull_back(suffix: Array) -> tuple[Array, Array]:
        d_a, d_b = np.empty_like(a), np.empty_like(b)
        for segment, checkpoint, scale in reversed(checkpoints):
            before = _running_products(checkpoint, a[segment], b[segment])[:-1]
            suffixes = _running_products(suffix * scale, a[segment][::-1], b[segment][::-1])
            suffix, after = suffixes[-1], suffixes[-2::-1, ::-1]
            d_a[segment] = np.einsum("ijr,ijr->ir", before, after)
            d_b[segment] = np.einsum("ijr,ijr->ir", before[:, :-1], after[:, 1:])
        return d_a, d_b

    return Product(prefix, total_exponent, pull_back)


def _chunk_rows(n: int, k: int) -> int:
    """As many rows as fit 64 MB, since every class costs a turn of the interpreter."""
    doubles_a_row = 12 * n + (k + 1) * (3 * min(n, _SEGMENT) + n // _SEGMENT)
    return 2**23 // doubles_a_row


def _load() -> Kernels:
    from logesp._arrays.coins import CoinSolver
    from logesp._arrays.kernels import ArrayKernels

    return ArrayKernels(CoinSolver(_multiply), _chunk_rows)


def _bound(n: int, k: int | None = None) -> Bound:
    # Each of n additions may lose half a unit, and on tied scores they all lose it the same way.
    return Bound.absolute(24 + n / 2)


METHOD = Method(
    name="sequential",
    summary="The recursion that adds one class at a time, O(nk)",
    needs=(),
    bound=_bound,
    load=_load,
    refusal=refuse_long_work,
    # Each class may cost a turn of the interpreter.
    work=lambda n, k: n * (200 + 400 * min(k, 10) + 15 * k),
)
