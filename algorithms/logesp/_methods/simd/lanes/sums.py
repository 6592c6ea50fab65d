"""The sums that F, the loss and the parts of F all need of a tile of short rows.

With A and B the products over the few and over the many, σ_k over its largest term is Σ A_m·B_m: m scores
leave the few, and m enter. With one fewer among the few it is Σ A_{m+1}·B_m.
"""

from typing import NamedTuple

from logesp._methods.simd import vector
from logesp._methods.simd.batch import Batch, Goal
from logesp._methods.simd.jit import inline, kernel, macro
from logesp._methods.simd.lanes import product, sides
from logesp._methods.simd.lanes.product import Side
from logesp._methods.simd.lanes.sides import Split
from logesp._methods.simd.scale import scale_for
from logesp._methods.simd.underflow import start_flushing, stop_flushing
from logesp._methods.simd.vector import Pointer, Vector

#: As `arrangement` takes it, for one lane.
_WORK = 0.4


@kernel
def _multiply_out(
    few: Side, many: Side, is_loss: bool, one_fewer: bool, want_grad: bool
) -> tuple[Vector, Vector]:
    """Σ A_m·B_m less its first term, which is 1; and Σ A_{m+1}·B_m.

    The gradient is that of the first sum, or with ``one_fewer`` of the second.
    """
    state = start_flushing()
    a, b = product.multiply(few), product.multiply(many)
    excess = fewer = vector.widen(vector.full_like(a[0], 0.0))
    for m in range(few.degree, 0, -1):
        excess = vector.fma(vector.widen(vector.opaque(a)[m]), vector.widen(b[m]), excess)
        fewer = vector.fma(vector.widen(a[m]), vector.widen(b[m - 1]), fewer)
    unscale = 1 / (product.scale_of(few) * product.scale_of(many))
    excess, fewer = excess * unscale, fewer * unscale
    if want_grad:
        if is_loss:  # Its gradient is the difference between those of the two orders, and is linear in these.
            ratio, below = vector.narrow((1.0 + excess) / fewer, a[0]), vector.full_like(a[0], 0.0)
            for m in range(few.degree + 1):
                a[m], b[m], below = (
                    vector.fma(-ratio, vector.opaque(a)[m + 1], a[m]),
                    vector.fma(ratio, below, -b[m]),
                    b[m],
                )
        elif one_fewer:
            below = vector.full_like(a[0], 0.0)
            for m in range(few.degree + 1):
                a[m], b[m], below = vector.opaque(a)[m + 1], below, b[m]
        product.pull_back(many, a)
        product.pull_back(few, b)
    stop_flushing(state)
    return excess, fewer


@inline
def _count_ties(scores: Pointer, n: int, centre: Vector) -> Vector:
    ties = zero = vector.full_like(centre, 0.0)
    for i in range(n):
        ties += vector.where(scores[i] == centre, 1.0, zero)
    return ties


class Space(NamedTuple):
    """Vectors with a lane for each row of a tile. The weights become the gradient."""

    scores: Pointer
    weights: Pointer
    largest: Pointer
    moves: Pointer


class Sums(NamedTuple):
    """What all goals need of a tile."""

    k: int
    sign: float
    size: int
    split: Split
    few: Side
    many: Side
    moved: int
    #: Whether τ does not matter, and then how many scores are tied with the centre.
    is_hard: bool
    ties: Vector
    #: σ_k over its largest term, less 1; and two numbers whose ratio is σ_k/σ_{k−1}, or its reciprocal.
    excess: Vector
    top: Vector
    fewer: Vector


@macro
def sums_of(batch: Batch, k: int, space: Space, few: Side, many: Side) -> Sums:
    """The sides are those of the tile before, whose room is used again if they are as large."""
    n, is_loss = batch.n, batch.goal == Goal.LOSS
    wants_ratio, like = is_loss or batch.goal == Goal.LOG_SOFTMAX, vector.native(batch.scores, 0.0)
    sign, size = sides.sign_and_few(n, k, wants_ratio)
    split = sides.select(space.scores, n, sign, size, space.largest)
    is_hard, ties, moved = batch.tau == 0 or size == 0, like, 0
    if is_hard:
        ties = _count_ties(space.scores, n, split.centre)
        excess = vector.widen(like)
        top = vector.widen(ties - split.places) + 1.0
        fewer = vector.widen(split.places)
    else:
        arranged = sides.arrangement(n, size, _WORK / vector.width(like))
        weights = vector.cast(space.weights, batch.scores)
        if size != few.degree:
            many = product.side_at(
                vector.offset(space.weights, arranged.many_at), many.kept, arranged.many, size
            )
            few = product.side_at(
                vector.offset(space.weights, arranged.few_at), product.end_of(many), size, size
            )
        scale = scale_for(weights, k * batch.tau if is_loss else batch.tau)
        sides.weigh(vector.cast(space.scores, weights), n, split.centre, scale, weights)
        moved = sides.locate(space.scores, n, split, arranged, space.moves)
        sides.move_out(weights, space.moves, moved)
        excess, fewer = _multiply_out(few, many, is_loss, wants_ratio and sign < 0, bool(batch.want_grad))
        top = 1.0 + excess
    return Sums(k, sign, size, split, few, many, moved, is_hard, ties, excess, top, fewer)
