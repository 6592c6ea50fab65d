"""Π(1 + w·z) over one side of the rows, a block at a time, and the same with each factor left out.

Every term is positive. A coefficient takes one addition a block, so few rounding errors can add up.
"""

from typing import NamedTuple

from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.lanes.blocks import (
    BLOCK,
    accumulated,
    block_size,
    constant,
    convolve_edge,
    convolved,
    leave_each_out,
    multiply_block,
    no_sums,
    read_block,
    recentred,
    scaled,
)
from logesp._methods.simd.vector import Pointer, offset, opaque

#: At a higher degree a whole product is scaled by this, so that no sum over both sides overflows a float32.
_MAX_UNSCALED, SHRINK = 16, 2.0**-32


class Side(NamedTuple):
    """``size`` weights, which `pull_back` replaces by the terms in which that score changes sides.

    ``kept`` holds each block's polynomial, and then the terms in which the score stays. ``prefixes`` has the
    product before each block and after the last, up to ``degree``, with a block of zeros round each.
    With derivatives, ``shifts`` has a number for each block, by which that block's are `recentred`.
    """

    weights: Pointer
    kept: Pointer
    shifts: Pointer
    prefixes: Pointer
    size: int
    degree: int


@inline
def whole_blocks(size: int) -> int:
    return (size + BLOCK - 1) & -BLOCK


@inline
def blocks_of(side: Side) -> int:
    return (side.size + block_size(side.kept) - 1) // block_size(side.kept)  # type: ignore[no-any-return]


@inline
def _prefix(side: Side, block: int) -> Pointer:
    return offset(side.prefixes, block_size(side.kept) + block * (side.degree + 1 + block_size(side.kept)))


@inline
def end_of(side: Side) -> Pointer:
    return _prefix(side, blocks_of(side) + 1)


@inline
def scale_of(side: Side) -> float:
    return SHRINK if side.degree > _MAX_UNSCALED else 1.0


@kernel
def side_at(weights: Pointer, space: Pointer, size: int, degree: int) -> Side:
    shifts, blocks = offset(space, whole_blocks(size)), whole_blocks(size) // block_size(space)
    side = Side(weights, space, shifts, offset(shifts, blocks), size, degree)
    for i in range(block_size(space) + (blocks + 1) * (degree + 2 + block_size(space))):
        shifts[i] = constant(space, 0.0)
    _prefix(side, 0)[0] = constant(space, 1.0)
    return side


@kernel
def multiply(side: Side) -> Pointer:
    """The coefficients of the whole product, times `scale_of` the side."""
    size, after = block_size(side.kept), _prefix(side, 0)
    for i in range(side.size, blocks_of(side) * size):
        opaque(side.weights)[i] = constant(after, 0.0)
    for i in range(blocks_of(side)):
        polynomial, shift, before, after = (
            offset(side.kept, i * size),
            side.shifts[i],
            after,
            _prefix(side, i + 1),
        )
        multiply_block(offset(side.weights, i * size), polynomial)
        block, reach = read_block(polynomial), min(side.degree, (i + 1) * size)
        convolve_edge(block, shift, before, after, reach, 1)
        for j in range(size, reach + 1):
            after[j] = recentred(convolved(block, opaque(offset(before, j)), -1), shift)
    for j in range(side.degree + 1 if scale_of(side) < 1 else 0):
        after[j] = scaled(opaque(after)[j], SHRINK)
    return after


@kernel
def pull_back(side: Side, suffix: Pointer) -> None:
    """Split Σ suffix[j]·(coefficient j) in two for each weight. ``suffix`` ends in zeros, and is used up."""
    size = block_size(suffix)
    for i in range(blocks_of(side) - 1, -1, -1):
        before, reach, outside = _prefix(side, i), min(side.degree, i * size), no_sums(suffix)
        for j in range(reach, -1, -1):
            outside = accumulated(outside, before[j], opaque(offset(suffix, j)))
        block, shift = read_block(offset(side.kept, i * size)), side.shifts[i]
        if i:
            for j in range(min(reach, side.degree - size) + 1):
                suffix[j] = recentred(convolved(block, opaque(offset(suffix, j)), 1), shift)
            end = offset(suffix, side.degree)
            convolve_edge(block, shift, end, end, side.degree if reach > side.degree - size else -1, -1)
        leave_each_out(offset(side.weights, i * size), outside, offset(side.kept, i * size))
