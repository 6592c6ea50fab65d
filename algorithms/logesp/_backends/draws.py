"""What `sample_k` adds to the kernel: seeds, many draws of a row, and the refusal of a row."""

import math
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.random  # NumPy would import it at the first draw, which a fork could interrupt.

from logesp import _dispatch, _validate
from logesp._arrays.ops import namespace
from logesp._problem import Array, Orders, Problem, Result
from logesp._quantities import SAMPLE

#: How many seeds there are.
SEEDS = 2**63 - 1
#: The most scores that are drawn from at a time, unless one row has more.
_AT_A_TIME = 2**21


def seeds(rng: Any, shape: tuple[int, ...]) -> Array:
    """A seed for each draw, from an integer, a NumPy generator or fresh entropy."""
    kinds = np.random.Generator, np.random.RandomState, np.random.BitGenerator, np.random.SeedSequence
    if (seed := _validate.seed(rng)) is None and not (rng is None or isinstance(rng, kinds)):
        raise TypeError(
            f"rng={reprlib.repr(rng)} must be an integer seed, or a generator of the scores' library"
        )
    if isinstance(rng, np.random.RandomState):
        return rng.randint(SEEDS, size=shape, dtype=np.int64)
    return np.random.default_rng(rng if seed is None else seed).integers(SEEDS, size=shape)


def on_host(scores: Array, k: Orders, tau: float, seeds: Array, method: str = "auto") -> Array:
    """A draw for each seed, from NumPy scores and k that broadcast against the seeds."""
    n, own = scores.shape[-1], math.prod(scores.shape[:-1])
    draws = np.empty((seeds.size, n), np.bool_)
    if not draws.size:
        return draws.reshape((*seeds.shape, n))
    rows, flat_seeds, step = scores.reshape(own, n), seeds.reshape(-1), max(_AT_A_TIME // n, 1)
    sources = np.broadcast_to(np.arange(own).reshape(scores.shape[:-1]), seeds.shape).reshape(-1)
    orders = k if isinstance(k, int) else np.broadcast_to(k, seeds.shape).reshape(-1)
    for start in range(0, seeds.size, step):
        part = slice(start, start + step)
        own_rows = rows[part if own == seeds.size else sources[part]]
        own_k = orders if isinstance(orders, int) else orders[part]
        status, drawn = _dispatch.solve(
            method, Problem(SAMPLE, own_rows, own_k, tau, True, seeds=flat_seeds[part])
        )
        if np.isnan(status.sum()):
            first = start + int(np.isnan(status).argmax())
            raise _refusal(scores, sources[first], np.broadcast_to(orders, seeds.size)[first])
        np.greater(np.asarray(drawn), 0, out=draws[part])
    return draws.reshape((*seeds.shape, n))


def on_device(solve: Callable[..., Result], scores: Array, k: Orders, tau: float, seeds: Array) -> Array:
    """Likewise by the CUDA kernels, from scores and seeds on one device. No row is refused."""
    xp, shape = namespace(scores), (*seeds.shape, scores.shape[-1])
    if 0 in shape:
        return xp.zeros(shape, dtype=xp.bool, device=scores.device)
    rows = xp.broadcast_to(scores, shape).reshape(-1, shape[-1])
    orders = k if isinstance(k, int) else np.broadcast_to(k, shape[:-1]).reshape(-1)
    drawn: Array = solve("cupy", Problem(SAMPLE, rows, orders, tau, True, seeds=seeds.reshape(-1)))[1]
    return drawn.reshape(shape)


def _refusal(scores: Array, number: int, k: int) -> ValueError:
    index = tuple(map(int, np.unravel_index(number, scores.shape[:-1])))
    row, name = scores[index], f"row {index if len(index) > 1 else number} of the scores"
    if np.isnan(row).any():
        return ValueError(f"{name} holds a NaN, so no subset can be drawn from it")
    return ValueError(f"{name} has {np.count_nonzero(row > -np.inf)} unmasked score(s), fewer than k={k}")
