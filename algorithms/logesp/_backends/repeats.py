"""Rows that are broadcast: each distinct problem is solved once, and only a few rows are copied at a time."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from logesp import _dispatch, _validate
from logesp._backends.base import Operations
from logesp._problem import Array, Problem, Result
from logesp._quantities import ALL_ORDERS, F

#: With fewer scores than this in the broadcast batch, looking for repeats costs more than it saves.
_WORTH_FINDING = 2**13
#: The most scores that are gathered at a time, unless one row has more.
_GATHERED = 2**19
#: One pass over all the orders of a longer row than this costs less than 8·√n orders do, one by one.
_ALL_ORDERS_PAST = 256


class Repeats(NamedTuple):
    #: The row that each distinct problem is about.
    sources: Array
    #: The problem at each place of the batch.
    problems: Array

    def wants_all_orders(self, ops: Operations, method: str, problem: Problem) -> bool:
        count, n = problem.rows.shape
        if (
            problem.quantity is not F
            or problem.want_grad
            or isinstance(problem.k, int)
            or n <= _ALL_ORDERS_PAST
            or ops.is_differentiated(problem.rows)
            or not _dispatch.record_of(method).has_all_orders
            or not isinstance(problem.tau, float)  # It is being learned.
        ):
            return False
        return bool(len(self.sources) >= count * 8 * math.sqrt(n))

    def solve_all_orders(self, ops: Operations, method: str, problem: Problem) -> Result:
        table, _ = _dispatch.solve(method, Problem(ALL_ORDERS, ops.to_host(problem.rows), 1, problem.tau))
        return ops.from_host(table[self.sources, ops.to_host(problem.k)][self.problems]), None

    def solve(self, ops: Operations, solve: Callable[[Problem], Result], problem: Problem) -> Any:
        step, parts = max(_GATHERED // problem.rows.shape[1], 1), []
        for start in range(0, len(self.sources), step):
            own = slice(start, start + step)
            rows = problem.rows[ops.from_host(self.sources[own])]
            parts.append(solve(problem.of_rows(own).changed(rows=rows, divisor=None)))
        problems = ops.from_host(self.problems)
        return [
            None if each[0] is None else ops.xp.concatenate(each)[problems]
            for each in zip(*parts, strict=True)
        ]


def find_repeats(ops: Operations, problem: Problem, batch: tuple[int, ...]) -> tuple[Repeats, Problem] | None:
    """The repeats; and the scores' own rows, with k and the operands for each distinct problem."""
    quantity, scores, k = problem.quantity, problem.rows, problem.k
    if (count := math.prod(batch)) == 1 or count * scores.shape[-1] < _WORTH_FINDING:
        return None
    # Under autograd, each row of an expanded tensor has a gradient of its own.
    if 0 in (strides := ops.strides(scores)[:-1]) and not ops.is_differentiated(scores):
        scores = scores[tuple(slice(None if stride else 1) for stride in strides)]
    own, n = math.prod(scores.shape[:-1]), scores.shape[-1]
    if own == count or problem.seeds is not None or any(operand.per_score for operand in quantity.operands):
        return None

    columns = {"rows": np.arange(own).reshape(scores.shape[:-1])}
    if not isinstance(k, int):
        columns["k"] = np.asarray(_validate.orders(ops.to_host(k), n, quantity.lowest_k))
    for operand, array in zip(quantity.operands, problem.operands, strict=True):
        if operand.check:
            columns[operand.name] = operand.check(ops.to_host(array), n)
    sizes = (own, *[n + 1] * (len(columns) - 1))
    keys = np.broadcast_to(np.ravel_multi_index(tuple(columns.values()), sizes), batch)
    distinct, problems = np.unique(keys.ravel(), return_inverse=True)
    by_name = dict(zip(columns, np.unravel_index(distinct, sizes), strict=True))
    repeats = Repeats(by_name.pop("rows"), problems)
    arrays = {name: ops.from_host(column.copy()) for name, column in by_name.items()}
    return repeats, problem.changed(rows=scores.reshape((own, n)), **arrays)
