"""Set apart a row's active scores: those near enough to the k-th largest for their place to be in doubt."""

import math
from typing import NamedTuple

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.elementary import negligible, two_sum
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.rows import Row, scratch_row
from logesp._methods.simd.select import WINDOW, select
from logesp._methods.simd.vector import Pointer

#: Vectors between folds into double.
_BLOCK = 256


class Active(NamedTuple):
    """``size`` scores and their places in the row; how many lie above them all, and for F their sum."""

    scores: Pointer
    places: Pointer
    size: int
    certain: int
    certain_sum: float


@inline
def centre_of(row: Row, scores: Pointer, n: int) -> float:
    """The k-th largest score; or, for none or all of them, the infinity that divides them so."""
    if row.k == 0 or row.k == row.n:
        return -math.inf if row.k else math.inf
    return select(scores, n, row.k, 0.0, row.scratch, scratch_row(row, 1))[0]


@inline
def pivot_of(row: Row, scores: Pointer, temperature: float) -> tuple[float, bool]:
    """A score to tilt from, and whether it is the centre. Where many lie near that, any of them serves."""
    if row.k == 0 or row.k == row.n:
        return centre_of(row, scores, row.n), True
    return select(scores, row.n, row.k, WINDOW * temperature, row.scratch, scratch_row(row, 1))


@inline
def share_of(row: Row) -> float:
    """What the gradient holds for a score that is certain to be chosen. In parts that is π − 1."""
    return 0.0 if row.is_loss else -0.0 if row.in_parts else 1.0


@inline
def reach(like: Pointer, temperature: float) -> float:
    """The gap beyond which a weight is negligible."""
    return -negligible(like) * math.log(2) * temperature


@kernel
def has_nan(scores: Pointer, n: int) -> bool:
    found, zero = 0, vector.native(scores, 0.0)
    for i in range(0, n, vector.width(zero)):
        found += vector.count(~(vector.load_before(scores, i, n, zero) <= math.inf))
    return found > 0


@kernel
def extract(
    row: Row, scores: Pointer, n: int, low: float, high: float, share: float, grad: Pointer
) -> Active:
    """Copy the scores from ``low`` to ``high``, and any NaN. Those above get a gradient of ``share``."""
    active, places = scratch_row(row, 1), vector.cast(scratch_row(row, 2), np.int32)
    zero, lanes = vector.twofold(scores, 0.0), vector.width(vector.twofold(scores, 0.0))
    size, certain, certain_sum, sum_error = 0, 0, 0.0, 0.0
    for start in range(0, n, _BLOCK * lanes):
        running = lost = zero
        for i in range(start, min(n, start + _BLOCK * lanes), lanes):
            values = vector.load_before(scores, i, n, vector.full_like(zero, -math.inf))
            is_certain = values > high
            is_active = ~(is_certain | (values < low))
            vector.store_chosen(active, size, is_active, values)
            vector.store_positions(places, size, is_active, i)
            size, certain = size + vector.count(is_active), certain + vector.count(is_certain)
            if row.wants_f:
                running, error = two_sum(running, vector.where(is_certain, values, 0.0))
                lost += error
            if row.want_grad:
                vector.store_before(grad, i, n, vector.where(is_certain, share, zero))
        certain_sum, fold_error = two_sum(certain_sum, vector.total(running))
        sum_error += fold_error + vector.total(lost)
    while size and places[size - 1] >= n:  # The padding is active if there is no lower limit.
        size -= 1
    return Active(active, places, size, certain, certain_sum + sum_error)


@inline
def active_scores(row: Row, scores: Pointer, low: float, high: float, beyond: int, share: float) -> Active:
    """The whole row, unless so many scores lie ``beyond`` the limits that it pays to extract the rest."""
    if 2 * beyond > row.n:
        return extract(row, scores, row.n, low, high, share, row.grad)
    return Active(scores, vector.cast(row.scratch, np.int32), row.n, 0, 0.0)
