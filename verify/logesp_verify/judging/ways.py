"""Other ways to make the same call: among unlike rows, with a k for each row, and in other layouts.

A row's result in any of them must be its result alone. One with the same bits needs no measuring.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logesp_verify.cases.arguments import Answer, Array
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.problem import Problem

#: Every third row of the batch is a stranger, so the case's own rows take each place in a tile of eight. As
#: two images, each has two whole tiles and a ragged one.
ROWS = 38
#: A row is drawn from thousands of times, which already takes it to each place.
ROWS_OF_DRAWS = 4


def _strided(array: Array) -> Array:
    return np.repeat(array[::-1], 2, axis=-1)[::-1][..., ::2]


def _as_images(array: Array) -> Array:
    """Two matrices whose rows lie side by side, as the pixels of an array (2, n, pixels) do."""
    stack = array.reshape(2, -1, *array.shape[1:])
    return np.ascontiguousarray(stack.swapaxes(1, -1)).swapaxes(1, -1)


#: How a failure is described; whether each row has its own k; and the layout.
WAYS: tuple[tuple[str, bool, Callable[[Array], Array]], ...] = (
    (" with a k for each row, in a strided array", True, _strided),
    (" among unlike rows", False, np.asarray),
    (" in a transposed array", False, np.asfortranarray),
    (" in a stack of images", False, _as_images),
    (" with a k for each row, in a stack of images", True, _as_images),
)


def in_other_ways(
    candidate: Candidate, problem: Problem
) -> Iterator[tuple[str, Callable[[], Answer], Problem]]:
    """Each way, its call, and the problem with the rows that the call answers."""
    quantity, (_, k, tau, _, parameters) = problem.quantity, problem.arguments
    is_own = np.arange(ROWS_OF_DRAWS if quantity.is_random else ROWS) % 3 != 1
    rows = (np.cumsum(is_own) - 1) % len(problem.solved_by)
    (scores, *operands), own = problem.arguments.of_rows(rows).arrays, rows[is_own].tolist()
    scores[~is_own] = 0 if quantity.is_random else _strangers(scores[~is_own])
    answered = replace(
        problem,
        solved_by=[problem.solved_by[row] for row in own],
        sources=[problem.sources[row] for row in own],
    )
    n = scores.shape[1]
    others = [each for each in (k - 1, k + 1, k, 0, n, 1, n - k) if quantity.lowest_k <= each <= n]
    others = [
        j for j in others if not candidate.refusal(n, j) and candidate.work(n, j) <= 10 * candidate.work(n, k)
    ]
    orders = np.full(len(scores), k)
    orders[~is_own] = np.resize(others, (~is_own).sum())
    want_grad = quantity.has_gradient and candidate.want_grads[0]

    def call(k_a_row: bool, laid_out: Callable[[Array], Array]) -> Answer:
        arrays = [scores, *operands]
        if k_a_row and quantity.operands == ("chosen",):  # There the subsets say what k is.
            arrays[1] = np.where(is_own[:, None], operands[0], np.arange(n) < orders[:, None])
        arrays = [*map(laid_out, arrays)]
        function: Any = candidate.functions[quantity.name]
        answer = function(*arrays, laid_out(orders) if k_a_row else k, tau, *parameters, want_grad)
        batch_axes = arrays[0].ndim - 1
        value, grad = (
            None if part is None else part.reshape(len(scores), *part.shape[batch_axes:])[is_own]
            for part in answer
        )
        return np.asarray(value), grad

    for context, k_a_row, laid_out in WAYS[: 1 if quantity.is_random else None]:
        yield context, partial(call, k_a_row, laid_out), answered


def _strangers(rows: Array) -> Array:
    """Rows that would leave the most behind them: tied, masked, infinite, huge, or with a NaN."""
    rows, huge = rows[:, ::-1], np.finfo(rows.dtype).max
    rows[0::6], rows[1::6], rows[2::6, 0], rows[3::6, -1], rows[4::6, ::2] = 0, -np.inf, np.inf, np.nan, huge
    return rows
