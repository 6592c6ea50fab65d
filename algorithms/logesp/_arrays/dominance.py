"""F to its last digits where it is nearly 0 because one subset dominates, as that of [0, −45] is.

F is the sum of the k largest plus τ·log Σ A_m·B_m, with A and B the products Π(1 + w·z) over those k and over
the rest. The solvers round the first term, 1, into that sum; here it is kept apart.
"""

import math

import numpy as np

from logesp._problem import Array, Orders

#: While A₁·B₁ is under the first, the terms fall so fast that this many of them serve.
_DOMINANT, _TERMS = 0.25, 8


@np.errstate(all="ignore")
def refine(values: Array, scores: Array, k: Orders, tau: float) -> None:
    """Correct those of the values, in place. The arrays are NumPy's."""
    rows = np.flatnonzero(np.abs(values) < tau / 2)
    orders = np.broadcast_to(k, values.shape)[rows]
    for order in np.unique(orders[(orders > 0) & (orders < scores.shape[1])]).tolist():
        own = rows[orders == order]
        ranked = np.partition(scores[own], -order).astype(np.float64)
        weights = np.exp(-np.abs(ranked - ranked[:, -order, None]) / tau)
        sides = weights[:, -order:], weights[:, :-order]
        is_dominated = (sides[0].sum(1) * sides[1].sum(1) < _DOMINANT) & (
            np.abs(ranked[:, -order:]).sum(1) < math.inf
        )
        chosen, others = (_coefficients(side[is_dominated], min(order, _TERMS)) for side in sides)
        largest = [math.fsum(row) for row in ranked[is_dominated, -order:].tolist()]
        values[own[is_dominated]] = largest + tau * np.log1p((chosen * others).sum(0))


def _coefficients(weights: Array, degree: int) -> Array:
    """Coefficients 1 to ``degree`` of Π(1 + w·z), by Newton's identities."""
    found: list[Array] = [np.ones(len(weights))]
    power, sums = weights, []
    for m in range(1, degree + 1):
        sums.append(power.sum(1))
        found.append(sum(each * lower for each, lower in zip(sums, reversed(found), strict=True)) / m)
        power = -power * weights
    return np.array(found[1:])
