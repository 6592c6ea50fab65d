"""Put every task to every candidate, within budgets that depend on sizes and never on the clock.

Only an outside function is also timed, to spare it the cases that it could not finish.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from logesp_verify import reference
from logesp_verify.cases import plan
from logesp_verify.cases.case import Case
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Outcome, judge
from logesp_verify.judging.problem import pose
from logesp_verify.sweep.skip_policy import work

#: A candidate that refuses this n and k counts as slow: its work is taken to be n·(k + STEP_WORK).
EXTREME = (10**6, 500_000)
STEP_WORK = 500
TOO_SLOW = Outcome("left_out", "too slow; --method with --n or --scores insists")


class Budget(NamedTuple):
    """What one case may cost."""

    slow_work: float
    reference_seconds: float  # by the reference's count of operations
    outside_seconds: float  # one call of an outside function, as forecast


BUDGET = Budget(slow_work=3e7, reference_seconds=5, outside_seconds=0.5)
FULL_BUDGET = Budget(slow_work=6e7, reference_seconds=30, outside_seconds=2)


class Record(NamedTuple):
    candidate: Candidate
    task: plan.Task
    outcome: Outcome


class Sweep:
    """``named`` says that the user chose the candidates, so that baselines are judged like the rest."""

    def __init__(
        self, candidates: Sequence[Candidate], selection: plan.Selection, named: bool = False
    ) -> None:
        self.candidates = candidates
        self.selection = selection
        self.named = named
        self.tasks = plan.tasks(selection)
        if any(candidate.patience for candidate in candidates):
            self.tasks.sort(key=lambda task: work(task.case))  # small cases foretell the large
        self.budget = FULL_BUDGET if selection.full else BUDGET
        if selection.sample:
            self.budget = self.budget._replace(reference_seconds=math.inf)
        if named and (selection.sample or selection.ns):
            self.budget = self.budget._replace(slow_work=math.inf, outside_seconds=math.inf)

    def decides(self, candidate: Candidate) -> bool:
        """Whether the candidate's verdicts decide the exit status."""
        return self.named or candidate.kind != "baseline"

    def everyday_only(self, candidate: Candidate) -> bool:
        """On the hard cases a baseline fails at every τ, which would hide where it is of use."""
        sizes_chosen = self.selection.ns or self.selection.ks
        return not (self.decides(candidate) or sizes_chosen) and any(t.case.everyday for t in self.tasks)

    def run(self, tasks: Iterable[plan.Task] | None = None) -> Iterator[Record]:
        """``tasks`` may be a view of the sweep's own, such as one that shows progress."""
        available = [each for each in self.candidates if each.unavailable is None]
        unrestricted = [each for each in available if not self.everyday_only(each)]
        for task in self.tasks if tasks is None else tasks:
            yield from self._run_task(task, available if task.case.everyday else unrestricted)

    def _run_task(self, task: plan.Task, candidates: Sequence[Candidate]) -> Iterator[Record]:
        takers = []
        for candidate in candidates:
            if not candidate.offers(task.quantity):
                continue
            if excuse := self._excuse(candidate, task.case):
                yield Record(candidate, task, excuse)
            else:
                takers.append(candidate)
        if not takers:
            return
        case = task.case
        try:
            problem = pose(task.quantity, case.scores(), case.k, case.tau, self.budget.reference_seconds)
        except (reference.TooCostly, ArithmeticError) as error:  # the second: it could not confirm itself
            yield from (Record(candidate, task, Outcome("declined", str(error))) for candidate in takers)
            return
        for candidate in takers:
            outcome = judge(candidate, problem, task.laws and self.decides(candidate))
            if candidate.patience:
                candidate.patience.note_case(case, lost=outcome.symptom in ("hang", "crash"))
            if outcome.symptom == "hang" and self._is_large(case):
                outcome = TOO_SLOW  # at this size, a hang cannot be told from honest work
            yield Record(candidate, task, outcome)

    def _excuse(self, candidate: Candidate, case: Case) -> Outcome | None:
        if refusal := candidate.refusal(case.n, case.k):
            return Outcome("refused", refusal)
        if candidate.refusal(*EXTREME) and self._is_large(case):
            return TOO_SLOW
        if candidate.patience and (excuse := candidate.patience.excuse(case, self.budget.outside_seconds)):
            return Outcome("left_out", excuse)
        return None

    def _is_large(self, case: Case) -> bool:
        return case.n * (case.k + STEP_WORK) > self.budget.slow_work
