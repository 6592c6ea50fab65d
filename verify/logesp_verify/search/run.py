"""Steer hypothesis towards a candidate's largest error, and shrink a failure."""

import itertools
import math
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import hypothesis
from hypothesis.configuration import set_hypothesis_home_dir

from logesp_verify.cases.plan import Selection
from logesp_verify.judging import forms
from logesp_verify.judging.candidate import Candidate
from logesp_verify.judging.judge import Error, Outcome
from logesp_verify.judging.quantities import BY_NAME, QUANTITIES, Quantity
from logesp_verify.judging.trial import Trial, shrunk
from logesp_verify.search.document import Failure, SearchDocument, SearchEntry, Worst
from logesp_verify.search.strategies import ordinary_trials, trials
from logesp_verify.support import machine
from logesp_verify.sweep.document import Status

#: The search is a series of rounds, each seeded afresh, so the clock only decides where it ends.
_ROUND = hypothesis.settings(
    max_examples=1000,
    database=None,
    deadline=None,
    derandomize=False,
    suppress_health_check=list(hypothesis.HealthCheck),
    verbosity=hypothesis.Verbosity.quiet,
    phases=[hypothesis.Phase.generate, hypothesis.Phase.target],
)
#: How many more ordinary trials follow the first that fails.
FURTHER_TRIALS = 100


class _Stop(BaseException):
    """Not an Exception, so that hypothesis lets it through."""


@dataclass
class Search:
    candidate: Candidate
    quantity: Quantity
    #: Its part of the whole search's time.
    share: float
    counts: Counter[str] = field(default_factory=Counter)
    worst: dict[str, tuple[Error, Trial]] = field(default_factory=dict)
    failure: tuple[Trial, Outcome] | None = None
    #: The trials that are left, once one has failed.
    _left: float = math.inf

    def run(self, selection: Selection, seconds: float, clock: Callable[[], float]) -> None:
        """The first failure is often an edge case, so the search then goes on among ordinary scores."""
        deadline, found = math.inf, []

        def attempt(trial: Trial) -> None:
            nonlocal deadline
            if clock() > deadline or self._left <= 0:
                raise _Stop
            arguments, is_held = forms.converted(trial.arguments, self.candidate.form)
            hypothesis.assume(is_held.all())
            trial = Trial(trial.quantity, arguments, self.candidate.form)
            self._record(trial, outcome := trial.put_to(self.candidate))
            if deadline == math.inf:  # The first call may have compiled.
                deadline = clock() + seconds
            self._left -= 1
            if outcome.verdict == "failed":
                found.append((trial, outcome))
                self._left = min(self._left, further if math.isfinite(outcome.excess) else 0)
            for measure, error in outcome.errors.items():
                hypothesis.target(min(error.excess, sys.float_info.max), label=measure)

        for strategy, further in ((trials, 0), (ordinary_trials, FURTHER_TRIALS)):  # noqa: B007
            self._left, found = math.inf, []
            with suppress(_Stop, hypothesis.errors.Unsatisfiable):
                for turn in itertools.count():
                    test = hypothesis.given(strategy(self.quantity, selection))(attempt)
                    hypothesis.seed(f"{selection.seed} {turn}")(_ROUND(test))()
            if not found:
                break
            self.failure = max(found, key=lambda failure: failure[1].excess)
        if self.failure:
            self.failure = shrunk(*self.failure, self.candidate, bool(selection.ns), bool(selection.ks))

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
        (candidate, BY_NAME[name])
        for candidate in candidates
        for name in selection.quantities or QUANTITIES
        if not candidate.unavailable and candidate.offers(BY_NAME[name])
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
