"""F = τ·log σ_k(exp(s/τ)) and its gradient π."""

import math

import numpy as np
from numpy.typing import ArrayLike

from logesp_verify.reference.active_set import ActiveSet, active_set_of
from logesp_verify.reference.arguments import checked
from logesp_verify.reference.arithmetic import Real, exact_sum, split, split_all
from logesp_verify.reference.cache import cached
from logesp_verify.reference.confirm import confirmed
from logesp_verify.reference.cost import overhead_seconds, require_affordable
from logesp_verify.reference.forms import form_of
from logesp_verify.reference.result import EPS, LARGEST, Exact, Floats, degenerate


def exact(row: ArrayLike, k: int, tau: float, *, cache: bool = True) -> Exact:
    """F and its gradient for one row of scores, as they are stored.

    Raises `TooCostly`, before the work, if `cost_seconds` is past the limit.
    """
    scores, k, tau = checked(row, k, tau)
    if (value := _degenerate_value(scores, k)) is not None:
        return degenerate(scores, tau, value, grad_scale=1.0)

    active = active_set_of(scores, k, tau)
    seconds = _seconds(active, k)
    require_affordable(seconds, f"k = {k:,} with {active.values.size:,} distinct scores near the k-th")

    def compute() -> Exact:
        hard = exact_sum(np.partition(scores, -k)[-k:].tolist())
        return confirmed(lambda: _solve(scores, active, hard, tau), relative_grad=True)

    return cached(compute, seconds, scores, ("F", k, tau)) if cache else compute()


def cost_seconds(row: ArrayLike, k: int, tau: float) -> float:
    """Roughly what `exact` takes without its cache: a count of operations, the same on any machine.

    For `exact_loss`, pass its inner temperature k·tau, which may have overflowed.
    """
    scores, k, tau = checked(row, k, min(float(tau), LARGEST))
    if _degenerate_value(scores, k) is not None:
        return overhead_seconds(scores.size, 0)
    return _seconds(active_set_of(scores, k, tau), k)


def _seconds(active: ActiveSet, k: int) -> float:
    return overhead_seconds(active.members.size, k) + form_of(active).seconds()


def _degenerate_value(scores: Floats, k: int) -> float | None:
    if np.isnan(scores).any():
        return math.nan
    if k == 0:
        return 0.0
    if np.count_nonzero(scores > -np.inf) < k:
        return -math.inf
    return None


def _solve(scores: Floats, active: ActiveSet, hard: Real, tau: float) -> Exact:
    """F is `hard`, the sum of the k largest, plus τ·log(σ_k / its largest term)."""
    excess, pi = form_of(active).total()
    if excess < EPS:
        # The logarithm has lost its digits, but to first order it is the chance of any other subset.
        passed_over = (active.counts - active.chosen()).tolist()
        excess = sum(count * pi_i for count, pi_i in zip(passed_over, pi, strict=True))
    value = exact_sum([hard, excess * tau])
    grad, grad_low = active.spread(split_all(pi))
    grad[active.certain] = 1.0

    unit = 0.0
    if not np.isposinf(scores).any():
        with np.errstate(under="ignore"):
            terms = grad[grad > 0] * (EPS * scores[grad > 0])  # ε first, or the sums could overflow
        unit = float(np.abs(terms).sum()) + abs(float(value * EPS) - float(terms.sum())) + EPS * tau
    high, low = split(value)
    return Exact(high, grad, low, grad_low, unit, 1.0, tau, scores == -np.inf)
