"""The compiled entry: for each row, choose a regime and settle the edge cases."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import from_dtype, types

from logesp._method import Array
from logesp._methods.simd import jit, large_k, small_k
from logesp._methods.simd.jit import inline, macro
from logesp._methods.simd.loss import loss_and_slope
from logesp._methods.simd.select import GROUP, kth_largest
from logesp._methods.simd.vector import (
    Pointer,
    address,
    load_before,
    native,
    offset,
    store,
    store_before,
    width,
)

#: The scratch is three rows: the weights, the selection's second buffer, and the loss's masked copy.
SCRATCH_ROWS = 3
#: Room for whole vectors at the end of a scratch row.
PADDING = 4 * GROUP


@inline
def _solve_without_centre(
    row: Pointer, n: int, k: int, centre: float, ratio: bool, grad: Pointer, want_grad: bool
) -> float:
    """k = 0, too few unmasked scores, or k or more scores of +inf, which share the places."""
    infinite = 0
    for i in range(n):
        if math.isnan(row[i]):
            return math.nan
        infinite += row[i] == math.inf
    shared = k > 0 and centre > 0
    for i in range(n if want_grad else 0):
        grad[i] = (1 if ratio else k) / infinite if shared and row[i] == math.inf else 0.0
    if ratio:
        return math.log((infinite - k + 1) / k) if shared else 0.0
    return centre if k else 0.0


@macro
def _solve_any_row(
    row: Pointer,
    n: int,
    k: int,
    label: int,
    tau: float,
    alpha: float,
    grad: Pointer,
    want_grad: bool,
    scratch: Pointer,
) -> float:
    """F, or the loss if there is a label, whatever the row holds."""
    is_loss, masked = label >= 0, native(row, -math.inf)
    own, temperature = 0.0, tau
    if is_loss:
        others = offset(scratch, 2 * (n + PADDING))
        for i in range(0, n, width(masked)):
            store(others, i, load_before(row, i, n, masked))
        own, others[label] = row[label], -math.inf
        row, temperature = others, k * tau

    centre = kth_largest(row, n, k, scratch, offset(scratch, n + PADDING)) if k else math.inf
    if abs(centre) < math.inf:
        value = large_k.solve(row, n, k, centre, temperature, is_loss, grad, want_grad, scratch)
    else:
        value = _solve_without_centre(row, n, k, centre, is_loss, grad, want_grad)

    slope = 1.0
    if is_loss:
        value, slope = loss_and_slope(own, centre, value, k, tau, alpha)
    if want_grad and (is_loss or math.isnan(value)):
        gain = math.nan if math.isnan(value) else slope
        for i in range(0, n, width(masked)):
            store_before(grad, i, n, gain * load_before(grad, i, n, masked))
        if is_loss:
            grad[label] = 0.0 - gain
    return value


@cache
def compiled(dtype: np.dtype[Any]) -> Callable[..., None]:
    """The entry for one dtype. Empty ``labels`` ask for F, and empty ``grads`` for no gradient."""
    # Numba's cache watches only this file, but its key includes what the function closes over.
    digest = int(jit.source_digest()[:15], 16)

    def solve_rows(
        scores: Array,
        orders: Array,
        labels: Array,
        tau: float,
        alpha: float,
        values: Array,
        grads: Array,
        scratch: Array,
    ) -> int:
        rows, n = scores.shape
        want_grad, space = grads.size > 0, address(scratch)
        for r in range(rows):
            row, grad = offset(address(scores), r * n), offset(address(grads), r * n)
            k, label = orders[r if orders.size > 1 else 0], labels[r] if labels.size else -1
            solved, value = False, 0.0
            if 0 < k <= small_k.MAX_K:
                solved, value = small_k.solve(row, n, k, label, tau, alpha, grad, want_grad, space)
            if not solved:
                value = _solve_any_row(row, n, k, label, tau, alpha, grad, want_grad, space)
            values[r] = value
        return digest

    real = from_dtype(dtype)
    integers = types.Array(types.int64, 1, "C", readonly=True)
    inputs = types.Array(real, 2, "C", readonly=True), integers, integers, types.float64, types.float64
    return jit.entry(solve_rows, (*inputs, real[::1], real[:, ::1], real[::1]))  # type: ignore[return-value]
