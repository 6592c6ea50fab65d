"""Sorting networks on a block of vectors, lane by lane. None may hold a NaN."""

from typing import Any

from numba.core import cgutils

from logesp._methods.simd import vector
from logesp._methods.simd.intrinsic import I64, Builder, returns

#: Batcher's odd-even network for eight, which has the fewest comparisons: 19.
_SORT = (
    *((0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7), (1, 2), (5, 6)),
    *((0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6)),
)
#: This one sorts eight that fall and then rise, or the reverse.
_SORT_BITONIC = tuple((i, i + step) for step in (4, 2, 1) for i in range(8) if not i & step)


def _run(b: Builder, network: tuple[tuple[int, int], ...], values: list[Any]) -> list[Any]:
    for i, j in network:
        values[i], values[j] = (
            vector.maximum(b, values[i], values[j]),
            vector.minimum(b, values[j], values[i]),
        )
    return values


@returns(lambda block: block)
def descending(b: Builder, block: Any) -> Any:
    return cgutils.pack_array(b, _run(b, _SORT, cgutils.unpack_tuple(b, block)))


@returns(lambda pointer, block: block)
def merge_into(b: Builder, pointer: Any, block: Any) -> Any:
    """Of two descending blocks, leave the larger half at the pointer and give the smaller, in order."""
    places = [b.gep(pointer, [I64(i)]) for i in range(block.type.count)]
    pairs = [*zip(map(b.load, places), reversed(cgutils.unpack_tuple(b, block)), strict=True)]
    for place, value in zip(
        places, _run(b, _SORT_BITONIC, [vector.maximum(b, x, y) for x, y in pairs]), strict=True
    ):
        b.store(value, place)
    return cgutils.pack_array(b, _run(b, _SORT_BITONIC, [vector.minimum(b, y, x) for x, y in pairs]))
