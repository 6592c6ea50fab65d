"""Find the tilt η at which the count N of heads has about a given mean, and weigh the coins there.

A coin is stored as its signed weight: w = 2^−|log odds| ≤ 1, negative for a "high" coin, whose odds are
above 1. Its less likely side has probability q = w/(1 + w), and its variance is v = q(1 − q).
"""

import math
from typing import NamedTuple

from logesp._methods.simd import vector
from logesp._methods.simd.elementary import exp2, rough_exp2, two_sum
from logesp._methods.simd.jit import inline, kernel, macro
from logesp._methods.simd.scale import LOG2_E, Scale, log_odds_against
from logesp._methods.simd.vector import Pointer, Vector

#: The mean may miss its aim by this many standard deviations.
SPREAD = 0.8
#: Vectors between folds into double.
_BLOCK = 256
#: Newton's method needs two to five steps. After this many, only bisection is trusted.
_NEWTON_STEPS = 8
#: After a step this short, in binary units, the next census is likely to be the last.
_SHORT_STEP = 1.0


class Census(NamedTuple):
    """Sums over the coins at one tilt. Those of q and v only steer, and are rough. Only F has the scores'."""

    high_count: int
    high_scores: float
    low_q: float
    high_q: float
    low_v: float
    high_v: float


@inline
def _write_weights(
    row: Pointer, start: int, stop: int, centre: float, scale: Scale, eta: float, weights: Pointer
) -> None:
    masked = vector.fourfold(row, -math.inf)
    for i in range(start, stop, vector.width(masked)):
        against = log_odds_against(vector.load_before(row, i, stop, masked), centre, scale, eta)
        vector.store(weights, i, vector.copysign(exp2(-abs(against)), against))


@macro
def _take_census(
    row: Pointer,
    n: int,
    centre: float,
    scale: Scale,
    eta: float,
    weights: Pointer,
    like: Vector,
    rough: bool,
    for_f: bool,
) -> Census:
    masked, zero, lanes = vector.full_like(like, -math.inf), vector.full_like(like, 0.0), vector.width(like)
    high_count = 0
    high_scores = high_error = all_q = high_q = all_v = high_v = 0.0
    for start in range(0, n, _BLOCK * lanes):
        running = lost = block_q = block_high_q = block_v = block_high_v = zero
        stop = min(n, start + _BLOCK * lanes)
        if not rough:
            _write_weights(row, start, stop, centre, scale, eta, weights)
        for i in range(start, stop, lanes):
            if rough:
                against = log_odds_against(vector.load_before(row, i, n, masked), centre, scale, eta)
                w, high = rough_exp2(-abs(against)), vector.signbit(against)
            else:
                weight = vector.load(weights, i, zero)
                w, high = abs(weight), vector.signbit(weight)
            if for_f:
                chosen, before = vector.where(high, vector.load_before(row, i, n, masked), 0.0), running
                running = before + chosen
                lost += chosen - (running - before)
            q = w / (1.0 + w)
            v = vector.fma(-q, q, q)
            block_q += q
            block_v += v
            block_high_q += vector.where(high, q, 0.0)
            block_high_v += vector.where(high, v, 0.0)
            high_count += vector.count(high)
        all_q, high_q = all_q + vector.total(block_q), high_q + vector.total(block_high_q)
        all_v, high_v = all_v + vector.total(block_v), high_v + vector.total(block_high_v)
        high_scores, error = two_sum(high_scores, vector.total(running))
        high_error += error + vector.total(lost)
    return Census(high_count, high_scores + high_error, all_q - high_q, high_q, all_v - high_v, high_v)


@kernel
def _survey(row: Pointer, n: int, centre: float, scale: Scale, eta: float, like: Vector) -> Census:
    """A census at half the cost, good only for steering."""
    return _take_census(row, n, centre, scale, eta, row, like, True, False)


@kernel
def _weigh(
    row: Pointer, n: int, centre: float, scale: Scale, eta: float, weights: Pointer, like: Vector, for_f: bool
) -> Census:
    """Write the signed weights, padded with 0 to a whole vector. A NaN makes the sums of q NaN."""
    return _take_census(row, n, centre, scale, eta, weights, like, False, for_f)


@kernel
def find_tilt(
    row: Pointer,
    n: int,
    mean: float,
    centre: float,
    scale: Scale,
    weights: Pointer,
    like: Vector,
    slack: float,
    for_f: bool,
) -> tuple[float, Census]:
    """η in binary units, and the census there. ``mean`` is k − ½.

    The centre is the k-th largest, or within ``slack`` temperatures of it. The sums are taken in vectors
    ``like`` this one. Their width decides the last bit of η, and so a seed's draw.
    """
    # The root lies within log 2n of the k-th largest.
    limit = LOG2_E * (math.log(2.0 * n) + slack) + 1
    lower, upper, eta, steps, rough = -limit, limit, 0.0, 0, True
    while True:
        if rough:
            census = _survey(row, n, centre, scale, eta, like)
        else:
            census = _weigh(row, n, centre, scale, eta, weights, like, for_f)
        surplus = census.high_count - mean
        rising = census.low_q + (surplus if surplus > 0 else 0.0)
        falling = census.high_q - (surplus if surplus < 0 else 0.0)
        # This near, P(N = k) and P(N = k − 1) are both within a small factor of the largest.
        if not (rough or abs(rising - falling) > SPREAD * math.sqrt(census.low_v + census.high_v) - 0.2):
            return eta, census
        lower, upper = (eta, upper) if rising > falling else (lower, eta)
        # The logarithm of their ratio is nearly straight in η, where their difference is exponential.
        step = LOG2_E * math.log(rising / falling) / (census.low_v / rising + census.high_v / falling)
        steps += 1
        eta = eta + step if steps <= _NEWTON_STEPS and lower <= eta + step <= upper else (lower + upper) / 2
        eta = vector.lane(vector.native(row, eta), 0)  # Rounded as the pass will round it.
        if rough and (abs(step) < _SHORT_STEP or steps == _NEWTON_STEPS):
            lower, upper, steps, rough = -limit, limit, 0, False
