"""The derivatives of log π and of the entropy.

A kernel gives the value. The derivatives are those of the same quantity written in π and log P(A) at τ = 1,
on centred scores, so they have every order and mode that those two have.
"""

import math
from typing import Any

from logesp._arrays.distribution import FAR_TAIL
from logesp._backends.derivatives.autodiff import Autodiff, Solve
from logesp._backends.derivatives.centring import FAR, Split, centred, largest, split_at
from logesp._method import Array
from logesp._quantities import ENTROPY, LOG_PROB, F, Query

#: Where there is no float64. A second derivative forms 1/π², which must not overflow.
_FAR_TAIL_IN_FLOAT32 = 25.0


def variation_of(ad: Autodiff, solve: Solve, rows: Array, query: Query) -> Array:
    """0, with the derivatives of the quantity in the rows."""
    split = split_at(ad, solve, rows, query.k)
    x = centred(ad, rows, split, query.tau)
    is_entropy = query.quantity.name == ENTROPY.name
    formula = _entropy(ad, solve, x, split) if is_entropy else _log_softmax(ad, solve, x, query.k)
    return ad.like(ad.variation(formula), rows)


def _entropy(ad: Autodiff, solve: Solve, x: Array, split: Split) -> Array:
    """−log P(T) + (1_T − π)·x, for T the k largest. The second factor is the gradient of the first term."""
    log_prob, departures = solve(x, Query(LOG_PROB, 0, 1.0, (largest(ad, split),)), True)
    return (departures * ad.clamped(x, FAR)).sum(1) - log_prob


def _log_softmax(ad: Autodiff, solve: Solve, x: Array, k: Any) -> Array:
    """A far score is brought to where its π does not underflow, and yet is still proportional to e^x."""
    xp, far_tail = ad.xp, FAR_TAIL if x.dtype == ad.xp.float64 else _FAR_TAIL_IN_FLOAT32
    near = xp.where(xp.isinf(x), x, ad.clamped(x, far_tail))
    pi: Any = solve(near, Query(F, k, 1.0), True)[1]
    log_pi = xp.log(xp.where(pi > 0, pi, 1.0))
    return xp.where(pi > 0, log_pi + xp.where(x < near, x + far_tail, 0.0), -math.inf)
