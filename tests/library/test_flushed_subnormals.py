"""What docs/mathematics.md says of a process that flushes subnormal numbers to 0."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import logesp
from logesp_verify import reference


def flushed(*arguments, **options):
    if not torch.set_flush_denormal(True):
        pytest.skip("this CPU cannot flush")
    try:
        return logesp.softmax_k(*arguments, **options)
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.parametrize(
    "name", [method.name for method in logesp.methods() if method.available and method.name != "cupy"]
)
def test_only_scores_and_a_tau_that_are_both_tiny_are_touched(name, dtype):
    tiny, eps, steps = float(np.finfo(dtype).tiny), float(np.finfo(dtype).eps), np.array([4, 2, 1, 0])
    subnormal, close, apart = (
        row.astype(dtype) for row in (steps * tiny / 8, (1 + steps / 8) * tiny, tiny / eps + steps * tiny)
    )
    for row in (subnormal, close, apart):
        for tau in (0.0, tiny / 8, tiny, tiny / eps):
            exact = reference.exact(row, 2, tau).grad
            assert_allclose(logesp.softmax_k(row, 2, tau, method=name), exact, rtol=0, atol=4 * eps)
            if tau == tiny / eps or (row is apart and tau != tiny / 8):
                assert_allclose(flushed(row, 2, tau, method=name), exact, rtol=0, atol=4 * eps)
    if name == "jax":  # XLA always flushes, so it reads the bits.
        assert flushed(subnormal, 2, 0.0, method=name).tolist() == [1, 1, 0, 0]
        return
    assert_allclose(flushed(subnormal, 2, 0.0, method=name), 0.5)
    if name == "simd" or dtype == np.float64:
        assert_allclose(flushed(close, 2, tiny, method=name), 0.5)
