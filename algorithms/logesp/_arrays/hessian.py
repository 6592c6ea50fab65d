"""The Hessian of F times a vector: the product tree on tilted coins, with a derivative beside each number."""

import math
import sys
from collections.abc import Callable
from functools import partial

import numpy as np

from logesp._arrays import tree
from logesp._arrays.centring import centred, largest_and_centre
from logesp._arrays.coins import tilt
from logesp._arrays.ops import column, largest_order, namespace, positions, transposed
from logesp._problem import Array, Orders, Problem


def hessian_k(choose: Callable[[int, int], tree.Convolve], fft_from: int, problem: Problem) -> Array:
    """Cov(1_A, Σ_A vector)/divisor. From k = ``fft_from`` on, ``choose`` multiplies by FFT."""
    scores, k, tau, divisor = problem.rows, problem.k, problem.tau, problem.divisor or problem.tau
    xp, n = namespace(scores), scores.shape[1]
    empty = column(k, scores) == 0
    k = max(k, 1) if isinstance(k, int) else np.maximum(k, 1)
    _, centre, has_nan = largest_and_centre(scores, k)
    if tau == 0:
        return xp.where(has_nan, math.nan, xp.zeros_like(scores))
    direction, size = normalised(problem.vector, scores)

    def about(centre: Array, mean_below: Orders) -> Array:
        x = centred(scores, centre, 1.0, tau)
        eta = tilt(x, column(mean_below, x), largest_order(mean_below))[0]
        return _covariance(choose, transposed(x - eta), transposed(direction), k)

    product = about(centre, k)
    if largest_order(k) >= fft_from:
        # Across a gap, the tilt that suits the rest would lose a chosen score's 1 − π in the FFT's noise.
        more = min(k + 1, n) if isinstance(k, int) else np.minimum(k + 1, n)
        product = xp.where(scores >= centre, about(largest_and_centre(scores, more)[1], more), product)
    is_flat = empty | xp.isinf(centre) | (column(k, scores) == n)
    return xp.where(
        has_nan, math.nan, xp.where(is_flat | xp.isinf(scores), 0.0, restored(product, size, divisor))
    )


def normalised(vector: Array, scores: Array) -> tuple[Array, Array]:
    """The vector in float64, with 0 at the masked scores, over its largest magnitude; and that magnitude."""
    xp = namespace(scores)
    vector = xp.where(scores == -math.inf, 0.0, xp.astype(vector, xp.float64))
    size = xp.max(xp.abs(vector), axis=-1, keepdims=True)
    return vector / xp.where(size == 0, 1.0, size), size


def restored(product: Array, size: Array, divisor: float) -> Array:
    """product·size/divisor, by two equal factors, since that ratio alone may overflow."""
    xp = namespace(product)
    root = xp.sqrt(size) / math.sqrt(divisor)
    root = xp.where(root == math.inf, sys.float_info.max, root)
    return product * root * root


def _covariance(
    choose: Callable[[int, int], tree.Convolve], log_odds: Array, direction: Array, k: Orders
) -> Array:
    """The arguments have shape (n, rows), and the result (rows, n)."""
    xp, rows = namespace(log_odds), log_odds.shape[1]
    p, q = 1 / (1 + xp.exp(-log_odds)), 1 / (1 + xp.exp(log_odds))
    change = p * q * direction
    ones = xp.ones_like(p[0, :])
    product = tree.multiply(
        xp.concat([q, -change], axis=1),
        xp.concat([p, change], axis=1),
        largest_order(k),
        lambda leaves, length: partial(_with_derivative, choose(leaves, length)),
        unit=xp.concat([ones, 0 * ones]),
    )
    at_k = xp.flip(positions(product.coefficients.shape[0], p), axis=0)[:, None] == column(k, p).T
    weights = xp.astype(at_k, xp.float64) * ones
    # The chances of k and of k − 1 heads among the other coins.
    (full, d_full), (short, d_short) = (
        (each[:, :rows], each[:, rows:])
        for each in product.pull_back(xp.concat([weights, 0 * weights], axis=1))
    )
    total = q * full + p * short
    return transposed(
        p * q * (direction * short * full + (d_short * full - short * d_full)) / (total * total)
    )


def _with_derivative(convolve: tree.Convolve, a: Array, b: Array, start: int, stop: int, /) -> Array:
    """The second half of the last axis holds the derivatives of the first."""
    rows = a.shape[-1] // 2
    (a, d_a), (b, d_b) = ((each[..., :rows], each[..., rows:]) for each in (a, b))
    derivative = convolve(a, d_b, start, stop) + convolve(d_a, b, start, stop)
    return namespace(a).concat([convolve(a, b, start, stop), derivative], axis=-1)
