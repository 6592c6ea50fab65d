"""σ_k as a coefficient of Π(a_i + b_i·z), with factors chosen so that plain arithmetic is safe.

Class i is a coin with odds b_i/a_i = exp(x_i − η), and one of a_i and b_i is exactly 1: products of
many near-certain coins then collect no rounding. The tilt η puts the mean number of heads near k − ½,
which makes the coefficients k and k − 1 about the largest of all.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from logesp._arrays.ops import column, constant, count, largest_order, namespace, positions, transposed
from logesp._problem import Array, Orders, Result

#: Untilted, coefficient k is below (2n)^k. Up to e to this power it and its reciprocal fit a double.
_UNTILTED_LOG_LIMIT = 600
#: e to minus this is 0 in double: a score so far from the k-th largest is settled.
_FAR = 750


class Product(NamedTuple):
    """Π(a_i + b_i·z) up to degree K, for factors of shape (n, rows)."""

    #: Shape (K + 1, rows), lowest degree first, divided by 2^exponent.
    coefficients: Array
    exponent: Array
    #: Takes weights on the coefficients, highest degree first, to the derivatives of the weighted
    #: sum with respect to every a_i and every b_i.
    pull_back: Callable[[Array], tuple[Array, Array]]


class Coins(NamedTuple):
    """The factors a + b·z, of shape (n, rows). High coins have b = 1 and the others a = 1."""

    a: Array
    b: Array

    @classmethod
    def with_odds(cls, log_odds: Array, high: Array) -> "Coins":
        xp = namespace(log_odds)
        weight = xp.exp(xp.where(high, -log_odds, log_odds))
        return cls(xp.where(high, weight, 1.0), xp.where(high, 1.0, weight))

    def gradient(self, d_a: Array, d_b: Array, ratio: bool, less_one: Array | None) -> Array:
        """The gradient in the log odds, of shape (rows, n), from those in a and b; ``less_one`` in places."""
        heads, tails = self.b * d_b, self.a * d_a
        if less_one is not None:
            return transposed(namespace(heads).where(less_one, -tails, heads) / (heads + tails))
        # For a ratio heads = −tails, and each keeps its digits on the side where it is small. Scores tied
        # at the k-th place may be many and each unlikely, so they count as low.
        return transposed(
            namespace(heads).where(self.a < 1, -tails, heads) if ratio else heads / (heads + tails)
        )


def log_coefficient(coefficients: Array, exponent: Array, order: Array, ratio: bool) -> tuple[Array, Array]:
    """log(2^exponent·e_k) or log(e_k/e_{k−1}) as a column, and its derivatives in e, highest degree first."""
    xp = namespace(coefficients)
    degrees = positions(coefficients.shape[0], coefficients)[:, None]

    def coefficient(which: Array) -> tuple[Array, Array]:
        selected = xp.astype(degrees == which.T, xp.float64)
        value = xp.sum(selected * coefficients, axis=0)
        return value[:, None], xp.flip(selected, axis=0) / value

    at_k, weights = coefficient(order)
    if not ratio:
        # The powers of two are added as integers, since their logarithms might cancel.
        own_exponent, scale = binary_scale(at_k.T)
        return xp.log(at_k * scale[:, None]) + math.log(2) * (exponent + own_exponent)[:, None], weights
    below_k, weights_below = coefficient(order - 1)
    return xp.log(at_k / below_k), weights - weights_below


@dataclass(frozen=True)
class CoinSolver:
    """A solver of the centred problem, given a way to multiply the factors out to a degree."""

    multiply: Callable[[Array, Array, int], Product]
    #: From this k on, ``multiply`` is accurate only beside its largest coefficient, as an FFT is.
    needs_tilt_from: float = math.inf
    #: ``turns(n, like)`` ranks the factors so that ``multiply`` joins neighbours first, if it does not.
    turns: Callable[[int, Array], Array] | None = None

    def __call__(
        self, x: Array, k: Orders, *, ratio: bool, want_grad: bool, in_parts: bool = False
    ) -> Result:
        # Group the classes above, at and below the k-th. A product of chosen and unchosen ones has a leading
        # coefficient of 1 plus a little, and k such products could all be rounded the same way.
        xp = namespace(x)
        places = xp.argsort(xp.astype(x < 0, xp.int8) - xp.astype(x > 0, xp.int8), axis=-1, stable=True)
        if self.turns:
            places = xp.take(places, self.turns(x.shape[1], x), axis=1)
        logarithm, grad = self._solve_in_order(
            xp.take_along_axis(x, places, axis=1), k, ratio, want_grad, in_parts
        )
        if grad is not None:
            grad = xp.take_along_axis(grad, xp.argsort(places, axis=-1, stable=False), axis=1)
        return logarithm, grad

    def _solve_in_order(self, x: Array, k: Orders, ratio: bool, want_grad: bool, in_parts: bool) -> Result:
        xp = namespace(x)
        degree, order, by_class = largest_order(k), column(k, x), transposed(x)

        def solve(coins: Coins) -> Result:
            product = self.multiply(coins.a, coins.b, degree)
            logarithm, weights = log_coefficient(product.coefficients, product.exponent, order, ratio)
            if not want_grad:
                return logarithm, None
            return logarithm, coins.gradient(
                *product.pull_back(weights), ratio, by_class > 0 if in_parts else None
            )

        if degree < self.needs_tilt_from and degree * math.log(2 * x.shape[1]) <= _UNTILTED_LOG_LIMIT:
            return solve(Coins.with_odds(by_class, by_class >= 0))

        eta, pivot, taken_out = tilt(constant(x), order, degree)
        logarithm, grad = solve(Coins.with_odds(by_class - eta.T, by_class >= pivot.T))
        # Round-off must not push a probability past 1, nor blur a row that leaves no choice.
        active = xp.abs(x) < _FAR if ratio else x > -_FAR
        forced = count(active) == (1 if ratio else order)
        if grad is not None:
            grad = xp.where(
                forced | (grad > 1), xp.astype(active & (x <= 0) if in_parts else active, xp.float64), grad
            )
        return logarithm + eta if ratio else xp.where(forced, 0.0, logarithm + taken_out), grad


def tilt(x: Array, order: Array, degree: int) -> tuple[Array, Array, Array]:
    """η; the x from which on b_i = 1; and the logarithm that this choice of factors takes out."""
    xp = namespace(x)
    # The k-th largest x is 0, so |η| < log 2n. Bisect until the mean is within σ/8 of k − ½; σ² ≤ k.
    step = math.log(2 * x.shape[1])
    odds_against = xp.exp(-x)
    eta = xp.zeros_like(x[:, :1])
    while step * math.sqrt(degree) > 1 / 8:
        step /= 2
        mean = xp.sum(1 / (1 + odds_against * xp.exp(eta)), axis=-1, keepdims=True)
        eta = xp.where(mean > order - 0.5, eta + step, eta - step)
    # Where η is small the k-th largest keeps b = 1, so that its second derivatives do not cancel.
    pivot = xp.where(xp.abs(eta) > 1, eta, 0.0)
    high = x >= pivot
    # The scores between the pivot and 0 are on the high side or among the k largest, but not both.
    between = xp.sum(xp.where(high == (x < 0), xp.abs(x), 0.0), axis=-1, keepdims=True)
    return eta, pivot, (order - count(high)) * eta - between


def binary_scale(polynomials: Array) -> tuple[Array, Array]:
    """The exponent of each polynomial's largest coefficient, and 2 to its negative: an exact scale."""
    xp = namespace(polynomials)
    exponent = xp.floor(xp.log2(xp.max(constant(polynomials), axis=0)))
    return exponent, 2.0**-exponent
