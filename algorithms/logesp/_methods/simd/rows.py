"""A row of a batch, as the kernels see it."""

from typing import NamedTuple

from logesp._methods.simd import vector
from logesp._methods.simd.batch import PADDING, Batch, Goal
from logesp._methods.simd.jit import inline
from logesp._methods.simd.vector import Pointer


class Row(NamedTuple):
    """One row of a batch whose stride is 1. Without a label, ``label`` is −1."""

    scores: Pointer
    vector: Pointer
    grad: Pointer
    want_grad: bool
    wants_f: bool
    is_loss: bool
    in_parts: bool
    n: int
    k: int
    label: int
    divisor: float
    scratch: Pointer


@inline
def order_of(batch: Batch, r: int) -> int:
    return batch.orders[r] if batch.k_a_row else batch.k


@inline
def is_in_parts(batch: Batch) -> bool:
    return batch.goal == Goal.LOG_SOFTMAX or batch.goal == Goal.ENTROPY or batch.goal == Goal.LOG_PROB


@inline
def row_of(batch: Batch, r: int) -> Row:
    start = r * batch.n
    return Row(
        vector.offset(batch.scores, start),
        vector.offset(batch.vectors, start),
        vector.offset(batch.grads, start),
        bool(batch.want_grad),
        batch.goal == Goal.F,
        batch.goal == Goal.LOSS,
        is_in_parts(batch),
        batch.n,
        order_of(batch, r),
        batch.labels[r] if batch.goal == Goal.LOSS else -1,
        batch.divisor,
        vector.aligned(batch.scratch),
    )


@inline
def note_centre(batch: Batch, r: int, centre: float, log_ratio: float) -> None:
    """``log_ratio`` is log(σ_k/σ_{k−1}) about the centre."""
    if is_in_parts(batch):
        batch.centres[2 * r], batch.centres[2 * r + 1] = centre, log_ratio


@inline
def scratch_row(row: Row, index: int) -> Pointer:
    """Room for n values and some whole vectors more, from the start of a cache line."""
    return vector.aligned(vector.offset(row.scratch, index * (row.n + PADDING)))
