"""Tilted coins, and the characteristic function φ of their count N less k. docs/simd.md derives it.

Nothing here is read by the host, so the steps are fixed in advance: a set number of bisections, the coins of
most variance as the near ones, and as many angles as any variance could need.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from logesp._methods.torch.ranking import added, column_blocks, counted, summed


class Limits(NamedTuple):
    """The terms of the series, the near coins, −log of what aliases may add, and the angles."""

    terms: int
    near: int
    depth: int
    angles: int


LIMITS = {torch.float32: Limits(5, 115, 18, 18), torch.float64: Limits(10, 320, 38, 32)}
#: The orders that are read lie within this many standard deviations of the mean.
_SPREAD = 1.6
#: Past this mean, a plain sum of float32 probabilities is too coarse to find the tilt.
_MOST_IN_PLAIN_SUM = 2**18


class Coins(NamedTuple):
    """Each coin's variance v, and y = 1 − 2·P(heads)."""

    v: Tensor
    y: Tensor

    @classmethod
    def of(cls, signed_q: Tensor) -> "Coins":
        """From the chance of the less likely side, which is negative if that is tails."""
        y = signed_q.new_ones(()).copysign(signed_q).sub_(signed_q, alpha=2)
        return cls(signed_q.abs().addcmul_(signed_q, signed_q, value=-1), y)

    def power_sums(self, weights: Tensor | None = None) -> Tensor:
        """Σ weight·v^m and Σ weight·y·v^m for m from 1, of shape (2, rows, terms)."""
        power, sums = self.v.clone() if weights is None else self.v * weights, []
        skewed = power * self.y
        for m in range(LIMITS[power.dtype].terms):
            sums += [(each.mul_(self.v) if m else each).sum(1) for each in (power, skewed)]
        return torch.stack(sums, 1).view(len(power), -1, 2).movedim(2, 0).double()

    def evaluate(self, series: Tensor) -> Tensor:
        """Σ_m (plain_m + y·skew_m)·v^(m + 1), where the series has the shape of the power sums."""
        totals: list[Tensor] = []
        for *before, last in series.to(self.v.dtype).movedim(2, 1)[..., None]:
            totals.append(last.expand_as(self.v).clone(memory_format=torch.contiguous_format))
            for coefficient in reversed(before):
                torch.addcmul(coefficient, totals[-1], self.v, out=totals[-1])
        return totals[0].addcmul_(totals[1], self.y).mul_(self.v)


def find_tilt(x: Tensor, mean: Tensor | float, most: int) -> Tensor:
    """η at which N has about that mean, which is ``most`` or less. The mean-th largest x is 0."""
    eta, step = torch.zeros_like(x[:, :1]), math.log(2 * x.shape[1])
    while step * math.sqrt(most) > 1 / 4:
        step /= 2
        if most <= _MOST_IN_PLAIN_SUM:
            surplus = (x - eta).sigmoid_().sum(1, keepdim=True).sub_(mean)
        else:
            parts = (summed(_to_signed_q(x[:, block] - eta)) for block in column_blocks(x.shape[1]))
            surplus = counted(x > eta) - mean + added(parts)
        eta.add_(surplus.sign_(), alpha=step)
    return eta


def _to_signed_q(x: Tensor) -> Tensor:
    """In place. 0 − x is never −0, so that just the coins with x > 0 are negative."""
    for block in column_blocks(x.shape[1]):
        part = x[:, block]
        torch.copysign(part.abs().neg_().sigmoid_(), torch.sub(x.new_zeros(()), part, out=part), out=part)
    return x


class Spectrum:
    """φ at the angles 2πj/L. Their negatives give the conjugates, so those with j > 0 count twice."""

    def __init__(self, x: Tensor, order: Tensor | int) -> None:
        """``x`` holds the tilted log odds, and is overwritten."""
        limits, self.blocks = LIMITS[x.dtype], column_blocks(x.shape[1])
        self.high_count, self.far_q = counted(x > 0), _to_signed_q(x)
        self.places = self.far_q.abs().topk(min(limits.near, x.shape[1]), sorted=False).indices
        #: Σ log(1 + w), where w = exp(−|x|).
        self.log_norm = -summed(self.far_q.abs().neg_().log1p_())
        self.near_q = self.far_q.gather(1, self.places)
        self.near = Coins.of(self.near_q)
        self.far_q.scatter_(1, self.places, 0)

        far = added(coins.power_sums() for _, coins in self.far_coins())
        self.period, self.t, copies = _angles(far[0, :, :1] + summed(self.near.v), x.shape[1], limits)
        self.sin, self.chord = self.t.sin(), (self.t / 2).sin_().square_().mul_(4)
        m = torch.arange(limits.terms, device=x.device)
        #: Of shape (rows, angles, terms).
        self.chord_powers = self.chord[..., None] ** m

        # The logarithm of φ: from the series of the far coins, and then from each near one.
        phase = self.t * (summed(self.far_q) + (self.high_count - order)) - self._twist(far[1]) / 2
        log_square = -self.chord * self.on_angles(far[0] / (m + 1))
        sin, chord = (each.to(x.dtype)[..., None] for each in (self.sin, self.chord))
        q, (v, y) = self.near_q[:, None], (each[:, None] for each in self.near)
        phase += (q * sin).atan2_((q.abs() * (chord / -2)).add_(1)).sum(2)
        #: 1 − v·C, of shape (rows, angles, near coins), in a form that does not cancel.
        self.squares = torch.addcmul((self.t / 2).cos_().square_().to(x.dtype)[..., None], y * y, chord / 4)
        # 1/(1 − v·C) is 1 + v·C/(1 − v·C), whose logarithm keeps its digits at either extreme.
        log_square -= (v * chord).div_(self.squares).log1p_().sum(2)
        self.phi = torch.polar(copies * (log_square / 2).exp(), phase)

    def far_coins(self) -> Iterator[tuple[slice, Coins]]:
        """A block of columns at a time. In the places of the near coins, v is 0."""
        return ((block, Coins.of(self.far_q[:, block])) for block in self.blocks)

    def on_angles(self, series: Tensor) -> Tensor:
        """Σ_m series_m·C^m at each angle."""
        return (self.chord_powers @ series[..., None])[..., 0]

    def series_of(self, numerators: Tensor) -> Tensor:
        """Σ numerator/(1 − v·C) over the angles, expanded in v."""
        return (numerators[..., None, :] @ self.chord_powers)[..., 0, :]

    def numerators(self, weights: Tensor) -> Tensor:
        """Of Σ weight·g over the angles, where g = v·(i·sin t − y·C/2)/(1 − v·C): the plain, and y's."""
        return torch.stack([-self.sin * weights.imag, -self.chord / 2 * weights.real])

    def near_sum(self, numerators: Tensor, power: int = 1) -> Tensor:
        """v·Σ (plain + y·skew)/(1 − v·C)^power over the angles, for each near coin."""
        plain, skew = numerators.to(self.squares.dtype)[..., None]
        terms = torch.addcmul(plain, skew, self.near.y[:, None])
        for _ in range(power):
            terms /= self.squares
        return terms.sum(1).mul_(self.near.v)

    def _twist(self, skews: Tensor) -> Tensor:
        """Σ_m skew_m·∫C^m dt, with each integral from the last by parts."""
        integral, integrals = self.t, []
        for m, term in enumerate((self.sin[..., None] * self.chord_powers).unbind(2), 1):
            integral = torch.add(term * (-2 / m), integral, alpha=4 - 2 / m)
            integrals.append(integral)
        return (torch.stack(integrals, 2) @ skews[..., None])[..., 0]


def spectrum_bytes(n: int, dtype: torch.dtype) -> int:
    """What a row takes for its near coins and its angles."""
    limits = LIMITS[dtype]
    near, angles = min(n, limits.near), min(limits.angles, _half_period_of_all(n) + 1)
    return near * (8 + (2 * angles + 6) * dtype.itemsize) + 8 * angles * (4 * limits.terms + 12)


def _half_period_of_all(n: int) -> int:
    """With a period past n there are no aliases."""
    return (n + 1) // 2


def _angles(variance: Tensor, n: int, limits: Limits) -> tuple[Tensor, Tensor, Tensor]:
    """An odd period L at which aliases are negligible; the angles; and how often each counts."""
    # Bernstein's bound on the tails of N, and then the distance from its mean to the orders that are read.
    third, longest = limits.depth / 3, _half_period_of_all(n)
    reach = third + (third**2 + 2 * limits.depth * variance).sqrt() + _SPREAD * variance.sqrt()
    half_period = ((reach / 2).floor() + 1).clamp_(max=longest)
    j = torch.arange(min(limits.angles, longest + 1), device=variance.device)
    period, is_used = 2 * half_period + 1, j <= half_period
    return period, 2 * math.pi / period * (j * is_used), is_used * (j + 1).clamp(max=2)
