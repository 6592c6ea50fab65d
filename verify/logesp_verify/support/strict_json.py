"""JSON that any parser accepts: non-finite numbers become "Infinity", "-Infinity" and "NaN"."""

import json
import math
from typing import Any, TypeAlias

FORMAT = 1
Json: TypeAlias = dict[str, Any]


def encode(item: Any) -> Any:
    """``item`` with its non-finite floats as strings, which ``float`` turns back."""
    if isinstance(item, float):
        return item if math.isfinite(item) else json.dumps(item)
    if isinstance(item, dict):
        return {key: encode(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return [encode(value) for value in item]
    return item


def dumps(item: Any, indent: int | None = None) -> str:
    return json.dumps(encode(item), allow_nan=False, indent=indent)
