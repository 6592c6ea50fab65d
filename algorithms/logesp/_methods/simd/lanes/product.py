"""Π(1 + w·z) over one side of the rows, a block at a time, and the same with each factor left out.

Every term is positive. A coefficient takes one addition a block, so few rounding errors can add up.
"""

from typing import NamedTuple

from logesp._methods.simd import vector
from logesp._methods.simd.batch import BLOCK, SHRINK_SIDE
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.lanes.blocks import (
    accumulated,
    block_size,
    constant,
    convolve_edge,
    convolved,
    leave_each_out,
    multiply_block,
    no_sums,
    read_block,
    scaled,
)
from logesp._methods.simd.vector import Pointer

#: Past this degree a whole product is scaled down.
_MAX_UNSCALED = 16


class Side(NamedTuple):
    """``size`` weights, which `pull_back` replaces by the terms in which that score changes sides.

    ``kept`` holds each block's polynomial, and then the terms in which the score stays. ``prefixes`` has the
    product before each block and after the last, up to ``degree``, with a block of zeros round each.
    With derivatives, `convolved` needs ``shifts``, one for each block, and ``lost``, one for each degree.
    """

    weights: Pointer
    kept: Pointer
    shifts: Pointer
    lost: Pointer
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
    return vector.offset(
        side.prefixes, block_size(side.kept) + block * (side.degree + 1 + block_size(side.kept))
    )


@inline
def end_of(side: Side) -> Pointer:
    return _prefix(side, blocks_of(side) + 1)


@inline
def scale_of(side: Side) -> float:
    return SHRINK_SIDE if side.degree > _MAX_UNSCALED else 1.0


@kernel
def side_at(weights: Pointer, space: Pointer, size: int, degree: int) -> Side:
    shifts, blocks = vector.offset(space, whole_blocks(size)), whole_blocks(size) // block_size(space)
    lost = vector.offset(shifts, blocks)
    side = Side(weights, space, shifts, lost, vector.offset(lost, degree + 1), size, degree)
    for i in range((blocks + 2) * (degree + 2 + block_size(space))):
        shifts[i] = constant(space, 0.0)
    return side


@inline
def _clear_lost(side: Side) -> None:
    for j in range(side.degree + 1 if block_size(side.kept) < BLOCK else 0):
        vector.opaque(side.lost)[j] = constant(side.lost, 0.0)


@kernel
def multiply(side: Side) -> Pointer:
    """The coefficients of the whole product, times `scale_of` the side."""
    size, after = block_size(side.kept), _prefix(side, 0)
    for i in range(side.size, blocks_of(side) * size):
        vector.opaque(side.weights)[i] = constant(after, 0.0)
    _clear_lost(side)
    # The caller may have used up the last product, which with no blocks is also the first.
    after[0] = constant(after, 1.0)
    for j in range(blocks_of(side) * size + 1, side.degree + 1):
        vector.opaque(_prefix(side, blocks_of(side)))[j] = constant(after, 0.0)
    for i in range(blocks_of(side)):
        polynomial = vector.offset(side.kept, i * size)
        shift = side.shifts[i]
        before = after
        after = _prefix(side, i + 1)
        multiply_block(vector.offset(side.weights, i * size), polynomial)
        block, reach = read_block(polynomial), min(side.degree, (i + 1) * size)
        convolve_edge(block, shift, before, after, side.lost, reach, 1)
        for j in range(size, reach + 1):
            after[j] = convolved(
                block, shift, vector.opaque(vector.offset(before, j)), vector.offset(side.lost, j), -1
            )
    for j in range(side.degree + 1 if scale_of(side) < 1 else 0):
        after[j] = scaled(vector.opaque(after)[j], SHRINK_SIDE)
    return after


@kernel
def pull_back(side: Side, suffix: Pointer) -> None:
    """Split Σ suffix[j]·(coefficient j) in two for each weight. ``suffix`` ends in zeros, and is used up."""
    size = block_size(suffix)
    _clear_lost(side)
    for i in range(blocks_of(side) - 1, -1, -1):
        before, reach, outside = _prefix(side, i), min(side.degree, i * size), no_sums(suffix)
        for j in range(reach, -1, -1):
            outside = accumulated(outside, before[j], vector.opaque(vector.offset(suffix, j)))
        block, shift = read_block(vector.offset(side.kept, i * size)), side.shifts[i]
        if i:
            for j in range(min(reach, side.degree - size) + 1):
                suffix[j] = convolved(
                    block, shift, vector.opaque(vector.offset(suffix, j)), vector.offset(side.lost, j), 1
                )
            end, last = vector.offset(suffix, side.degree), side.degree if reach > side.degree - size else -1
            convolve_edge(block, shift, end, end, vector.offset(side.lost, side.degree), last, -1)
        leave_each_out(vector.offset(side.weights, i * size), outside, vector.offset(side.kept, i * size))
