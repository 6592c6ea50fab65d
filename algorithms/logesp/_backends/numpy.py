"""NumPy arrays, and whatever NumPy can turn into one."""

from functools import cache
from typing import Any

import numpy as np

from logesp import _dispatch, _validate
from logesp._backends.base import Backend, Operations
from logesp._problem import Array

_FLOAT16, _FLOAT32, _FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)


class _NumPy(Operations):
    xp = np

    def default_method(self, scores: Array) -> str:
        return "simd"

    def chooses_late(self, scores: Array) -> bool:
        return True

    def working_scores(self, scores: Any) -> tuple[Array, Any]:
        if type(scores) is np.ndarray and (scores.dtype is _FLOAT32 or scores.dtype is _FLOAT64):
            return scores, scores.dtype
        scores = _validate.real_scores(scores)
        dtype = scores.dtype.newbyteorder("=") if scores.dtype.kind == "f" else _FLOAT64
        return scores.astype(_FLOAT32 if dtype == _FLOAT32 else _FLOAT64, copy=False), dtype

    def stored_scores(self, scores: Any, method: str, per_score: bool) -> tuple[Array, Any]:
        if type(scores) is np.ndarray and scores.dtype is _FLOAT16 and _dispatch.reads_halves(method):
            return scores, scores.dtype
        return self.working_scores(scores)

    def may_be_masked(self, rows: Array) -> bool:
        # NumPy compares float16 slowly. Only NaNs have larger bits than −inf.
        return bool(
            rows.view(np.uint16).max() >= 0xFC00 if rows.dtype is _FLOAT16 else not rows.min() > -np.inf
        )

    def is_on_host(self, scores: Array) -> bool:
        return True

    def may_repeat_rows(self, matrix: Array) -> bool:
        return bool(matrix.strides[0] == 0 and len(matrix) > 1)

    # A call on one short row would notice each further frame.
    solve = staticmethod(_dispatch.solve)
    temperature = staticmethod(_validate.temperature)
    orders = staticmethod(_validate.orders)

    def result(self, array: Array, dtype: Any) -> Array:
        if array.dtype != dtype:
            with np.errstate(over="ignore", under="ignore"):
                array = array.astype(dtype)
        return array if array.ndim else array[()]


BACKEND = Backend("numpy", "ndarray", cache(_NumPy))
