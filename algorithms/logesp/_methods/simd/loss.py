"""The loss of a row, from its k-th largest rival and the ratio of two coefficients."""

import math

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.batch import SCRATCH_ROWS
from logesp._methods.simd.elementary import exact_margin, exp, log1p
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.rows import Row, scratch_row
from logesp._methods.simd.vector import Pointer, Vector


@inline
def losses_and_slopes(
    own: Vector, centre: Vector, log_ratio: Vector, k: int, tau: float, alpha: float
) -> tuple[Vector, Vector]:
    """τ·softplus(z) and sigmoid(z)/k, in double and a row a lane."""
    differ = ~(own == centre)  # Equal infinities are ties.
    mine, rival = vector.where(differ, own, 0.0), vector.where(differ, centre, 0.0)
    margin = exact_margin(rival, mine, k * alpha, vector.product_error(float(k), alpha))
    hinge, z, in_range = margin / k, margin / (k * tau), abs(margin) < math.inf
    if vector.bits(~in_range):
        hinge = vector.where(in_range, hinge, 2.0 * (alpha / 2 + (0.5 * rival - 0.5 * mine) / k))
        z = vector.where(in_range, z, hinge / tau)
    z = vector.where(margin == 0.0, 0.0, z) + log_ratio
    decay = exp(-abs(z))
    loss = vector.where(z > 0.0, hinge + tau * log_ratio, 0.0) + tau * log1p(decay)
    slope = vector.where(z > 0.0, 1.0, decay) / ((1.0 + decay) * k)

    is_number = (own == own) & (log_ratio == log_ratio)
    is_flat = (own == -math.inf) | (centre == -math.inf)
    loss = vector.where(own == -math.inf, math.inf, vector.where(is_flat, 0.0, loss))
    return vector.where(is_number, loss, math.nan), vector.where(
        is_number, vector.where(is_flat, 0.0, slope), math.nan
    )


@kernel
def loss_and_slope(
    row: Row, centre: float, log_ratio: float, tau: float, alpha: float
) -> tuple[float, float]:
    """The slope is divided by the row's divisor."""
    own = vector.filled(np.float64, 1, row.scores[row.label])
    loss, slope = losses_and_slopes(
        own, vector.full_like(own, centre), vector.full_like(own, log_ratio), row.k, tau, alpha
    )
    return vector.lane(loss, 0), vector.lane(slope, 0) / row.divisor


@inline
def rivals(row: Row) -> Pointer:
    """The row's scores; or, if it has a label, a copy in the last scratch row with the label's masked."""
    if not row.is_loss:
        return row.scores
    others, masked = scratch_row(row, SCRATCH_ROWS - 1), vector.native(row.scores, -math.inf)
    for i in range(0, row.n, vector.width(masked)):
        vector.store(others, i, vector.load_before(row.scores, i, row.n, masked))
    others[row.label] = -math.inf
    return others


@inline
def finish(row: Row, centre: float, value: float, tau: float, alpha: float) -> float:
    """Turn the logarithm of the ratio, and its gradient, into the loss's. A NaN fills the gradient."""
    slope = 1.0 if value == value else math.nan
    if row.is_loss:
        value, slope = loss_and_slope(row, centre, value, tau, alpha)
    if row.want_grad and slope != 1:
        like = vector.native(row.grad, 0.0)
        for i in range(0, row.n, vector.width(like)):
            vector.store_before(row.grad, i, row.n, slope * vector.load_before(row.grad, i, row.n, like))
    if row.want_grad and row.is_loss:
        row.grad[row.label] = 0.0 - slope
    return value
