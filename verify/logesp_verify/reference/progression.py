"""Scores in arithmetic progression: the weights are 1, q, q², … and σ_k is a Gaussian binomial.

With [j] = 1 + q + … + q^(j−1), σ_k over its largest term is Π_{j=1..k} [n − k + j]/[j].

Let E_i(x) be the product of 1 + q^j·x over j ≠ i. Then (1 + q^n·x)·E_i(x) = (1 + x)·E_{i−1}(qx),
and the coefficients of x^k tie each probability to its neighbour's:

    [n − i]·π_i + q^(k−i)·[i]·π_{i−1} = [k],    i = 0, …, n.

The loss takes the label's score out, so one term h may be missing. That multiplies σ_k by 1 − π_h
and turns π_i into (π_i − π_h)/((1 − q^(h−i))·(1 − π_h)).
"""

import math
from dataclasses import dataclass
from itertools import accumulate, repeat

import numpy as np
from gmpy2 import mpfr

from logesp_verify.reference.active_set import ActiveSet
from logesp_verify.reference.arithmetic import Real, current_bits, exp, log, precision

SECONDS_PER_SCORE = 8e-6
BITS_TO_DOUBLE_COST = 400


@dataclass(frozen=True)
class Progression:
    active: ActiveSet
    step: float
    hole: int | None

    def seconds(self) -> float:
        return SECONDS_PER_SCORE * self.active.size * (1 + self._guard_bits() / BITS_TO_DOUBLE_COST)

    def total(self) -> tuple[Real, list[Real]]:
        with precision(current_bits() + self._guard_bits()):
            q, bracket = self._brackets()
            n, k = len(bracket) - 1, self.active.places
            fewer = min(k, n - k)
            gaussian = math.prod(bracket[n - fewer + 1 :]) / math.prod(bracket[1 : fewer + 1], start=mpfr(1))
            factor, pi = self._order(q, bracket, k)
            return log(gaussian * factor), pi

    def increment(self) -> tuple[Real, list[Real]]:
        with precision(current_bits() + self._guard_bits()):
            q, bracket = self._brackets()
            n, k = len(bracket) - 1, self.active.places
            factor, pi = self._order(q, bracket, k)
            factor_fewer, pi_fewer = self._order(q, bracket, k - 1)
            # The difference is positive, but rounding can hide that where both are all but 1.
            for i, less in enumerate(pi_fewer):
                pi[i] = abs(pi[i] - less)
            return log(bracket[n - k + 1] / bracket[k] * factor / factor_fewer), pi

    def _brackets(self) -> tuple[Real, list[Real]]:
        """q and [0], …, [n]. Summed, since (1 − q^j)/(1 − q) cancels at high temperatures."""
        q = exp(-self.step / self.active.temperature)
        n = self.active.size + (self.hole is not None)
        return q, list(accumulate(repeat(q, n), lambda b, q: b * q + 1, initial=mpfr(0)))

    def _order(self, q: Real, bracket: list[Real], k: int) -> tuple[Real, list[Real]]:
        """The factor by which the hole changes σ_k over its largest term, and π."""
        pi = _probabilities(q, bracket, k)
        if self.hole is None:
            return 1, pi
        absent, power = 1 - pi[self.hole], q**self.hole
        missing = pi.pop(self.hole)
        for i in range(len(pi)):
            if i == self.hole:
                power /= q
            pi[i] = (pi[i] - missing) / ((1 - power) * absent)
            power /= q
        return absent / q ** max(k - self.hole, 0), pi

    def _guard_bits(self) -> int:
        """What a hole loses to cancellation: 1 − q is small when hot, and 1 − π_h when h is high."""
        if self.hole is None:
            return 0
        with precision(53):
            log_q = -self.step / self.active.temperature
            height = max(self.active.places - self.hole, 0)
            lost = max(-log(-log_q), 0) - height * log_q + math.log(self.active.size)
            return math.ceil(float(lost) / math.log(2))


def progression_of(active: ActiveSet) -> Progression | None:
    """Recognise distinct active scores that are evenly spaced, exactly, but for at most one hole."""
    if not 2 <= active.values.size == active.size:
        return None
    upper, lower = active.values[:-1], active.values[1:]
    with np.errstate(over="ignore"):
        gaps = upper - lower
        # One of these two is free of rounding, so it fails if the gap was rounded.
        if (upper - gaps != lower).any() or (lower + gaps != upper).any():
            return None
    step = float(gaps.min())
    wide = np.flatnonzero(gaps != step)
    if wide.size == 0:
        return Progression(active, step, None)
    if wide.size == 1 and gaps[wide[0]] == 2 * step:
        return Progression(active, step, int(wide[0]) + 1)
    return None


def _probabilities(q: Real, bracket: list[Real], k: int) -> list[Real]:
    """Run the recurrence inward from both ends, each as far as it damps errors."""
    n = len(bracket) - 1
    head: list[Real] = []
    pi, power = 0, q**k
    for i in range(n):
        coupling = power * bracket[i]
        if coupling > q * bracket[n - i]:  # with q, so that a tiny π_k is never taken from 1 − π_{k−1}
            break
        pi = (bracket[k] - coupling * pi) / bracket[n - i]
        head.append(pi)
        power /= q

    tail: list[Real] = []
    pi, power = 0, q ** (k - n)
    for i in range(n, len(head), -1):
        pi = (bracket[k] - bracket[n - i] * pi) / (power * bracket[i])
        tail.append(pi)
        power *= q
    return head + tail[::-1]
