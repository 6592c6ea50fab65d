"""Which cases a candidate is spared, so that neither slowness nor hanging stalls a run.

A method declares its work, so every machine checks the same cases. An outside function's work is forecast
from its calls so far, and there alone the choice depends on the clock.
"""

from collections import Counter

from logesp_verify.cases.case import Case
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Outcome

#: Workers lost before a function is abandoned: if it has never answered, and in all.
MAX_LOST_AT_FIRST, MAX_LOST = 3, 10
#: After this many losses in one family, τ or k, and fewer answers, the rest of it is left out.
SUSPICIOUS = 2
#: Past this n·(k + 500), a hang cannot be told from honest work.
LARGE = 3e7


class SkipPolicy:
    """``max_work`` is the most that a call may cost, in the units of the candidate's ``work``."""

    def __init__(self, candidate: Candidate, max_work: float) -> None:
        self._candidate, self._max_work = candidate, max_work
        self._lost_cases: set[tuple[object, ...]] = set()
        self._lost: Counter[str] = Counter()
        self._answered: Counter[str] = Counter()

    @property
    def abandoned(self) -> bool:
        return len(self._lost_cases) >= (MAX_LOST if self._answered else MAX_LOST_AT_FIRST)

    def skipped(self, case: Case) -> Outcome | None:
        """The verdict on a case that should not be run."""
        if refusal := self._candidate.refusal(case.n, case.k):
            return Outcome("refused", refusal)
        if reason := self._would_hang(case):
            return Outcome("left_out", reason)
        return _too_slow(case) if self._candidate.work(case.n, case.k) > self._max_work else None

    def noted(self, case: Case, outcome: Outcome) -> Outcome:
        """Learn from a case that was run, and give its final verdict."""
        lost = outcome.symptom in ("hang", "crash")
        (self._lost if lost else self._answered).update(_features(case))
        if lost:
            self._lost_cases.add((case.n, *_features(case)))
        is_large = case.n * (case.k + 500) > LARGE and self._max_work < float("inf")
        return _too_slow(case) if outcome.symptom == "hang" and is_large else outcome

    def _would_hang(self, case: Case) -> str | None:
        if self.abandoned:
            return f"abandoned after {len(self._lost_cases)} hangs or crashes"
        if (case.n, *_features(case)) in self._lost_cases:
            return "it hung or crashed on this case in the other dtype"
        for feature in _features(case):
            if self._lost[feature] >= max(SUSPICIOUS, self._answered[feature] + 1):
                return f"it kept hanging or crashing with {feature}"
        return None


def _too_slow(case: Case) -> Outcome:
    where = f"n = {case.n:,}, k = {case.k:,}"
    return Outcome("left_out", f"too slow at {where}; pass --method with --n or --scores to run it anyway")


def _features(case: Case) -> tuple[str, ...]:
    return f"family {case.family}", f"τ = {case.tau!r}", f"k = {case.k}"
