"""Which method is fastest where. Only one that passed verification counts."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import takewhile
from typing import TypeVar

from logesp_verify import candidates
from logesp_verify.report.benchmarks import MethodReading
from logesp_verify.support.timing import tied
from logesp_verify.sweep.document import ResultEntry, VerifyDocument

Item = TypeVar("Item")
Timed = TypeVar("Timed", bound=MethodReading)


@cache
def _needing_only(*packages: str) -> set[str]:
    return {name for name, each in candidates.to_pick_from(False).items() if set(each.needs) <= set(packages)}


#: The three answers that the report gives, and the names among which each is chosen.
CHOICES: dict[str, Callable[[str], bool]] = {
    "The fastest": lambda name: True,
    "With NumPy and SciPy alone": lambda name: name in _needing_only("scipy") - {"simd"},
    "With torch alone": lambda name: name in _needing_only("torch", "array_api_compat") - _needing_only(),
}


def select(items: Iterable[Item], **wanted: object) -> list[Item]:
    return [item for item in items if all(getattr(item, key) == value for key, value in wanted.items())]


def measured(points: Iterable[Timed]) -> list[Timed]:
    return [point for point in points if not isinstance(point.value, str)]


def narrowest_results(verify: VerifyDocument) -> list[ResultEntry]:
    """Those for F in float32, or in float64 if that alone was checked."""
    results = select(verify.results, quantity="F")
    return select(results, dtype="float32") or results


def totals(verify: VerifyDocument, method: str) -> tuple[int, int]:
    """How many cases it passed, and how many it failed."""
    results = verify.results_of(method)
    return sum(each.counts.passed for each in results), sum(each.counts.failed for each in results)


def ranked(points: Iterable[Timed], verify: VerifyDocument) -> list[Timed]:
    """The measured points of the implementations that passed some case and failed none, smallest first."""
    counts = {
        each.name: totals(verify, each.name)
        for each in verify.candidates
        if each.kind in ("method", "single_file")
    }
    names = [name for name, (passed, failed) in counts.items() if passed and not failed]
    return sorted((p for p in measured(points) if p.method in names), key=lambda point: point.number)


def fastest(ranking: Sequence[MethodReading]) -> list[str]:
    """The first of a ranking, and those after it that are tied with it."""
    return [point.method for point in takewhile(lambda point: tied(point.timing, ranking[0].timing), ranking)]
