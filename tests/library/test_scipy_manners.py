"""keepdims, a tuple of axes, and a value that keeps its digits where one subset dominates."""

import itertools
import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import logesp
from logesp_verify import reference

SCORES = np.random.default_rng(0).normal(size=(2, 3, 1, 4))
AXES = [
    0,
    -2,
    *(axes for size in range(5) for axes in itertools.combinations(range(4), size)),
    (-1, 0),
    (3, -3),
]


@pytest.mark.parametrize("axis", AXES, ids=str)
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_axes_and_keepdims_are_scipys(axis, convert):
    scores = convert(SCORES)
    for keepdims in (False, True):
        value, grad = logesp.logsumexp_k(scores, 1, axis=axis, keepdims=keepdims, return_grad=True)
        expected = special.logsumexp(SCORES, axis=axis, keepdims=keepdims)
        assert_allclose(np.asarray(value), expected, atol=1e-15, strict=True)
    pi = special.softmax(SCORES, axis=axis)
    for found in (
        grad,
        logesp.softmax_k(scores, 1, axis=axis),
        np.e ** logesp.log_softmax_k(scores, 1, axis=axis),
    ):
        assert_allclose(np.asarray(found), pi, strict=True)
    drawn = logesp.sample_k(scores, 1, axis=axis, rng=0)
    assert_array_equal(np.asarray(drawn).sum(axis=axis), 1)
    expected = (np.log(pi) * np.asarray(drawn)).sum(axis=axis)
    assert_allclose(
        np.asarray(logesp.log_prob_k(scores, drawn, axis=axis)), expected, atol=1e-15, strict=True
    )


def test_a_k_that_adds_axes_in_front():
    k = np.arange(5)[:, None, None]
    value, grad = logesp.logsumexp_k(SCORES, k, axis=(0, 3), keepdims=True, return_grad=True)
    assert (value.shape, grad.shape) == ((5, 1, 3, 1, 1), (5, *SCORES.shape))
    assert_allclose(value[3, 0, 1, 0, 0], logesp.logsumexp_k(SCORES[:, 1].ravel(), 3))
    assert_allclose(grad[3, :, 1].ravel(), logesp.softmax_k(SCORES[:, 1].ravel(), 3))
    assert logesp.logsumexp_k([1.0, 2.0], 1, keepdims=True).shape == (1,)


def test_bad_axes():
    with pytest.raises(ValueError, match="names an axis twice"):
        logesp.softmax_k(SCORES, 1, axis=(1, -3))
    with pytest.raises(np.exceptions.AxisError):
        logesp.softmax_k(SCORES, 1, axis=(1, 4))
    with pytest.raises(TypeError, match="must be one integer"):
        logesp.topk_loss(SCORES, 0, 1, axis=(0, 1))


def test_a_dominant_score_keeps_the_digits_of_the_rest(method):
    if method.name == "cupy":
        pytest.skip("on a GPU the value is held to its unit, which includes ε·τ")
    assert_allclose(logesp.logsumexp_k([0, -45], 1, method=method.name), 2.8625185805493937e-20, rtol=1e-14)


@pytest.mark.parametrize(("n", "k"), [(9, 3), (9, 7), (200, 100), (300, 1), (300, 8), (300, 30), (5000, 12)])
@pytest.mark.parametrize("name", ["simd", "sequential", "fft", "torch"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_dominant_subset_at_every_size(dtype, name, n, k):
    rng, gaps = np.random.default_rng(0), np.array([0, 1, 2, 3, 6, 15, 40])[:, None] + math.log(n * k)
    scores = np.where(rng.permutation(n) < k, 0, -0.5 * (gaps + rng.random(n).round(1))).astype(dtype)
    expected = np.array([reference.exact(row, k, 0.5).value for row in scores])
    # Rounding a gap over τ costs that many units, as it does in SciPy.
    tolerance = (gaps[:, 0] + logesp.methods()[4].bound(n).tail) * np.finfo(dtype).eps
    if name in ("sequential", "fft", "torch"):
        tolerance[:2] *= n / 8 + 1  # These rows are not yet dominated, and have those methods' own bounds.
    assert (np.abs(logesp.logsumexp_k(scores, k, 0.5, method=name) / expected - 1) <= tolerance).all()
    if name == "simd":
        assert (np.abs(-0.5 * logesp.log_prob_k(scores, scores == 0, 0.5) / expected - 1) <= tolerance).all()


def test_among_all_the_orders_of_a_row():
    row = np.r_[0, np.full(399, -60.0)]
    assert_allclose(logesp.logsumexp_k(row, np.arange(401))[1], 399 * math.exp(-60), rtol=1e-13)
