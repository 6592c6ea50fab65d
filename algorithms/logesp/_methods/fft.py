"""The product tree with FFT convolutions, O(n log² n).

An FFT is accurate only beside its largest coefficient. The tilt makes that the one we want.
"""

import math
from functools import partial

from logesp._method import Bound, Kernels, Method
from logesp._methods import divide_conquer

#: Smaller nodes are multiplied directly, which is faster and spares most of the nodes the FFT's noise.
_FFT_FROM_LEAVES = 32


def _load() -> Kernels:
    import scipy.fft

    from logesp._arrays import tree
    from logesp._arrays.kernels import ArrayKernels

    by_fft = partial(tree.convolve_by_fft, fft=scipy.fft)

    def choose(leaves: int, length: int) -> tree.Convolve:
        return by_fft if leaves >= _FFT_FROM_LEAVES else divide_conquer.convolve

    solver = tree.solver(choose, needs_tilt_from=1)
    return ArrayKernels(solver, chunk_rows=lambda n, k: 2**16 // n)


def _bound(n: int, k: int | None = None) -> Bound:
    # Each of the n/32 FFT nodes adds noise of a few units, and on tied scores the same noise.
    return Bound.absolute(32 + n / 8)


METHOD = Method(
    name="fft",
    summary="The product tree with FFT convolutions, O(n log² n)",
    needs=("scipy",),
    bound=_bound,
    load=_load,
    work=lambda n, k: n * (150 + 35 * math.log2(k + 1)),
)
