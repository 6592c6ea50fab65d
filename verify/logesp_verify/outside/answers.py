"""From whatever a user's function returns to an answer that can be judged."""

from typing import Any

import numpy as np

from logesp_verify.cases.arguments import Answer, Array


def as_answer(result: Any, dtype: np.dtype[Any]) -> Answer:
    """The function returns values, or values and a gradient."""
    value, grad = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    return _rounded(value, dtype), None if grad is None else _rounded(grad, dtype)


def _rounded(result: Any, dtype: np.dtype[Any]) -> Array:
    """A function may work, and answer, in a wider dtype than it was given."""
    array = np.asarray(result.detach().cpu() if hasattr(result, "detach") else result)
    if array.dtype.kind not in "fiu":
        raise TypeError(f"{type(result).__name__} holds no real numbers")
    with np.errstate(all="ignore"):
        return array.astype(dtype, copy=False)
