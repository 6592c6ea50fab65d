"""σ_k of weights, and the chance of exactly k events, for inputs as they are stored.

Taking logarithms in double first would move each input by up to 372 rounding errors.
"""

import math
from dataclasses import dataclass

import numpy as np
from gmpy2 import mpfr
from numpy.typing import ArrayLike

from logesp_verify.reference.active_set import ActiveSet
from logesp_verify.reference.arguments import checked
from logesp_verify.reference.arithmetic import Real, exp, log, split, split_all
from logesp_verify.reference.cache import cached
from logesp_verify.reference.coins import Coins
from logesp_verify.reference.confirm import confirmed
from logesp_verify.reference.cost import require_affordable
from logesp_verify.reference.result import EPS, Exact, Floats


@dataclass(frozen=True)
class _WeightedCoins(Coins):
    """The active set has the logarithms of the weights, which serve only to find the tilt."""

    weights: list[Real]

    def odds(self) -> tuple[float, list[Real]]:
        eta = super().odds()[0]
        scale = exp(-eta - mpfr(self.active.centre))
        return eta, [weight * scale for weight in self.weights]


def exact_sigma(row: ArrayLike, k: int, *, are_chances: bool = False, cache: bool = True) -> Exact:
    """σ_k of finite weights from 0 up, and π. If they ``are_chances``, P(N = k) and π given that.

    Where there is no subset of k, the value is 0 and π is NaN.
    """
    inputs, k, _ = checked(row, k, 1.0)
    certain, masked = (inputs == 1) & are_chances, inputs == 0
    members, places = ~certain & ~masked, k - int(certain.sum())
    if not 0 <= places <= members.sum():
        return Exact(0.0, np.full(inputs.size, np.nan), 0.0, np.zeros(inputs.size), 0.0, 1.0, 1.0, masked)
    negated, group, counts = np.unique(-inputs[members], return_inverse=True, return_counts=True)
    values: Floats = -negated
    logs = np.log(values) - np.log1p(-values * are_chances)
    centre = float(np.repeat(logs, counts)[places - 1]) if places else 0.0
    active = ActiveSet(logs, counts, places, centre, mpfr(1), certain, members, group)
    seconds = Coins(active).seconds() if places else 0.0
    require_affordable(seconds, f"k = {k:,} with {values.size:,} distinct inputs")

    def solve() -> Exact:
        heads = [mpfr(value) for value in values.tolist()]
        tails = [1 - each if are_chances else mpfr(1) for each in heads]
        log_value, pi = mpfr(0), [mpfr(0)] * len(heads)
        if places:
            log_value, pi = _WeightedCoins(active, [p / q for p, q in zip(heads, tails, strict=True)]).total()
        for p, q, count, chosen in zip(heads, tails, counts.tolist(), active.chosen().tolist(), strict=True):
            log_value += chosen * log(p) + (count - chosen) * log(q)
        (value, low), (grad, grad_low) = split(exp(log_value)), active.spread(split_all(pi))
        # Each factor of a term may be rounded, and so may the logarithm through which many codes go.
        scale = 1 + (inputs.size if are_chances else k) + abs(float(log_value))
        unit = EPS * scale * value if math.isfinite(value) else 0.0
        return Exact(value, np.where(certain, 1.0, grad), low, grad_low, unit, 1.0, 1.0, masked)

    def compute() -> Exact:
        return confirmed(solve, relative_grad=True)

    return cached(compute, seconds, inputs, ("sigma", k, are_chances)) if cache else compute()
