"""Which cases a candidate is spared, so that neither slowness nor hanging stalls a run.

A method declares its work, so every machine checks the same cases. An outside function's work is forecast
from its calls so far, and there alone the choice depends on the clock.
"""

import math
from collections import Counter
from collections.abc import Iterable

from logesp_verify.cases.case import ORDINARY, Case
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Outcome

#: Workers lost before a function is abandoned: if it has never answered, and in all.
MAX_LOST_AT_FIRST, MAX_LOST = 3, 10
#: After this many losses in one family, τ or k, and fewer answers, the rest of it is left out.
SUSPICIOUS = 2
#: Past this rows·n·(k + 500), a hang cannot be told from honest work.
LARGE = 9e7
#: Nor can it be if this much work was forecast.
SLOW = 5e8
#: The limit on a call that the map of a user's function needs.
SURVEY_WORK = 2e9
#: A case with rows·n·(k + 1) up to this is tried, however slow an outside function has been.
ALWAYS_TRIED = 15_000
#: About how much dearer the shared array code is than a method's own kernel for F.
SHARED_COST = 6
_ONLY_IF_NAMED = Outcome("left_out", "it gets these cases only with --full, or when --method names it")


class SkipPolicy:
    """The limits are on one call, in the units of the candidate's ``work``."""

    def __init__(
        self,
        candidate: Candidate,
        max_work: float,
        max_optional_work: float = math.inf,
        max_n: float = math.inf,
    ) -> None:
        self._candidate, self._max_work, self._max_optional_work = candidate, max_work, max_optional_work
        self._max_n = max_n
        self._lost_cases: set[tuple[object, ...]] = set()
        self._lost: Counter[str] = Counter()
        self._answered: Counter[str] = Counter()

    @property
    def abandoned(self) -> bool:
        return len(self._lost_cases) >= (MAX_LOST if self._answered else MAX_LOST_AT_FIRST)

    def skipped(self, case: Case, optional: bool = False, is_dear: bool = False) -> Outcome | None:
        """The verdict on a case that should not be run. ``is_dear`` lowers the limit on an optional one."""
        if refusal := self._candidate.refusal(case.n, case.k):
            return Outcome("refused", refusal)
        if reason := self._would_hang(case):
            return Outcome("left_out", reason)
        if case.n > self._max_n or (optional and not self._max_optional_work):
            return _ONLY_IF_NAMED
        if self._candidate.kind == "outside" and case.rows * case.n * (case.k + 1) <= ALWAYS_TRIED:
            return None
        limit = min(
            self._max_work,
            self._max_optional_work / (SHARED_COST if is_dear else 1) if optional else math.inf,
        )
        if case.family == ORDINARY and self._candidate.kind == "outside":
            limit = max(limit, SURVEY_WORK)
        return _too_slow(case) if work_of(self._candidate, case) > limit else None

    def noted(self, case: Case, outcome: Outcome) -> Outcome:
        """Learn from a case that was run, and give its final verdict."""
        lost = outcome.symptom in ("hang", "crash")
        (self._lost if lost else self._answered).update(_features(case))
        if lost:
            self._lost_cases.add((case.n, *_features(case)))
        if outcome.symptom != "hang" or self._max_work == math.inf:
            return outcome
        is_large = case.rows * case.n * (case.k + 500) > LARGE or work_of(self._candidate, case) > SLOW
        return _too_slow(case) if is_large else outcome

    def _would_hang(self, case: Case) -> str | None:
        if self.abandoned:
            return f"abandoned after {len(self._lost_cases)} hangs or crashes"
        if (case.n, *_features(case)) in self._lost_cases:
            return "it hung or crashed on this case in the other dtype"
        for feature in _features(case):
            if self._lost[feature] >= max(SUSPICIOUS, self._answered[feature] + 1):
                return f"it kept hanging or crashing with {feature}"
        return None


def work_of(candidate: Candidate, case: Case) -> float:
    return case.rows * candidate.work(case.n, case.k)


def limit_within(total: float, candidate: Candidate, cases: Iterable[Case]) -> float:
    """The limit on one call under which the cheapest of the cases take this much work in all."""
    for work in sorted(work_of(candidate, case) for case in cases if not candidate.refusal(case.n, case.k)):
        if (total := total - work) < 0:
            return math.nextafter(work, 0)
    return math.inf


def _too_slow(case: Case) -> Outcome:
    return Outcome("left_out", f"too slow at n = {case.n:,}, k = {case.k:,}, batch {case.rows:,}")


def _features(case: Case) -> tuple[str, ...]:
    return f"family {case.family}", f"τ = {case.tau!r}", f"k = {case.k}"
