"""The two passes of the large-k regime over the "far" coins, which hold little of the variance each.

With y = 1 − 2·P(heads), the far coins enter the characteristic function only through Σ±q, Σv^m and
Σy·v^m for a few m, and their gradient is a short polynomial in v and y.
"""

from logesp._methods.simd import vector
from logesp._methods.simd.elementary import fold, log1p
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.rows import Row
from logesp._methods.simd.vector import Pointer, Vector

MAX_TERMS = 10
#: Σv^m and Σy·v^m are at 2m − 1 and 2m, after Σ±q at 0.
MAX_SUMS = 2 * MAX_TERMS + 1
#: The near coins number less than the largest share below, since their variances add up to at most V.
NEAR_SPACE = 352
#: Vectors between folds. More would let the rounding errors of tied scores add up.
BLOCK = 16


@inline
def terms(like: Pointer) -> int:
    return vector.by_precision(like, 5, MAX_TERMS)  # type: ignore[no-any-return]


@inline
def near_threshold(like: Pointer, variance: float) -> float:
    """The variance above which a coin is too large for the series: see docs/simd.md."""
    share, floor = variance / vector.by_precision(like, 115.0, 320.0), vector.by_precision(like, 0.007, 0.005)
    return share if share > floor else floor  # type: ignore[no-any-return]


@inline
def coin(weight: Vector) -> tuple[Vector, Vector, Vector]:
    """±q, v and y of signed weights."""
    likely = 1.0 / (1.0 + abs(weight))
    signed_q = weight * likely
    return signed_q, abs(signed_q) * likely, vector.copysign(likely, weight) - signed_q


@kernel
def sum_moments(
    weights: Pointer, n: int, threshold: float, sums: Pointer, near: Pointer
) -> tuple[int, float]:
    """Write the far coins' sums and the near coins' places. Return how many are near, and far Σlog(1 + w)."""
    zero = vector.twofold(weights, 0.0)
    lanes, size = vector.width(zero), 2 * terms(weights) + 1
    pending, settled = vector.local(zero, MAX_SUMS), vector.local(zero, MAX_SUMS)
    for j in range(size):
        pending[j] = settled[j] = zero
    near_count = 0
    log_norm = log_error = vector.widen(zero)
    for start in range(0, n, BLOCK * lanes):
        excess = zero
        for i in range(start, min(n, start + BLOCK * lanes), lanes):
            weight = vector.load(weights, i, zero)
            signed_q, v, y = coin(weight)
            is_near = v > threshold
            if threshold < 0.25:  # No variance is larger.
                vector.store_positions(near, near_count, is_near, i)
                near_count += vector.count(is_near)
            w, v = vector.where(is_near, 0.0, abs(weight)), vector.where(is_near, 0.0, v)
            excess += vector.fma(excess, w, w)
            pending[0] += vector.where(is_near, 0.0, signed_q)
            # Higher powers of a smaller v would change nothing, and be subnormal.
            power, ratio = v, vector.where(v > vector.by_precision(weights, 2.0**-24, 2.0**-100), v, 0.0)
            for j in range(1, size, 2):
                pending[j] += power
                pending[j + 1] = vector.fma(y, power, pending[j + 1])
                power *= ratio
        for j in range(size):
            settled[j], pending[j] = fold(settled[j], pending[j])
        log_norm, log_error = fold(log_norm, log_error + log1p(vector.widen(excess)))
    for j in range(size):
        sums[j] = vector.total(vector.widen(settled[j]) + vector.widen(pending[j]))
    return near_count, vector.total(log_norm + log_error)


@inline
def add_probability(row: Row, weight: Vector, signed_q: Vector, correction: Vector) -> Vector:
    """P(heads) + correction, adding the 1 of a high coin last; in parts, not at all.

    The loss's is a difference of two such, and so only the correction.
    """
    if row.in_parts:
        return vector.copysign(signed_q + correction, weight)
    share = 0.0 if row.is_loss else 1.0
    return vector.where(vector.signbit(weight), vector.full_like(weight, share), 0.0) + vector.fma(
        signed_q, share, correction
    )


@kernel
def far_gradient(row: Row, weights: Pointer, n: int, series: Pointer, grad: Pointer) -> None:
    """π = P(heads) + v·(α(v) + y·β(v)), where ``series`` alternates the terms of α and β."""
    like, size = vector.fourfold(weights, 0.0), 2 * terms(weights)
    coefficients = vector.local(weights, MAX_SUMS)
    for j in range(size):
        coefficients[j] = series[j]
    for i in range(0, n, vector.width(like)):
        weight = vector.load(weights, i, like)
        signed_q, v, y = coin(weight)
        alpha = vector.full_like(like, coefficients[size - 2])
        beta = vector.full_like(like, coefficients[size - 1])
        for j in range(size - 4, -1, -2):
            alpha, beta = vector.fma(alpha, v, coefficients[j]), vector.fma(beta, v, coefficients[j + 1])
        vector.store_before(
            grad, i, n, add_probability(row, weight, signed_q, v * vector.fma(y, beta, alpha))
        )
