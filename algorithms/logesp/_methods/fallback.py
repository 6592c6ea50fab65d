"""What "auto" is on a CPU where ``simd`` cannot run. It needs NumPy alone, and refuses nothing.

It is no method of its own, and has no place in the table: each problem goes to a product tree that is there.
"""

from dataclasses import replace
from typing import Any

from logesp._method import Kernels
from logesp._methods import divide_conquer
from logesp._problem import Array, Orders, Result

#: Past this k, the O(nk) of direct products costs several times what the shared tree's FFT does.
MAX_DIRECT_K = 2048


def _load() -> Kernels:
    from logesp._arrays import portable
    from logesp._arrays.kernels import ArrayKernels
    from logesp._arrays.ops import largest_order

    direct: Any = divide_conquer.METHOD.load()

    def solve(x: Array, k: Orders, **options: bool) -> Result:
        return (direct if largest_order(k) <= MAX_DIRECT_K else portable.KERNELS).solve(x, k, **options)

    return ArrayKernels(solve, direct.chunk_rows)


METHOD = replace(divide_conquer.METHOD, load=_load, refusal=lambda n, k: None)
