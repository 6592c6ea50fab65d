"""Find out why an outside function fails, by experiment.

A failing case is made as ordinary as it can be while it still fails. From there each axis is followed both
ways until the function passes, and that boundary is bisected. A boundary in n or k may really be one in
n − k or n/k, so each reading is put to a test at another shape. The cause found explains every failure that
it covers, and the search begins again from the smallest that is left.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from logesp_verify.cases.axes import BATCH, REST, TAU, K, N
from logesp_verify.cases.case import FAMILY_ROWS, Case
from logesp_verify.cases.covering import MAX_SCORES
from logesp_verify.judging.judge import Outcome
from logesp_verify.sweep.causes import COORDINATES, HARD_FAMILIES, RATIO, Cause, Limit, trait_of
from logesp_verify.sweep.run import Check, Record, Sweep
from logesp_verify.sweep.skip_policy import work_of

#: For one function, quantity and dtype. What is not explained by then is counted.
SECONDS = 8.0
#: An experiment may take this much work, or twice what the case that failed did.
MAX_WORK = 1e8
#: The most causes given for ordinary scores. Errors that grow gradually would yield any number.
MAX_ORDINARY_CAUSES = 3
#: An error under this many times the tolerance may have grown gradually, as rounding errors do.
MARGINAL = 10
ORDINARY_FAMILIES = ("tau_scale", "logits")
ORDINARY_N, ORDINARY_K, ORDINARY_TAU = 12, 3, 1.0
LONG_N = 3000


class Boundary(NamedTuple):
    fails: Case
    passes: Case


def diagnose(sweep: Sweep, failures: Sequence[Record]) -> tuple[list[Cause], list[Record]]:
    """The causes of one candidate's failures in one quantity and dtype, and the failures left unexplained."""
    causes: list[Cause] = []
    unexplained: list[Record] = []
    deadline = time.monotonic() + SECONDS
    for record in sorted(failures, key=_order_of_study):
        trait = trait_of(record)
        cause = next((c for c in causes if c.trait in (None, trait) and _explains(c, record)), None)
        # Near the tolerance, rounding decides where a function fails.
        is_noise = _is_marginal(record.outcome) and any(cause.trait is None for cause in causes)
        if cause is None and not is_noise and time.monotonic() < deadline:
            may_be_ordinary = sum(cause.trait is None for cause in causes) < MAX_ORDINARY_CAUSES
            if found := _Experiments(sweep, record, deadline).cause(trait, may_be_ordinary):
                cause = next(
                    (c for c in causes if (c.trait, c.region()) == (found.trait, found.region())), found
                )
                causes += [found] if cause is found else []
        (cause.failures if cause else unexplained).append(record)
    return causes, unexplained


def _order_of_study(record: Record) -> tuple[bool, bool, bool, float]:
    case = record.check.case
    return (
        _failed_in_a_law(record),
        _is_marginal(record.outcome),
        case.family in HARD_FAMILIES,
        case.rows * case.n,
    )


def _is_marginal(outcome: Outcome) -> bool:
    return outcome.symptom == "error" and max(error.excess for error in outcome.errors.values()) < MARGINAL


def _failed_in_a_law(record: Record) -> bool:
    errors = record.outcome.errors.values()
    return record.check.laws and bool(errors) and all(error.excess <= 1 for error in errors)


def _explains(cause: Cause, record: Record) -> bool:
    case = record.check.case
    # A law also calls the function at other arguments.
    others = replace(case, tau=4 * case.tau), replace(case, k=case.n - case.k), replace(case, k=1)
    return any(map(cause.covers, (case, *others) if _failed_in_a_law(record) else (case,)))


class _Experiments:
    """Cases like one that failed. They stay within the sizes and τ of the run, and are not counted in it."""

    def __init__(self, sweep: Sweep, record: Record, deadline: float) -> None:
        self._sweep, self._record, self._deadline = sweep, record, deadline
        self._outcomes = {record.check.case: record.outcome}
        self._ranges = {
            axis.name: (min(values), max(values))
            for axis in (N, K, BATCH, TAU)
            for values in [[axis.of(check.case) for check in sweep.checks]]
        }

    def cause(self, trait: str | None, may_be_ordinary: bool) -> Cause | None:
        case = self._record.check.case
        if self._record.outcome.symptom in ("hang", "crash"):
            return self._cause_without_experiments(trait)
        if isinstance(case.source, str):
            ordinary = (replace(case, source=family) for family in ORDINARY_FAMILIES)
            if found := next(filter(self._fails, ordinary), None):
                case, trait = found, None
        if not (trait or may_be_ordinary):
            return None
        case = self._made_ordinary(case)
        cause, logits = Cause(trait), replace(case, source="logits")
        # At a tiny τ real logits may fail long before scores that shrink with τ do.
        if (
            case.family in ORDINARY_FAMILIES
            and case.tau < TAU.low
            and self._fails(replace(logits, tau=TAU.low))
        ):
            case = replace(logits, tau=TAU.low)
        if not (trait and (case.n, case.k, case.tau) == self._ordinary_point()):
            self._follow(case, N.name, cause)
            # A longer row leaves k room to grow. Only ordinary ones are cheap at any length.
            lengths = (8 * case.n, 3 * case.n) if trait else (max(LONG_N, case.n), 8 * case.n, 3 * case.n)
            self._follow(
                next(filter(self._fails, (replace(case, n=n) for n in lengths)), case), K.name, cause
            )
            self._follow(case, BATCH.name, cause)
            self._follow(case, TAU.name, cause)
        # Without all its limits, a cause would claim too much.
        return cause if time.monotonic() < self._deadline else None

    def _cause_without_experiments(self, trait: str | None) -> Cause | None:
        """Each further hang would cost a timeout."""
        case = self._record.check.case
        for name in (TAU.name, K.name, REST.name):
            if COORDINATES[name](case) == 0:
                return Cause(None, {name: [Limit(0, 5e-324)]})
        return Cause(trait) if trait else None

    def _fails(self, case: Case) -> bool | None:
        """None if it cannot be tried."""
        if case not in self._outcomes:
            if not (self._is_allowed(case) and time.monotonic() < self._deadline):
                return None
            check = Check(case, self._record.check.quantity, laws=_failed_in_a_law(self._record))
            (record,) = self._sweep.run_check(check, [self._record.candidate])
            self._outcomes[case] = record.outcome
        return {"failed": True, "passed": False}.get(self._outcomes[case].verdict)

    def _is_allowed(self, case: Case) -> bool:
        within = all(low <= COORDINATES[name](case) <= high for name, (low, high) in self._ranges.items())
        valid = self._record.check.quantity.lowest_k <= case.k <= case.n
        candidate, (failed, *_), _ = self._record
        if not (within and valid and case.rows * case.n <= MAX_SCORES):
            return False
        return work_of(candidate, case) <= max(MAX_WORK, 2 * work_of(candidate, failed))

    def _clamped(self, name: str, value: float) -> float:
        low, high = self._ranges[name]
        return min(max(value, low), high)

    def _ordinary_point(self) -> tuple[int, int, float]:
        n, k = int(self._clamped(N.name, ORDINARY_N)), int(self._clamped(K.name, ORDINARY_K))
        return n, k, self._clamped(TAU.name, ORDINARY_TAU)

    def _made_ordinary(self, case: Case) -> Case:
        n, k, tau = self._ordinary_point()
        steps: tuple[Callable[[Case], Case], ...] = (
            lambda case: replace(case, batch=None),
            lambda case: replace(case, tau=tau),
            lambda case: replace(case, n=n, k=k),
            lambda case: replace(case, k=k),
            lambda case: replace(case, n=case.k + max(n - k, 1)),
            lambda case: replace(case, tau=tau),
        )
        for step in steps:
            case = step(case) if self._fails(step(case)) else case
        return case

    def _follow(self, case: Case, name: str, cause: Cause) -> None:
        """Add the boundaries met along one axis to the cause."""
        boundaries = [self._boundary(case, name, upward) for upward in (False, True)]
        for boundary in filter(None, boundaries):
            is_gradual = _is_marginal(self._outcomes[boundary.fails])
            is_upper = _position(boundary.passes, name) > _position(boundary.fails, name)
            if is_gradual and name != TAU.name and (is_upper or cause.trait):
                continue  # Rounding errors do not shrink as sizes grow, so this is chance.
            coordinate = name if is_gradual else self._coordinate_behind(boundary, name)
            limit = Limit(*map(COORDINATES[coordinate], boundary))
            own = cause.limits.setdefault(coordinate, [])
            if all((other.passes < other.fails) != (limit.passes < limit.fails) for other in own):
                own.append(limit)

    def _boundary(self, case: Case, name: str, upward: bool) -> Boundary | None:
        for other in self._ray(case, name, upward):
            result = self._fails(other)
            if result is None:
                return None
            if not result:
                return self._bisected(Boundary(case, other), name)
            case = other
        return None

    def _ray(self, case: Case, name: str, upward: bool) -> Iterator[Case]:
        """Cases ever further along an axis. It ends before the edge cases, at which many faults vanish."""
        low, high = self._ranges[name]
        low, high = {
            N.name: (max(low - case.k, 1), min(high, N.high) - case.k),
            K.name: (max(low, 1), min(high, case.n - 1)),
            BATCH.name: (max(low, FAMILY_ROWS), min(high, MAX_SCORES // case.n)),
            TAU.name: (max(low, 1e3 * float(np.finfo(case.dtype).smallest_subnormal)), high),
        }[name]
        value, factor = _position(case, name), 10.0 if name == TAU.name else 1.5
        while value < high if upward else value > low:
            value = min(max(value * factor, low), high) if upward else max(value / factor, low)
            value = value if name == TAU.name else math.ceil(value) if upward else math.floor(value)
            factor = min(factor**1.5, 1e40)
            yield _moved(case, name, value)

    def _bisected(self, boundary: Boundary, name: str) -> Boundary:
        while True:
            low, high = sorted(_position(case, name) for case in boundary)
            if name == TAU.name:
                middle, is_fine = math.sqrt(low) * math.sqrt(high), high <= 1.3 * low
            else:
                middle, is_fine = (low + high) // 2, high - low <= max(0.01 * _size(boundary.fails, name), 1)
            case = _moved(boundary.fails, name, middle)
            if is_fine or not low < middle < high or (result := self._fails(case)) is None:
                return boundary
            boundary = boundary._replace(fails=case) if result else boundary._replace(passes=case)

    def _coordinate_behind(self, boundary: Boundary, name: str) -> str:
        """Which of the axis itself, n − k and n/k predicts where the boundary lies at other shapes."""
        if name not in (N.name, K.name):
            return name
        (n, k), readings = (boundary.fails.n, boundary.fails.k), [name, REST.name, RATIO]
        # A step to either side, since a boundary may be blurred by rounding.
        step = int(0.06 * _size(boundary.fails, name))
        step *= 1 if _position(boundary.fails, name) > _position(boundary.passes, name) else -1
        sides = [
            _moved(case, name, _position(case, name) + sign * step)
            for case, sign in zip(boundary, (1, -1), strict=True)
        ]
        others = (
            (k + max(n // 3, 1), k * 4 // 3 + 1, k * 3 // 4)
            if name == N.name
            else (n * 4 // 3 + 2, n * 3 // 4)
        )
        for other in others:
            confirmed = [
                reading
                for reading in readings
                if [self._fails(_with_same(reading, side, name, other)) for side in sides] == [True, False]
            ]
            readings = confirmed or readings
            if len(readings) == 1:
                break
        return readings[0]


def _position(case: Case, name: str) -> float:
    """Along n, steps are taken in n − k, so that they are fine where that is small."""
    return COORDINATES[REST.name if name == N.name else name](case)


def _size(case: Case, name: str) -> float:
    """What a step along an axis of sizes must be small beside."""
    return min(case.k, case.n - case.k) if name == K.name else _position(case, name)


def _moved(case: Case, name: str, position: float) -> Case:
    if name == TAU.name:
        return replace(case, tau=position)
    if name == BATCH.name:
        return replace(case, batch=int(position))
    return replace(case, k=int(position)) if name == K.name else replace(case, n=case.k + int(position))


def _with_same(coordinate: str, case: Case, axis: str, other: int) -> Case:
    """The case with one coordinate kept, and ``other`` as whichever of n and k is not the axis."""
    rest, k = case.n - case.k, max(case.k, 1)
    if axis == N.name:
        n = {N.name: case.n, REST.name: other + rest, RATIO: round(other * case.n / k)}[coordinate]
        return replace(case, n=n, k=other)
    k = {K.name: case.k, REST.name: other - rest, RATIO: round(other * case.k / case.n)}[coordinate]
    return replace(case, n=other, k=k)
