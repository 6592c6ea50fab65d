"""The product tree: multiply polynomials in pairs on the way up, and pull back on the way down.

A level is one array of shape (coefficients, nodes, rows). Going down, each node receives the product
of everything outside it, so the gradient too comes from sums of products, with no division by a factor.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Protocol

from logesp._arrays.coins import CoinSolver, Product, binary_scale
from logesp._arrays.ops import namespace, positions
from logesp._problem import Array

#: A factor sums to at most 1 + e, so smaller nodes than this cannot overflow and need no rescaling.
_RESCALE_FROM_LEAVES = 128


class Convolve(Protocol):
    def __call__(self, a: Array, b: Array, start: int, stop: int, /) -> Array:
        """Coefficients start to stop − 1 of the product a·b, along axis 0; len(a) ≥ len(b)."""


def solver(choose: Callable[[int, int], Convolve], needs_tilt_from: float = math.inf) -> CoinSolver:
    return CoinSolver(partial(multiply, choose=choose), needs_tilt_from, _turns)


def _turns(n: int, like: Array) -> Array:
    """Each leaf's place when the tree is read depth first. Node i of a level joins i and i + half below."""
    xp = namespace(like)
    sizes = [xp.ones_like(positions(n, like))]
    while (nodes := sizes[-1].shape[0]) > 1:
        below, half = sizes[-1], (nodes + 1) // 2
        sizes.append(xp.concat([below[: nodes - half] + below[half:], below[nodes - half : half]]))
    first = xp.zeros_like(sizes.pop())
    for below in reversed(sizes):
        seconds = below.shape[0] - first.shape[0]
        first = xp.concat([first, first[:seconds] + below[:seconds]])
    return xp.astype(first, xp.int64)


def multiply(
    a: Array, b: Array, degree: int, choose: Callable[[int, int], Convolve], unit: Array | None = None
) -> Product:
    """Π(a + b·z). ``choose(leaves, length)`` says how to convolve nodes of that size.

    If the rows hold probabilities and their derivatives, ``unit`` is the 1 of each, and nothing is rescaled.
    """
    xp = namespace(a)
    level, leaves = xp.stack([a, b]), 1
    exponent = xp.zeros_like(a[0, :])
    steps = []
    while level.shape[1] > 1:
        length, nodes, rows = level.shape
        if nodes % 2:
            constant = xp.ones_like(level[:1, :1, :]) if unit is None else unit[None, None, :]
            one = xp.concat([constant, xp.zeros_like(level[1:, :1, :])])
            level = xp.concat([level, one], axis=1)
        pairs = xp.reshape(level, (length, 2, -1, rows))
        convolve = choose(leaves, length)
        level = convolve(pairs[:, 0, ...], pairs[:, 1, ...], 0, min(2 * length - 1, degree + 1))
        leaves, scale = 2 * leaves, None
        if leaves >= _RESCALE_FROM_LEAVES and unit is None:
            exponents, scale = binary_scale(level)
            level, exponent = level * scale, exponent + xp.sum(exponents, axis=0)
        steps.append((pairs, nodes, scale, convolve))

    def pull_back(weights: Array) -> tuple[Array, Array]:
        outside = weights[:, None, :]
        for pairs, nodes, scale, convolve in reversed(steps):
            if scale is not None:
                outside = outside * scale
            length, stop = pairs.shape[0], outside.shape[0]
            outside = convolve(outside[:, None, ...], xp.flip(pairs, axis=1), stop - length, stop)
            outside = xp.reshape(outside, (length, -1, weights.shape[1]))[:, :nodes, :]
        return outside[1, ...], outside[0, ...]

    return Product(level[:, 0, :], exponent, pull_back)


def convolve_directly(a: Array, b: Array, start: int, stop: int, /) -> Array:
    """One sum of products for each coefficient: the fastest way for short polynomials."""
    xp = namespace(a)
    last = b.shape[0] - 1
    backwards = xp.flip(b, axis=0)
    sums = []
    for degree in range(start, stop):
        low, high = max(0, degree - last), min(a.shape[0], degree + 1)
        terms = a[low:high, ...] * backwards[last - degree + low : last - degree + high, ...]
        sums.append(terms[0, ...] if high - low == 1 else xp.sum(terms, axis=0))
    return xp.stack(sums)


@lru_cache(maxsize=256)
def _fast_length(least: int) -> int:
    """The next product of twos, threes and fives. SciPy has it, but this code must run without SciPy."""
    powers = range(least.bit_length())
    odds: list[int] = [3**i * 5**j for i in powers for j in powers]
    return min(odd << ((least - 1) // odd).bit_length() for odd in odds)


def convolve_by_fft(a: Array, b: Array, start: int, stop: int, /, fft: Any = None) -> Array:
    """A cyclic convolution, just long enough that nothing wraps into the wanted coefficients."""
    fft = fft or namespace(a).fft
    size = _fast_length(max(stop, a.shape[0] + b.shape[0] - 1 - start))
    spectrum = fft.rfft(a, n=size, axis=0) * fft.rfft(b, n=size, axis=0)
    return fft.irfft(spectrum, n=size, axis=0)[start:stop, ...]
