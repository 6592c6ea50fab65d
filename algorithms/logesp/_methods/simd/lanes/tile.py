"""A tile is as many rows of one k as a vector has lanes. Here they are chosen, read and written."""

from typing import NamedTuple

from logesp._methods.simd import vector
from logesp._methods.simd.batch import BLOCK, MAX_LANES, Batch
from logesp._methods.simd.jit import inline, kernel
from logesp._methods.simd.rows import order_of
from logesp._methods.simd.vector import Pointer


class Tile(NamedTuple):
    """Each lane's row, and where it starts. Any lanes from ``size`` on are spare, and repeat the last row."""

    rows: Pointer
    starts: Pointer
    size: int
    n: int
    stride: int


@inline
def tile_at(batch: Batch, first: int, rows: Pointer, starts: Pointer) -> Tile:
    """The pending rows from ``first`` on, as far as they share a k and, if interleaved, lie side by side."""
    lanes, r = vector.width(vector.native(batch.scores, 0.0)), batch.pending[first]
    within = r % batch.stride if batch.stride > 1 else 0
    count = min(lanes, batch.pending_count - first, batch.stride - within if batch.stride > 1 else lanes)
    while order_of(batch, batch.pending[first + count - 1]) != order_of(batch, r):
        count -= 1
    for lane in range(lanes):
        rows[lane] = batch.pending[first + min(lane, count - 1)]
        starts[lane] = (rows[lane] - within) * batch.n + within
    return Tile(rows, starts, count, batch.n, batch.stride)


@inline
def as_rows(tile: Tile, lanes: int) -> Tile:
    """The same rows, in an array where each is contiguous."""
    for lane in range(lanes):
        tile.starts[lane] = tile.rows[lane] * tile.n
    return Tile(tile.rows, tile.starts, tile.size, tile.n, 1)


@kernel
def read(tile: Tile, source: Pointer, columns: Pointer) -> None:
    """Fill n vectors, or a whole square of them if that is more."""
    like = vector.native(source, 0.0)
    if tile.stride > 1:
        for i in range(tile.n):
            vector.opaque(columns)[i] = vector.load_before(
                vector.offset(source, tile.starts[0] + i * tile.stride), 0, tile.size, like
            )
        return
    lanes, square = vector.width(like), vector.local(like, MAX_LANES)
    for i in range(0, tile.n, lanes):
        start = max(min(i, tile.n - lanes), 0)  # The last square overlaps, since masks are slow.
        for lane in range(lanes):
            square[lane] = vector.load_before(vector.offset(source, tile.starts[lane]), start, tile.n, like)
        vector.transpose(square, vector.offset(columns, start))


@kernel
def write(tile: Tile, columns: Pointer, target: Pointer) -> None:
    like = vector.native(target, 0.0)
    lanes, square = vector.width(like), vector.local(like, MAX_LANES)
    if tile.stride > 1:
        for i in range(tile.n):
            vector.store_before(
                vector.offset(target, tile.starts[0] + i * tile.stride),
                0,
                tile.size,
                vector.opaque(columns)[i],
            )
    elif tile.n < min(lanes, BLOCK):
        for lane in range(tile.size):
            for i in range(tile.n):
                target[tile.starts[lane] + i] = vector.cast(vector.opaque(vector.offset(columns, i)), target)[
                    lane
                ]
    else:
        for i in range(0, tile.n, lanes):
            start = max(min(i, tile.n - lanes), 0)
            vector.transpose(vector.offset(columns, start), square)
            for lane in range(lanes - 1, -1, -1):  # So that the last row overwrites the spare lanes.
                vector.store_before(vector.offset(target, tile.starts[lane]), start, tile.n, square[lane])
