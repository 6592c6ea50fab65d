"""Rows that are broadcast: each distinct problem is solved once, and only a few rows are copied at a time."""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from logesp import _dispatch, _validate
from logesp._backends.base import Operations
from logesp._method import Array, Result
from logesp._quantities import ALL_ORDERS, F, Quantity, Query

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

    def wants_all_orders(self, ops: Operations, method: str, rows: Array, query: Query) -> bool:
        (count, n), k = rows.shape, query.k
        if (
            query.quantity is not F
            or isinstance(k, int)
            or n <= _ALL_ORDERS_PAST
            or ops.is_differentiated(rows)
            or not _dispatch.record_of(method).has_all_orders
            or not isinstance(query.tau, float)  # It is being learned.
        ):
            return False
        return bool(len(self.sources) >= count * 8 * math.sqrt(n))

    def solve_all_orders(self, ops: Operations, method: str, rows: Array, query: Query) -> Result:
        table, _ = _dispatch.solve(method, ops.to_host(rows), Query(ALL_ORDERS, 1, query.tau), False)
        return ops.from_host(table[self.sources, ops.to_host(query.k)][self.problems]), None

    def solve(self, ops: Operations, solve: Callable[[Array, Query], Any], rows: Array, query: Query) -> Any:
        """``solve`` gives arrays with an entry for each row, or None in place of one."""
        step, k, parts = max(_GATHERED // rows.shape[1], 1), query.k, []
        for start in range(0, len(self.sources), step):
            own = slice(start, start + step)
            part = query.moved(itemgetter(own))._replace(k=k if isinstance(k, int) else k[own])
            parts.append(solve(rows[ops.from_host(self.sources[own])], part))
        problems = ops.from_host(self.problems)
        return [
            None if each[0] is None else ops.xp.concatenate(each)[problems]
            for each in zip(*parts, strict=True)
        ]


def find_repeats(
    ops: Operations, quantity: Quantity, scores: Array, k: Any, operands: list[Array], batch: tuple[int, ...]
) -> tuple[Repeats, Array, Any, tuple[Array, ...]] | None:
    """The repeats, the scores' own rows, and k and the operands for each distinct problem."""
    n, count = scores.shape[-1], math.prod(batch)
    if count == 1 or count * n < _WORTH_FINDING:
        return None
    # Under autograd, each row of an expanded tensor has a gradient of its own.
    if 0 in (strides := ops.strides(scores)[:-1]) and not ops.is_differentiated(scores):
        scores = scores[tuple(slice(None if stride else 1) for stride in strides)]
    own = math.prod(scores.shape[:-1])
    if own == count or any(operand.per_score for operand in quantity.operands):
        return None

    columns: list[Any] = [np.arange(own).reshape(scores.shape[:-1])]
    columns += [] if isinstance(k, int) else [_validate.orders(ops.to_host(k), n, quantity.lowest_k)]
    columns += [
        kind.check(ops.to_host(array), n)
        for kind, array in zip(quantity.operands, operands, strict=True)
        if kind.check
    ]
    sizes = (own, *[n + 1] * (len(columns) - 1))
    keys, problems = np.unique(
        np.broadcast_to(np.ravel_multi_index(columns, sizes), batch).ravel(), return_inverse=True
    )
    sources, *rest = np.unravel_index(keys, sizes)
    k, *operands = [k] * isinstance(k, int) + [ops.from_host(column.copy()) for column in rest]
    return Repeats(sources, problems), scores.reshape((own, n)), k, tuple(operands)
