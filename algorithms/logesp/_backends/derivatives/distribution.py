"""The derivatives of log π and of the entropy.

A kernel gives the value. The derivatives are those of the same quantity written in π and log P(A) at τ = 1,
on centred scores, so they have every order and mode that those two have.
"""

import math
from typing import Any

from logesp._arrays.distribution import FAR_TAIL
from logesp._backends.derivatives.autodiff import Autodiff, Solve
from logesp._backends.derivatives.centring import FAR, Split, centred, largest, split_at
from logesp._problem import Array, Problem
from logesp._quantities import ENTROPY, LOG_PROB, F

#: Where there is no float64. A second derivative forms 1/π², which must not overflow.
_FAR_TAIL_IN_FLOAT32 = 25.0


def variation_of(ad: Autodiff, solve: Solve, problem: Problem) -> Array:
    """0, with the derivatives of the quantity in the rows."""
    rows = problem.rows
    split = split_at(ad, solve, rows, problem.k)
    x = centred(ad, rows, split, problem.tau)
    is_entropy = problem.quantity.name == ENTROPY.name
    formula = _entropy(ad, solve, x, split) if is_entropy else _log_softmax(ad, solve, x, problem.k)
    return ad.like(ad.variation(formula), rows)


def _entropy(ad: Autodiff, solve: Solve, x: Array, split: Split) -> Array:
    """−log P(T) + (1_T − π)·x, for T the k largest. The second factor is the gradient of the first term."""
    log_prob, departures = solve(Problem(LOG_PROB, x, 0, 1.0, True, chosen=largest(ad, split)))
    return (departures * ad.clamped(x, FAR)).sum(1) - log_prob


def _log_softmax(ad: Autodiff, solve: Solve, x: Array, k: Any) -> Array:
    """A far score is brought to where its π does not underflow, and yet is still proportional to e^x."""
    xp, far_tail = ad.xp, FAR_TAIL if x.dtype == ad.xp.float64 else _FAR_TAIL_IN_FLOAT32
    near = xp.where(xp.isinf(x), x, ad.clamped(x, far_tail))
    pi: Any = solve(Problem(F, near, k, 1.0, True))[1]
    log_pi = xp.log(xp.where(pi > 0, pi, 1.0))
    return xp.where(pi > 0, log_pi + xp.where(x < near, x + far_tail, 0.0), -math.inf)
