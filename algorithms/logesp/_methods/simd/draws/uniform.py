"""Uniform random numbers from a row's seed: SplitMix64 one at a time, and xoshiro256++ a vector at a time.

NumPy's generators make the seeds, but cost more for each number than a whole draw may for each score.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from logesp._methods.simd import vector
from logesp._methods.simd.intrinsic import I32, I64, Builder, bit_width, returns
from logesp._methods.simd.jit import inline
from logesp._methods.simd.vector import Pointer, Vector

#: Four generators side by side, of four words each.
STATE_WORDS = 16
#: Under this, a float32 number is given more digits. It would otherwise lose a coin of probability 2⁻³².
_REFINED = 2.0**-12


@inline
def random_word(seed: int, turn: int) -> Any:
    word = np.uint64(seed) + np.uint64(turn + 1) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inline
def uniform(seed: int, turn: int) -> float:
    """In (0, 1]. Each turn gives an independent number."""
    return float(np.int64(random_word(seed, turn) >> np.uint64(11)) + 1) * 2.0**-53


@returns(lambda state, like: like)
def _step(b: Builder, state: Any, like: Any) -> Any:
    words = ir.VectorType(I64, 4)
    places = [b.at(state, I64(4 * i), words) for i in range(4)]
    s0, s1, s2, s3 = (b.load(place, align=8) for place in places)

    def rotated(word: Any, by: int) -> Any:
        return b.or_(b.shl(*b.alike(word, I64(by))), b.lshr(*b.alike(word, I64(64 - by))))

    output = b.add(rotated(b.add(s0, s3), 23), s0)
    s2, s3 = b.xor(s2, s0), b.xor(s3, s1)
    after = b.xor(s0, s3), b.xor(s1, s2), b.xor(s2, b.shl(*b.alike(s1, I64(17)))), rotated(s3, 45)
    for place, word in zip(places, after, strict=True):
        b.store(word, place, align=8)

    if bit_width(like.type) == 32:
        whole = b.lshr(*b.alike(b.bitcast(output, ir.VectorType(I32, 8)), I32(1)))
        return b.fmul(*b.alike(b.sitofp(whole, like.type), ir.DoubleType()(2.0**-31)))
    # The bits become the significand of a number from 1 to 2.
    from_one = b.or_(*b.alike(b.lshr(*b.alike(output, I64(12))), I64(1023 << 52)))
    return b.fsub(*b.alike(b.bitcast(from_one, like.type), I64(1)))


@inline
def uniforms(state: Pointer, like: Vector) -> Vector:
    """A native vector of numbers from 0 to 1."""
    numbers = _step(state, like)
    if vector.by_precision(like, True, False) and vector.bits(numbers < _REFINED):
        numbers = vector.where(numbers < _REFINED, _step(state, like) * _REFINED, numbers)
    return numbers
