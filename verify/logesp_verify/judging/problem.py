"""A case made ready for judging: the arguments, and the exact answer for each distinct row."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from logesp_verify import reference
from logesp_verify.cases.arguments import Arguments, Array
from logesp_verify.cases.case import shuffled
from logesp_verify.judging.quantities import Quantity

#: What the reference raises when it gives no answer. The second says that it could not confirm its own.
DECLINED = (reference.TooCostly, ArithmeticError)


@dataclass(frozen=True)
class Problem:
    """``exact`` solves the first rows of the arguments, and any further rows repeat those.

    For each row, ``solved_by`` gives its entry of ``exact``, and ``sources`` the row of the case that it is.
    """

    quantity: Quantity
    arguments: Arguments
    exact: list[Any]
    solved_by: list[int]
    sources: list[int]
    #: What the arguments' first array holds, as ``--form`` names it.
    form: str = "scores"

    @property
    def why_trivial(self) -> str | None:
        """Why no row's answer takes any arithmetic, so that a right one would show nothing."""
        scores, k = self.arguments.scores, self.arguments.k
        has_nan, too_few = np.isnan(scores).any(axis=1), np.count_nonzero(scores > -np.inf, axis=1) < k
        if not (has_nan | too_few).all():
            return None
        return "every row holds a NaN" + f" or fewer than {k} unmasked scores" * (not has_nan.all())


def pose(
    quantity: Quantity,
    scores: Array,
    k: int,
    tau: float,
    max_seconds: float = math.inf,
    batch: int | None = None,
    labels: Array | None = None,
) -> Problem:
    """Solve every row exactly, or raise one of `DECLINED`. ``batch`` is as in a `Case`.

    Given ``labels``, one a row, the loss is posed with them, on the scores as they are and with its default
    margin. Other quantities ignore them.
    """
    if labels is not None and quantity.takes_labels:
        arguments = quantity.typical(scores, k, tau)._replace(operands=(np.array(labels, np.int64),))
        sources = np.arange(len(scores))
    else:
        arguments, sources = quantity.pose(scores, k, tau)
    batch = None if quantity.is_random else batch
    # A batch is there for its size, so it takes no more of the reference than its scores do.
    order = shuffled(min(len(sources), len(scores)), batch) if batch else np.arange(len(sources))
    rows = [arguments.of_row(row) for row in range(order.max() + 1)]
    seconds = sum(quantity.exact_seconds(*row) for row in rows)
    if seconds > max_seconds:
        raise reference.TooCostly(
            f"n = {scores.shape[1]:,}, k = {k:,} would take about {seconds:,.0f} s; "
            f"this run allows {max_seconds:g} s a case"
        )
    exact = [quantity.exact(*row) for row in rows]
    if batch:
        arguments, sources = arguments.of_rows(order), np.arange(batch)
    return Problem(quantity, arguments, exact, order.tolist(), sources.tolist())
