"""Centred scores that keep their derivatives."""

import math
from typing import Any, NamedTuple

from logesp._backends.derivatives.autodiff import Autodiff, Solve
from logesp._problem import Array, Problem
from logesp._quantities import F

#: e to minus this is 0 in double.
FAR = 800.0


class Split(NamedTuple):
    """A matrix of rows, divided at its k-th place. None of this has a derivative."""

    #: A column of the k-th largest scores, with 0 for any that is missing or infinite.
    centre: Array
    #: π at τ = 0, which is 0 throughout a row with too few scores.
    shares: Array


def split_at(ad: Autodiff, solve: Solve, rows: Array, k: Any) -> Split:
    xp, rows = ad.xp, ad.constant(rows)
    shares: Any = solve(Problem(F, rows, k, 0.0, True))[1]
    centre = xp.amin(xp.where(shares > 0, rows, math.inf), 1)[:, None]
    return Split(xp.where(xp.isfinite(centre), centre, 0.0), shares)


def largest(ad: Autodiff, split: Split) -> Array:
    """A mask of k largest scores: of those tied at the k-th place, the first."""
    is_tied = (split.shares > 0) & (split.shares < 1)
    places = ad.wide(ad.xp.where(is_tied, split.shares, 0.0)).sum(1)[:, None].round()
    return (split.shares == 1) | (is_tied & (ad.wide(is_tied).cumsum(1) <= places))


def centred(ad: Autodiff, rows: Array, split: Split, tau: Any) -> Array:
    """x = (s − c)/τ in the wide dtype. It has no derivative where it is infinite."""
    x = ad.over_tau(ad.wide(rows) - ad.wide(split.centre), tau)
    return ad.xp.where(ad.xp.isinf(x), ad.constant(x), x)
