"""log π, the entropy and log P(A) from a solver of the centred problem.

With x = (s − c)/τ and the excess E = −log P(the k largest), no term of either sum can cancel another:

    S = E + Σ P(i changes sides)·|x_i|        log P(A) = −E − Σ |x_i| over those that A puts on the other side
"""

import math
from typing import NamedTuple

import numpy as np

from logesp._arrays.centring import Solver, divide, largest_and_centre
from logesp._arrays.ops import column, namespace
from logesp._problem import Array, Orders, Problem, Result

#: So far under the k-th largest, π is proportional to e^x, and the score no longer matters to the others.
FAR_TAIL = 80.0


class Centred(NamedTuple):
    x: Array
    #: At least 1.
    k: Orders
    #: Columns: whether k is 0, and whether the row holds a NaN or fewer than k unmasked scores.
    is_empty: Array
    is_undefined: Array


def centred_problem(problem: Problem) -> Centred:
    scores, k, tau = problem.rows, problem.k, problem.tau
    xp, is_empty = namespace(scores), column(k, scores) == 0
    k = max(k, 1) if isinstance(k, int) else np.maximum(k, 1)
    _, centre, has_nan = largest_and_centre(scores, k)
    scores = xp.astype(scores, xp.float64)
    # A gap may overflow where x does not.
    gaps, halves = (scores / 2 - centre / 2, 0.5) if tau >= 1 else (scores - centre, 1.0)
    x = divide(xp.where(xp.isnan(gaps), 0.0, gaps), halves, tau)
    return Centred(x, k, is_empty, has_nan | ((centre == -math.inf) & ~is_empty))


def log_softmax_k(solve: Solver, problem: Problem) -> Result:
    xp, (x, k, is_empty, is_undefined) = namespace(problem.rows), centred_problem(problem)
    raised = xp.where((x < -FAR_TAIL) & (x > -math.inf), -FAR_TAIL, x)
    pi = solve(raised, k, ratio=False, want_grad=True)[1]
    result = xp.log(pi) + xp.where(x < raised, x - raised, 0.0)
    return xp.where(is_undefined, math.nan, xp.where(is_empty, -math.inf, result)), None


def entropy_k(solve: Solver, problem: Problem) -> Result:
    xp, (x, k, is_empty, is_undefined) = namespace(problem.rows), centred_problem(problem)
    excess, departures = solve(x, k, ratio=False, want_grad=True, in_parts=True)
    entropy = xp.abs(excess) + xp.sum(
        xp.where(xp.isinf(x), 0.0, xp.abs(departures * x)), axis=1, keepdims=True
    )
    return xp.where(is_undefined, math.nan, xp.where(is_empty, 0.0, entropy)), None


def log_prob_k(solve: Solver, problem: Problem) -> Result:
    xp, (x, k, is_empty, is_undefined) = namespace(problem.rows), centred_problem(problem)
    scores, chosen, tau = problem.rows, problem.chosen, problem.tau
    excess, departures = solve(x, k, ratio=False, want_grad=problem.want_grad, in_parts=True)
    changes = xp.astype(chosen, xp.float64) - xp.astype(x > 0, xp.float64)
    value = xp.sum(xp.where(changes == 0, 0.0, changes * x), axis=1, keepdims=True) - xp.abs(excess)
    value = xp.where(is_undefined, math.nan, xp.where(is_empty, 0.0, value))
    if departures is None:
        return value, None
    grad = divide(changes - departures, 1.0, tau) if tau > 0 else xp.zeros_like(x)
    is_flat = is_empty | xp.any(chosen & (scores == -math.inf), axis=1, keepdims=True)
    return value, xp.where(
        xp.any(xp.isnan(scores), axis=1, keepdims=True), math.nan, xp.where(is_flat, 0.0, grad)
    )
