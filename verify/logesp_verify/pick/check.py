"""The largest part of a workload that the reference can solve in good time."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from logesp_verify.cases.sample import MAX_ROWS, MAX_SCORES
from logesp_verify.judging.problem import DECLINED, Problem, pose
from logesp_verify.judging.quantities import LOSS
from logesp_verify.pick.ladder import Ladder, Size

#: By the reference's count of operations, so that every machine checks the same rows.
REFERENCE_SECONDS = 3.0
#: On longer rows, merely estimating the cost and measuring the errors would take seconds.
MAX_N = 2**20


class Check(NamedTuple):
    """How much was taken, and its problem; with the loss on the user's labels, and π's backward pass."""

    size: Size
    problem: Problem
    on_labels: Problem | None
    backward: Problem | None = None


def affordable_check(ladder: Ladder) -> Check | None:
    """None if the reference declines it all."""
    for size in _sizes(ladder):
        k, labels = ladder.order(size.n), ladder.sample_labels(size)
        case = (ladder.sample(size), k, ladder.workload.tau, REFERENCE_SECONDS)
        with suppress(*DECLINED):
            on_labels = pose(LOSS, *case, labels=labels) if labels is not None and k else None
            backward = pose(ladder.timed, *case) if ladder.timed is not ladder.quantity else None
            return Check(size, pose(ladder.quantity, *case), on_labels, backward)
    return None


def _sizes(ladder: Ladder) -> Iterator[Size]:
    """Fewer and fewer whole rows, then one row ever shorter."""
    rows, n = ladder.size
    rows = min(rows, MAX_ROWS, MAX_SCORES // n)
    while rows > 1:
        yield Size(rows, n)
        rows //= 2
    yield from (size for size in reversed(ladder.sizes) if size.rows == 1 and size.n <= MAX_N)
