"""Steer hypothesis towards a candidate's largest error, and shrink the first failure."""

import itertools
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import hypothesis
import numpy as np
from hypothesis.configuration import set_hypothesis_home_dir

from logesp_verify.cases.plan import Selection
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Error, Outcome
from logesp_verify.judging.quantities import QUANTITIES, Quantity
from logesp_verify.search.document import Failure, SearchDocument, SearchEntry, Worst
from logesp_verify.search.strategies import trials
from logesp_verify.search.trial import Trial
from logesp_verify.support import machine
from logesp_verify.sweep.document import Status

#: The search is a series of rounds, each seeded afresh, so the clock only decides where it ends.
_ROUND = hypothesis.settings(
    max_examples=1000,
    database=None,
    deadline=None,
    derandomize=False,
    report_multiple_bugs=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
    phases=[hypothesis.Phase.generate, hypothesis.Phase.target, hypothesis.Phase.shrink],
)
#: How long each of the two ways to shrink a failure may take, on top of the time for the search.
SHRINK_SECONDS = 15


class _OutOfTime(BaseException):
    """Not an Exception, so that hypothesis lets it through."""


class _Found(Exception):
    pass


@dataclass
class Search:
    candidate: Candidate
    quantity: Quantity
    #: Its part of the whole search's time.
    share: float
    counts: Counter[str] = field(default_factory=Counter)
    worst: dict[str, tuple[Error, Trial]] = field(default_factory=dict)
    failure: tuple[Trial, Outcome] | None = None

    def run(self, selection: Selection, seconds: float, clock: Callable[[], float]) -> None:
        self._warm_up(selection)
        deadline = clock() + seconds

        def attempt(trial: Trial) -> None:
            nonlocal deadline
            if clock() > deadline:
                raise _OutOfTime
            outcome = trial.put_to(self.candidate)
            if self.failure is None:
                self._record(trial, outcome)
            if outcome.verdict == "failed":
                if self.failure is None:
                    deadline = clock() + SHRINK_SECONDS
                if self.failure is None or trial.n <= self.failure[0].n:
                    self.failure = trial, outcome
                raise _Found
            for measure, error in outcome.errors.items():
                hypothesis.target(error.excess, label=measure)

        # A function that fails only now and then is flaky to hypothesis, and a finding to us.
        with suppress(_OutOfTime, _Found, hypothesis.errors.Flaky, hypothesis.errors.Unsatisfiable):
            for turn in itertools.count():
                test = hypothesis.given(trials(self.quantity, selection))(attempt)
                hypothesis.seed(f"{selection.seed} {turn}")(_ROUND(test))()

        if self.failure and not (selection.ns or selection.ks):
            deadline = clock() + SHRINK_SECONDS
            self._drop_scores(lambda: clock() > deadline)

    def _drop_scores(self, out_of_time: Callable[[], bool]) -> None:
        """hypothesis shrinks what it drew, which may still be a long run; this shortens the row itself."""
        assert self.failure is not None
        size = self.failure[0].n // 2
        while size and not out_of_time():
            for trial in self.failure[0].shorter_by(size):
                if out_of_time():
                    return
                if (outcome := trial.put_to(self.candidate)).verdict == "failed":
                    self.failure = trial, outcome
                    break
            else:
                size //= 2

    def _warm_up(self, selection: Selection) -> None:
        """Compiling is not charged to the search."""
        for dtype in selection.dtypes or ("float32", "float64"):
            Trial(self.quantity, self.quantity.typical(np.zeros((1, 2), dtype), 1, 1.0)).put_to(
                self.candidate
            )

    def _record(self, trial: Trial, outcome: Outcome) -> None:
        self.counts[outcome.verdict] += 1
        for measure, error in outcome.errors.items():
            if measure not in self.worst or error.excess > self.worst[measure][0].excess:
                self.worst[measure] = error, trial

    def result(self) -> SearchEntry:
        worst = {
            measure: Worst(error.units, error.bound, trial.keywords())
            for measure, (error, trial) in self.worst.items()
        }
        failure = Failure(self.failure[1].reason, self.failure[0].keywords()) if self.failure else None
        return SearchEntry(self.candidate.name, self.quantity.name, dict(self.counts), worst, failure)


def searches(candidates: Sequence[Candidate], selection: Selection) -> list[Search]:
    """One for each quantity that each candidate offers here."""
    pairs = [
        (candidate, QUANTITIES[name])
        for candidate in candidates
        for name in selection.quantities or QUANTITIES
        if not candidate.unavailable and candidate.offers(QUANTITIES[name])
    ]
    return [Search(candidate, quantity, share=1 / len(pairs)) for candidate, quantity in pairs]


def run_all(
    planned: Iterable[Search],
    selection: Selection,
    seconds: float,
    clock: Callable[[], float] = time.monotonic,
) -> list[SearchEntry]:
    results = []
    with tempfile.TemporaryDirectory() as home:
        set_hypothesis_home_dir(home)  # Or it leaves a folder wherever it is run.
        try:
            for search in planned:
                search.run(selection, seconds * search.share, clock)
                results.append(search.result())
        finally:
            set_hypothesis_home_dir(None)
    return results


def document(
    results: list[SearchEntry],
    candidates: Sequence[Candidate],
    seed: int,
    command: str,
    terms: dict[str, Any],
) -> SearchDocument:
    """``terms`` are the keywords with which a pasted test holds a method to what the search did."""
    status: Status = "passed" if any(each.counts.get("passed") for each in results) else "nothing_checked"
    return SearchDocument(
        command=command,
        machine=machine.describe(),
        status="failed" if any(each.failure for each in results) else status,
        seed=seed,
        terms=terms,
        unavailable={each.name: each.unavailable for each in candidates if each.unavailable},
        results=results,
    )
