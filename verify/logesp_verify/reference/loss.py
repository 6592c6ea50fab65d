"""The smooth top-k loss and its gradient.

Over the scores other than the label's, at the temperature kτ and centred on their k-th largest c,

    L = τ·softplus(z),    z = (kα + c − s_y)/(kτ) + log(σ_k / σ_{k−1}).
"""

import math

import numpy as np
from gmpy2 import mpfr
from numpy.typing import ArrayLike

from logesp_verify.reference.active_set import ActiveSet, active_set_of
from logesp_verify.reference.arguments import checked_for_loss
from logesp_verify.reference.arithmetic import EXACT_BITS, Real, exp, log1p, precision, split, split_all
from logesp_verify.reference.cache import cached
from logesp_verify.reference.confirm import confirmed
from logesp_verify.reference.cost import overhead_seconds, require_affordable
from logesp_verify.reference.forms import form_of
from logesp_verify.reference.result import EPS, Exact, Floats, degenerate

# Past this, exp(−|z|) times the largest τ is far below the smallest double.
SATURATED = 2000


def exact_loss(
    row: ArrayLike, label: int, k: int, tau: float, alpha: float = 1.0, *, cache: bool = True
) -> Exact:
    """The loss and its gradient for one row of scores, as they are stored.

    Raises `TooCostly`, before the work, if the estimated cost is past the limit.
    """
    scores, label, k, tau, alpha = checked_for_loss(row, label, k, tau, alpha)
    if (value := _degenerate_value(scores, label, k)) is not None:
        return degenerate(scores, tau, value, grad_scale=0.0)

    others = scores.copy()
    others[label] = -np.inf
    active = active_set_of(others, k, tau, times=k)
    seconds = overhead_seconds(scores.size, 0) + form_of(active).seconds()
    require_affordable(seconds, f"k = {k:,} with {active.values.size:,} distinct scores near the k-th")

    def compute() -> Exact:
        return confirmed(lambda: _solve(scores, active, label, k, tau, alpha), relative_grad=False)

    return cached(compute, seconds, scores, ("loss", label, k, tau, alpha)) if cache else compute()


def _degenerate_value(scores: Floats, label: int, k: int) -> float | None:
    if np.isnan(scores).any():
        return math.nan
    if scores[label] == -np.inf:
        return math.inf
    if np.count_nonzero(scores > -np.inf) <= k:
        return 0.0
    return None


def _solve(scores: Floats, active: ActiveSet, label: int, k: int, tau: float, alpha: float) -> Exact:
    own = float(scores[label])
    with precision(EXACT_BITS):
        gap = 0 if active.centre == own else mpfr(active.centre) - own  # equal infinities are tied
        margin = k * mpfr(alpha) + gap

    log_ratio, steps = form_of(active).increment()
    z = log_ratio + (margin / active.temperature if margin else 0)  # ±inf at τ = 0, off the hinge
    decay: Real = exp(-abs(z)) if abs(z) < SATURATED else mpfr(0)
    value = tau * log1p(decay) + (margin / k + tau * log_ratio if z > 0 else 0)
    slope = (1 if z > 0 else decay) / (1 + decay) / k

    grad, grad_low = active.spread(split_all([slope * step for step in steps]))
    grad[label], grad_low[label] = split(0 - slope)
    conditioning = 1 + min(max(-z, 0), SATURATED)
    unit = float(EPS * value * conditioning)
    high, low = split(value)
    return Exact(high, grad, low, grad_low, unit, float(slope * conditioning), tau, scores == -np.inf)
