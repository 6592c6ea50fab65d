"""The Hessian of the loss times a vector, from any method's loss and its Hessian of F.

With g the loss's gradient, y the label, and C⁽ʲ⁾ the covariance at order j among the other scores:

    kτ·H·v = (1 − sigmoid z)·g·(g·v)/|g_y| + |g_y|·(C⁽ᵏ⁾ − C⁽ᵏ⁻¹⁾)·v
"""

import math
from typing import Any

import numpy as np

from logesp._arrays.centring import largest_and_centre
from logesp._arrays.hessian import normalised, restored
from logesp._arrays.ops import namespace, positions, upload
from logesp._problem import Array, Problem, Result
from logesp._quantities import HESSIAN, LOSS


@np.errstate(all="ignore")
def topk_loss_hessian(kernels: Any, problem: Problem) -> Result:
    problem = problem.unstacked()
    scores, k, xp = problem.rows, problem.k, namespace(problem.rows)
    if problem.tau == 0:
        return kernels.hessian_k(Problem(HESSIAN, scores, 0, 0.0, vector=problem.vector))  # type: ignore[no-any-return]
    if isinstance(k, int):
        return xp.astype(_at_order(kernels, problem), scores.dtype), None
    # Each k has a temperature of its own.
    product = xp.empty_like(scores)
    for order in np.unique(k).tolist():
        rows = upload(np.flatnonzero(k == order), scores)
        product[rows] = xp.astype(_at_order(kernels, problem.changed(k=order).of_rows(rows)), scores.dtype)
    return product, None


def _at_order(kernels: Any, problem: Problem) -> Array:
    scores, labels, k, tau, xp = problem.rows, problem.labels, problem.k, problem.tau, namespace(problem.rows)
    is_label = positions(scores.shape[1], scores) == xp.astype(labels[:, None], xp.float64)
    loss, grad = (
        xp.astype(each, xp.float64)
        for each in kernels.topk_loss(
            Problem(LOSS, scores, k, tau, want_grad=True, alpha=problem.alpha, labels=labels)
        )
    )
    direction, size = normalised(problem.vector, scores)
    slope = -xp.sum(xp.where(is_label, grad, 0.0), axis=1, keepdims=True)
    # 1 − sigmoid z, which keeps its digits when taken from the loss, unless that has underflowed.
    rest = xp.minimum(xp.exp(-loss[:, None] / tau), 1 - k * slope + 8 * xp.finfo(scores.dtype).eps)
    rest = xp.where(k * slope < 0.5, 1 - k * slope, rest)

    others, direction = xp.where(is_label, -math.inf, scores), xp.astype(direction, scores.dtype)

    def covariance(rows: Array, along: Array, order: int) -> Array:
        return kernels.hessian_k(Problem(HESSIAN, rows, order, k * tau, vector=along, divisor=1.0))[0]

    # g·v/|g_y| is the rate at which the label's log odds fall, whatever its score. So it is read from the
    # label's own covariances, among rivals that it ties with; a sum over g would collect k rounding errors.
    tied = xp.where(is_label, xp.astype(largest_and_centre(others, k)[1], scores.dtype), scores)
    change, variance = (
        xp.sum(xp.where(is_label, covariance(tied, along, k), 0.0), axis=1, keepdims=True)
        for along in (direction, xp.astype(is_label, scores.dtype))
    )
    rise = -change / xp.where(variance == 0, 1.0, variance)
    more, fewer = covariance(others, direction, k), covariance(others, direction, k - 1)
    product = grad * (rest * rise) + slope * (more - fewer)
    # No finite step moves a tie between infinite scores.
    is_stuck = xp.any(xp.isinf(scores) & (grad != 0), axis=1, keepdims=True) & ~xp.isnan(slope)
    return restored(xp.where(is_stuck, 0.0, product), size, k * tau)
