"""Every quantity, on JAX arrays. docs/mathematics.md has the formulas.

Inside, k and the labels are columns. JAX differentiates the two Hessians for all higher derivatives.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.numpy import inf, nan, where

from logesp._margin import two_sum
from logesp._methods.jax import floats
from logesp._methods.jax.coins import Coins
from logesp._methods.jax.floats import DIGIT_BITS, Number, anywhere, count, exponent_of, over, scaled, total
from logesp._problem import Array, Problem, Result

#: Scaling by 2 to this power makes any subnormal normal, and any gap between two.
_LIFT = 64
#: Terms are scaled to so many binades under overflow before they are added.
_HEADROOM = 40
_PER_SCORE = ("log_softmax_k", "hessian_k", "topk_loss_hessian")


def solve(problem: Problem) -> list[Array]:
    """The value and, if it is wanted, the gradient."""
    rows, name = problem.rows, problem.quantity.name
    numbers = [Number.of(each, rows.dtype) for each in problem.numbers]
    return list(_solve(name, rows, problem.operands, problem.k, numbers, problem.want_grad))


@partial(jax.jit, static_argnames=("name", "want_grad"))
def _solve(name: str, rows: Array, operands: Any, k: Any, numbers: Any, want_grad: bool) -> list[Array]:
    n, k = rows.shape[1], jnp.asarray(k, jnp.int32).reshape(-1, 1)
    # Only a callback could raise an error, so an argument out of range gives NaN.
    is_valid = ~anywhere(jnp.isnan(rows)) & (k >= 0) & (k <= n) & (numbers[0].fraction > 0)
    for number in numbers:
        is_valid &= jnp.isfinite(number.fraction)
    if name.startswith("topk_loss"):
        operands = (operands[0][:, None] == jnp.arange(n)[None], *operands[1:])
        is_valid &= (k > 0) & anywhere(operands[0])
    elif name == "log_prob_k":
        is_valid &= ~anywhere((operands[0] != 0) & (operands[0] != 1))
    value, grad = _KERNELS[name](rows, *operands, k, *numbers)
    # A factor, unlike a choice, passes NaN on to the derivatives.
    factor = where(is_valid, 1, nan).astype(rows.dtype)
    value = value * factor if name in _PER_SCORE else (value * factor)[:, 0]
    return [value, grad * factor] if want_grad and grad is not None else [value]


def _centred(rows: Array, centre: Array, tau: Number) -> Array:
    """(rows − centre)/τ. Both are first scaled, so that no gap that matters is flushed or overflows."""
    power = jnp.clip(-tau.exponent, -1, where(abs(centre) < 1, _LIFT, 0))
    is_tied = jnp.isinf(rows) & (rows == centre)
    gaps = scaled(where(is_tied, 0, rows), power) - where(is_tied, 0, scaled(centre, power))
    return over(gaps, -power, tau)


class _Subsets:
    """The distribution of the k-subsets of each row."""

    def __init__(self, rows: Array, k: Array, tau: Number) -> None:
        self.centre = floats.kth_largest(rows, k)
        self.is_empty, self.too_few = k == 0, (self.centre == -inf) & (k > 0)
        self.x = x = _centred(rows, self.centre, tau)
        self.coins = coins = Coins(x, k)
        ranks, rank = floats.ranks(rows), floats.ranks(self.centre)
        self.is_above, is_below = ranks > rank, ranks < rank
        self.places = (k - count(self.is_above)).astype(x.dtype)
        losers = (count(~is_below) - k).astype(x.dtype)
        share = where(losers == 0, 1, self.places / (self.places + losers))

        # The odds that a score off the k-th place changes sides. If they are under ε, the limit is exact.
        above, below = (total(where(side, jnp.exp(-abs(x)), 0)) for side in (self.is_above, is_below))
        doubt = below * (above + self.places) + above * losers
        is_settled = doubt < jnp.finfo(x.dtype).eps / 2
        is_exact, departures = is_settled & ~is_below, coins.departures(k)
        self.pi = where(is_exact, where(self.is_above, 1, share), departures + coins.is_high)
        #: π, less 1 above the k-th place. Even there π may be tiny, and so cannot be had back from this.
        self.departures = where(is_exact, self.pi, departures) + (
            (coins.is_high & ~is_exact).astype(x.dtype) - self.is_above
        )

        # −log P(the k largest) is log P(N = k), less the log-probability that the coins show just those.
        surprises = jax.nn.softplus(where(self.is_above, -coins.log_odds, coins.log_odds))
        of_ties = self.places * jax.nn.softplus(coins.tilt) + losers * jax.nn.softplus(-coins.tilt)
        excess = jnp.log(coins.given(k)[0]) + of_ties + total(where(ranks == rank, 0, surprises))
        self.excess = where(is_settled & (losers == 0), doubt, jnp.maximum(excess, 0))

    def unless_flat(self, array: Array, if_empty: float, if_too_few: float) -> Array:
        return where(self.is_empty, if_empty, where(self.too_few, if_too_few, array))


def _logsumexp_k(rows: Array, k: Array, tau: Number) -> Result:
    subsets = _Subsets(rows, k, tau)
    above, smoothing = where(subsets.is_above, rows, 0), subsets.excess * tau.fraction
    largest = jnp.maximum(exponent_of(above).max(1, keepdims=True), exponent_of(subsets.centre))
    power = _scale_for(rows, largest, exponent_of(smoothing) + tau.exponent)
    above, ties = scaled(above, power), subsets.places * scaled(subsets.centre, power)
    # Rounded to one coarse grid, the terms add up exactly in any order.
    grid = 4 * total(abs(above))
    coarse = where(grid < inf, (above + grid) - grid, above)
    rest = where(grid < inf, total(above - coarse), 0) + scaled(smoothing, power + tau.exponent)
    value = scaled((total(coarse) + ties) + rest, -power)
    pi = jnp.clip(subsets.pi, 0, 1)
    return subsets.unless_flat(value, 0, -inf), subsets.unless_flat(pi, 0, 0)


def _kth_largest(rows: Array, k: Array, tau: Number) -> Result:
    return floats.kth_largest(rows, k), None


def _scale_for(rows: Array, first: Array, second: Array) -> Array:
    """The power of 2 that leaves the most range below two terms with these exponents."""
    return jnp.finfo(rows.dtype).maxexp - _HEADROOM - jnp.maximum(first, second)


def _log_softmax_k(rows: Array, k: Array, tau: Number) -> Result:
    subsets = _Subsets(rows, k, tau)
    coins = subsets.coins
    gain = jax.nn.sigmoid(-coins.log_odds) * coins.correction(coins.given(k)[1])
    log_pi = jnp.minimum(jax.nn.log_sigmoid(coins.log_odds) + jnp.log1p(gain), 0)
    return subsets.unless_flat(where(subsets.pi == 1, 0, log_pi), -inf, nan), None


def _entropy_k(rows: Array, k: Array, tau: Number) -> Result:
    subsets = _Subsets(rows, k, tau)
    entropy = subsets.excess + total(abs(subsets.departures * where(jnp.isinf(subsets.x), 0, subsets.x)))
    return subsets.unless_flat(entropy, 0, nan), None


def _log_prob_k(rows: Array, chosen: Array, _: Array, tau: Number) -> Result:
    chosen = chosen != 0
    subsets = _Subsets(rows, count(chosen), tau)
    value = -subsets.excess - total(where(chosen == subsets.is_above, 0, abs(subsets.x)))
    grad = over(chosen.astype(rows.dtype) - subsets.is_above - subsets.departures, 0, tau)
    is_flat = anywhere(chosen & (rows == -inf)) | tau.is_zero
    return subsets.unless_flat(value, 0, nan), subsets.unless_flat(where(is_flat, 0, grad), 0, 0)


def _margin(rival: Array, own: Array, k: Array, alpha: Number, n: int) -> tuple[Array, Array]:
    """(kα + rival − own)·2^power, to one rounding however it cancels; and that power."""
    rival, own = (where(floats.ranks(own) == floats.ranks(rival), 0, each) for each in (rival, own))
    power = _scale_for(own, jnp.maximum(exponent_of(rival), exponent_of(own)), alpha.exponent)
    is_finite = jnp.isfinite(rival) & jnp.isfinite(own)
    high, low = two_sum(*(scaled(where(is_finite, each, 0), power) for each in (rival, -own)))
    shifts = reversed(range(0, n.bit_length(), DIGIT_BITS))
    unit = scaled(jnp.ones_like(own), power + alpha.exponent)
    parts = [unit * (k & ((2**DIGIT_BITS - 1) << shift)).astype(own.dtype) for shift in shifts]
    for digit, part in itertools.product(alpha.digits, parts):
        high, error = two_sum(high, digit * part)
        high, low = two_sum(high, low + error)
    return where(is_finite, high, rival - own), power


def _loss(rows: Array, is_label: Array, k: Array, tau: Number, alpha: Number) -> tuple[Array, Array, Array]:
    """The loss, z, and k times the gradient over sigmoid z."""
    others, inner = where(is_label, -inf, rows), tau.times(k)
    own, rival = (
        jnp.take_along_axis(rows, is_label.argmax(1, keepdims=True), 1),
        floats.kth_largest(others, k),
    )
    # The same coins serve k and k − 1, so F_k − F_{k−1} needs no subtraction.
    coins = Coins(_centred(others, rival, inner), k)
    (at_k, shares), (below_k, shares_below) = coins.given(k), coins.given(k - 1)
    direction = where(is_label, -1, coins.variance * coins.correction(shares - shares_below))

    # Derivatives go round the margin, whose scale would overflow them.
    margin, power = _margin(rival, stop_gradient(own), k, alpha, rows.shape[1])
    finite = where(jnp.isinf(own), 0, own)
    variation = over(alpha.times(k).variation - (finite - stop_gradient(finite)), 0, inner)
    z = over(margin, -power, inner) + variation + (coins.tilt + jnp.log(at_k / below_k))
    z = where((own == -inf) | (rival == -inf), -inf, z)
    hinge = scaled(margin / k.astype(rows.dtype), -power)
    loss = where(z == inf, hinge, scaled(jax.nn.softplus(z) * tau.fraction, tau.exponent))
    return where(own == -inf, inf, loss), z, direction


def _topk_loss(rows: Array, is_label: Array, k: Array, tau: Number, alpha: Number) -> Result:
    loss, z, direction = _loss(rows, is_label, k, tau, alpha)
    return loss, direction * (_sigmoid(z) / k.astype(rows.dtype))


def _sigmoid(z: Array) -> Array:
    """JAX's own has the derivative p·(1 − p), which loses its digits near 1."""
    return where(z > 0, 1 - jax.nn.sigmoid(-z), jax.nn.sigmoid(z))


def _covariance(rows: Array, vector: Array, k: Array, tau: Number) -> Array:
    """Cov(1_A, Σ_A vector). Across a gap, each side of the k-th place needs a tilt of its own."""

    def about(found: Array, extra: Array) -> tuple[Array, None]:
        x = _centred(rows, floats.kth_largest(rows, k + extra), tau)
        change = jax.jvp(lambda x: Coins(x, k + extra).departures(k), (x,), (vector,))[1]
        return where((extra == 0) | (x > 0), change, found), None

    found = jax.lax.scan(about, jnp.zeros_like(vector), jnp.arange(2, dtype=k.dtype))[0]
    return where(jnp.isinf(rows) | (k == 0) | (k >= count(rows > -inf)), 0, found)


def _product(times: Callable[[Array], Array], rows: Array, vector: Array, tau: Number) -> Result:
    """times(vector)/τ, by way of a vector of size 1. At τ = 0 it is 0."""
    vector = where(rows == -inf, 0, vector)
    power = exponent_of(vector).max(1, keepdims=True)
    power = where(power == floats.EXPONENT_OF_ZERO, 0, power)
    product = over(times(scaled(vector, -power)), power, tau)
    return where(tau.is_zero, 0, product), None


def _hessian_k(rows: Array, vector: Array, k: Array, tau: Number) -> Result:
    return _product(lambda vector: _covariance(rows, vector, k, tau), rows, vector, tau)


def _topk_loss_hessian(
    rows: Array, is_label: Array, vector: Array, k: Array, tau: Number, alpha: Number
) -> Result:
    _, z, direction = _loss(rows, is_label, k, tau, alpha)
    others, inner = where(is_label, -inf, rows), tau.times(k)
    # No finite step moves a tie between infinite scores.
    slope = where(anywhere(jnp.isinf(rows) & (direction != 0)), 0, _sigmoid(z) / k.astype(rows.dtype))

    def times(vector: Array) -> Array:
        more, fewer = jax.lax.map(lambda j: _covariance(others, vector, j, inner), jnp.stack([k, k - 1]))
        rise = total(direction * (vector - total(where(is_label, vector, 0))))
        return slope * (_sigmoid(-z) * rise * direction + (more - fewer))

    return _product(times, rows, vector, inner)


_KERNELS: dict[str, Callable[..., Result]] = {
    kernel.__name__[1:]: kernel
    for kernel in (
        _logsumexp_k,
        _kth_largest,
        _log_softmax_k,
        _entropy_k,
        _log_prob_k,
        _topk_loss,
        _hessian_k,
        _topk_loss_hessian,
    )
}
