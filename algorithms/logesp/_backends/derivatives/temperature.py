"""Derivatives in τ and α.

Most quantities depend on τ only through x = (s − c)/τ, with c the k-th largest score. To them a step in τ
is a step of −x in the scores. F and the loss are τ times such a quantity, plus a part that has no τ.
"""

import math
from typing import Any

from logesp._backends.derivatives.autodiff import FAR, Autodiff
from logesp._problem import Array, Problem
from logesp._quantities import CENTRE, ENTROPY, LOG_PROB, LOG_SOFTMAX, LOSS, F


def orders(ad: Autodiff, problem: Problem) -> Any:
    """k, or a column of them in the dtype of the rows."""
    return problem.k if isinstance(problem.k, int) else ad.like(problem.k, problem.rows)[:, None]


def step(ad: Autodiff, problem: Problem, d_tau: Array, d_alpha: Array) -> Array:
    """The step in the scores that does as much as these in τ and α, of which one may be None."""
    rows, change = problem.rows, 0.0
    if d_alpha is not None:  # α is the same as lowering the label's score by kα.
        change = ad.with_labels(
            problem, ad.xp.zeros_like(rows), -orders(ad, problem) * ad.like(d_alpha, rows)
        )
    return change if d_tau is None else change - centred(ad, problem) * ad.like(d_tau, rows)


def centred(ad: Autodiff, problem: Problem) -> Array:
    """x, held finite. A settled score matters only to a logarithm, and is otherwise brought to ±FAR."""
    xp, name, rows, tau = ad.xp, problem.quantity.name, problem.rows, problem.tau
    if problem.quantity.has_margin:
        return ad.with_labels(problem, *_centred_for_loss(ad, problem)[:2])
    chosen = problem.chosen != xp.zeros_like(problem.chosen) if name == LOG_PROB.name else None
    centre = _centre(ad, rows, problem.k if chosen is None else chosen.sum(1))[0]
    if not _is_logarithm(problem):
        return ad.centred(rows, centre, tau, -FAR, FAR)
    largest = float(xp.finfo(rows.dtype).max)
    if chosen is None:
        return ad.centred(xp.where(rows > -math.inf, rows, centre), centre, tau, -largest, FAR)
    matters = ((ad.like(chosen, rows) > 0) != (rows > centre)) & xp.isfinite(rows)
    return xp.where(matters, *(ad.centred(rows, centre, tau, -limit, limit) for limit in (largest, FAR)))


def slope(ad: Autodiff, problem: Problem, grad: Array) -> Array:
    """The derivative in τ of each row's value, given its gradient."""
    if problem.quantity.name == F.name:
        entropy = ad.solve(Problem(ENTROPY, problem.rows, problem.k, problem.tau))[0]
        # Where there is no distribution, the gradient is 0 or NaN, as this must be.
        return ad.xp.where(ad.xp.isnan(entropy), grad[:, 0], entropy)
    if problem.quantity.name == LOSS.name:
        return _slope_of_loss(ad, problem, grad)
    return along_tau(ad, problem, grad, 1)


def along_tau(ad: Autodiff, problem: Problem, in_scores: Array, axis: int | None) -> Array:
    """−Σ x·in_scores over the axis. For a logarithm each factor may be as large as 1/τ."""
    x = centred(ad, problem)
    if _is_logarithm(problem):
        x, in_scores = ad.wide(x), ad.wide(in_scores)
    return -ad.xp.sum(x * in_scores, axis)


def _is_logarithm(problem: Problem) -> bool:
    return problem.quantity.name in (LOG_PROB.name, LOG_SOFTMAX.name) and problem.want_value


def _centre(ad: Autodiff, rows: Array, k: Any) -> tuple[Array, Array]:
    """A column of the k-th largest scores, with 0 for any that is not finite; and which are."""
    centre = ad.solve(Problem(CENTRE, ad.constant(rows), k, 0.0))[0][:, None]
    is_finite = ad.xp.isfinite(centre)
    return ad.xp.where(is_finite, centre, 0.0), is_finite


def _centred_for_loss(ad: Autodiff, problem: Problem) -> tuple[Array, Array, Array]:
    """x about the k-th largest rival; the label's, counted from the hinge; and where the centre is finite."""
    rows, tau, k = problem.rows, problem.tau, orders(ad, problem)
    centre, is_finite = _centre(ad, ad.with_labels(problem, rows, -math.inf), problem.k)
    own = ad.wide(ad.at_labels(problem, rows))
    k_alpha = (k if isinstance(k, int) else ad.wide(k)) * ad.like(ad.number(problem.alpha), own)
    far = FAR * rows.shape[1]  # The temperature inside is kτ.
    of_label = ad.like(ad.centred(own - ad.wide(centre) - k_alpha, 0.0, tau, -far, far), rows)
    return ad.centred(rows, centre, tau, -far, far), of_label, is_finite


def _slope_of_loss(ad: Autodiff, problem: Problem, grad: Array) -> Array:
    """h(p) + p·r − Σ x·grad over the rivals, with r = log(σ_k/σ_{k−1}), p = sigmoid z and h its entropy."""
    xp, k, (x, of_label, is_finite) = ad.xp, orders(ad, problem), _centred_for_loss(ad, problem)
    hinge, p, x = -of_label / k, -ad.at_labels(problem, grad) * k, ad.with_labels(problem, x, 0.0)
    # With its label at the centre and no margin, the loss is softplus r.
    loss = ad.solve(Problem(LOSS, x, problem.k, 1.0, labels=problem.labels))[0][:, None]
    is_flat = (p == 0) | ~is_finite  # An infinite loss stays so at any τ.
    r = xp.log(xp.expm1(xp.where(is_flat, 1.0, loss)))
    size = xp.where(hinge + r > 0, hinge + r, -(hinge + r))
    decay = xp.exp(-size)
    own = xp.log1p(decay) + size * decay / (1 + decay) + p * r
    return xp.where(is_flat, 0 * p, own - (x * grad).sum(1)[:, None])[:, 0]
