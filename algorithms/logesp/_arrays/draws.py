"""Exact draws in NumPy: toss the tilted coins until exactly k of them fall heads.

Given their count, the heads have the subset's distribution at any tilt. The tilt only makes the count likely:
it takes about 2.5σ tosses of the row, with σ² ≤ min(k, n − k) the variance of the count.
"""

import math

import numpy as np

from logesp._arrays.centring import Solver
from logesp._arrays.coins import tilt
from logesp._arrays.distribution import centred_problem
from logesp._arrays.ops import column
from logesp._problem import Array, Problem, Result

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15


def sample_k(_: Solver, problem: Problem) -> Result:
    """0 for each row, or NaN if it has no distribution; and in place of a gradient, the draw."""
    (rows, n), (x, k, is_empty, is_undefined) = problem.rows.shape, centred_problem(problem)
    orders = np.broadcast_to(column(k, x), (rows, 1))
    # The tilt is as fine as any k needs, so that a draw depends on its own row and seed alone.
    chances = 2.0**53 / (1 + np.exp(tilt(x, orders, n)[0] - x))
    draws, pending = np.zeros((rows, n), np.bool_), np.flatnonzero(~(is_empty | is_undefined))
    starts, steps = (
        problem.seeds.astype(np.uint64)[:, None],
        np.arange(1, n + 1, dtype=np.uint64) * _GOLDEN_GAMMA,
    )
    while pending.size:
        heads = _random_bits(starts[pending] + steps) < chances[pending]
        is_accepted = np.count_nonzero(heads, axis=1) == orders[pending, 0]
        draws[pending[is_accepted]] = heads[is_accepted]
        pending, starts = pending[~is_accepted], starts + steps[-1]
    return np.where(is_undefined, math.nan, 0.0), draws


def _random_bits(states: Array) -> Array:
    """53 from each state of SplitMix64. A NumPy generator for each seed would cost a loop over rows."""
    states = (states ^ (states >> 30)) * 0xBF58476D1CE4E5B9
    states = (states ^ (states >> 27)) * 0x94D049BB133111EB
    return ((states ^ (states >> 31)) >> 11).view(np.int64)
