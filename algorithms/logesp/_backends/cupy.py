"""CuPy arrays. They stay on their device, unless the method works on the host."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np

from logesp import _dispatch
from logesp._backends import draws
from logesp._backends.base import Backend, Operations
from logesp._problem import Array, Problem, Result


class _CuPy(Operations):
    def __init__(self) -> None:
        import cupy

        self.xp = cupy

    def default_method(self, scores: Array) -> str:
        return "cupy"

    def working_scores(self, scores: Array) -> tuple[Array, Any]:
        if scores.dtype.kind in "biu":
            return scores.astype(np.float64), np.dtype(np.float64)
        if scores.dtype.kind != "f" and scores.dtype.name != "bfloat16":
            raise TypeError(f"scores must be real numbers, such as float32 or float64, not {scores.dtype}")
        return scores if scores.dtype in (np.float32, np.float64) else scores.astype(np.float32), scores.dtype

    def stored_scores(self, scores: Array, method: str, per_score: bool) -> tuple[Array, Any]:
        if scores.itemsize == 2 and scores.dtype.kind not in "iu" and method in ("auto", "cupy"):
            return scores, scores.dtype
        return self.working_scores(scores)

    def on_device_of(self, scores: Array) -> AbstractContextManager[Any]:
        # CuPy allocates and launches on the current device, wherever the operands are.
        return scores.device  # type: ignore[no-any-return]

    def integers(self, name: str, check: Callable[[Any, int], Array], value: Any, n: int) -> Array:
        """One that is on a device is not read back: a label out of range then makes its row NaN."""
        if not isinstance(value, self.xp.ndarray):
            value = check(value, n)
        elif value.size and value.dtype.kind not in "iu":
            raise TypeError(f"{name} must be an integer or an array of integers, not {value.dtype}")
        return self.xp.asarray(value, dtype=np.int64)

    def reals(self, name: str, value: Any, like: Array) -> Array:
        if not isinstance(value, self.xp.ndarray):
            return super().reals(name, value, like)
        if value.dtype.kind == "c":
            raise TypeError(f"{name} must be real numbers, such as float32 or float64, not {value.dtype}")
        return value.astype(like.dtype, copy=False)

    def subset(self, name: str, value: Any) -> Array:
        if not isinstance(value, self.xp.ndarray):
            return super().subset(name, value)
        return value if value.dtype == np.bool_ else super().subset(name, value.get())

    def sample(
        self, scores: Array, k: Any, tau: float, shape: tuple[int, ...], rng: Any, method: str
    ) -> Array:
        if method != "cupy":
            return super().sample(scores, k, tau, shape, rng, method)
        is_own = type(rng).__module__.startswith("cupy")
        seeds = _integers_of(rng)(0, draws.SEEDS, shape, np.int64) if is_own else draws.seeds(rng, shape)
        return draws.on_device(_dispatch.solve, scores, k, tau, self.xp.asarray(seeds))

    def seeds(self, rng: Any, shape: tuple[int, ...]) -> Array:
        if not type(rng).__module__.startswith("cupy"):
            return super().seeds(rng, shape)
        return super().seeds(np.random.default_rng(_integers_of(rng)(0, 2**31 - 1, size=4).get()), shape)

    def to_host(self, array: Array) -> Array:
        return array.get()

    def result(self, array: Array, dtype: Any) -> Array:
        return array if array.dtype == dtype else array.astype(dtype)

    def solve(self, method: str, problem: Problem) -> Result:
        if _dispatch.find(method).device.arrays == BACKEND.library:
            return _dispatch.solve(method, problem)
        return super().solve(method, problem)


def _integers_of(rng: Any) -> Any:
    return rng.integers if hasattr(rng, "integers") else rng.randint


BACKEND = Backend("cupy", "ndarray", cache(_CuPy))
