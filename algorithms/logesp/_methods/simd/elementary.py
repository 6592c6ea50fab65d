"""Elementary functions on vectors, and on scalars where a sum must not lose its rounding errors."""

import math

from numba.extending import register_jitable

from logesp import _margin
from logesp._methods.simd import vector
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.vector import Vector

# 2^f on |f| ≤ ½, as 1 + f·(the Chebyshev interpolant of (2^f − 1)/f), so that 2^0 is exactly 1.
_EXP2_SINGLE = (
    1.0,
    0.6931471880262288,
    0.24022650760568126,
    0.05550357114219078,
    0.009618082557277852,
    0.0013390863364671234,
    0.0001545316294512069,
)
_EXP2_DOUBLE = (
    1.0,
    0.6931471805599453,
    0.24022650695910097,
    0.0555041086648216,
    0.009618129107606888,
    0.0013333558146416936,
    0.0001540353044173605,
    1.525273382983612e-05,
    1.321544258792169e-06,
    1.0178062445845774e-07,
    7.072585949269223e-09,
    4.4549605981865186e-10,
)
#: Taylor's series of sin(πr)/r in r², to below ε/10 at |r| = ½.
_SIN_PI = tuple((-1) ** m * math.pi ** (2 * m + 1) / math.factorial(2 * m + 1) for m in range(11))
#: Taylor's series of 2·(atanh(s) − s)/s³ in s², to below ε/10 at |s| = 0.172.
_ATANH = tuple(2 / (2 * m + 3) for m in range(10))
_ATANH_SINGLE = _ATANH[:4]
#: log 2 in two parts, of which the first has exact multiples.
_LOG_2_HIGH, _LOG_2_LOW = 0.6931471803691238, 1.9082149292705877e-10
#: Added to a number, these leave its nearest integer in the lowest bits of the significand.
_ROUNDER_SINGLE, _ROUNDER_DOUBLE = 1.5 * 2.0**23, 1.5 * 2.0**52

two_sum = register_jitable(_margin.two_sum)
exact_margin = inline(_margin.exact_margin)


@inline
def fold(settled: Vector, pending: Vector) -> tuple[Vector, Vector]:
    """Add a block's sum to a running one. What that loses starts the next block."""
    after = settled + pending
    return after, pending - (after - settled)


@inline
def negligible(like: Vector) -> float:
    """A weight below 2 to this power is 0: far under what the tail unit sees, yet never subnormal."""
    return vector.by_precision(like, -100.0, -900.0)  # type: ignore[no-any-return]


@inline
def exp2(u: Vector) -> Vector:
    """2^u for u ≤ 1, to a rounding error or so; exactly 0 where negligible, and NaN for NaN."""
    rounder = vector.by_precision(u, _ROUNDER_SINGLE + 127, _ROUNDER_DOUBLE + 1023)
    biased = u + rounder
    fraction = u - (biased - rounder)
    power = vector.polynomial(fraction, vector.by_precision(u, _EXP2_SINGLE, _EXP2_DOUBLE))
    return vector.where(
        u < negligible(u), 0.0, power * vector.shift_bits(biased, vector.by_precision(u, 23, 52))
    )


@inline
def exp(x: Vector) -> Vector:
    """e^x in double for x ≤ 0, to a rounding error or two, and down into the subnormals."""
    x = vector.maximum(x, -800.0)
    half = (x * (0.5 / math.log(2)) + _ROUNDER_DOUBLE) - _ROUNDER_DOUBLE
    reduced = vector.fma(half, -2 * _LOG_2_LOW, vector.fma(half, -2 * _LOG_2_HIGH, x)) * (1 / math.log(2))
    root = vector.shift_bits(half + (_ROUNDER_DOUBLE + 1023), 52)
    return exp2(reduced) * root * root


@inline
def rough_exp2(u: Vector) -> Vector:
    """2^u for u ≤ 0 within 3%, and never below 2⁻⁶⁰: the fraction of u serves as the significand."""
    # The sum's significand starts with a 0, the biased exponent and the fraction. 0.043 centres the error.
    fixed_point = vector.maximum(u, -60.0) + vector.by_precision(
        u, 2.0**9 + 127 - 0.043, 2.0**12 + 1023 - 0.043
    )
    return vector.shift_bits(fixed_point, vector.by_precision(u, 9, 12))


@inline
def logarithm(y: Vector, lost: Vector) -> Vector:
    """log(y + lost), for a positive, normal y and what it lost in rounding."""
    power = vector.exponent(y * math.sqrt(2))
    rounder = vector.by_precision(y, _ROUNDER_SINGLE + 127, _ROUNDER_DOUBLE + 1023)
    shrink = vector.shift_bits(rounder - power, vector.by_precision(y, 23, 52))
    f = vector.fma(lost, shrink, y * shrink - 1.0)
    # log(1 + f) = 2·atanh(s), arranged so that its largest term, f, is not rounded.
    # A tiny s would change nothing, and its square be subnormal.
    s = vector.where(abs(f) > vector.by_precision(y, 2.0**-30, 2.0**-100), f, 0.0) / (2.0 + f)
    return vector.fma(
        power,
        math.log(2),
        vector.fma(s, s * s * vector.polynomial(s * s, vector.by_precision(y, _ATANH_SINGLE, _ATANH)) - f, f),
    )


@inline
def log1p(x: Vector) -> Vector:
    y = 1.0 + x
    return logarithm(y, x - (y - 1.0))


@kernel
def log_binomial(n: int, k: int) -> float:
    """log C(n, k), from a product: a difference of log-factorials would cancel."""
    value, lost, product = 0.0, 0.0, 1.0
    for j in range(min(k, n - k)):
        product *= (n - j) / (j + 1)
        if product > 1e280:
            value, error = two_sum(value, math.log(product))
            lost, product = lost + error, 1.0
    return value + (lost + math.log(product))


@inline
def sin_pi(x: Vector) -> Vector:
    """sin(πx) in double."""
    reduced = x - ((x + 2 * _ROUNDER_DOUBLE) - 2 * _ROUNDER_DOUBLE)
    folded = vector.copysign(vector.minimum(abs(reduced), 1.0 - abs(reduced)), reduced)
    return folded * vector.polynomial(folded * folded, _SIN_PI)
