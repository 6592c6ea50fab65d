"""log π, the entropy and log P(A), in one more pass over a row whose F was found in parts.

The parts are the excess E = −log P(the k largest), which is NaN where there is no distribution; a centre c
that divides those k from the rest; for log π, log(σ_k/σ_{k−1}) about c; and each score's signed chance. That
is π, or where its sign is negative π − 1, so that a near certainty keeps its digits. With x = (s − c)/τ:

    S = E + Σ P(i changes sides)·|x_i|        log P(A) = −E − Σ |x_i| over those that A puts on the other side
"""

import math
from typing import NamedTuple

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.active import has_nan
from logesp._methods.simd.batch import Batch, Goal
from logesp._methods.simd.elementary import fold, logarithm
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.moments import BLOCK
from logesp._methods.simd.rows import order_of
from logesp._methods.simd.vector import Pointer, Vector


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
    return vector.where(
        scores == centre, 0.0, _over_tau(vector.fma(scores, units.half, -units.half * centre), units)
    )


@kernel
def _write_log_softmax(
    scores: Pointer, n: int, centre: float, log_ratio: float, units: _Units, chances: Pointer
) -> None:
    """As x falls, π tends to e^x·σ_{k−1}/σ_k, to within a relative error of its own size."""
    masked, zero = vector.twofold(scores, -math.inf), vector.twofold(scores, 0.0)
    for i in range(0, n, vector.width(zero)):
        result = _centred(vector.load_before(scores, i, n, masked), centre, units) - log_ratio
        is_near = result > vector.by_precision(scores, -18.0, -38.0)
        if vector.bits(is_near):
            chance = vector.load_before(chances, i, n, zero)
            whole = vector.where(vector.signbit(chance), 1.0, zero)
            pi = whole + chance
            result = vector.where(is_near, logarithm(pi, chance - (pi - whole)), result)
        vector.store_before(chances, i, n, result)


@kernel
def _mean_displacement(scores: Pointer, n: int, centre: float, units: _Units, chances: Pointer) -> float:
    """Σ P(i changes sides)·|x_i|."""
    settled = pending = zero = vector.native(scores, 0.0)
    for start in range(0, n, BLOCK * vector.width(zero)):
        for i in range(start, min(n, start + BLOCK * vector.width(zero)), vector.width(zero)):
            own = vector.load_before(scores, i, n, vector.full_like(zero, centre))
            chance = vector.load_before(chances, i, n, zero)
            changes = vector.where(vector.signbit(chance) ^ (own > centre), 1.0 - abs(chance), abs(chance))
            pending += vector.where(changes > 0.0, changes * abs(_centred(own, centre, units)), 0.0)
        settled, pending = fold(settled, pending)
    return vector.total(settled + pending)  # type: ignore[no-any-return]


@kernel
def _displacement(scores: Pointer, n: int, centre: float, units: _Units, chosen: Pointer) -> float:
    """Σ |x_i| over the scores that the subset puts on the other side."""
    settled = pending = zero = vector.native(scores, 0.0)
    for start in range(0, n, BLOCK * vector.width(zero)):
        for i in range(start, min(n, start + BLOCK * vector.width(zero)), vector.width(zero)):
            own = vector.load_before(scores, i, n, vector.full_like(zero, centre))
            changes = vector.load_flags(chosen, i, n, zero) ^ (own > centre)
            pending += vector.where(changes, abs(_centred(own, centre, units)), 0.0)
        settled, pending = fold(settled, pending)
    found = vector.total(settled + pending)
    return found if found < math.inf else math.inf


@kernel
def _write_log_prob_gradient(
    scores: Pointer, n: int, units: _Units, chosen: Pointer, chances: Pointer
) -> bool:
    """(1_A − π)/τ. Gives whether the subset holds a masked score."""
    zero = vector.native(scores, 0.0)
    is_impossible = zero < 0.0
    for i in range(0, n, vector.width(zero)):
        chance, is_chosen = vector.load_before(chances, i, n, zero), vector.load_flags(chosen, i, n, zero)
        gap = (vector.where(is_chosen, 1.0, zero) - vector.where(vector.signbit(chance), 1.0, zero)) - chance
        vector.store_before(chances, i, n, vector.where(gap == 0.0, 0.0, _over_tau(gap * units.half, units)))
        is_impossible = is_impossible | (is_chosen & (vector.load_before(scores, i, n, zero) == -math.inf))
    return vector.bits(is_impossible) > 0  # type: ignore[no-any-return]


@kernel
def _fill(numbers: Pointer, n: int, value: float) -> None:
    like = vector.native(numbers, value)
    for i in range(0, n, vector.width(like)):
        vector.store_before(numbers, i, n, like)


@inline
def _staggered(j: int, count: int) -> int:
    """The j-th row to visit. Short neighbours share a vector, so reading one would wait for the other."""
    return (j & ~255) | (j & 15) << 4 | (j >> 4) & 15 if j | 255 < count else j


def count_chosen(batch: Batch) -> int:
    """Write the size of each subset to ``orders``."""
    for r in range(batch.pending_count):
        chosen, found = vector.offset(batch.chosen, r * batch.n), np.uint32(0)
        for i in range(batch.n):
            found = np.uint32(found + np.uint32(chosen[i] != 0))
        batch.orders[r] = found
    return 0


def finish_rows(batch: Batch) -> int:
    """log π and the gradient of log P(A) replace the chances, and a result for each row replaces E."""
    n, units = batch.n, _units(batch.tau)
    for j in range(batch.pending_count):
        r = _staggered(j, batch.pending_count)
        scores, chosen = vector.offset(batch.scores, r * n), vector.offset(batch.chosen, r * n)
        chances, excess, centre = vector.offset(batch.grads, r * n), batch.values[r], batch.centres[2 * r]
        if math.isnan(excess):
            if batch.want_grad:
                # As for F, too few scores leave no gradient.
                is_flat = batch.goal == Goal.LOG_PROB and not has_nan(scores, n)
                _fill(chances, n, 0.0 if is_flat else math.nan)
        elif batch.goal == Goal.LOG_SOFTMAX:
            if order_of(batch, r) == 0:
                _fill(chances, n, -math.inf)
            else:
                _write_log_softmax(scores, n, centre, batch.centres[2 * r + 1], units, chances)
        elif batch.goal == Goal.ENTROPY:
            batch.values[r] = excess + _mean_displacement(scores, n, centre, units, chances)
        else:
            batch.values[r] = 0.0 - (excess + _displacement(scores, n, centre, units, chosen))
            if batch.want_grad and (
                batch.tau == 0 or _write_log_prob_gradient(scores, n, units, chosen, chances)
            ):
                _fill(chances, n, 0.0)
    return 0
