"""The loss and its gradient from a solver of the centred problem."""

import math

from logesp._arrays.centring import Solver, centred, divide, largest_and_centre, settled
from logesp._arrays.ops import column, namespace, positions
from logesp._margin import exact_margin, split_product
from logesp._problem import Problem, Result


def topk_loss(solve: Solver, problem: Problem) -> Result:
    scores, k, tau, alpha = problem.rows, problem.k, problem.tau, problem.alpha
    xp = namespace(scores)
    n = scores.shape[1]
    labels = problem.labels[:, None]
    is_label = positions(n, scores) == xp.astype(labels, xp.float64)
    # Labels on a GPU cannot be checked without waiting for it: one out of range gives a NaN row.
    valid = (labels >= 0) & (labels < n)
    own = xp.astype(xp.take_along_axis(scores, xp.where(valid, labels, 0), axis=1), xp.float64)
    others = xp.where(is_label, -math.inf, scores)
    _, centre, has_nan = largest_and_centre(others, k)
    order = column(k, scores)
    log_ratio, difference = solve(
        centred(others, centre, order, tau), k, ratio=True, want_grad=problem.want_grad
    )

    tied_at_infinity = xp.isinf(own) & (own == centre)
    rival, mine = xp.where(tied_at_infinity, 0.0, centre), xp.where(tied_at_infinity, 0.0, own)
    margin = exact_margin(rival, mine, *(column(part, scores) for part in split_product(k, alpha)))
    in_range = xp.isfinite(margin)
    hinge = xp.where(in_range, margin / order, 2 * (alpha / 2 + (rival / 2 - mine / 2) / order))
    z = xp.where(in_range, divide(margin, order, tau), divide(hinge, 1.0, tau)) + log_ratio
    active = z > 0
    decay = xp.exp(xp.where(active, -z, z))
    loss = xp.where(active, hinge + tau * log_ratio, 0.0) + tau * xp.log1p(decay)
    slope = xp.where(active, 1.0, decay) / (1 + decay) / order

    label_masked, too_few = own == -math.inf, centre == -math.inf
    has_nan = has_nan | xp.isnan(own) | ~valid
    loss = xp.where(has_nan, math.nan, xp.where(label_masked, math.inf, xp.where(too_few, 0.0, loss)))
    if difference is None:
        return loss, None
    slope = settled(slope, flat=label_masked | too_few, has_nan=has_nan)
    return loss, xp.where(is_label, 0.0 - slope, slope * difference)
