"""The derivative of log π.

For a "near" score, whose π is large enough to divide by, it is H/π. For a "far" one, log π is
x + log(σ_{k−1}/σ_k). That ratio is proportional to Σ π·e^−x over the near scores, and so moves as they do.
"""

import math
from typing import NamedTuple

from logesp._backends.derivatives.autodiff import FAR, Autodiff
from logesp._problem import Array, Problem
from logesp._quantities import PULLBACK, F


class _Split(NamedTuple):
    is_far: Array
    #: Of the near scores, and 0 for the rest: 1/π, and π·e^−x as a share of its sum.
    inverses: Array
    shares: Array


def _split(ad: Autodiff, problem: Problem, logs: Array) -> _Split:
    xp, rows = ad.xp, problem.rows
    # All the far scores together hold less than a rounding error.
    count = xp.ones_like(logs[:1]).sum()
    is_near = logs > math.log(xp.finfo(rows.dtype).eps / 2) - xp.log(count)
    lowest = ad.constant(xp.amin(xp.where(is_near, rows, math.inf), 1))[:, None]
    is_live, logs = lowest < math.inf, xp.where(is_near, logs, 0.0)
    x = ad.centred(rows, xp.where(is_live, lowest, 0.0), problem.tau, -FAR, FAR)
    terms = xp.where(is_near, xp.exp(logs - xp.where(is_near, x, 0.0)), 0.0)
    return _Split(
        is_live & ~is_near & (rows > -math.inf),
        xp.where(is_near, xp.exp(-logs), 0.0),
        terms / xp.where(is_live, terms.sum(1)[:, None], 1.0),
    )


def _hessian_times(ad: Autodiff, problem: Problem, vector: Array) -> Array:
    return ad.hessian_times(Problem(F, problem.rows, problem.k, problem.tau), vector)


def push(ad: Autodiff, problem: Problem, logs: Array, direction: Array) -> Array:
    xp, (is_far, inverses, shares) = ad.xp, _split(ad, problem, logs)
    # A step in τ moves a settled score very far, which would cost the product its digits.
    near = inverses * _hessian_times(ad, problem, xp.where(logs < -FAR, 0.0, direction))
    own = xp.where(is_far, direction - (shares * direction).sum(1)[:, None], 0.0)
    return near + ad.over_tau(own, problem.tau) + xp.where(is_far, (shares * near).sum(1)[:, None], 0.0)


def pull(ad: Autodiff, problem: Problem, logs: Array, incoming: Array) -> Array:
    whole = Problem(PULLBACK, problem.rows, problem.k, problem.tau, vector=incoming, logs=logs)
    if ad.has_kernel(whole):
        return ad.solve(whole)[0]
    is_far, inverses, shares = _split(ad, problem, logs)
    far = ad.xp.where(is_far, incoming, 0.0)
    shared = shares * far.sum(1)[:, None]
    near = ad.xp.where(inverses > 0, incoming + shared, 0.0) * inverses
    return _hessian_times(ad, problem, near) + ad.over_tau(far - shared, problem.tau)
