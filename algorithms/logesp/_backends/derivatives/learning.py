"""Derivatives in τ and α.

The kernels see only their values, τ₀ and α₀. The rest enters through terms that are exactly 0, so the result
and its gradient in the scores are as without them, and derivatives of every order are right:

- α is the same as lowering the label's score by kα.
- Whatever depends on (s − c)/τ alone is the same at τ as at τ₀ with the gaps stretched by τ₀/τ.
- F and the loss are a part without τ, plus τ times such a function. Only that last part is differentiated,
  since the whole would cancel: (F − π·s)/τ is the entropy, but not in floating point.
"""

import math
from collections.abc import Callable
from typing import Any

from logesp._backends.derivatives.autodiff import Autodiff, Solve
from logesp._backends.derivatives.centring import FAR, centred, largest, split_at
from logesp._problem import Array, Problem, Result
from logesp._quantities import HESSIAN, LOG_PROB, LOG_SOFTMAX, LOSS, F


def solve_with_derivatives(ad: Autodiff, solve: Solve, learned: Problem, fixed: Problem) -> Result:
    """In ``fixed``, whichever of τ and α is learned is replaced by its value."""
    xp, quantity, rows, want_grad = ad.xp, learned.quantity, learned.rows, learned.want_grad
    if quantity.name == LOSS.name and _differs(learned.alpha, fixed.alpha):
        change = ad.like(_orders(ad, fixed), rows) * ad.like(ad.variation(learned.alpha), rows)
        fixed = fixed.changed(rows=rows - xp.where(_is_label(ad, fixed), change, 0.0))
    if not _differs(learned.tau, fixed.tau):
        return solve(fixed)

    tau = ad.wide(ad.beside(learned.tau, rows))
    positive = xp.where(tau > 0, tau, 1.0)
    stretch = 1 / (
        positive / ad.constant(positive)
    )  # The derivative of τ₀/τ would form 1/τ, which may overflow.
    gaps = (_LossGaps if quantity.name == LOSS.name else _Gaps)(ad, solve, fixed)
    if quantity.name not in (F.name, LOSS.name):
        # A Hessian's product, and the gradient of log P(A), are over τ.
        value, grad = gaps.solved(stretch, want_grad)
        value = value * ad.like(stretch, rows) if quantity.name == HESSIAN.name else value
        return value, None if grad is None else grad * ad.like(stretch, rows)

    value, smoothing = solve(fixed.changed(want_grad=False))[0], gaps.smoothing()
    change = tau * smoothing(stretch) - ad.constant(tau) * smoothing(ad.constant(stretch))
    # An infinite loss stays so at any τ.
    factor = xp.where(
        xp.isnan(value), math.nan, xp.where(xp.isinf(value), float(quantity.name == F.name), 1.0)
    )
    value = value + ad.like(ad.variation(change * factor), rows)
    return value, gaps.solved(stretch, True)[1] if want_grad else None


def _differs(number: Any, fixed: Any) -> bool:
    return not isinstance(number, float) and number is not fixed


def _is_label(ad: Autodiff, problem: Problem) -> Array:
    return ad.positions(problem.rows) == ad.beside(problem.labels, problem.rows)[:, None]


def _orders(ad: Autodiff, problem: Problem) -> Array:
    """A column of k, in the wide dtype."""
    ones = ad.xp.ones_like(ad.wide(problem.rows[:, :1]))
    return ones * (
        problem.k if isinstance(problem.k, int) else ad.wide(ad.beside(problem.k, problem.rows))[:, None]
    )


class _Gaps:
    """The scores' gaps from the k-th largest, and what the kernels make of them once they are stretched."""

    def __init__(self, ad: Autodiff, solve: Solve, problem: Problem) -> None:
        self.ad, self.solve, self.problem, rows = ad, solve, problem, problem.rows
        is_log_prob = problem.quantity.name == LOG_PROB.name
        chosen = problem.chosen != ad.xp.zeros_like(problem.chosen) if is_log_prob else None
        self.split = split_at(ad, solve, rows, problem.k if chosen is None else chosen.sum(1))
        self.gaps = rows - self.split.centre
        # A far score matters only to a logarithm. Elsewhere its gap could overflow, and then meet a 0.
        self.matters = ad.wide(abs(self.gaps)) <= FAR * problem.tau
        if chosen is not None:
            self.matters = self.matters | (ad.beside(chosen, rows) != (self.gaps > 0))
        elif problem.quantity.name == LOG_SOFTMAX.name:
            self.matters = self.matters | (self.gaps < 0)

    def stretched(self, scores: Array, gaps: Array, stretch: Array) -> Array:
        ad = self.ad
        gaps = ad.xp.where(self.matters & ad.xp.isfinite(gaps), gaps, 0.0)
        return scores + gaps * ad.like(ad.variation(stretch), scores)

    def solved(self, stretch: Array, want_grad: bool) -> Result:
        rows = self.stretched(self.problem.rows, self.gaps, stretch)
        return self.solve(self.problem.changed(rows=rows, want_grad=want_grad))

    def smoothing(self) -> Callable[[Array], Array]:
        """F, less the sum of the k largest, over τ; as a function of the stretch."""
        x = centred(self.ad, self.problem.rows, self.split, self.problem.tau)
        chosen = largest(self.ad, self.split)
        return lambda stretch: (
            -self.solve(Problem(LOG_PROB, self.stretched(x, x, stretch), 0, 1.0, chosen=chosen))[0]
        )


class _LossGaps(_Gaps):
    """The centre is the k-th largest rival, and the label's gap is counted from the hinge."""

    def __init__(self, ad: Autodiff, solve: Solve, problem: Problem) -> None:
        self.ad, self.solve, self.problem, rows, xp = ad, solve, problem, problem.rows, ad.xp
        self.is_label, self.orders = _is_label(ad, problem), _orders(ad, problem)
        self.split = split_at(ad, solve, xp.where(self.is_label, -math.inf, rows), problem.k)
        own = ad.wide(xp.where(self.is_label, rows, 0.0).sum(1)[:, None])
        self.margins = (ad.wide(self.split.centre) - own) + self.orders * problem.alpha
        self.gaps = xp.where(self.is_label, -ad.like(self.margins, rows), rows - self.split.centre)
        self.matters = ad.wide(abs(self.gaps)) / self.orders <= FAR * problem.tau

    def smoothing(self) -> Callable[[Array], Array]:
        """The loss, less its hinge where that is active, over τ."""
        ad, xp, tau = self.ad, self.ad.xp, self.problem.tau
        x = xp.where(self.is_label, 0.0, centred(ad, self.problem.rows, self.split, tau))
        hinge = ad.over_tau(self.margins / self.orders, tau)[:, 0]
        hinge = ad.clamped(xp.where(xp.isnan(hinge), 0.0, hinge), FAR)

        def at(stretch: Array) -> Array:
            # With its label at the centre and no margin, the loss is softplus of log(σ_k/σ_{k−1}).
            loss = self.solve(
                Problem(LOSS, self.stretched(x, x, stretch), self.problem.k, 1.0, labels=self.problem.labels)
            )[0]
            is_flat = (loss == 0) | xp.isinf(loss)
            log_ratio = xp.log(xp.expm1(xp.where(is_flat, 1.0, loss)))
            z = hinge * stretch + log_ratio
            smoothing = xp.where(z > 0, log_ratio, 0.0) + xp.log1p(xp.exp(xp.where(z > 0, -z, z)))
            return xp.where(is_flat, 0.0, smoothing)

        return at
