"""Tilted coins, and the characteristic function of their count N. docs/export.md has the algorithm.

The angles are taken in loops. On an axis of their own, XLA would store an array of scores for each.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp

from logesp._methods.jax.floats import count, total
from logesp._problem import Array


class Coins:
    """A coin for each score, with odds exp(x − tilt). The k-th largest x is 0, and N has mean k − ½."""

    def __init__(self, x: Array, k: Array) -> None:
        self.tilt = _tilt(jax.lax.stop_gradient(x), k)
        self.log_odds = x - self.tilt
        self.is_high, self.moves = _toss(self.log_odds)
        self.variance = abs(self.moves) * (1 - abs(self.moves))
        self.angles, self.period = _angles(total(jax.lax.stop_gradient(self.variance)), x.shape[1])

        # Logarithms are added, since in a product the rounding errors of tied scores would pile up.
        def at(angle: Array) -> tuple[Array, Array]:
            moves, real, square = self._factor(angle)
            shortfall = 4 * jnp.sin(angle / 2) ** 2 * abs(moves) * (1 - abs(moves))  # 1 − square
            log_size = -total(jnp.log1p(shortfall / square)) / 2
            return jnp.exp(log_size), total(jnp.arctan2(moves * jnp.sin(angle), real))

        self.size, self.phase = jax.lax.map(jax.checkpoint(at), self.angles)

    def _factor(self, angle: Array) -> tuple[Array, Array, Array]:
        """The moves; and each factor's real part and squared size, in forms that do not cancel."""
        # Every angle is positive. XLA would store whatever does not seem to depend on it.
        moves = jnp.where(angle > 0, self.moves, 0)
        cosine, sine, bias = jnp.cos(angle / 2) ** 2, jnp.sin(angle / 2) ** 2, 1 - 2 * abs(moves)
        return moves, cosine + bias * sine, cosine + bias * bias * sine

    def given(self, heads: Array) -> tuple[Array, Array]:
        """P(N = heads); and each angle's share of it, as real and imaginary parts on a second axis."""
        phase = self.phase - (heads - count(self.is_high)).astype(self.phase.dtype)[None] * self.angles
        terms = jnp.stack([self.size * jnp.cos(phase), self.size * jnp.sin(phase)], 1)
        whole = terms[:, 0].sum(0)
        return whole * 2 / self.period, terms / whole[None, None]

    def correction(self, shares: Array) -> Array:
        """What knowing N adds to each coin's chance of heads, over the coin's variance."""

        def add(found: Array, each: tuple[Array, Array]) -> tuple[Array, None]:
            angle, (real, imaginary) = each
            moves, _, square = self._factor(angle)
            skew = jnp.where(self.is_high, 2 * moves + 1, 2 * moves - 1)
            term = real * 2 * jnp.sin(angle / 2) ** 2 * skew - imaginary * jnp.sin(angle)
            return found + term / square, None

        return jax.lax.scan(jax.checkpoint(add), jnp.zeros_like(self.moves), (self.angles, shares))[0]

    def departures(self, heads: Array) -> Array:
        """π given N = heads, less 1 for the high coins."""
        return self.moves + self.variance * self.correction(self.given(heads)[1])


def _toss(log_odds: Array) -> tuple[Array, Array]:
    """Whether heads is the likelier side; and the chance of the other, which is negative if that is tails."""
    is_high = log_odds > 0
    odds = jnp.exp(jnp.where(is_high, -log_odds, log_odds))
    return is_high, jnp.where(is_high, -odds, odds) / (1 + odds)


def _tilt(x: Array, k: Array) -> Array:
    """It is within log 2n of 0. Bisect until the mean is off by σ/8 at most, where σ² ≤ n/4."""
    reach = math.log(2 * x.shape[1])

    def bisect(tilt: Array, step: Array) -> tuple[Array, None]:
        is_high, moves = _toss(x - tilt)
        return tilt + jnp.where(total(moves) + 0.5 > (k - count(is_high)).astype(x.dtype), step, -step), None

    turns = math.ceil(math.log2(4 * reach * math.sqrt(x.shape[1])))
    steps = jnp.array([reach / 2 ** (turn + 1) for turn in range(turns)], x.dtype)
    return jax.lax.scan(bisect, jnp.zeros_like(x[:, :1]), steps)[0]


def _angles(variance: Array, n: int) -> tuple[Array, Array]:
    """Those of the midpoint rule, on a first axis; and its period, which Bernstein's inequality gives."""
    decay = -math.log(jnp.finfo(variance.dtype).eps)

    def reach(variance: Any, decay: float) -> Any:
        return decay / 3 + (decay**2 / 9 + 2 * decay * variance) ** 0.5

    # Up to a variance of decay/2 the angles span (0, π). Past it only small ones matter, and derivatives
    # magnify the aliases, so those are put further out.
    angles = int(min(reach(decay / 2, decay), n) / 2) + 1
    period = jnp.where(variance > decay / 2, reach(variance, 1.25 * decay), 2 * angles)
    return jnp.arange(1, 2 * angles, 2, variance.dtype)[:, None, None] * (jnp.pi / period)[None], period
