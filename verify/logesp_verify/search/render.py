"""A search's document as text: the worst errors, and each failure as a test to paste."""

import re
from typing import Any

from logesp_verify.search.document import Failure, SearchDocument, SearchEntry
from logesp_verify.support.formatting import literal

_VERDICTS = {"passed": "PASSED: nothing found", "failed": "FAILED", "nothing_checked": "NOTHING CHECKED"}


def render(document: SearchDocument) -> str:
    lines = ["Worst error found, in units of rounding, and its bound."]
    width = max((len(result.method) for result in document.results), default=0)
    for result in document.results:
        counts = result.counts
        checked = counts.get("passed", 0) + counts.get("failed", 0)
        errors = [f"{name} {each.error:.3g}/{each.bound:.4g}" for name, each in result.worst.items()]
        errors += [
            f"{counts[verdict]:,} {verdict}" for verdict in ("refused", "declined") if verdict in counts
        ]
        lines.append(f"{result.method:{width}} {result.quantity:11} {checked:7,} inputs  {', '.join(errors)}")
    lines += [f"unavailable: {name} ({reason})" for name, reason in document.unavailable.items()]
    for result in document.results:
        if result.failure:
            lines += ["", pytest_case(result, result.failure, document.terms), ""]
    lines.append(f"{_VERDICTS[document.status]} (seed {document.seed})")
    return "\n".join(lines) + "\n"


def pytest_case(result: SearchEntry, failure: Failure, terms: dict[str, Any]) -> str:
    arguments = failure.input | terms
    scores = literal(arguments.pop("scores"))
    name = re.sub(r"\W+", "_", f"{result.method.rpartition(':')[2]}_{result.quantity}").lower()
    keywords = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
    special = [word for word in ("inf", "nan") if word in scores]
    imports = f"from math import {', '.join(special)}\n\n" if special else ""
    return (
        f"{imports}from logesp_verify.search import assert_holds\n\n\n"
        f"def test_{name}():\n"
        f"    # {' '.join(failure.reason.split())}\n"
        f"    assert_holds({result.method!r}, {scores}, {keywords})"
    )
