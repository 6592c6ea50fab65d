"""What a run shows of a user's function in one dtype. Nothing here is inferred but the safe boxes."""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from logesp_verify.cases.case import ORDINARY, Case
from logesp_verify.cases.covering import FAMILY
from logesp_verify.cases.survey import Box, Survey
from logesp_verify.judging import forms
from logesp_verify.judging.judge import Outcome
from logesp_verify.judging.problem import pose
from logesp_verify.judging.trial import Trial, shrunk
from logesp_verify.sweep.run import Record, Sweep

#: The corners of a safe box stay within this share of the tolerance, since other rows err a few times more.
MARGIN = 0.25
#: A failure that takes a larger batch than this, or more scores, has no example.
MAX_EXAMPLE_ROWS, MAX_EXAMPLE_SCORES = 8, 100_000


class Line(NamedTuple):
    """Of the checklist: the outcomes that count, by what they tried."""

    name: str
    outcomes: dict[str, list[Outcome]]
    #: Whether it has cases beside which the ordinary ones did not hold.
    is_obscured: bool


def is_ordinary(case: Case) -> bool:
    """The covering family scales its scores with τ, so it is ordinary only at a middling one."""
    if case.family == FAMILY:
        return 1e-6 <= case.tau <= 3
    return case.family in (ORDINARY, "normal", "confident", "logits", "sorted", "file")


def most_ordinary_first(records: Iterable[Record]) -> list[Record]:
    """Ordinary scores before hard ones, and edge cases last; then gross errors, τ near 1 and short rows."""

    def strangeness(record: Record) -> tuple[float, ...]:
        case = record.check.case
        is_edge = case.tau == 0 or case.k in (0, case.n)
        distance = abs(math.log10(case.tau)) if case.tau else math.inf
        distance += 0.9 * max(math.log10(case.n / 100), 0) + 2 * (record.outcome.excess < 10)
        return is_edge, not is_ordinary(case), case.family != ORDINARY, distance, case.n, case.k, case.rows

    return sorted(records, key=strangeness)


class Evidence:
    def __init__(self, survey: Survey, records: Sequence[Record]) -> None:
        self.survey, self.dtype = survey, records[0].check.case.dtype
        self._outcomes = {record.check.case: record.outcome for record in records}
        self._has_margin = not records[0].check.quantity.is_random

    def at(self, n: int, k: int, tau: float) -> list[Outcome]:
        cases = self.survey.at(n, k, tau, self.dtype)
        return [self._outcomes[case] for case in cases if case in self._outcomes]

    def checklist(self) -> list[Line]:
        lines: dict[str, Line] = {}
        for name, what, case, beside in self.survey.checklist(self.dtype):
            line = lines.setdefault(name, Line(name, {}, False))
            if case in self._outcomes and beside in self._outcomes:
                outcome = self._outcomes[case]
                if outcome.verdict == "passed" and not outcome.is_whole:  # The hard rows are those left out.
                    outcome = Outcome("left_out", forms.NOT_HELD)
                if self._outcomes[beside].verdict == "failed":
                    lines[name] = line._replace(is_obscured=True)
                else:
                    line.outcomes.setdefault(what, []).append(outcome)
        return list(lines.values())

    def safe(self) -> list[Box]:
        """The boxes of the grid whose corners hold with room to spare, as do the next τ on either side.

        A failure inside one shows that its corners mislead, so then no box of those sizes is safe.
        """
        failed = [case for case, outcome in self._outcomes.items() if outcome.verdict == "failed"]
        boxes = [box for box in self.survey.boxes() if self._is_firm(box)]
        misleading = {
            (box.n, box.k) for box in boxes for case in filter(is_ordinary, failed) if box.contains(case)
        }
        boxes = [box for box in boxes if (box.n, box.k) not in misleading]
        for axis in ("tau", "n", "k"):
            boxes = _joined(boxes, axis)
        return boxes

    def _is_firm(self, box: Box) -> bool:
        taus, (low, high) = self.survey.taus, box.tau
        wider = taus[max(taus.index(high) - 1, 0) : taus.index(low) + 2] if low < high else [low]
        for n, k, tau in itertools.product(box.n, box.k, wider):
            outcomes = self.at(n, k, tau)
            if not outcomes or any(outcome.verdict != "passed" for outcome in outcomes):
                return False
            if self._has_margin and tau in box.tau and max(each.excess for each in outcomes) > MARGIN:
                return False
        return True


def _joined(boxes: list[Box], axis: str) -> list[Box]:
    """Boxes that meet along this axis, and agree on the others, become one."""
    joined: list[Box] = []
    for box in sorted(boxes, key=lambda box: (box._replace(**{axis: (0, 0)}), getattr(box, axis))):
        low, high = getattr(box, axis)
        if (
            joined
            and joined[-1]._replace(**{axis: (low, high)}) == box
            and getattr(joined[-1], axis)[1] == low
        ):
            box = box._replace(**{axis: (getattr(joined.pop(), axis)[0], high)})
        joined.append(box)
    return joined


def example_of(sweep: Sweep, record: Record) -> tuple[Trial, Outcome] | None:
    """A small input on which the candidate fails as it did, within what the user asked for."""
    candidate, (case, quantity, *_), outcome = record
    selection, problem = (
        sweep.selection,
        pose(quantity, case.scores(), case.k, case.tau, batch=case.batch, labels=case.labels()),
    )
    problem = problem if candidate.form == "scores" else forms.restated(problem, candidate.form) or problem
    if outcome.symptom in ("law", "way") or case.n > MAX_EXAMPLE_SCORES:
        return None
    # The row that was seen to fail comes first.
    rows = sorted(range(len(problem.exact)), key=lambda row: problem.sources[row] != outcome.row)
    keeps = bool(selection.ns or selection.sample), bool(selection.ks)
    for row in () if selection.batches or outcome.symptom in ("hang", "crash") else rows[:MAX_EXAMPLE_ROWS]:
        trial = Trial(quantity, problem.arguments.of_rows(np.array([row])), candidate.form)
        if (alone := trial.put_to(candidate)).verdict == "failed":
            return shrunk(trial, alone, candidate, *keeps)
    scores = problem.arguments.scores
    is_small = len(scores) <= MAX_EXAMPLE_ROWS and scores.size <= MAX_EXAMPLE_SCORES
    return (Trial(quantity, problem.arguments, candidate.form), outcome) if is_small else None
