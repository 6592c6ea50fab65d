"""Rows that are hard for the GPU's kernels in particular, held to a method's bound against mpmath."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np

from logesp._methods import cupy
from logesp._methods.cupy.variants import MAX_SMALL_K
from logesp_verify.candidates.methods import from_method
from logesp_verify.cases.arguments import Array
from logesp_verify.cases.families import FAMILIES, generate
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import judge
from logesp_verify.judging.problem import pose
from logesp_verify.judging.quantities import QUANTITIES

#: Batches of scores, each with its k and τ.
Batches: TypeAlias = Iterator[tuple[Array, int, float]]

FUSED = from_method(cupy.METHOD)
#: Either side of each k at which a kernel or a solver changes.
ORDERS = (1, 5, 6, 8, 9, 16, 17, 32)


def every_family(dtype: str) -> Batches:
    taus = (1.0, 1e6, 0.05, 5e-324, 1e-20)
    for i, family in enumerate(FAMILIES):
        for j, k in enumerate((8, 16, 32)):
            n, tau = (k + 1, 2 * k, 2 * k + 1, 5 * k + 3)[(i + j) % 4], taus[(i + 2 * j) % len(taus)]
            yield generate(family, n, k, tau, dtype), k, tau


def near_ties(dtype: str) -> Batches:
    """With the tail as heavy as the head, the Horner form's terms shrink most slowly."""
    rng = np.random.default_rng(0)
    for k in ORDERS:
        for n in (2 * k, 2 * k + 2):
            yield (rng.normal(size=(3, n)) * [[0], [1e-3], [0.1]]).astype(dtype), k, 1.0


def crowded_heads(dtype: str) -> Batches:
    """All the large scores are in one residue class, so that the first threshold lets too many through."""
    rng = np.random.default_rng(1)
    for k, stride, count in ((2, 32, 33), (5, 64, 200), (8, 64, 65), (32, 128, 129)):
        rows = np.full((5, stride * count), -np.inf)
        rows[0], rows[1] = -2.0, -0.0
        rows[:2, ::stride] = 1 + rng.integers(0, 2, count) * np.finfo(dtype).eps
        rows[2, ::stride] = -np.arange(count)[::-1] / 8
        rows[3, ::stride] = rng.normal(size=count)
        rows[4, ::stride] = np.inf
        yield rows.astype(dtype), k, 0.5


def weights_that_a_plain_sum_would_lose(dtype: str) -> Batches:
    eps = float(np.finfo(dtype).eps)
    in_the_tail = ((1, 2, 40_000), (4, 8, 40_000), (1, 1, 1000), (32, 64, 2000))
    in_the_head = ((8, 8, 16), (16, 16, 32), (32, 31, 64), (32, 32, 64), (32, 33, 64))
    for k, large, n in (*in_the_tail, *in_the_head):
        depths = np.array([[0.12], [0.49], [0.49 / k], [1.1]])
        yield np.where(np.arange(n) < large, 0, np.log(depths * eps)).astype(dtype), k, 1.0


def short_rows_made_long(dtype: str) -> Batches:
    """Masks take the short rows above to the head and tail, for which those were chosen."""
    for scores, k, tau in itertools.chain(near_ties(dtype), weights_that_a_plain_sum_would_lose(dtype)):
        if k <= MAX_SMALL_K and (missing := 1025 - scores.shape[1]) > 0:
            yield np.pad(scores, ((0, 0), (0, missing)), constant_values=-np.inf), k, tau


def tied_levels(dtype: str) -> Batches:
    """On short rows. Where most of the largest change sides, the Hessian's terms are largest."""
    for k, n in ((5, 6), (8, 9), (8, 17), (5, 256), (8, 256), (8, 1024)):
        tops, depths = (k - 1, k, k + 1, n // 3, k), (0.1, 0.01, 15, 15, 3)
        yield (
            np.array([np.where(np.arange(n) < t, 0, -d) for t, d in zip(tops, depths, strict=True)], dtype),
            k,
            1.0,
        )


def long_rows(dtype: str) -> Batches:
    """Ties drift, and at k = 8 they take the coefficients to the edge of float32's range and past it."""
    rng = np.random.default_rng(2)
    for k, n in ((8, 123_000), (8, 260_000), (32, 50_257)):
        yield np.array([0.3, 0.2999], dtype)[rng.integers(0, 2, (1, n))], k, 1.0


def subnormal_scores(dtype: str) -> Batches:
    smallest = float(np.finfo(dtype).smallest_subnormal)
    rows = (np.random.default_rng(3).integers(-20, 20, (2, 40)) * smallest).astype(dtype)
    rows[1] += np.finfo(dtype).tiny
    for k in (3, 32, 33):
        for tau in (0.0, math.ulp(0), 4 * smallest):
            yield rows, k, tau


def lengths_at_the_limits(dtype: str) -> Batches:
    """Either side of a team's lanes, a batch, a warp's share and the room in shared memory."""
    rng, itemsize = np.random.default_rng(4), np.dtype(dtype).itemsize
    lengths = (
        2,
        7,
        9,
        16,
        17,
        33,
        63,
        65,
        128,
        129,
        255,
        257,
        1024,
        1025,
        8192 // itemsize,
        8192 // itemsize + 1,
        240_003 // itemsize,
    )
    for n, tau in zip(lengths, itertools.cycle((1.0, 0.03))):
        levels = rng.normal(size=12).astype(dtype)
        for k in sorted({min(3, n - 1), min(11, n - 1)}):
            yield levels[rng.integers(0, 12, (5 if n < 300 else 2, n))], k, tau


def near_coins(dtype: str) -> Batches:
    """Tied at even odds, so many that each is just near, or just far; and the variances with most angles."""
    for ties in (36, 38, 76, 78, 114, 116, 318, 322):
        yield np.repeat([[40.0, 0, -40]], (3, ties, 5), axis=1).astype(dtype), 3 + ties // 2, 1.0


def spreads_that_halving_cannot_split(dtype: str) -> Batches:
    """Geometric scores: a bracket's mean cuts off only one or two of them."""
    row = 2.0 ** np.linspace(np.finfo(dtype).minexp, np.finfo(dtype).maxexp - 8, 150)
    for k, tau in itertools.product((20, 140), (0.0, 1e-20)):
        yield np.stack([row, -row, row * (-1) ** np.arange(150)]).astype(dtype), k, tau


GROUPS: tuple[Callable[[str], Batches], ...] = (
    every_family,
    near_ties,
    crowded_heads,
    weights_that_a_plain_sum_would_lose,
    short_rows_made_long,
    tied_levels,
    long_rows,
    subnormal_scores,
    lengths_at_the_limits,
    near_coins,
    spreads_that_halving_cannot_split,
)


def hold_to_bound(group: Callable[[str], Batches], candidate: Candidate = FUSED) -> dict[str, float]:
    """The worst error by measure, or AssertionError at the first batch that exceeds the bound."""
    worst: dict[str, float] = {}
    for dtype in ("float32", "float64"):
        for scores, k, tau in group(dtype):
            for quantity in (each for each in QUANTITIES.values() if not each.is_random):
                outcome = judge(candidate, pose(quantity, scores, k, tau), laws=False)
                if outcome.verdict != "passed":
                    raise AssertionError(
                        f"{quantity.name}, n={scores.shape[1]}, k={k}, tau={tau}, {dtype}: {outcome.reason}"
                    )
                for measure, error in outcome.errors.items():
                    worst[measure] = max(worst.get(measure, 0.0), error.units)
    return worst


CHECKS: dict[str, Callable[[], object]] = {group.__name__: partial(hold_to_bound, group) for group in GROUPS}
