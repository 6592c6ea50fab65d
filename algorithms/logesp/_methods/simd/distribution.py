"""log π, the entropy and log P(A), in one more pass over a row whose F was found in parts.

The parts are the excess E = −log P(the k largest), which is NaN where there is no distribution; a centre c
that divides those k from the rest; for log π, log(σ_k/σ_{k−1}) about c; and each score's signed chance. That
is π, or where its sign is negative π − 1, so that a near certainty keeps its digits. With x = (s − c)/τ:

    S = E + Σ P(i changes sides)·|x_i|        log P(A) = −E − Σ |x_i| over those that A puts on the other side
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import from_dtype, types

from logesp._method import Array
from logesp._methods.simd.active import has_nan
from logesp._methods.simd.elementary import fold, logarithm
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.moments import BLOCK
from logesp._methods.simd.vector import (
    Pointer,
    Vector,
    address,
    bits,
    by_precision,
    fma,
    full_like,
    load_before,
    load_flags,
    native,
    offset,
    signbit,
    store_before,
    total,
    twofold,
    where,
    width,
)

#: What is asked for. COUNT gives the size of each subset, before anything else is known.
LOG_SOFTMAX, ENTROPY, LOG_PROB, COUNT = range(4)


class Parts(NamedTuple):
    """log π and the gradient of log P(A) replace the chances, and a result for each row replaces E."""

    question: int
    scores: Array
    chosen: Array
    counts: Array
    chances: Array
    excesses: Array
    centres: Array
    tau: float


def parts_type(dtype: np.dtype[Any]) -> Any:
    real = from_dtype(dtype)
    arrays = real[:, ::1], types.uint8[:, ::1], types.int64[::1], real[:, ::1], real[::1], real[:, ::1]
    return types.NamedTuple((types.int64, *arrays, types.float64), Parts)


class _Units(NamedTuple):
    """1/τ = half·lift²·rate. In that order, no step overflows before x itself does."""

    half: float
    lift: float
    rate: float


@inline
def _units(tau: float) -> _Units:
    if tau >= 1:
        return _Units(0.5, 1.0, 2 / tau)
    lift = 2.0 ** math.floor(min(-math.log2(tau) / 3, 100.0))
    return _Units(1.0, lift, 1 / (tau * lift * lift))


@inline
def _over_tau(gaps: Vector, units: _Units) -> Vector:
    return gaps * units.lift * units.lift * units.rate


@inline
def _centred(scores: Vector, centre: float, units: _Units) -> Vector:
    """Equal infinities are ties."""
    return where(scores == centre, 0.0, _over_tau(fma(scores, units.half, -units.half * centre), units))


@kernel
def _write_log_softmax(
    scores: Pointer, n: int, centre: float, log_ratio: float, units: _Units, chances: Pointer
) -> None:
    """As x falls, π tends to e^x·σ_{k−1}/σ_k, to within a relative error of its own size."""
    masked, zero = twofold(scores, -math.inf), twofold(scores, 0.0)
    for i in range(0, n, width(zero)):
        result = _centred(load_before(scores, i, n, masked), centre, units) - log_ratio
        is_near = result > by_precision(scores, -18.0, -38.0)
        if bits(is_near):
            chance = load_before(chances, i, n, zero)
            whole = where(signbit(chance), 1.0, zero)
            pi = whole + chance
            result = where(is_near, logarithm(pi, chance - (pi - whole)), result)
        store_before(chances, i, n, result)


@kernel
def _mean_displacement(scores: Pointer, n: int, centre: float, units: _Units, chances: Pointer) -> float:
    """Σ P(i changes sides)·|x_i|."""
    settled = pending = zero = native(scores, 0.0)
    for start in range(0, n, BLOCK * width(zero)):
        for i in range(start, min(n, start + BLOCK * width(zero)), width(zero)):
            own, chance = load_before(scores, i, n, full_like(zero, centre)), load_before(chances, i, n, zero)
            changes = where(signbit(chance) ^ (own > centre), 1.0 - abs(chance), abs(chance))
            pending += where(changes > 0.0, changes * abs(_centred(own, centre, units)), 0.0)
        settled, pending = fold(settled, pending)
    return total(settled + pending)  # type: ignore[no-any-return]


@kernel
def _displacement(scores: Pointer, n: int, centre: float, units: _Units, chosen: Pointer) -> float:
    """Σ |x_i| over the scores that the subset puts on the other side."""
    settled = pending = zero = native(scores, 0.0)
    for start in range(0, n, BLOCK * width(zero)):
        for i in range(start, min(n, start + BLOCK * width(zero)), width(zero)):
            own = load_before(scores, i, n, full_like(zero, centre))
            changes = load_flags(chosen, i, n, zero) ^ (own > centre)
            pending += where(changes, abs(_centred(own, centre, units)), 0.0)
        settled, pending = fold(settled, pending)
    found = total(settled + pending)
    return found if found < math.inf else math.inf


@kernel
def _write_log_prob_gradient(
    scores: Pointer, n: int, units: _Units, chosen: Pointer, chances: Pointer
) -> bool:
    """(1_A − π)/τ. Gives whether the subset holds a masked score."""
    zero = native(scores, 0.0)
    is_impossible = zero < 0.0
    for i in range(0, n, width(zero)):
        chance, is_chosen = load_before(chances, i, n, zero), load_flags(chosen, i, n, zero)
        gap = (where(is_chosen, 1.0, zero) - where(signbit(chance), 1.0, zero)) - chance
        store_before(chances, i, n, where(gap == 0.0, 0.0, _over_tau(gap * units.half, units)))
        is_impossible = is_impossible | (is_chosen & (load_before(scores, i, n, zero) == -math.inf))
    return bits(is_impossible) > 0  # type: ignore[no-any-return]


@kernel
def _fill(numbers: Pointer, n: int, value: float) -> None:
    like = native(numbers, value)
    for i in range(0, n, width(like)):
        store_before(numbers, i, n, like)


@inline
def _count(chosen: Pointer, n: int) -> int:
    found = np.uint32(0)
    for i in range(n):
        found = np.uint32(found + np.uint32(chosen[i] != 0))
    return int(found)


def solve_rows(parts: Parts) -> int:
    (rows, n), question, units = parts.scores.shape, parts.question, _units(parts.tau)
    if question == COUNT:
        rows, n = parts.chosen.shape
    for r in range(rows):
        scores, chosen = offset(address(parts.scores), r * n), offset(address(parts.chosen), r * n)
        if question == COUNT:
            parts.counts[r] = _count(chosen, n)
            continue
        chances, excess, centre = (
            offset(address(parts.chances), r * n),
            parts.excesses[r],
            parts.centres[r, 0],
        )
        if math.isnan(excess):
            _fill(chances, n if parts.chances.size else 0, math.nan)
            if question == LOG_PROB and parts.chances.size and not has_nan(scores, n):
                _fill(chances, n, 0.0)  # As for F, too few scores leave no gradient.
        elif question == LOG_SOFTMAX:
            is_empty = parts.counts[r if parts.counts.size > 1 else 0] == 0
            if is_empty:
                _fill(chances, n, -math.inf)
            else:
                _write_log_softmax(scores, n, centre, parts.centres[r, 1], units, chances)
        elif question == ENTROPY:
            parts.excesses[r] = excess + _mean_displacement(scores, n, centre, units, chances)
        else:
            parts.excesses[r] = 0.0 - (excess + _displacement(scores, n, centre, units, chosen))
            if parts.chances.size and (
                parts.tau == 0 or _write_log_prob_gradient(scores, n, units, chosen, chances)
            ):
                _fill(chances, n, 0.0)
    return 0
