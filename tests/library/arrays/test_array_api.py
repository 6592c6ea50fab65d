"""The shared array code uses nothing outside the array API standard, and no default device."""

import array_api_strict as xp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import logesp
from logesp._arrays import hard, portable
from logesp._problem import Problem
from logesp._quantities import LOSS, F

DEVICE = xp.Device("device1")


@pytest.mark.parametrize("loss", [False, True])
@pytest.mark.parametrize(
    ("kernels", "k", "tau"),
    [
        (portable.KERNELS, 33, 0.7),
        (portable.KERNELS, 150, 1e-300),
        (portable.KERNELS, 150, 0.7),
        (portable.KERNELS, np.array([1, 40, 300, 200]), 0.7),
        (hard.KERNELS, 5, 0.0),
        (hard.KERNELS, np.array([1, 40, 300, 200]), 0.0),
    ],
)
@pytest.mark.parametrize("chunk", [4, 3])
def test_strict_arrays(kernels, k, tau, loss, dtype, chunk):
    kernels = type(kernels)(kernels.solve, chunk_rows=lambda n, k: chunk)
    scores, labels = np.random.default_rng(0).normal(size=(4, 300)).astype(dtype), np.arange(4)
    scores[0, 7], scores[1, 8] = np.nan, -np.inf
    strict = xp.asarray(scores, device=DEVICE)
    if loss:
        found = kernels.topk_loss(
            Problem(LOSS, strict, k, tau, want_grad=True, alpha=1.0, labels=xp.asarray(labels, device=DEVICE))
        )
        expected = logesp.topk_loss(scores, labels, k, tau, method="divide_conquer", return_grad=True)
    else:
        found = kernels.logsumexp_k(Problem(F, strict, k, tau, True))
        expected = logesp.logsumexp_k(scores, k, tau, method="divide_conquer", return_grad=True)
    tolerance = 64 * np.finfo(dtype).eps
    for array, wanted in zip(found, expected, strict=True):
        assert array.device == DEVICE
        on_host = np.asarray(array.to_device(xp.Device("CPU_DEVICE")))
        assert_allclose(on_host, wanted, rtol=tolerance, atol=tolerance, strict=True)
