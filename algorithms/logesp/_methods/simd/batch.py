"""What every compiled entry is given."""

from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types

from logesp._method import Array
from logesp._methods.simd.jit import inline
from logesp._methods.simd.vector import Pointer, address, aligned, offset

#: The weights; the active scores; their places; and the loss's masked copy, or the Hessian's vector.
SCRATCH_ROWS = 4
#: Room for whole vectors at the end of a scratch row, and for aligning it.
PADDING = 128


class Batch(NamedTuple):
    """An entry solves those of the ``pending`` rows that suit it.

    It moves the others to the front of ``pending``, for the next entry, and returns how many they are.
    """

    scores: Array
    #: For the Hessian, what it multiplies; laid out as the scores are.
    vectors: Array
    #: The gradients or the Hessian's products, by ``grad_stride``. Empty if they are not wanted.
    grads: Array
    values: Array
    #: One k for all, or one a row.
    orders: Array
    #: Empty, except for the loss.
    labels: Array
    #: Empty, except for a draw, which goes to ``grads`` as ones and zeros.
    seeds: Array
    #: Empty, unless F is wanted in parts, as ``distribution`` describes them.
    centres: Array
    pending: Array
    scratch: Array
    n: int
    #: The distance between a row's scores: 1, or the number of rows that lie interleaved.
    stride: int
    #: The same in ``grads``: 1, or ``stride``.
    grad_stride: int
    tau: float
    alpha: float
    #: What the loss's gradient is divided by; or the Hessian's products, in place of τ.
    divisor: float


def batch_type(dtype: np.dtype[Any]) -> Any:
    real, integers = from_dtype(dtype), types.int64[::1]
    arrays = *[real[:, ::1]] * 3, real[::1], *[integers] * 3, real[:, ::1], integers, real[::1]
    return types.NamedTuple((*arrays, *[types.int64] * 3, *[types.float64] * 3), Batch)


class Row(NamedTuple):
    """One row of a batch whose stride is 1. Without a label, ``label`` is −1."""

    scores: Pointer
    vector: Pointer
    grad: Pointer
    want_grad: bool
    in_parts: bool
    n: int
    k: int
    label: int
    divisor: float
    scratch: Pointer


@inline
def order_of(batch: Batch, r: int) -> int:
    return batch.orders[r if batch.orders.size > 1 else 0]  # type: ignore[no-any-return]


@inline
def row_of(batch: Batch, r: int) -> Row:
    start = r * batch.n
    return Row(
        offset(address(batch.scores), start),
        offset(address(batch.vectors), start),
        offset(address(batch.grads), start),
        batch.grads.size > 0,
        batch.centres.size > 0,
        batch.n,
        order_of(batch, r),
        batch.labels[r] if batch.labels.size else -1,
        batch.divisor,
        aligned(address(batch.scratch)),
    )


@inline
def note_centre(batch: Batch, r: int, centre: float, log_ratio: float) -> None:
    """``log_ratio`` is log(σ_k/σ_{k−1}) about the centre."""
    if batch.centres.size:
        batch.centres[r, 0] = centre
        if batch.centres.shape[1] > 1:
            batch.centres[r, 1] = log_ratio


@inline
def scratch_row(row: Row, index: int) -> Pointer:
    """Room for n values and some whole vectors more, from the start of a cache line."""
    return aligned(offset(row.scratch, index * (row.n + PADDING)))
