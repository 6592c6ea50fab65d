"""The largest part of a workload that the reference can solve in good time."""

from collections.abc import Iterator
from contextlib import suppress

from logesp_verify.cases.sample import MAX_ROWS, MAX_SCORES
from logesp_verify.judging.problem import DECLINED, Problem, pose
from logesp_verify.pick.ladder import Ladder, Size

#: By the reference's count of operations, so that every machine checks the same rows.
REFERENCE_SECONDS = 3.0
#: On longer rows, merely estimating the cost and measuring the errors would take seconds.
MAX_N = 2**20


def affordable_problem(ladder: Ladder) -> tuple[Size, Problem] | None:
    """How much of the workload was taken, and its exact solution; None if the reference declines it all."""
    for size in _sizes(ladder):
        scores, k = ladder.sample(size), ladder.order(size.n)
        with suppress(*DECLINED):
            return size, pose(ladder.quantity, scores, k, ladder.workload.tau, REFERENCE_SECONDS)
    return None


def _sizes(ladder: Ladder) -> Iterator[Size]:
    """Fewer and fewer whole rows, then one row ever shorter."""
    rows, n = ladder.size
    rows = min(rows, MAX_ROWS, MAX_SCORES // n)
    while rows > 1:
        yield Size(rows, n)
        rows //= 2
    yield from (size for size in reversed(ladder.sizes) if size.rows == 1 and size.n <= MAX_N)
