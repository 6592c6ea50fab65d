"""The kernels as Python sees them: make a batch of a problem, split it into jobs, and call the entries."""

import struct
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from logesp._arrays import loss_hessian
from logesp._methods.simd import library, regimes, threads
from logesp._methods.simd.batch import ARRAYS, BLOCK, Batch, Goal
from logesp._problem import Array, Problem, Result
from logesp._quantities import F

#: Scores that repay waking one more thread.
_SCORES_A_THREAD = 2**16
#: The most scores in a job, unless one row has more: Ctrl-C is heard between jobs.
_SCORES_A_JOB = 2**20
#: A row costs up to about this many scores' worth on top of its own.
_ROW_COST = 200

_STRUCT = struct.Struct("".join("d" if kind is float else "Q" for kind in Batch.__annotations__.values()))
_UNUSED, _HEADER = np.empty(0), object.__basicsize__
_NO_BATCH = Batch._make([_UNUSED] * ARRAYS + [0] * (len(Batch._fields) - ARRAYS))
_IN_PARTS = {Goal.LOG_SOFTMAX, Goal.ENTROPY, Goal.LOG_PROB}
_PER_SCORE = {Goal.HESSIAN, Goal.LOG_SOFTMAX, Goal.PULLBACK}
_NOTE_CENTRES = {*_IN_PARTS, Goal.PULLBACK}
_TAKE_A_MATRIX = {Goal.HESSIAN, Goal.LOG_PROB, Goal.PULLBACK}
_ALWAYS_WRITE_ROWS = {*_PER_SCORE, Goal.ENTROPY, Goal.DRAW}
_PULLBACK = Goal.PULLBACK  # An enum's members are slow to look up.


def solve(goal: Goal, problem: Problem) -> Result:
    """A draw takes the place of a gradient, and its value is 0, or NaN if the row has no distribution."""
    batch, shape = _batch(goal, problem), problem.rows.shape
    rows, n = len(batch.values), batch.n
    cost = rows * (5 * n if 4 * n < _ROW_COST else n + _ROW_COST)
    workers = 1 if cost < 2 * _SCORES_A_THREAD else min(threads.allowed(), rows, cost // _SCORES_A_THREAD)
    if workers == 1 and cost <= _SCORES_A_JOB:
        _run(batch, np.arange(rows, dtype=np.int64), _scratch(batch))
    else:
        # A few jobs each, so that a thread that starts late does not hold up the rest.
        step = -(-rows // max(1 if workers == 1 else 4 * workers, cost // _SCORES_A_JOB))
        threads.share(partial(_work, batch, step), range(0, rows, step), workers)

    grads = batch.grads
    if batch.grad_stride > 1:
        grads = grads.reshape((*shape[:-2], n, batch.stride)).swapaxes(-1, -2)
    elif batch.want_grad and grads.shape != shape:
        grads = grads.reshape(shape)
    return (grads, None) if goal in _PER_SCORE else (batch.values, grads if problem.want_grad else None)


logsumexp_k = partial(solve, Goal.F)
topk_loss = partial(solve, Goal.LOSS)
hessian_k = partial(solve, Goal.HESSIAN)
log_softmax_k = partial(solve, Goal.LOG_SOFTMAX)
entropy_k = partial(solve, Goal.ENTROPY)
log_prob_k = partial(solve, Goal.LOG_PROB)
sample_k = partial(solve, Goal.DRAW)
kth_largest = partial(solve, Goal.CENTRE)
log_softmax_pullback = partial(solve, Goal.PULLBACK)
topk_loss_hessian = partial(loss_hessian.topk_loss_hessian, sys.modules[__name__])


def subset_sizes(problem: Problem) -> Array:
    """NumPy's own sum of booleans would cost as much as log P(A) does."""
    rows, sizes = problem.rows, np.empty(len(problem.rows), np.int64)
    batch = _batch(Goal.F, Problem(F, rows, 0, 0.0))._replace(chosen=_packed(problem.chosen), orders=sizes)
    _pass("distribution.count_chosen", batch, len(rows))
    return sizes


def convert(name: str, source: Array, target: Array) -> None:
    """By an entry of ``halves``. The two arrays are dense, and laid out alike."""
    batch = _NO_BATCH._replace(scores=source, grads=target, n=source.size)
    _call(regimes.entry(name, np.dtype(np.float32)), batch, _UNUSED, _UNUSED, 0)


def all_orders(problem: Problem) -> Result:
    scores, tau = problem.rows, problem.tau
    (rows, n), entry = scores.shape, regimes.entry("all_orders.solve_rows", scores.dtype)
    batch, values = _batch(Goal.ALL_ORDERS, problem), np.empty((rows, n + 1), scores.dtype)

    def work(numbers: Iterator[int]) -> None:
        scratch = _scratch(batch)
        for r in numbers:
            _call(
                entry,
                batch._replace(scores=np.sort(scores[r])[::-1].copy(), values=values[r]),
                scratch,
                _UNUSED,
                1,
            )

    threads.share(work, range(rows), min(threads.allowed(), rows))
    # Where one subset dominates and F is nearly 0, the kernel for one order keeps more of its digits.
    for r, order in np.argwhere(np.abs(values[:, 1:-1]) < tau / 2).tolist():
        values[r, order + 1] = logsumexp_k(Problem(F, scores[r : r + 1], order + 1, tau))[0][0]
    return values, None


def _batch(goal: Goal, problem: Problem) -> Batch:
    """With room for the results. Its scores and vectors are packed only a job at a time."""
    scores, k = problem.rows, problem.k
    dtype, n, k_a_row, stride = scores.dtype, scores.shape[-1], not isinstance(k, int), 1
    rows, want_grad = scores.size // n, problem.want_grad or goal in _ALWAYS_WRITE_ROWS
    is_hessian = problem.vector is not None
    vectors = problem.vector.astype(dtype, copy=False) if is_hessian else _UNUSED
    if (scores.ndim > 2 or not scores.flags.c_contiguous) and problem.quantity.may_stack:
        if not k_a_row and regimes.is_short(goal, n, k) and _is_interleaved(scores):
            stride = scores.shape[-2]
        scores, vectors = _as_matrix(scores, stride), _as_matrix(vectors, stride) if is_hessian else _UNUSED
    return Batch(
        scores,
        vectors,
        _UNUSED if problem.logs is None else np.ascontiguousarray(problem.logs, dtype),
        _UNUSED if problem.labels is None else np.ascontiguousarray(problem.labels, np.int64),
        _UNUSED if problem.chosen is None else problem.chosen,
        _UNUSED if problem.seeds is None else np.ascontiguousarray(problem.seeds, np.int64),
        np.ascontiguousarray(k, np.int64) if k_a_row else _UNUSED,
        np.empty(rows, dtype),
        np.empty(scores.shape, dtype) if want_grad else _UNUSED,
        np.empty((rows, 2), dtype) if goal in _NOTE_CENTRES else _UNUSED,
        goal,
        want_grad,
        k_a_row,
        0 if k_a_row else k,
        n,
        stride,
        stride if want_grad and (problem.keeps_layout or is_hessian) else 1,
        problem.tau,
        problem.alpha,
        problem.divisor or (problem.tau if is_hessian else 1.0),
    )


def _as_matrix(array: Array, stride: int) -> Array:
    if stride > 1:
        return np.ascontiguousarray(array.swapaxes(-1, -2)).reshape(-1, stride)
    return array.reshape(-1, array.shape[-1])


def _is_interleaved(scores: Array) -> bool:
    """Whether neighbouring rows lie side by side, as the pixels of an image do, and so as lanes do."""
    if scores.strides[-1] == scores.itemsize or scores.shape[-2] < BLOCK:
        return False
    flags = scores.swapaxes(-1, -2).flags
    return bool(flags.c_contiguous and flags.aligned)


def _scratch(batch: Batch) -> Array:
    return np.empty(regimes.scratch_size(batch.n), batch.scores.dtype)


def _work(batch: Batch, step: int, starts: Iterator[int]) -> None:
    """Take jobs of ``step`` rows while there are any."""
    scratch, arrays = _scratch(batch), list[Array](batch[:ARRAYS])
    for start in starts:
        pending = np.arange(start, min(start + step, len(batch.values)), dtype=np.int64)
        if batch.stride > 1:  # Interleaved rows cannot be sliced apart.
            _run(batch, pending, scratch)
        else:
            own: Any = (array[start : start + step] for array in arrays)
            _run(Batch(*own, *batch[ARRAYS:]), pending - start, scratch)


def _run(batch: Batch, pending: Array, scratch: Array) -> None:
    goal, n, dtype = batch.goal, batch.n, scratch.dtype
    is_packed = batch.vectors.flags.carray and batch.chosen.flags.carray if goal in _TAKE_A_MATRIX else True
    if not (is_packed and batch.scores.flags.carray):
        batch = batch._replace(
            scores=_packed(batch.scores), vectors=_packed(batch.vectors), chosen=_packed(batch.chosen)
        )
    if goal is _PULLBACK:
        divided = np.empty_like(batch.vectors)
        _pass("pullback.divide_rows", batch._replace(grads=divided), len(pending))
        _run(batch._replace(goal=Goal.HESSIAN, vectors=divided), pending, scratch)
        _pass("pullback.finish_rows", batch, len(pending))
        return
    # Another regime would give a seed another draw, so these keep to the one that they have always had.
    is_hard = batch.tau == 0 and (goal is not Goal.DRAW or batch.k_a_row)
    for k, rows in regimes.groups(goal, n, batch.orders) if batch.k_a_row else [(batch.k, pending)]:
        left = len(rows)
        for entry in regimes.chain(goal, n, k, is_hard, dtype):
            if not (left := _call(entry, batch, scratch, rows, left)):
                break
    if goal in _IN_PARTS:  # Now, while the rows may still be in the cache.
        _pass("distribution.finish_rows", batch, len(pending))


def _pass(name: str, batch: Batch, rows: int) -> None:
    """By an entry that takes the first so many rows, and needs no scratch."""
    _call(regimes.entry(name, batch.scores.dtype), batch, _UNUSED, _UNUSED, rows)


def _packed(matrix: Array) -> Array:
    return matrix if matrix.flags.c_contiguous and matrix.flags.aligned else matrix.copy()


def _call(entry: library.Entry, batch: Batch, scratch: Array, pending: Array, count: int) -> int:
    packed = _STRUCT.pack(*map(id, batch[:ARRAYS]), *batch[ARRAYS:-3], id(scratch), id(pending), count)
    return entry(packed, _HEADER)
