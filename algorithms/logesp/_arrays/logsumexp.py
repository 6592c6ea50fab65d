"""F and its gradient from a solver of the centred problem."""

import math

import numpy as np

from logesp._arrays.centring import Solver, centred, largest_and_centre, settled
from logesp._arrays.ops import column, namespace
from logesp._margin import two_sum
from logesp._problem import Array, Problem, Result

#: Terms past the first are scaled by the second, so that no partial sum of them overflows.
_HUGE, _SHRINK = 2.0**900, 2.0**-64


def logsumexp_k(solve: Solver, problem: Problem) -> Result:
    scores, k, tau = problem.rows, problem.k, problem.tau
    xp = namespace(scores)
    empty = column(k, scores) == 0
    k = max(k, 1) if isinstance(k, int) else np.maximum(k, 1)
    top, centre, has_nan = largest_and_centre(scores, k)
    excess, grad = solve(centred(scores, centre, 1.0, tau), k, ratio=False, want_grad=problem.want_grad)

    too_few = centre == -math.inf
    value = xp.where(empty, 0.0, xp.where(too_few, -math.inf, sum_of_rows(top) + tau * excess))
    if grad is not None:
        grad = grad * settled(xp.ones_like(value), flat=empty | too_few, has_nan=has_nan)
    return xp.where(has_nan, math.nan, value), grad


def sum_of_rows(terms: Array) -> Array:
    """The sum of each row, to one rounding, even if a partial sum would overflow."""
    xp = namespace(terms)
    scale = xp.where(
        xp.max(xp.abs(terms), axis=-1, keepdims=True) > _HUGE, _SHRINK, xp.ones_like(terms[:, :1])
    )
    terms, lost = terms * scale, xp.zeros_like(scale)
    while (size := terms.shape[1]) > 1:
        half = size // 2
        sums, errors = two_sum(terms[:, :half], terms[:, size - half :])
        terms = xp.concat([sums, terms[:, half : size - half]], axis=1)
        lost = lost + xp.sum(errors, axis=-1, keepdims=True)
    return xp.where(xp.isfinite(terms), terms + lost, terms) / scale
