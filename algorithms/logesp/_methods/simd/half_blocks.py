"""Scores in half precision are solved in float32, a block at a time, so that no wide copy of them is made."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from logesp._methods.simd import launch, threads
from logesp._problem import BFLOAT16, Array, Problem, Result

#: The scores in a block, unless one row has more. They and their gradient then stay near the CPU.
_SCORES_A_BLOCK = 2**18


def solve_in_blocks(solve: Callable[[Problem], Result], problem: Problem) -> Result:
    """A result for each score has the dtype of the rows, and one for each row is float32."""
    rows, per_score = problem.rows, problem.quantity.per_score
    halves = (
        np.empty_like(rows, order="K" if problem.keeps_layout else "C")
        if per_score or problem.want_grad
        else None
    )
    blocks = _blocks(rows.shape)
    values: list[Array] = [None] * len(blocks)

    def work(numbers: Iterator[int]) -> None:
        for number in numbers:
            index, own = blocks[number]
            value, grad = solve(_part(problem, index, own))
            values[number] = None if per_score else value
            if halves is not None:
                factors = None if problem.factors is None else problem.factors[own]
                _narrow(value if per_score else grad, factors, halves[index])

    threads.share(work, range(len(blocks)), min(threads.allowed(), len(blocks)))
    return (halves, None) if per_score else (np.concatenate(values), halves)


def _blocks(shape: tuple[int, ...]) -> list[tuple[Any, slice]]:
    """Each as an index of the matrix or the stack, and as a slice of the rows in order."""
    *outer, inner, n = shape
    step = max(_SCORES_A_BLOCK // n, 1)
    if outer and step >= inner:
        step //= inner
        return [(slice(i, i + step), slice(i * inner, (i + step) * inner)) for i in range(0, outer[0], step)]
    return [
        ((*matrix, slice(i, i + step)), slice(number * inner + i, number * inner + min(i + step, inner)))
        for number, matrix in enumerate(np.ndindex(*outer))
        for i in range(0, inner, step)
    ]


def _part(problem: Problem, index: Any, own: slice) -> Problem:
    operands = (
        array[index if kind.per_score else own]
        for kind, array in zip(problem.quantity.operands, problem.operands, strict=True)
    )
    k = problem.k if isinstance(problem.k, int) else problem.k[own]
    part = problem.with_arrays(_widened(problem.rows[index]), [*operands], k=k)
    return part if part.vector is None else part.changed(vector=_widened(part.vector))


def _name(halves: Array) -> str:
    return "bfloat16" if halves.dtype == BFLOAT16 else "float16"


def _widened(halves: Array) -> Array:
    """With its axes in the same order in memory, since short rows are read where they lie."""
    bits = halves.view(np.uint16)
    bits = bits if bits.flags.carray else bits.copy(order="K")
    wide = np.empty_like(bits, np.float32)
    launch.convert(f"halves.widen_{_name(halves)}", bits, wide)
    return wide


@np.errstate(all="ignore")
def _narrow(wide: Array, factors: Array, halves: Array) -> None:
    if factors is not None:
        wide *= factors.reshape(*wide.shape[:-1], 1)
    target = halves.view(np.uint16)
    is_alike = wide.flags.c_contiguous and target.flags.c_contiguous
    bits = target if is_alike else np.empty_like(wide, np.uint16)
    launch.convert(f"halves.narrow_{_name(halves)}", wide, bits)
    if not is_alike:
        target[...] = bits
