"""A case made ready for judging: the arguments, and the exact answer for each row."""

import math
from dataclasses import dataclass

from logesp_verify import reference
from logesp_verify.cases.arguments import Arguments, Array
from logesp_verify.judging.quantities import Quantity

#: What the reference raises when it gives no answer. The second says that it could not confirm its own.
DECLINED = (reference.TooCostly, ArithmeticError)


@dataclass(frozen=True)
class Problem:
    """``sources`` gives, for each row of the arguments, the row of the case that it comes from."""

    quantity: Quantity
    arguments: Arguments
    exact: list[reference.Exact]
    sources: list[int]


def pose(quantity: Quantity, scores: Array, k: int, tau: float, max_seconds: float = math.inf) -> Problem:
    """Solve every row exactly, or raise one of `DECLINED`."""
    arguments, sources = quantity.pose(scores, k, tau)
    rows = [arguments.of_row(row) for row in range(len(sources))]
    seconds = sum(quantity.exact_seconds(*row) for row in rows)
    if seconds > max_seconds:
        raise reference.TooCostly(
            f"n = {scores.shape[1]:,}, k = {k:,} would take about {seconds:,.0f} s; "
            f"this run allows {max_seconds:g} s a case"
        )
    return Problem(quantity, arguments, [quantity.exact(*row) for row in rows], sources.tolist())
