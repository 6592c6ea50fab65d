"""log π, log P(A) and the entropy against enumeration, and at the edges."""

import itertools
import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import logesp

INF = math.inf
#: One for each of simd's regimes, and each side of n/2.
SHAPES = [(7, 2), (7, 5), (64, 60), (300, 4), (300, 40), (300, 297)]


def enumerated(row, k, tau):
    """Every subset as a mask, and its log-probability."""
    subsets = [*itertools.combinations(range(len(row)), k)]
    with mpmath.workdps(60):
        sums = [sum((mpmath.mpf(float(row[i])) for i in subset), mpmath.mpf(0)) / tau for subset in subsets]
        log_norm = mpmath.log(sum(mpmath.exp(each - max(sums)) for each in sums))
        logs = [float(each - max(sums) - log_norm) for each in sums]
    return np.array([np.isin(range(len(row)), subset) for subset in subsets]), np.array(logs)


@pytest.mark.parametrize("tau", [30.0, 1.0, 0.02, 1e-6, 1e-30])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_against_enumeration(method, dtype, tau):
    tolerance = dict.fromkeys(("rtol", "atol"), 16 * np.finfo(dtype).eps)
    for n in (1, 2, 6):
        row = np.random.default_rng(n).normal(size=n).round(1).astype(dtype)
        row[-1] = row[0]
        for k in range(n + 1):
            masks, logs = enumerated(row, k, tau)
            found = logesp.log_prob_k(row, masks, tau, method=method.name)
            assert found.dtype == dtype
            assert (found <= 0).all()
            assert_allclose(found, logs, **tolerance)
            assert_allclose(
                logesp.entropy_k(row, k, tau, method=method.name), -np.exp(logs) @ logs, **tolerance
            )
            log_pi = [special.logsumexp(logs[holds]) if k else -INF for holds in masks.T]
            assert_allclose(logesp.log_softmax_k(row, k, tau, method=method.name), log_pi, **tolerance)


def test_where_the_logarithm_of_softmax_k_fails(method):
    found = logesp.log_softmax_k(np.float32([10, 9, 0, -5]), 2, 0.1, method=method.name)
    assert_allclose(found, [0, 0, -90, -140], rtol=1e-6, atol=1e-6)
    found = logesp.log_softmax_k(np.float32([0, 0, -70]), 2, method=method.name)
    assert_allclose(found[-1], math.log(2) - 70, rtol=2e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_gap_that_overflows_where_the_result_does_not(method, dtype):
    largest = np.finfo(dtype).max
    row = np.array([largest, -largest], dtype)
    assert_allclose(logesp.log_softmax_k(row, 1, 8.0, method=method.name), [0, -largest / 4], rtol=1e-6)
    assert_allclose(logesp.log_prob_k(row, [0, 1], 8.0, method=method.name), -largest / 4, rtol=1e-6)


@pytest.mark.parametrize(("n", "k"), SHAPES)
@pytest.mark.parametrize("name", ["simd", "fft", "torch"])
@pytest.mark.parametrize("tau", [0.7, 0.0])
def test_edge_rows(name, n, k, tau):
    rows = np.tile(np.random.default_rng(0).normal(size=n), (4, 1))
    rows[0, -1], rows[1, 3], rows[2, k - 1 :], rows[3, k:] = -INF, np.nan, -INF, -INF
    first, last = np.arange(n) < k, np.arange(n) >= n - k

    log_pi = logesp.log_softmax_k(rows, k, tau, method=name)
    assert_allclose(np.exp(log_pi[0]), logesp.softmax_k(rows[0], k, tau), rtol=1e-12)
    assert log_pi[0, -1] == -INF
    assert np.isnan(log_pi[1:3]).all()
    assert_allclose(log_pi[3], np.where(first, 0, -INF), atol=1e-15)
    assert_allclose(logesp.entropy_k(rows, k, tau, method=name)[1:], [np.nan, np.nan, 0], atol=1e-15)
    assert_allclose(logesp.log_prob_k(rows, first, tau, method=name)[1:], [np.nan, np.nan, 0], atol=1e-15)
    assert_array_equal(logesp.log_prob_k(rows, last, tau, method=name), [-INF, np.nan, np.nan, -INF])


@pytest.mark.parametrize(("n", "k"), SHAPES)
@pytest.mark.parametrize("name", ["simd", "fft"])
@pytest.mark.parametrize(("tied", "tau"), [(1.0, 0.0), (1.0, 5e-324), (INF, 1.0)])
def test_ties_are_broken_uniformly(name, n, k, tied, tau):
    row = np.where(np.arange(n) < k + 1, tied, -3.0)
    assert_allclose(logesp.entropy_k(row, k, tau, method=name), math.log(k + 1), rtol=1e-13)
    subsets = [np.arange(n) < k, np.arange(n) >= n - k]
    assert_allclose(logesp.log_prob_k(row, subsets, tau, method=name), [-math.log(k + 1), -INF], rtol=1e-13)
    expected = np.where(row == tied, math.log(k / (k + 1)), -INF)
    assert_allclose(logesp.log_softmax_k(row, k, tau, method=name), expected, atol=1e-14)


@pytest.mark.parametrize("n", [20, 300])
def test_a_k_for_each_row_and_any_axis(n):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3, n, 9))
    chosen = rng.random(scores.shape) < np.linspace(0, 1, 9)
    k = chosen.sum(axis=1)
    value, pi = logesp.logsumexp_k(scores, k, axis=1, return_grad=True)
    for mask in (chosen, chosen.astype(int), chosen.astype(np.float32), np.asfortranarray(chosen)):
        assert_allclose(logesp.log_prob_k(scores, mask, axis=1), (scores * chosen).sum(1) - value, atol=1e-12)
    assert_allclose(logesp.entropy_k(scores, k, axis=1), value - (pi * scores).sum(1), atol=1e-12)
    assert_allclose(np.exp(logesp.log_softmax_k(scores, k, axis=1)), pi, atol=1e-14)
    # One row, broadcast against every k.
    row, orders = scores[0, :, 0], np.tile(np.arange(n + 1), 30)
    for function in (logesp.entropy_k, logesp.log_softmax_k):
        assert_array_equal(function(row, orders)[-n - 1 :], [function(row, order) for order in range(n + 1)])


def test_threads_change_nothing(monkeypatch):
    scores = np.random.default_rng(0).normal(size=(700, 500)).astype(np.float32)
    chosen = scores > 1.9

    def results(threads):
        monkeypatch.setenv("LOGESP_NUM_THREADS", threads)
        return (
            logesp.log_prob_k(scores, chosen),
            logesp.entropy_k(scores, 5),
            logesp.log_softmax_k(scores, 50),
        )

    for one, two in zip(results("1"), results("2"), strict=True):
        assert_array_equal(one, two)


def test_a_masked_array_does_not_choose_what_it_masks():
    scores = np.ma.array([1.0, 2, 3, 4], mask=[0, 0, 0, 1])
    assert logesp.log_prob_k(scores, scores > 1.5) == logesp.log_prob_k([1.0, 2, 3], [0, 1, 1])


def test_empty_inputs():
    assert logesp.log_softmax_k(np.zeros((0, 4)), 2).shape == (0, 4)
    assert logesp.log_prob_k(np.zeros((0, 4)), [1, 0, 0, 1]).shape == (0,)
    assert_array_equal(logesp.entropy_k(np.zeros((3, 0)), 0), np.zeros(3))


@pytest.mark.parametrize(
    ("chosen", "error", "words"),
    [
        ([0, 2, 1], ValueError, "holds 2.*not a list of indices"),
        ([0.5, 0, 1], ValueError, "holds 0.5"),
        ([np.nan, 0, 1], ValueError, "holds nan"),
        ([0, 1], ValueError, r"chosen has shape \(2,\)"),
        (["a", "b", "c"], TypeError, "chosen must be"),
    ],
)
def test_a_bad_subset_is_named(chosen, error, words):
    with pytest.raises(error, match=words):
        logesp.log_prob_k([1.0, 2.0, 3.0], chosen)
