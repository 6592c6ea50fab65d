"""Which cases to spare an outside function, so that neither slowness nor hanging stalls a run.

It declares no limits, so here alone the choice of cases depends on the clock.
"""

import math
import statistics
from collections import Counter, defaultdict

from logesp_verify.cases.case import Case

#: A case with n·(k + 1) up to this is tried, however slow the function has been.
ALWAYS_TRIED = 5000
#: Workers lost before a function is abandoned: if it has never answered, and in all.
MAX_LOST_AT_FIRST, MAX_LOST = 3, 10
#: After this many losses in one family, τ or k, and fewer answers, the rest of it is left out.
SUSPICIOUS = 2


class Patience:
    def __init__(self) -> None:
        self._seconds: dict[tuple[int, int], list[float]] = defaultdict(list)
        self._lost_cases: set[tuple[object, ...]] = set()
        self._lost: Counter[str] = Counter()
        self._answered: Counter[str] = Counter()

    @property
    def exhausted(self) -> bool:
        return len(self._lost_cases) >= (MAX_LOST if self._answered else MAX_LOST_AT_FIRST)

    def note_call(self, n: int, k: int, seconds: float) -> None:
        self._seconds[n, k].append(seconds)

    def note_case(self, case: Case, lost: bool) -> None:
        """``lost`` says that the function hung or crashed."""
        (self._lost if lost else self._answered).update(_features(case))
        if lost:
            self._lost_cases.add((case.n, *_features(case)))

    def excuse(self, case: Case, call_seconds: float) -> str | None:
        """Why the case should be left out, if it should."""
        if self.exhausted:
            return f"abandoned after {len(self._lost_cases)} hangs or crashes"
        if (case.n, *_features(case)) in self._lost_cases:
            return "it hung or crashed on this case in the other dtype"
        for feature in _features(case):
            if self._lost[feature] >= max(SUSPICIOUS, self._answered[feature] + 1):
                return f"it kept hanging or crashing with {feature}"
        if work(case) > ALWAYS_TRIED and self._forecast(case.n, case.k) > call_seconds:
            return f"might be too slow at n = {case.n:,}, k = {case.k:,}; --n or --scores insists"
        return None

    def _forecast(self, n: int, k: int) -> float:
        """From the nearest shape timed so far, as if the cost were O(nk)."""

        def distance(shape: tuple[int, int]) -> float:
            return abs(math.log(n / shape[0])) + abs(math.log(max(k, 1) / shape[1]))

        if not self._seconds:
            return 0.0
        near_n, near_k = min(self._seconds, key=distance)
        return statistics.median_low(self._seconds[near_n, near_k]) * n / near_n * max(k / near_k, 1)


def work(case: Case) -> int:
    return case.n * (case.k + 1)


def _features(case: Case) -> tuple[str, ...]:
    return f"family {case.family}", f"τ = {case.tau!r}", f"k = {case.k}"
