"""Any active set, as coin flips.

Give each score a coin with odds p/q = w·exp(−η), and let N count the heads. Whatever η is, the set
of heads given N = k is distributed as the random subset of F. With N_i the count without coin i,

    P(N = k) = q_i·P(N_i = k) + p_i·P(N_i = k − 1),    π_i = p_i·P(N_i = k − 1) / P(N = k).

η puts the mean of N near k − ½. Then P(N = k), P(N = k − 1) and every P(N_i = k − 1) are at least
of order 1/√n, so fixed point keeps their digits, and the smallest π_i gets its digits from p_i.
"""

import math
from dataclasses import dataclass

import numpy as np
from gmpy2 import mpfr, mpz

from logesp_verify.reference.active_set import ActiveSet
from logesp_verify.reference.arithmetic import Real, current_bits, exp, log
from logesp_verify.reference.counting import FixedPoint, leave_one_out
from logesp_verify.reference.result import Floats

SECONDS_PER_GROUP = 3e-5  # an exponential and a leaf of the tree
SECONDS_PER_TERM = 1e-5  # a term of a binomial distribution, and its share of the products
SECONDS_PER_PRODUCT = 1e-7  # times groups·log²(degree), for the upper levels of the tree


@dataclass(frozen=True)
class Coins:
    active: ActiveSet

    def seconds(self) -> float:
        counts, k = self.active.counts, self.active.places
        degree = min(k, self.active.size - k + 1, counts.size)
        # A binomial has about 26 standard deviations of terms that fixed point can tell from 0.
        terms = np.minimum(counts - 1, 13 * np.sqrt(counts)).sum()
        per_group = SECONDS_PER_GROUP + SECONDS_PER_PRODUCT * math.log2(degree) ** 2
        return per_group * counts.size + SECONDS_PER_TERM * float(terms)

    def total(self) -> tuple[Real, list[Real]]:
        _, p, q, (_, one_short, full) = self._flip()
        chance = q[0] * full[0] + p[0] * one_short[0]
        pi = [p_i * short / chance for p_i, short in zip(p, one_short, strict=True)]

        chosen = self.active.chosen()
        passed_over = self.active.counts - chosen
        likeliest = _product_of_powers(p, chosen.tolist()) * _product_of_powers(q, passed_over.tolist())
        return log(chance / 2 ** current_bits() / likeliest), pi

    def increment(self) -> tuple[Real, list[Real]]:
        eta, p, q, (two_short, one_short, full) = self._flip()
        chance = q[0] * full[0] + p[0] * one_short[0]
        chance_of_fewer = q[0] * one_short[0] + p[0] * two_short[0]
        both = chance * chance_of_fewer
        # The difference of two probabilities, over a common denominator so that it keeps its digits.
        steps = [
            p_i * q_i * (b * b - a * c) / both
            for p_i, q_i, a, b, c in zip(p, q, two_short, one_short, full, strict=True)
        ]
        return log(chance / chance_of_fewer) + eta, steps

    def _flip(self) -> tuple[float, list[Real], list[Real], list[list[Real]]]:
        eta, odds = self.odds()
        return eta, *self.chances(odds)

    def odds(self) -> tuple[float, list[Real]]:
        """η, and each group's odds there."""
        centre = mpfr(self.active.centre)
        x = [(s - centre) / self.active.temperature for s in self.active.values.tolist()]
        eta = _tilt(np.array([float(x_i) for x_i in x]), self.active)
        return eta, [exp(x_i - eta) for x_i in x]

    def chances(self, odds: list[Real]) -> tuple[list[Real], list[Real], list[list[Real]]]:
        """p, q, and P(N_i = j) in fixed point for j = k − 2, k − 1 and k."""
        active = self.active
        q = [1 / (1 + w) for w in odds]
        p = [w * q_i for w, q_i in zip(odds, q, strict=True)]

        fixed = FixedPoint(current_bits())
        one, counts, k = mpfr(fixed.one), active.counts.tolist(), active.places
        if 2 * k <= active.size:
            return p, q, leave_one_out(fixed, [mpz(p_i * one) for p_i in p], counts, k - 1)
        # Counting tails instead keeps the polynomials short.
        by_tails = leave_one_out(fixed, [mpz(q_i * one) for q_i in q], counts, active.size - k)
        return p, q, by_tails[::-1]


def _tilt(x: Floats, active: ActiveSet) -> float:
    """Bisect for an η at which the mean of N is within 0.1 of k − ½."""
    eta, step = 0.0, math.log(2 * active.size)
    while True:
        surplus = (active.counts * (1 + np.tanh((x - eta) / 2))).sum() / 2 - (active.places - 0.5)
        if abs(surplus) < 0.1:
            return eta
        step /= 2
        eta += math.copysign(step, surplus)


def _product_of_powers(bases: list[Real], powers: list[int]) -> Real:
    return math.prod(base**power for base, power in zip(bases, powers, strict=True) if power)
