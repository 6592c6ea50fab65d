"""Split a batch into jobs, share them among threads, and take each through its compiled entries."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from logesp._method import Array
from logesp._methods.simd import threads
from logesp._methods.simd.batch import Batch
from logesp._methods.simd.regimes import Chain, Regimes, compiled, scratch_size

#: Scores that repay waking one more thread.
_SCORES_A_THREAD = 2**16
#: The most scores in a job, unless one row has more: Ctrl-C is heard between jobs.
_SCORES_A_JOB = 2**20
#: A row costs up to about this many scores' worth on top of its own.
_ROW_COST = 200

#: What is left to do for some rows once they are solved, while they may still be in the cache.
Finish: TypeAlias = Callable[[slice], object]


def solve(
    plan: Regimes, chain: Chain | None, arrays: tuple[Array, ...], numbers: Any, finish: Finish | None = None
) -> None:
    """The arrays are those of a `Batch` up to ``centres``. Without a chain, each row has its own k."""
    rows, n = len(arrays[3]), numbers[0]
    cost = rows * (n + min(4 * n, _ROW_COST))
    workers = 1 if cost < 2 * _SCORES_A_THREAD else min(threads.allowed(), rows, cost // _SCORES_A_THREAD)
    if workers == 1 and cost <= _SCORES_A_JOB:
        scratch = np.empty(scratch_size(n), arrays[0].dtype)
        _run(plan, chain, *arrays, np.arange(rows, dtype=np.int64), scratch, numbers)
        if finish:
            finish(slice(None))
    else:
        # A few jobs each, so that a thread that starts late does not hold up the rest.
        step = -(-rows // max(1 if workers == 1 else 4 * workers, cost // _SCORES_A_JOB))
        threads.share(
            partial(_work, plan, chain, arrays, numbers, finish, step), range(0, rows, step), workers
        )


def _work(
    plan: Regimes,
    chain: Chain | None,
    arrays: tuple[Array, ...],
    numbers: Any,
    finish: Finish | None,
    step: int,
    starts: Iterator[int],
) -> None:
    """Take jobs of ``step`` rows while there are any."""
    (n, stride, *_), rows, orders = numbers, len(arrays[3]), arrays[4]
    scratch = np.empty(scratch_size(n), arrays[0].dtype)
    for start in starts:
        own, pending = slice(start, start + step), np.arange(start, min(start + step, rows), dtype=np.int64)
        if stride > 1:  # Interleaved rows cannot be sliced apart.
            _run(plan, chain, *arrays, pending, scratch, numbers)
        else:
            parts = (array if chain and array is orders else array[own] for array in arrays)
            _run(plan, chain, *parts, pending - start, scratch, numbers)
        if finish:
            finish(own)


def _run(plan: Regimes, chain: Chain | None, *arguments: Any) -> None:
    """The arguments are the arrays of a `Batch`, and then a tuple of its numbers."""
    scores, vectors, grads, values, orders, labels, seeds, centres, pending, scratch, numbers = arguments
    scores, vectors = packed(scores), packed(vectors)
    for entries, left in ((chain, pending),) if chain else plan.groups(numbers[0], orders, numbers[3] == 0):
        for entry in entries:
            batch = Batch(
                scores, vectors, grads, values, orders, labels, seeds, centres, left, scratch, *numbers
            )
            if not (count := compiled(entry, scores.dtype)(batch)):
                break
            left = left[:count]


def packed(matrix: Array) -> Array:
    flags = matrix.flags
    return matrix if flags.c_contiguous and flags.aligned else matrix.copy()
