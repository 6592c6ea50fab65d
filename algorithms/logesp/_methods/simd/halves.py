"""Between half precision and float32. Each entry converts n numbers, from ``scores`` to ``grads``.

They are integer arithmetic, which LLVM vectorises. Its own conversions would call a library that old
linkers lack, on a CPU that has no instruction for them.
"""

import numpy as np

from logesp._methods.simd import vector
from logesp._methods.simd.batch import Batch
from logesp._methods.simd.jit import inline

#: The bits that float32's significand has more than float16's, and the difference between their biases.
_SHIFT, _REBIAS = 13, (127 - 15) << 23
_HALF_INFINITY, _HALF_NAN, _BFLOAT_NAN = 0x7C00, 0x7E00, 0x7FC0


@inline
def _bits(number: float | np.float32) -> np.uint32:
    return np.float32(number).view(np.uint32)


@inline
def _number(bits: int) -> np.float32:
    return np.uint32(bits).view(np.float32)


@inline
def _rounded(bits: np.uint32, places: int) -> np.uint32:
    """Without so many of the lowest bits: to the nearest, and a tie to even."""
    return np.uint32(bits + ((1 << places - 1) - 1) + ((bits >> places) & 1)) >> places


def widen_float16(batch: Batch) -> int:
    halves = vector.cast(batch.scores, np.uint16)
    for i in range(batch.n):
        size = np.int32(halves[i] & 0x7FFF)
        normal = (size << _SHIFT) + (_REBIAS if size < _HALF_INFINITY else 2 * _REBIAS)
        subnormal = _bits(np.float32(size) * np.float32(2.0**-24))
        batch.grads[i] = _number((halves[i] & 0x8000) << 16 | (subnormal if size < 0x400 else normal))
    return 0


def narrow_float16(batch: Batch) -> int:
    halves = vector.cast(batch.grads, np.uint16)
    for i in range(batch.n):
        size = abs(batch.scores[i])
        # Adding ½ leaves a multiple of 2⁻²⁴ in the lowest bits.
        subnormal, normal = _bits(size + np.float32(0.5)), _rounded(_bits(size) - _REBIAS, _SHIFT)
        finite = np.uint16(subnormal if size < np.float32(2.0**-14) else normal)
        other = np.uint16(_HALF_INFINITY if size == size else _HALF_NAN)
        halves[i] = (_bits(batch.scores[i]) >> 16 & 0x8000) | (finite if size < np.float32(2**16) else other)
    return 0


def widen_bfloat16(batch: Batch) -> int:
    halves = vector.cast(batch.scores, np.uint16)
    for i in range(batch.n):
        batch.grads[i] = _number(halves[i] << 16)
    return 0


def narrow_bfloat16(batch: Batch) -> int:
    halves = vector.cast(batch.grads, np.uint16)
    for i in range(batch.n):
        number = batch.scores[i]
        halves[i] = _rounded(_bits(number), 16) if number == number else _BFLOAT_NAN
    return 0
