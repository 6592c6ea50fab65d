"""Vectors and raw pointers for Numba, as a thin layer over LLVM's own.

Numba's loop vectoriser cannot keep a polynomial in registers or compress by a mask, so the kernels say
what they mean. A native vector is 32 bytes on every CPU: LLVM maps it to whatever instructions there
are, and the order of every sum is the same everywhere. A scalar beside a vector is broadcast to it.
"""

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types

from logesp._methods.simd import intrinsic
from logesp._methods.simd.intrinsic import I8, I32, I64, Builder, VectorType

Vector: TypeAlias = Any
Pointer: TypeAlias = Any

#: In bytes. A vector that straddles two lines costs two accesses.
CACHE_LINE = 64


def _define_operators() -> None:
    pairs = (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)

    def binary(key: Any, result: Any, instruction: str, *leading: str) -> None:
        intrinsic.define(
            key, result, lambda b, x, y: getattr(b, instruction)(*leading, *b.alike(x, y)), *pairs
        )

    for name, instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
        binary(getattr(operator, name), intrinsic.same, instruction)
        binary(getattr(operator, "i" + name), intrinsic.same, instruction)
    for name, relation in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
        binary(getattr(operator, name), intrinsic.mask_of, "fcmp_ordered", relation)
    binary(operator.and_, intrinsic.same, "and_")
    binary(operator.or_, intrinsic.same, "or_")
    binary(operator.xor, intrinsic.same, "xor")
    intrinsic.define(operator.invert, intrinsic.same, lambda b, mask: b.not_(mask), [VectorType])
    intrinsic.define(operator.neg, intrinsic.same, lambda b, x: b.fneg(x), [VectorType])
    intrinsic.define(abs, intrinsic.same, lambda b, x: b.elementwise("fabs", x), [VectorType])


_define_operators()

# Memory


@intrinsic.returns(lambda array: types.CPointer(array.dtype))
def address(b: Builder, data: Any) -> Any:
    """A pointer to the first element of a contiguous array."""
    return data


@intrinsic.returns(lambda pointer, index: pointer)
def offset(b: Builder, pointer: Any, index: Any) -> Any:
    return b.gep(pointer, [index])


@intrinsic.returns(lambda pointer, like: types.CPointer(_element(like)))
def cast(b: Builder, pointer: Any, like: Any) -> Any:
    """The same address, as that of values like a vector, a NumPy type, or what a pointer points to."""
    return b.bitcast(pointer, b.result)


@intrinsic.returns(lambda pointer: pointer)
def aligned(b: Builder, pointer: Any) -> Any:
    """The first address from here on at which a cache line starts."""
    return b.gep(
        pointer,
        [
            b.udiv(
                b.urem(b.neg(b.ptrtoint(pointer, I64)), I64(CACHE_LINE)),
                I64(intrinsic.bit_width(b.result.pointee) // 8),
            )
        ],
    )


@intrinsic.returns(lambda pointer: pointer)
def opaque(b: Builder, pointer: Any) -> Any:
    """The same pointer, but LLVM will neither unroll the loop round it nor carry its loads between turns.

    On short loops with many operands, both only spill registers and slow the compiler.
    """
    identity = ir.InlineAsm(ir.FunctionType(pointer.type, [pointer.type]), "", "=r,0")
    return b.call(identity, [pointer], attrs=("convergent", "readnone", "nounwind"))


def _element(like: Any) -> Any:
    return like.dtype if isinstance(like, types.CPointer | types.NumberClass) else like


@intrinsic.returns(
    lambda like, size: types.CPointer(_element(like)) if isinstance(size, types.Literal) else None
)
def local(b: Builder, like: Any, size: Any) -> Any:
    """Stack space for ``size`` values like a vector, a NumPy type, or what a pointer points to.

    Indexed only by loops of constant length, it becomes registers.
    """
    with b.goto_entry_block():
        b.position_at_start(b.block)
        space = b.alloca(ir.ArrayType(b.result.pointee, size.constant))
        space.align = CACHE_LINE
        return b.bitcast(space, b.result)


@intrinsic.returns(intrinsic.always(types.none))
def clear(b: Builder, pointer: Any, size: Any) -> None:
    """Write so many zeros."""
    cgutils.memset(b, pointer, b.mul(size, I64(intrinsic.bit_width(pointer.type.pointee) // 8)), 0)


@intrinsic.returns(lambda pointer, index, like: like)
def load(b: Builder, pointer: Any, index: Any, like: Any) -> Any:
    return b.load(b.at(pointer, index, b.result), align=1)


@intrinsic.returns(intrinsic.always(types.none))
def store(b: Builder, pointer: Any, index: Any, value: Any) -> None:
    b.store(value, b.at(pointer, index, value.type), align=1)


@intrinsic.returns(lambda pointer, index, stop, fill: fill)
def load_before(b: Builder, pointer: Any, index: Any, stop: Any, fill: Any) -> Any:
    """Load without touching ``pointer[stop]`` or beyond; those lanes come from ``fill``."""
    kind, left = fill.type, b.sub(stop, index)
    source, result = b.at(pointer, index, kind), cgutils.alloca_once(b, kind)
    with b.if_else(b.icmp_signed(">=", left, I64(kind.count)), likely=True) as (whole, ragged):
        with whole:
            b.store(b.load(source, align=1), result)
        with ragged:
            name = f"masked.load.{intrinsic.suffix(kind)}.p0"
            b.store(b.intrinsic(name, kind, source, I32(1), b.lanes_before(left, kind), fill), result)
    return b.load(result)


@intrinsic.returns(lambda pointer, index, stop, like: intrinsic.mask_of(like))
def load_flags(b: Builder, pointer: Any, index: Any, stop: Any, like: Any) -> Any:
    """Which of the bytes before ``pointer[stop]`` are not 0, for as many lanes as ``like`` has."""
    none = ir.VectorType(I8, like.type.count)(None)
    return b.icmp_unsigned("!=", load_before(b, pointer, index, stop, none), none)


@intrinsic.returns(intrinsic.always(types.none))
def store_before(b: Builder, pointer: Any, index: Any, stop: Any, value: Any) -> None:
    """Store without touching ``pointer[stop]`` or beyond."""
    kind, left = value.type, b.sub(stop, index)
    target = b.at(pointer, index, kind)
    with b.if_else(b.icmp_signed(">=", left, I64(kind.count)), likely=True) as (whole, ragged):
        with whole:
            b.store(value, target, align=1)
        with ragged:
            name = f"masked.store.{intrinsic.suffix(kind)}.p0"
            b.intrinsic(name, ir.VoidType(), value, target, I32(1), b.lanes_before(left, kind))


def _store_packed(b: Builder, pointer: Any, index: Any, pieces: list[tuple[Any, Any]]) -> None:
    """Store each piece after the lanes that the masks before it chose."""
    for mask, piece in pieces:
        b.store(piece, b.at(pointer, index, piece.type), align=1)
        index = b.add(index, b.ctpop(b.mask_bits(mask)))


def _pieces(b: Builder, vector: Any, lanes: int) -> list[Any]:
    return [b.shuffle(vector, [*range(i, i + lanes)]) for i in range(0, vector.type.count, lanes)]


@intrinsic.returns(intrinsic.always(types.none))
def store_chosen(b: Builder, pointer: Any, index: Any, mask: Any, value: Any) -> None:
    """Store the mask's lanes packed to the front, and up to a native vector of anything after them."""
    words = ir.VectorType(ir.FloatType(), 8)
    lanes = 256 // intrinsic.bit_width(value.type)
    pieces = []
    for own, piece in zip(_pieces(b, mask, lanes), _pieces(b, value, lanes), strict=True):
        order, source, packed = b.set_lanes(own, 8 // lanes), b.bitcast(piece, words), words(None)
        for i in map(I32, range(8)):  # LLVM recognises this as one permutation.
            packed = b.insert_element(packed, b.extract_element(source, b.extract_element(order, i)), i)
        pieces.append((own, packed))
    _store_packed(b, pointer, index, pieces)


@intrinsic.returns(intrinsic.always(types.none))
def store_positions(b: Builder, pointer: Any, index: Any, mask: Any, first: Any) -> None:
    """Store likewise, as int32, ``first`` plus the number of each of the mask's lanes."""
    lanes = min(mask.type.count, 8)
    pieces = [
        (own, b.add(*b.alike(b.set_lanes(own, 1), b.trunc(b.add(first, I64(i * lanes)), I32))))
        for i, own in enumerate(_pieces(b, mask, lanes))
    ]
    _store_packed(b, pointer, index, pieces)


# Making vectors


def _registers(count: int) -> Any:
    return lambda pointer, value: VectorType(
        pointer.dtype, count * intrinsic.NATIVE_BITS // pointer.dtype.bitwidth
    )


@intrinsic.returns(_registers(1))
def native(b: Builder, pointer: Any, value: Any) -> Any:
    """A register's worth of the pointer's type, filled with a value."""
    return b.broadcast(value, b.result)


@intrinsic.returns(_registers(2))
def twofold(b: Builder, pointer: Any, value: Any) -> Any:
    return b.broadcast(value, b.result)


@intrinsic.returns(_registers(4))
def fourfold(b: Builder, pointer: Any, value: Any) -> Any:
    """Four registers' worth: a long chain of operations on it runs as four chains side by side."""
    return b.broadcast(value, b.result)


@intrinsic.returns(lambda like, lanes, value: VectorType(like.dtype, lanes.literal_value))
def filled(b: Builder, like: Any, lanes: Any, value: Any) -> Any:
    """So many lanes of a NumPy type or of a pointer's type, filled with a value."""
    return b.broadcast(value, b.result)


@intrinsic.returns(intrinsic.same)
def full_like(b: Builder, like: Any, value: Any) -> Any:
    return b.broadcast(value, b.result)


@intrinsic.returns(intrinsic.same)
def lane_numbers(b: Builder, like: Any) -> Any:
    return b.result([float(i) for i in range(b.result.count)])


@intrinsic.returns(lambda vector: VectorType(types.float64, vector.lanes))
def widen(b: Builder, vector: Any) -> Any:
    return b.fpext(vector, b.result)


@intrinsic.returns(lambda vector, like: like)
def narrow(b: Builder, vector: Any, like: Any) -> Any:
    return b.fptrunc(vector, b.result)


@intrinsic.returns(intrinsic.always(types.int64))
def width(b: Builder, vector: Any) -> Any:
    """The number of lanes."""
    return I64(vector.type.count)


@intrinsic.returns(
    lambda like, single, double: types.unliteral(single if like.dtype.bitwidth == 32 else double)
)
def by_precision(b: Builder, like: Any, single: Any, double: Any) -> Any:
    """One of two constants, as a vector or pointer is of float32 or of float64."""
    return single if intrinsic.bit_width(getattr(like.type, "pointee", like.type)) == 32 else double


# Lane by lane


@intrinsic.returns(intrinsic.same)
def fma(b: Builder, x: Any, y: Any, z: Any) -> Any:
    """x·y + z, fused where the CPU can."""
    return b.elementwise("fmuladd", x, y, z)


@intrinsic.returns(intrinsic.same)
def polynomial(b: Builder, x: Any, coefficients: Any) -> Any:
    """Horner's rule on a tuple of constants, lowest degree first."""
    *lower, value = cgutils.unpack_tuple(b, coefficients)
    for coefficient in reversed(lower):
        value = fma(b, value, x, coefficient)
    return value


@intrinsic.returns(lambda mask, x, y: intrinsic.same(x, y))
def where(b: Builder, mask: Any, x: Any, y: Any) -> Any:
    return b.select(mask, *b.alike(x, y))


@intrinsic.returns(intrinsic.same)
def maximum(b: Builder, x: Any, y: Any) -> Any:
    """The larger, or y if either is NaN."""
    return where(b, b.fcmp_ordered(">", *b.alike(x, y)), x, y)


@intrinsic.returns(intrinsic.same)
def minimum(b: Builder, x: Any, y: Any) -> Any:
    """The smaller, or y if either is NaN."""
    return where(b, b.fcmp_ordered("<", *b.alike(x, y)), x, y)


@intrinsic.returns(intrinsic.same)
def sqrt(b: Builder, x: Any) -> Any:
    return b.elementwise("sqrt", x)


@intrinsic.returns(intrinsic.same)
def copysign(b: Builder, magnitude: Any, sign: Any) -> Any:
    return b.elementwise("copysign", magnitude, sign)


@intrinsic.returns(intrinsic.mask_of)
def signbit(b: Builder, x: Any) -> Any:
    integers = b.as_integers(x)
    return b.icmp_signed("<", integers, integers.type(None))


@intrinsic.returns(intrinsic.same)
def shift_bits(b: Builder, x: Any, places: Any) -> Any:
    """The floats whose bits are those of x, shifted to the left."""
    integers = b.as_integers(x)
    return b.bitcast(b.shl(*b.alike(integers, b.trunc(places, integers.type.element))), x.type)


@intrinsic.returns(intrinsic.same)
def tally(b: Builder, counts: Any, mask: Any) -> Any:
    """Step to the next float in the mask's lanes: one instruction, where adding a 1 or a 0 takes two."""
    integers = b.as_integers(counts)
    return b.bitcast(b.sub(integers, b.sext(mask, integers.type)), counts.type)


@intrinsic.returns(intrinsic.same)
def with_bits(b: Builder, like: Any, first: Any, step: Any) -> Any:
    """Lane i has the bits of the integer first + i·step. It is no number to calculate with."""
    kind = b.as_integers(like).type
    first, step = (b.broadcast(b.trunc(each, kind.element), kind) for each in (first, step))
    return b.bitcast(b.add(first, b.mul(step, kind(list(range(kind.count))))), like.type)


@intrinsic.returns(intrinsic.same)
def add_bits(b: Builder, x: Any, y: Any) -> Any:
    return b.bitcast(b.add(b.as_integers(x), b.as_integers(y)), x.type)


@intrinsic.returns(intrinsic.same)
def exponent(b: Builder, x: Any) -> Any:
    """⌊log₂ x⌋ of positive, normal numbers."""
    places, bias = (I32(23), I64(127)) if intrinsic.bit_width(x.type) == 32 else (I64(52), I64(1023))
    biased = b.lshr(*b.alike(b.as_integers(x), places))
    return b.fsub(*b.alike(b.sitofp(b.trunc(biased, ir.VectorType(I32, x.type.count)), x.type), bias))


# Across lanes


@intrinsic.returns(intrinsic.always(types.float64))
def total(b: Builder, x: Any) -> Any:
    """The pairwise sum of the lanes, in double."""
    return b.reduce(b.fpext(x, ir.VectorType(b.result, x.type.count)), b.fadd)


@intrinsic.returns(intrinsic.always(types.float64))
def least(b: Builder, x: Any) -> Any:
    return b.fpext(b.reduce(x, lambda left, right: minimum(b, left, right)), b.result)


@intrinsic.returns(intrinsic.always(types.float64))
def lane(b: Builder, x: Any, index: Any) -> Any:
    return b.fpext(b.extract_element(x, index), b.result)


@intrinsic.returns(intrinsic.same)
def shift_up(b: Builder, x: Any) -> Any:
    """Lane i moves to i + 1 and 0 enters: a polynomial times z."""
    return b.shuffle(x, [x.type.count, *range(x.type.count - 1)])


@intrinsic.returns(intrinsic.same)
def shift_down(b: Builder, x: Any) -> Any:
    return b.shuffle(x, list(range(1, x.type.count + 1)))


@intrinsic.returns(intrinsic.same)
def exchange(b: Builder, x: Any, distance: Any) -> Any:
    """Lane i swaps with lane i xor distance: a step of a butterfly. The distance must be 1, 2 or 4."""
    result = x
    for step in (1, 2, 4):
        swapped = b.shuffle(x, [(i ^ step) % x.type.count for i in range(x.type.count)])
        result = b.select(b.icmp_signed("==", distance, I64(step)), swapped, result)
    return result


@intrinsic.returns(intrinsic.always(types.none))
def transpose(b: Builder, source: Any, target: Any) -> None:
    """Transpose a square of native vectors: within their halves first, since that is cheaper."""
    lanes = source.type.pointee.count
    half, rows = lanes // 2, [b.load(b.gep(source, [I64(i)])) for i in range(lanes)]

    def pick(x: Any, y: Any, order: list[int]) -> Any:
        return b.shuffle_vector(x, y, ir.VectorType(I32, lanes)(order))

    def zipped(x: Any, y: Any, start: int) -> Any:
        return pick(x, y, [i // half * half + start + i % half // 2 + i % 2 * lanes for i in range(lanes)])

    for _ in range(half.bit_length() - 1):
        firsts = [i for i in range(lanes) if i % half < half // 2]
        rows = [zipped(rows[i], rows[i + half // 2], start) for i in firsts for start in (0, half // 2)]
    for i in range(lanes):
        order = [i // half * half + j % half + j // half * lanes for j in range(lanes)]
        b.store(pick(rows[i % half], rows[i % half + half], order), b.gep(target, [I64(i)]))


@intrinsic.returns(intrinsic.always(types.int64))
def bits(b: Builder, mask: Any) -> Any:
    return b.mask_bits(mask)


@intrinsic.returns(intrinsic.always(types.int64))
def count(b: Builder, mask: Any) -> Any:
    return b.ctpop(b.mask_bits(mask))


# Scalars


@intrinsic.returns(intrinsic.always(types.int64))
def lowest_bit(b: Builder, word: Any) -> Any:
    return b.cttz(word, cgutils.true_bit)


@intrinsic.returns(intrinsic.always(types.float64))
def product_error(b: Builder, x: Any, y: Any) -> Any:
    """What x·y loses when it is rounded to a double."""
    return b.fma(x, y, b.fneg(b.fmul(x, y)))
