"""Read the saved JSON documents, and say what is wrong with one that cannot be used."""

import json
import math
from pathlib import Path
from typing import Any

from logesp_verify.support.strict_json import FORMAT, Json
from logesp_verify.support.usage import UsageError

# A shape is a type, a tuple of choices, [the shape of every item], or {key: shape}. A key that ends in
# "?" may be absent, and "*" stands for every key.
_NULL = type(None)
_NUMBER = (int, float)
_ERROR = (int, float, "Infinity")
_MACHINE = {
    "cpu": str,
    "cores": (int, _NULL),
    "system": str,
    "python": str,
    "versions": {"*": str},
    "commit": (str, _NULL),
}
_FINDING = {"family": str, "n": int, "k": int, "tau": _NUMBER, "command": str}
_MEASURED = {"measure?": str, "error?": _ERROR, "bound?": _ERROR}
_RESULT = {
    "method": str,
    "quantity": ("F", "loss"),
    "dtype": ("float32", "float64"),
    "counts": {"passed": int, "failed": int},
    "holds_down_to": (*_NUMBER, _NULL),
    "by_tau": [{"tau": _NUMBER, "passed": int, "failed": int, "errors": {"*": _ERROR}}],
    "worst": (_NULL, _FINDING | _MEASURED),
    "failures": [_FINDING | _MEASURED],
}
_POINT = {"operation": str, "method": str, "rows": int, "n": int, "k": int, "tau": _NUMBER, "dtype": str}
_VALUE = {"value": (*_NUMBER, "skipped", "failed")}
SWEEPS = ("temperature", "order", "classes", "batch", "dtype", "map", "memory")
_SHAPES: dict[str, Json] = {
    "verify": {
        "status": ("passed", "failed", "nothing_checked"),
        "counts": {"passed": int, "failed": int},
        "taus": [_NUMBER],
        "candidates": [{"name": str, "kind": str, "everyday_only": bool, "unavailable": (str, _NULL)}],
        "results": [_RESULT],
    },
    "benchmarks": {
        "measured": str,
        "quick": bool,
        **{sweep: [_POINT | _VALUE] for sweep in SWEEPS},
        "import": [_VALUE],
        "first_call": [{"method": str} | _VALUE],
    },
    "table": {"title": str, "note": str, "columns": [str], "rows": [[str]]},
}


def read_json(path: Path, remedy: str) -> Any:
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise UsageError(f"{path} is missing; {remedy}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON ({error}); {remedy}") from None


def load(path: Path, kind: str, remedy: str) -> Json:
    """The document, which then has every field that the report uses."""
    document = read_json(path, remedy)
    if fault := fault_of(document, kind):
        raise UsageError(f"{path} {fault}; {remedy}")
    return dict(document)


def fault_of(document: Any, kind: str) -> str | None:
    if not isinstance(document, dict) or document.get("kind") != kind:
        return f"is not a {kind} document"
    if document.get("format") != FORMAT:
        return f"has format {document.get('format')!r}, and this version reads format {FORMAT}"
    if mismatch := _mismatch(document, {"command": str, "machine": _MACHINE, **_SHAPES[kind]}, ""):
        return f"is damaged: {mismatch.lstrip('.')}"
    if kind == "verify":
        return _verify_fault(document)
    if kind == "table":
        ragged = any(len(row) != len(document["columns"]) for row in document["rows"])
        return "is damaged: a row has more or fewer cells than there are columns" if ragged else None
    for sweep in SWEEPS:
        values = [point["value"] for point in document[sweep] if not isinstance(point["value"], str)]
        if not values or min(values) <= 0:
            return f"comes from a broken run: its {sweep} benchmark has no usable result"
    return None


def _verify_fault(document: Json) -> str | None:
    if document["status"] == "nothing_checked" or not document["results"]:
        return "comes from a run that checked nothing"
    names = {candidate["name"] for candidate in document["candidates"]}
    for result in document["results"]:
        if result["method"] not in names or any(c["tau"] not in document["taus"] for c in result["by_tau"]):
            return f"is damaged: the results of {result['method']} do not match its candidates and taus"
    return None


def _mismatch(item: Any, shape: Any, where: str) -> str | None:
    """Where ``item`` first departs from ``shape``."""
    parts: list[tuple[Any, Any, str]] = []
    if isinstance(shape, tuple):
        mismatches = [_mismatch(item, choice, where) for choice in shape]
        return mismatches[-1] if all(mismatches) else None
    if isinstance(shape, list) and isinstance(item, list):
        parts = [(each, shape[0], f"{where}[{i}]") for i, each in enumerate(item)]
    elif isinstance(shape, dict) and isinstance(item, dict):
        for pattern, inner in shape.items():
            for key in item if pattern == "*" else [pattern.rstrip("?")]:
                if key in item:
                    parts.append((item[key], inner, f"{where}.{key}"))
                elif key == pattern:
                    return f"{where}.{key} is missing"
    elif not _fits(item, shape):
        return f"{where} cannot be {json.dumps(item)[:40]}"
    return next(filter(None, (_mismatch(*part) for part in parts)), None)


def _fits(item: Any, shape: Any) -> bool:
    if type(item) is shape and shape in _NUMBER:
        return bool(0 <= item < math.inf)
    return type(item) is shape or (isinstance(shape, str) and item == shape)
