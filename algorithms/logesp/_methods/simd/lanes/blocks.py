"""Arithmetic on the polynomial of a block of weights, unrolled as it is compiled.

A number is a vector, or a pair of vectors: a value and its derivative. The same code thus gives the
gradient and the Hessian. A product Π(1 + w·z) is held without its constant 1, lowest degree first.
"""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from logesp._methods.simd.batch import BLOCK
from logesp._methods.simd.intrinsic import I64, Builder, always, returns, suffix


def _size(pointer: Any) -> int:
    """Of a Numba type or an LLVM value. With derivatives it is half a block, so as to stay in registers."""
    is_pair = (
        isinstance(pointer.dtype, types.UniTuple)
        if isinstance(pointer, types.Type)
        else isinstance(pointer.type.pointee, ir.ArrayType)
    )
    return BLOCK // 2 if is_pair else BLOCK


def _parts(b: Builder, number: Any) -> Any:
    return cgutils.unpack_tuple(b, number) if isinstance(number.type, ir.ArrayType) else [number]


def _number(b: Builder, parts: Sequence[Any]) -> Any:
    return cgutils.pack_array(b, parts) if len(parts) > 1 else parts[0]


def _add(b: Builder, x: Any, y: Any) -> Any:
    return _number(b, [b.fadd(*pair) for pair in zip(_parts(b, x), _parts(b, y), strict=True)])


def _sum_of_products(b: Builder, pairs: Iterable[tuple[Any, Any]], start: Any = None) -> Any:
    def fma(x: Any, y: Any, z: Any) -> Any:
        return b.fmul(x, y) if z is None else b.intrinsic(f"fmuladd.{suffix(x.type)}", x.type, x, y, z)

    value, derivative, *_ = [*_parts(b, start), None] if start is not None else [None, None]
    for pair in pairs:
        x, y = (_parts(b, number) for number in pair)
        value = fma(x[0], y[0], value)
        if len(x) > 1:
            derivative = fma(x[0], y[1], fma(x[1], y[0], derivative))
    return _number(b, [part for part in (value, derivative) if part is not None])


def _read(b: Builder, pointer: Any, count: int, step: int = 1) -> list[Any]:
    return [b.load(b.gep(pointer, [I64(step * i)])) for i in range(count)]


def _write(b: Builder, pointer: Any, numbers: Sequence[Any]) -> None:
    for i, number in enumerate(numbers):
        b.store(number, b.gep(pointer, [I64(i)]))


def _product(b: Builder, weights: list[Any]) -> list[Any]:
    if (half := len(weights) // 2) == 0:
        return weights
    left, right = _product(b, weights[:half]), _product(b, weights[half:])
    return [
        _sum_of_products(
            b,
            [(left[i], right[j - 1 - i]) for i in range(half) if 0 <= j - 1 - i < half],
            _add(b, left[j], right[j]) if j < half else None,
        )
        for j in range(2 * half)
    ]


def _leave_each_out(b: Builder, weights: Any, kept: Any, outside: list[Any]) -> None:
    """Each weight is read when it is needed and each result written at once, which spares registers."""
    if (half := (len(outside) - 1) // 2) == 0:
        b.store(_sum_of_products(b, [(b.load(weights), outside[1])]), weights)
        b.store(outside[0], kept)
        return
    inner = {}
    for start in (half, 0):
        other = _product(b, _read(b, b.gep(weights, [I64(half - start)]), half))
        terms = (zip(other, outside[j + 1 :], strict=False) for j in range(half + 1))
        inner[start] = [_sum_of_products(b, pairs, outside[j]) for j, pairs in enumerate(terms)]
    for start in (0, half):
        _leave_each_out(b, b.gep(weights, [I64(start)]), b.gep(kept, [I64(start)]), inner[start])


@returns(always(types.int64))
def block_size(b: Builder, like: Any) -> Any:
    return I64(_size(like))


@returns(lambda like, value: types.unliteral(like.dtype))
def constant(b: Builder, like: Any, value: Any) -> Any:
    """A number like those at the pointer, with derivative 0."""
    vector, *derivative = _parts(b, b.result(None))
    return _number(b, [b.broadcast(value, vector.type), *derivative])


@returns(lambda number, factor: number)
def scaled(b: Builder, number: Any, factor: Any) -> Any:
    return _number(b, [b.fmul(*b.alike(part, factor)) for part in _parts(b, number)])


@returns(always(types.none))
def multiply_block(b: Builder, weights: Any, polynomial: Any) -> None:
    _write(b, polynomial, _product(b, _read(b, weights, _size(weights))))


@returns(lambda pointer: types.UniTuple(pointer.dtype, _size(pointer)))
def read_block(b: Builder, pointer: Any) -> Any:
    return cgutils.pack_array(b, _read(b, pointer, _size(pointer)))


def _convolved(b: Builder, polynomial: list[Any], shift: Any, numbers: list[Any], lost: Any) -> Any:
    pairs = list(zip(polynomial, numbers[1:], strict=False))
    # Two chains, since one would wait on itself. The first number comes last, being often the largest.
    chains = [_sum_of_products(b, chain) for chain in (pairs[::-2], pairs[-2::-2]) if chain]
    if len(_parts(b, shift)) == 1:
        return reduce(partial(_add, b), [*chains, numbers[0]])
    step, d_step = _parts(b, reduce(partial(_add, b), [*chains, b.load(lost)]))
    first, d_first = _parts(b, numbers[0])
    value = b.fadd(first, step)
    d_step = _sum_of_products(b, [(b.fneg(_parts(b, shift)[1]), value)], d_step)
    d_value = b.fadd(d_first, d_step)
    b.store(_number(b, [b.fsub(step, b.fsub(value, first)), b.fsub(d_step, b.fsub(d_value, d_first))]), lost)
    return _number(b, [value, d_value])


@returns(lambda *kinds: kinds[1] if isinstance(kinds[-1], types.Literal) else None)
def convolved(b: Builder, polynomial: Any, shift: Any, pointer: Any, lost: Any, step: Any) -> Any:
    """x[0] + Σ polynomial[i − 1]·x[step·i], for x at the pointer.

    With derivatives, the logarithmic one is lowered by that of ``shift``, and the sum is compensated in
    ``lost``: a run of equal, tiny weights would otherwise round a coefficient the same way in every block.
    """
    numbers = _read(b, pointer, _size(pointer) + 1, step.constant)
    return _convolved(b, cgutils.unpack_tuple(b, polynomial), shift, numbers, lost)


@returns(lambda *kinds: types.none if isinstance(kinds[-1], types.Literal) else None)
def convolve_edge(
    b: Builder, polynomial: Any, shift: Any, source: Any, target: Any, lost: Any, last: Any, step: Any
) -> None:
    """Write `convolved` numbers from an end of an array inward, where their sums are short.

    That is at ``step``·j for j up to ``last``, but within a block. The target may be the source.
    """
    factors, size = cgutils.unpack_tuple(b, polynomial), _size(source)
    numbers = _read(b, source, size, step.constant)
    for j in range(size):
        with b.if_then(b.icmp_signed("<=", I64(j), last)):
            place = [I64(step.constant * j)]
            b.store(_convolved(b, factors, shift, numbers[j::-1], b.gep(lost, place)), b.gep(target, place))


@returns(lambda pointer: types.UniTuple(pointer.dtype, _size(pointer) + 1))
def no_sums(b: Builder, like: Any) -> Any:
    return b.result(None)


@returns(lambda sums, factor, pointer: sums)
def accumulated(b: Builder, sums: Any, factor: Any, pointer: Any) -> Any:
    """sums[i] + factor·x[i], for x at the pointer."""
    pairs = zip(cgutils.unpack_tuple(b, sums), _read(b, pointer, _size(pointer) + 1), strict=True)
    return cgutils.pack_array(b, [_sum_of_products(b, [(factor, x)], total) for total, x in pairs])


@returns(always(types.none))
def leave_each_out(b: Builder, weights: Any, outside: Any, kept: Any) -> None:
    """Split Σ outside[j]·(the block's coefficient j) in two for each weight.

    The terms without it go to ``kept``, and those with it replace the weight.
    """
    _leave_each_out(b, weights, kept, cgutils.unpack_tuple(b, outside))
