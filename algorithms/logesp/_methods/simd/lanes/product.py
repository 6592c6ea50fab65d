"""Π(1 + w·z) over one side of the rows, a block at a time, and the same with each factor left out.

Every term is positive. A coefficient takes one addition a block, so rounding errors have little room to add up.
"""

from typing import NamedTuple

from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.lanes.blocks import (
    BLOCK,
    accumulated,
    constant,
    convolved,
    leave_each_out,
    multiply_block,
    no_sums,
    read_block,
    recentred,
)
from logesp._methods.simd.vector import Pointer, offset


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
def _prefix(side: Side, start: int) -> Pointer:
    return offset(side.prefixes, BLOCK + (start >> 3) * (side.degree + 1 + BLOCK))


@inline
def end_of(side: Side) -> Pointer:
    return _prefix(side, whole_blocks(side.size) + BLOCK)


@kernel
def side_at(space: Pointer, size: int, degree: int) -> Side:
    padded = whole_blocks(size)
    side = Side(
        space,
        offset(space, padded),
        offset(space, 2 * padded),
        offset(space, 2 * padded + padded // BLOCK),
        size,
        degree,
    )
    for i in range(BLOCK + (padded // BLOCK + 1) * (degree + 2 + BLOCK) - 1):
        side.shifts[i] = constant(space, 0.0)
    side.prefixes[BLOCK] = constant(space, 1.0)
    return side


@kernel
def multiply(side: Side) -> Pointer:
    """The coefficients of the whole product."""
    for i in range(side.size, whole_blocks(side.size)):
        side.weights[i] = constant(side.weights, 0.0)
    after = side.prefixes
    for start in range(0, side.size, BLOCK):
        multiply_block(offset(side.weights, start), offset(side.kept, start))
        block = read_block(offset(side.kept, start))
        before, after = _prefix(side, start), _prefix(side, start + BLOCK)
        shift = side.shifts[start // BLOCK]
        after[0] = recentred(before[0], shift)
        for j in range(1, min(side.degree, start + BLOCK) + 1):
            after[j] = recentred(convolved(block, offset(before, j), -1), shift)
    return after


@kernel
def pull_back(side: Side, suffix: Pointer) -> None:
    """Split Σ suffix[j]·(coefficient j) in two for each weight. ``suffix`` ends in zeros, and is used up."""
    for start in range(whole_blocks(side.size) - BLOCK, -1, -BLOCK):
        before, reach = _prefix(side, start), min(side.degree, start)
        outside = no_sums(suffix)
        for j in range(reach, -1, -1):
            outside = accumulated(outside, before[j], offset(suffix, j))
        block = read_block(offset(side.kept, start))
        for j in range(reach + 1 if start else 0):
            suffix[j] = recentred(convolved(block, offset(suffix, j), 1), side.shifts[start // BLOCK])
        leave_each_out(offset(side.weights, start), outside, offset(side.kept, start))
