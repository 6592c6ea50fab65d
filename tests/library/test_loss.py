"""The loss: known values, edge cases, and the properties that the paper claims for it."""

import math
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax

import logesp

INF, NAN = math.inf, math.nan
quick = settings(max_examples=200, derandomize=True, deadline=None)


@pytest.fixture
def loss(method):
    return partial(logesp.topk_loss, method=method.name, return_grad=True)


@pytest.mark.parametrize(
    ("scores", "label", "k", "tau", "expected"),
    [
        ([1, 2, 3], 0, 1, 1, 3.349012216768186),
        ([1, 2, 3, 4, 5], 0, 2, 1, 2.770847403403804),
        ([1, 2, 3, 4, 5, -1e9], 0, 2, 1, 2.770847403403804),
        ([1, 2, 3, 4, 5, -INF], 0, 2, 1, 2.770847403403804),
        ([1, 2, 3, 4, 5, 6], 0, 5, 1, 0.6689001327091615),
        ([34.54] * 5 + [0] * 5, 9, 5, 1, 6.312256202153086),
        ([5] * 5 + [0] * 10, 0, 5, 0.1, 0.23969881389504585),
        ([7, 0], 0, 1, 1, 0.0024756851377304495),
        ([501, 0], 0, 1, 1, math.exp(-500)),
    ],
)
def test_values_that_break_elsewhere(loss, scores, label, k, tau, expected):
    assert_allclose(loss(scores, label, k, tau)[0], expected, rtol=2e-15)


def test_gradient_signs_at_k_1(loss):
    assert_allclose(loss([1, 2, 3], 0, 1)[1], [-0.964881, 0.259496, 0.705385], atol=5e-7)


@pytest.mark.parametrize("k_in_array", [False, True])
@pytest.mark.parametrize(
    ("scores", "k", "tau", "value", "grad"),
    [
        ([1, 2, 3], 3, 1, 0, [0, 0, 0]),
        ([1, 2, -INF], 2, 1, 0, [0, 0, 0]),
        ([-INF, 2, 3], 1, 1, INF, [0, 0, 0]),
        ([-INF, 2, -INF], 2, 1, INF, [0, 0, 0]),
        ([INF, 2, 3], 1, 1, 0, [0, 0, 0]),
        ([1, INF, 3], 1, 1, INF, [-1, 1, 0]),
        ([NAN, 2, 3], 1, 1, NAN, [NAN] * 3),
        ([-INF, NAN, 3], 3, 1, NAN, [NAN] * 3),
        ([1, 5, 3, 3], 2, 0, 2, [-0.5, 0, 0.25, 0.25]),
        ([1, 5, 3, 3], 2, 5e-324, 2, [-0.5, 0, 0.25, 0.25]),
        ([4, 3, 0], 1, 0, 0, [-0.5, 0.5, 0]),
    ],
)
def test_table_of_edge_cases(loss, dtype, k_in_array, scores, k, tau, value, grad):
    actual_value, actual_grad = loss(np.array([scores], dtype), [0], [k] if k_in_array else k, tau)
    assert_array_equal(actual_value, [value])
    assert_allclose(actual_grad, [grad], rtol=4 * np.finfo(dtype).eps)


def test_the_margin_is_exact_at_the_hinge(method, assert_within_bound):
    # 3·0.1 is not 0.30000000000000004, and at this τ the difference decides the answer.
    assert_within_bound(method, np.array([3 * 0.1, 5, 4, 0, -1]), 3, 1e-17, label=0, alpha=0.1)


def test_labels_and_k_broadcast(loss):
    row = np.random.default_rng(0).normal(size=13)
    values, grads = loss(row, np.arange(13)[:, None], [1, 4, 12])
    assert grads.shape == (13, 3, 13)
    assert_allclose(values[7], [loss(row, 7, k)[0] for k in (1, 4, 12)], rtol=1e-14)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"labels": 3}, ValueError, "labels=3 .* from 0 to 2"),
        ({"labels": [0, -1]}, ValueError, "labels=-1 .* from 0 to 2"),
        ({"labels": 1.0}, TypeError, "labels=1.0 must be an integer"),
        ({"labels": None}, TypeError, "labels=None must be an integer"),
        ({"k": 0}, ValueError, "k=0 .* from 1 to 3"),
        ({"alpha": NAN}, ValueError, "alpha=nan must be finite"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        logesp.topk_loss(**{"scores": [1, 2, 3], "labels": 0, "k": 2} | arguments)


@st.composite
def problems(draw):
    scores = draw(arrays(float, st.integers(2, 30), elements=st.floats(-20, 20)))
    label, k = draw(st.integers(0, len(scores) - 1)), draw(st.integers(1, len(scores) - 1))
    return scores, label, k, draw(st.floats(1e-6, 10)), draw(st.floats(0, 3))


def hard_loss(scores, label, k, alpha):
    return max(alpha + (np.sort(np.delete(scores, label))[-k] - scores[label]) / k, 0)


@quick
@given(problems())
def test_cross_entropy_is_a_special_case(problem):
    scores, label, *_ = problem
    assert_allclose(logesp.topk_loss(scores, label, 1, alpha=0), -log_softmax(scores)[label], atol=1e-13)


@quick
@given(problems())
def test_the_loss_tends_to_the_hard_loss(problem):
    scores, label, k, tau, alpha = problem
    hard = hard_loss(scores, label, k, alpha)
    assert_allclose(logesp.topk_loss(scores, label, k, 0, alpha=alpha), hard, atol=1e-14)
    for small in tau * np.logspace(0, -12, 5):
        distance = abs(logesp.topk_loss(scores, label, k, small, alpha=alpha) - hard)
        assert distance <= small * math.log(2 * len(scores)) + 1e-14


@quick
@given(problems())
def test_the_loss_bounds_the_hard_loss_at_k_1(problem):
    scores, label, _, tau, alpha = problem
    assert logesp.topk_loss(scores, label, 1, tau, alpha=alpha) >= hard_loss(scores, label, 1, alpha) - 1e-14


@pytest.mark.parametrize("k", [2, 5, 20])
def test_but_not_at_larger_k(k):
    scores = np.array([0.0] + [10.0 * k] * k)
    assert logesp.topk_loss(scores, 0, k) == pytest.approx(hard_loss(scores, 0, k, 1) - math.log(k), abs=1e-3)


@quick
@given(problems())
def test_the_loss_bounds_the_top_k_error(problem):
    scores, _, k, tau, alpha = problem
    label = np.argsort(scores)[-k - 1]
    assert logesp.topk_loss(scores, label, k, tau, alpha=alpha) >= alpha - tau * math.log(k) - 1e-13


def test_the_smooth_gradient_is_dense_and_the_hard_one_sparse(loss):
    scores, labels = np.random.default_rng(0).normal(size=(20, 16)), np.arange(20) % 16
    assert np.count_nonzero(loss(scores, labels, 5, 1.0)[1], axis=1).min() == 16
    assert np.count_nonzero(loss(scores, labels, 5, 0.0)[1], axis=1).max() == 2


@pytest.mark.parametrize("k", [1, 5, 20])
def test_the_gradient_of_many_tied_rivals_keeps_its_digits(method, k):
    n = 1400
    if method.refusal(n, k):
        pytest.skip("it refuses this size")
    _, grad = logesp.topk_loss(np.full(n, 0.1), 0, k, method=method.name, return_grad=True)
    tolerance = method.bound(n, k).loss_grad * np.finfo(float).eps * k
    np.testing.assert_allclose(grad[1:], -grad[0] / (n - 1), rtol=tolerance)
