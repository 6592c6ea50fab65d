"""The centred problem, which each array method solves in its own way, and the steps that lead to it."""

import math
from typing import Protocol

from logesp._arrays.ops import column, constant, largest, largest_order, namespace, positions
from logesp._problem import Array, Orders, Problem, Result

#: Dividing by a smaller τ is done in two steps: some devices multiply by 1/τ, which may overflow.
_SMALL_TAU = 2.0**-900
_LIFT = 2.0**200


class Solver(Protocol):
    def __call__(
        self, x: Array, k: Orders, *, ratio: bool, want_grad: bool, in_parts: bool = False
    ) -> Result:
        """Solve the problem at τ = 1 for float64 rows x whose k-th largest is 0, where k ≥ 1.

        Returns a column and, if wanted, a gradient. These are log σ_k less the sum of the k largest,
        and π⁽ᵏ⁾; or, with ``ratio``, log(σ_k/σ_{k−1}) and π⁽ᵏ⁾ − π⁽ᵏ⁻¹⁾. x holds no NaN.
        ``in_parts`` asks for π − 1 in place of π where x > 0, with its own digits.
        """


def largest_and_centre(scores: Array, k: Orders) -> tuple[Array, Array, Array]:
    """Each row's k largest (padded with zeros), its k-th largest, and whether it holds a NaN."""
    xp = namespace(scores)
    top = xp.astype(largest(constant(scores), largest_order(k)), xp.float64)
    has_nan = xp.isnan(top[:, :1])
    if isinstance(k, int):
        return top, top[:, -1:], has_nan
    chosen = positions(top.shape[1], top) < column(k, top)
    centre = xp.min(xp.where(chosen, top, math.inf), axis=-1, keepdims=True)
    return xp.where(chosen, top, 0.0), centre, has_nan


def kth_largest(solve: Solver, problem: Problem) -> Result:
    """At k = 0 it is the largest."""
    k = max(problem.k, 1) if isinstance(problem.k, int) else problem.k.clip(1)
    return largest_and_centre(problem.rows, k)[1], None


def centred(scores: Array, centre: Array, multiple: Array, tau: float) -> Array:
    """Subtract, then divide: the other order loses the gaps that decide the answer at tiny τ."""
    xp = namespace(scores)
    gaps = xp.astype(scores, xp.float64, copy=False) - centre
    # Equal infinities are ties. A row with a NaN is overwritten later.
    return divide(xp.where(xp.isnan(gaps), 0.0, gaps), multiple, tau)


def divide(gaps: Array, multiple: Array, tau: float) -> Array:
    """gaps/(multiple·τ), or its limit at τ = 0."""
    if tau == 0:
        xp = namespace(gaps)
        return xp.where(gaps > 0, math.inf, xp.where(gaps < 0, -math.inf, xp.zeros_like(gaps)))
    if tau < _SMALL_TAU:
        gaps, tau = gaps * _LIFT, tau * _LIFT
    return gaps / (multiple * tau)


def settled(factor: Array, *, flat: Array, has_nan: Array) -> Array:
    """The factor of each row's gradient, made 0 or NaN in the rows that an edge case settles."""
    xp = namespace(factor)
    return xp.where(has_nan, math.nan, xp.where(flat, 0.0, factor))
