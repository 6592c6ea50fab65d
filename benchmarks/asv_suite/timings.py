"""Time along one axis at a time, round 32 rows of 1,000 float32 scores with k = 5 and τ = 1."""

import time
from collections.abc import Sequence
from typing import Any

from . import candidates
from .points import OPERATIONS, PARAM_NAMES, warmed

#: Long rows come in smaller batches, so that no call takes many seconds.
SHAPES = ["32x10", "32x100", "32x1000", "32x10000", "4x100000", "1x1000000"]


def _grid(**axes: Sequence[object]) -> list[Sequence[object]]:
    methods = [*candidates.implementations(), *candidates.YARDSTICKS]
    centre: list[Sequence[object]] = [[*OPERATIONS], methods, ["32x1000"], [5], [1.0], ["float32"]]
    return [axes.get(name, values) for name, values in zip(PARAM_NAMES, centre, strict=True)]


class _Timing:
    version = "1"  # raise it when the work changes: asv would hash only this class
    param_names = PARAM_NAMES
    # One call a sample, so that the median leaves out the calls that were interrupted.
    number = 1
    repeat = (2, 100, 0.05)  # fewest and most samples, and seconds
    rounds = 2
    warmup_time = 0

    def setup(self, *point: Any) -> None:
        self.call = warmed(*point)

    def time_call(self, *point: Any) -> None:
        self.call()


class Temperature(_Timing):
    params = _grid(tau=[1.0, 0.1, 1e-3, 1e-6, 1e-12])


class Order(_Timing):
    params = _grid(k=[1, 5, 10, 20, 100, 500])


class Classes(_Timing):
    params = _grid(shape=SHAPES)


class Batch(_Timing):
    params = _grid(shape=["1x1000", "32x1000", "512x1000"])


class Dtype(_Timing):
    params = _grid(dtype=["float32", "float64"])


class Map(_Timing):
    """The one product of two axes, for the report's map of the fastest method."""

    params = _grid(
        operation=["gradient"], method=[*candidates.implementations()], shape=SHAPES, k=[1, 5, 50, "n/2"]
    )
    rounds = 1


class Core(_Timing):
    """Both regimes of simd, and the code that the array methods share.

    With ``--interleave-rounds``, many short rounds let a busy spell fall on both commits alike.
    """

    params = _grid(method=["simd", "divide_conquer"], shape=["16x4000"], k=[5, 200])
    repeat = (3, 1000, 0.15)
    rounds = 8
    timer = time.process_time
