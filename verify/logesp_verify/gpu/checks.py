"""The GPU tests. Each returns, raises ``Skipped``, or fails by raising anything else."""

import itertools
import os
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeAlias

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import logesp
from logesp._problem import Array
from logesp_verify.judging.quantities.sample import MAX_DEVIATIONS, deviations

Check: TypeAlias = Callable[[], object]
#: k and τ: for the small-k kernels, for the other, and for the two ways into the hard limit.
PATHS = ((5, 0.7), (8, 0.7), (40, 0.7), (5, 0.0), (70, 0.7))


class Skipped(Exception):
    """This machine lacks what the check needs."""


def why_no_cuda_torch() -> str | None:
    if find_spec("torch") is None:
        return "torch is not installed"
    import torch

    return None if torch.cuda.is_available() else "this torch cannot use the GPU"


def has_cuda_jax() -> bool:
    if find_spec("jax") is None:
        return False
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # It would take most of the card.
    import jax

    return jax.default_backend() == "gpu"


def normal_scores(*shape: int) -> Array:
    return np.random.default_rng(0).normal(size=shape)


def _assert_as_on_host(scores: Array, k: Any, tau: float = 0.7, labels: Any = None, **options: Any) -> None:
    """CuPy scores give CuPy results on their device, and the numbers that a CPU method gives."""
    function: Any = logesp.logsumexp_k if labels is None else partial(logesp.topk_loss, labels=labels)
    before = scores.get()
    found = function(scores, k=k, tau=tau, return_grad=True, **options)
    expected = function(before, k=k, tau=tau, return_grad=True, **options | {"method": "divide_conquer"})
    for array, wanted in zip(found, expected, strict=True):
        assert_equal((type(array), array.device.id), (type(scores), scores.device.id))
        tolerance = min(64 * np.finfo(wanted.dtype).eps, 1e-3)
        assert_allclose(array.get(), wanted, rtol=tolerance, atol=tolerance, strict=True)
    assert_array_equal(scores.get(), before)


def dtypes() -> None:
    import cupy

    for dtype in ("float16", "float32", "float64", "int32", "bool"):
        scores = cupy.asarray(normal_scores(3, 70).astype(dtype))
        for k, tau in PATHS:
            _assert_as_on_host(scores, k, tau)
            _assert_as_on_host(scores, k, tau, labels=[0, 69, 7])


def _every_result(scores: Array, k: Any, tau: float) -> list[Array]:
    """Of every function, for CuPy scores that are a matrix. The operands depend on the row alone."""
    labels, is_positive = np.argmin(scores.get(), axis=1), scores > 0
    results = [
        *logesp.logsumexp_k(scores, k, tau, return_grad=True),
        *logesp.topk_loss(scores, labels, k, tau, return_grad=True),
        logesp.log_prob_k(scores, is_positive, tau),
        logesp.hessian_k(scores, k, tau, vector=is_positive.astype(scores.dtype)),
        logesp.log_softmax_k(scores, k, tau),
        logesp.entropy_k(scores, k, tau),
    ]
    return [each.get() for each in results]


def half_precision_is_float32_rounded_once() -> None:
    """Aligned and not, in each kernel. The smallest probabilities are subnormal."""
    import cupy

    for n, k in ((64, 5), (67, 5), (1101, 5), (67, 20), (300, 20)):
        scores = cupy.asarray((3 * normal_scores(3, n)).astype(np.float16))
        for found, wide in zip(
            *(_every_result(s, k, 0.7) for s in (scores, scores.astype(np.float32))), strict=True
        ):
            assert_array_equal(found, wide.astype(np.float16), strict=True)


def a_row_alone_and_in_any_tile() -> None:
    """Each has a k of its own and unlike neighbours, in a batch that ends partway through a tile."""
    import cupy

    for n in (1, 2, 7, 16, 17, 36, 70):
        rows, k = normal_scores(35, n).astype(np.float32), np.arange(35) % min(n, 5) + 1
        rows[1, 0], rows[2], rows[3, ::2], rows[4, 1:], rows[6] = np.nan, 0, np.inf, -np.inf, rows[6].round()
        whole = _every_result(cupy.asarray(rows), k, 0.7)
        for r in (*range(8), 34):
            for found, alone in zip(
                whole, _every_result(cupy.asarray(rows[[r]]), int(k[r]), 0.7), strict=True
            ):
                assert_array_equal(found[r], alone[0])


def strides_and_axes() -> None:
    import cupy

    batch = cupy.asarray(normal_scores(4, 140))
    repeated = cupy.broadcast_to(batch[0], (3, 140))
    for k, tau in PATHS:
        for view in (batch[:, 3:73], batch[::-2], batch[:, ::2], batch[:, ::-1], batch[1], repeated):
            _assert_as_on_host(view, k, tau)
        _assert_as_on_host(batch.reshape(2, 70, 4), k, tau, axis=1)


def empty_batches() -> None:
    import cupy

    for shape, k in (((0, 5), 2), ((2, 0, 5), 2), ((3, 0), 0)):
        _assert_as_on_host(cupy.zeros(shape, np.float32), k)


def a_k_for_each_row() -> None:
    import cupy

    for n in (4, 32, 40):
        row = cupy.asarray(normal_scores(n))
        _assert_as_on_host(row, np.arange(n + 1))
        _assert_as_on_host(row, cupy.asarray([1, n // 2, n]), labels=cupy.asarray([[0], [3]], dtype=np.int32))


def labels_out_of_range() -> None:
    import cupy

    scores, labels = cupy.asarray(normal_scores(4, 70)), cupy.asarray([-1, 69, 70, 2**32 + 1])
    for k, tau in PATHS:
        loss, grad = logesp.topk_loss(scores, labels, k, tau, return_grad=True)
        assert_array_equal(np.isnan(loss.get()), [True, False, True, True])
        assert_array_equal(np.isnan(grad.get()).sum(axis=1), [70, 0, 70, 70])
    np.testing.assert_raises(ValueError, logesp.topk_loss, scores, labels.get(), 5)


def another_method_on_cupy_arrays() -> None:
    import cupy

    _assert_as_on_host(cupy.asarray(normal_scores(2, 9)), 3, labels=cupy.asarray([1, 8]), method="sequential")


def the_rest_of_the_distribution() -> None:
    import cupy

    on_host = normal_scores(3, 70)
    scores = cupy.asarray(on_host)
    for k, tau in PATHS:
        draws = logesp.sample_k(scores, k, tau, rng=0)
        assert_array_equal(draws.get(), logesp.sample_k(on_host, k, tau, rng=0), strict=True)
        found = logesp.log_prob_k(scores, draws, tau).get()
        assert_allclose(found, logesp.log_prob_k(on_host, draws.get(), tau, method="fft"), atol=1e-13)
        for function in (logesp.log_softmax_k, logesp.entropy_k):
            assert_allclose(
                function(scores, k, tau).get(), function(on_host, k, tau, method="fft"), atol=1e-13
            )


def draws_on_the_device() -> None:
    import cupy

    row = np.array([2, 1, 0, 0, 0, -1, -np.inf, 3], np.float32)
    for scores, k, tau in ((row, 2, 1.0), (row, 4, 0.0), (np.where(row == 0, np.inf, row), 2, 1.0)):
        draws = logesp.sample_k(cupy.asarray(scores), k, tau, size=1000, rng=0, method="cupy").get()
        assert_array_equal(draws.sum(axis=1), k)
        np.testing.assert_array_less(
            deviations(draws, logesp.softmax_k(scores, k, tau, method="fft")), MAX_DEVIATIONS
        )
    rows = np.tile(normal_scores(300), (5, 1))
    rows[3, 9], rows[4, 1:] = np.nan, -np.inf
    draws = logesp.sample_k(cupy.asarray(rows), [0, 150, 300, 5, 2], method="cupy")
    assert_array_equal(draws.get().sum(axis=1), [0, 150, 300, 0, 0])


def the_same_bits_every_time() -> None:
    """An odd length puts the copies of the row at every alignment."""
    import cupy

    for n in (101, 3001):
        copies = cupy.asarray(np.tile(normal_scores(n).round(1).astype(np.float32), (9, 1)))
        for k, function in itertools.product((5, 32), (logesp.softmax_k, _times_own_scores)):
            assert_array_equal(function(copies, k).get(), np.tile(function(copies[0], k).get(), (9, 1)))


def _times_own_scores(scores: Array, k: int) -> Array:
    return logesp.hessian_k(scores, k, vector=scores)


def another_stream() -> None:
    import cupy

    with cupy.cuda.Stream(non_blocking=True):
        for k, tau in PATHS:
            _assert_as_on_host(cupy.asarray(normal_scores(3, 70)) * 2, k, tau, labels=[0, 1, 2])


def another_device() -> None:
    import cupy

    if cupy.cuda.runtime.getDeviceCount() < 2:
        raise Skipped("there is only one GPU")
    with cupy.cuda.Device(1):
        scores = cupy.asarray(normal_scores(3, 70))
    for k, tau in PATHS:
        _assert_as_on_host(scores, k, tau, labels=cupy.asarray([0, 1, 2]))


def more_than_two_billion_scores() -> None:
    import cupy

    rows, n, gibibytes = 2**17 + 3, 2**14, 17
    if cupy.cuda.runtime.memGetInfo()[0] < gibibytes * 2**30:
        raise Skipped(f"it needs {gibibytes} GiB of free GPU memory")
    if cupy.cuda.Device().attributes.get("KernelExecTimeout"):
        raise Skipped("this GPU drives a display, and would cut a long kernel short")
    scores, last = cupy.zeros((rows, n), np.float32), normal_scores(n).astype(np.float32)
    scores[-1] = cupy.asarray(last)
    expected = logesp.softmax_k(last, 5, method="divide_conquer")
    assert_allclose(logesp.softmax_k(scores, 5)[-1].get(), expected, rtol=1e-5)
    # And all of them in one row, where k = 1 is the plain softmax.
    total = (rows - 1) * n + np.exp(last.astype(np.float64)).sum()
    assert_allclose(logesp.softmax_k(scores.ravel(), 1)[-n:].get(), np.exp(last) / total, rtol=1e-5)
    # k = n − 1 leaves one score out, with the chances of the softmax of their negatives.
    total = (rows - 1) * n + np.exp(-last.astype(np.float64)).sum()
    value = logesp.logsumexp_k(scores.ravel(), rows * n - 1).get()
    assert_allclose(value, last.astype(np.float64).sum() + np.log(total), rtol=1e-5)
    del scores
    cupy.get_default_memory_pool().free_all_blocks()


CHECKS: dict[str, Check] = {
    check.__name__: check
    for check in (
        dtypes,
        half_precision_is_float32_rounded_once,
        strides_and_axes,
        empty_batches,
        a_k_for_each_row,
        a_row_alone_and_in_any_tile,
        labels_out_of_range,
        another_method_on_cupy_arrays,
        the_rest_of_the_distribution,
        draws_on_the_device,
        the_same_bits_every_time,
        another_stream,
        another_device,
        more_than_two_billion_scores,
    )
}
