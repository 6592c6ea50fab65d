"""Forward and reverse mode, in the scores, τ and α.

The result is the problem's value, or its gradient if no value is wanted. ``saved`` is what the kernel gave:
the gradient of a value that has one, or else the value.
"""

from logesp._backends.derivatives import log_softmax, temperature
from logesp._backends.derivatives.autodiff import Autodiff
from logesp._problem import Array, Problem
from logesp._quantities import ENTROPY, LOG_SOFTMAX, F


def push(
    ad: Autodiff, problem: Problem, saved: Array, direction: Array, d_tau: Array, d_alpha: Array
) -> Array:
    """The change of the result along these tangents. That of τ or α may be None."""
    if problem.quantity.name == ENTROPY.name:
        x, product = _entropy_terms(ad, problem)
        return -(product * (direction if d_tau is None else direction - x * ad.like(d_tau, x))).sum(1)
    if _is_one_a_row(problem):
        change = (saved * (direction + temperature.step(ad, problem, None, d_alpha))).sum(1)
        if d_tau is None:
            return change
        slope = temperature.slope(ad, problem, saved)
        return change + ad.like(slope * ad.like(d_tau, slope), change)
    direction = direction + temperature.step(ad, problem, d_tau, d_alpha)
    if problem.quantity.name == LOG_SOFTMAX.name:
        return log_softmax.push(ad, problem, saved, direction)
    change = ad.hessian_times(problem, direction)
    if d_tau is not None and problem.quantity.degree == 0:
        change = change - _gradient_over_tau(ad, problem) * ad.like(d_tau, change)
    return change


def pull(
    ad: Autodiff, problem: Problem, saved: Array, incoming: Array, wants_tau: bool, wants_alpha: bool
) -> tuple[Array, Array, Array]:
    """The gradients of Σ incoming·result in the scores, τ and α; None for one that is not wanted."""
    in_tau = in_alpha = None
    if problem.quantity.name == ENTROPY.name:
        x, product = _entropy_terms(ad, problem)
        in_scores = -incoming[:, None] * product
        in_tau = -(x * in_scores).sum() if wants_tau else None
    elif _is_one_a_row(problem):
        in_scores = incoming[:, None] * saved
        in_tau = (incoming * temperature.slope(ad, problem, saved)).sum() if wants_tau else None
    else:
        is_log = problem.quantity.name == LOG_SOFTMAX.name
        in_scores = (
            log_softmax.pull(ad, problem, saved, incoming) if is_log else ad.hessian_times(problem, incoming)
        )
        if wants_tau:
            in_tau = temperature.along_tau(ad, problem, in_scores, None)
        if wants_tau and not is_log and problem.quantity.degree == 0:
            in_tau = in_tau - (incoming * _gradient_over_tau(ad, problem)).sum()
    if wants_alpha:
        in_alpha = -(ad.at_labels(problem, in_scores) * temperature.orders(ad, problem)).sum()
    return in_scores, in_tau, in_alpha


def _is_one_a_row(problem: Problem) -> bool:
    return problem.want_value and not problem.quantity.per_score


def _entropy_terms(ad: Autodiff, problem: Problem) -> tuple[Array, Array]:
    """x, and H·x, which is minus the entropy's gradient."""
    x = temperature.centred(ad, problem)
    return x, ad.hessian_times(Problem(F, problem.rows, problem.k, problem.tau), x)


def _gradient_over_tau(ad: Autodiff, problem: Problem) -> Array:
    """The gradient of log P(A) has a factor 1/τ, besides what depends on x."""
    return ad.over_tau(ad.solve(problem.changed(want_grad=True, want_value=True))[1], problem.tau)
