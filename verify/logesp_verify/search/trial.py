"""One row with its arguments: what the search draws, and what a pasted test repeats."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from logesp_verify import reference
from logesp_verify.candidates import lookup as roster
from logesp_verify.judging.candidate import Array, Candidate
from logesp_verify.judging.judge import Outcome, judge
from logesp_verify.judging.problem import Problem
from logesp_verify.outside.function import Convention


class Trial(NamedTuple):
    """``label`` is None for F."""

    row: Array
    k: int
    tau: float
    label: int | None = None
    alpha: float = 1.0

    def shorter_by(self, size: int) -> Iterator["Trial"]:
        """The trials with one stretch of scores left out, and with k kept or lowered to match."""
        left, lowest_k = len(self.row) - size, 0 if self.label is None else 1
        for start in range(0, left + 1, size) if left > 0 else ():
            label = self.label
            if label is not None and start <= label:
                if label < start + size:
                    continue
                label -= size
            row = np.delete(self.row, slice(start, start + size))
            for k in (self.k - size, self.k):
                if lowest_k <= k <= left:
                    yield self._replace(row=row, k=k, label=label)

    def put_to(self, candidate: Candidate) -> Outcome:
        if refusal := candidate.refusal(len(self.row), self.k):
            return Outcome("refused", refusal)
        try:
            if self.label is None:
                exact, labels = reference.exact(self.row, self.k, self.tau, cache=False), None
            else:
                exact = reference.exact_loss(self.row, self.label, self.k, self.tau, self.alpha, cache=False)
                labels = np.array([self.label])
        except (reference.TooCostly, ArithmeticError) as error:
            return Outcome("declined", str(error))
        problem = Problem(self.row[None], self.k, self.tau, [exact], labels, self.alpha)
        return judge(candidate, problem, laws=False)


def assert_holds(
    method: str,
    scores: Any,
    k: int,
    tau: float,
    *,
    dtype: str = "float64",
    label: int | None = None,
    alpha: float = 1.0,
    tol: float | None = None,
    torch: bool = False,
    value_only: bool = False,
) -> None:
    """Raise AssertionError unless a method passes on one row: on the loss if there is a label, else on F.

    ``method`` and the last three arguments are those of ``logesp verify``.
    """
    with roster.outside_functions([method], Convention(torch, loss=label is not None)) as outside:
        candidate = roster.on_terms(roster.candidates([method], outside)[0], tol, value_only)
        outcome = Trial(np.array(scores, dtype), k, tau, label, alpha).put_to(candidate)
    if outcome.verdict != "passed":
        raise AssertionError(f"{method} {outcome.verdict}: {outcome.reason}")
