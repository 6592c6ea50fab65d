"""logit_k: the reference must find the probabilities again in the scores that it gives."""

import math

import jax
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import logesp
from logesp import _inverse
from logesp_verify import reference

EPS = np.finfo(float).eps


def assert_met(p, scores, tau=1.0, units=16):
    """Rounding a score s moves its probability by |s|/τ rounding errors."""
    p, is_free = np.asarray(p, float), np.isfinite(scores)
    assert np.array_equal(scores[~is_free], np.where(p[~is_free] == 1, np.inf, -np.inf))
    k, x = round(p.sum()) - np.count_nonzero(p == 1), scores[is_free].astype(float)
    eps, size = np.finfo(scores.dtype).eps, 1 + np.abs(x).max() / tau
    assert abs(x.mean()) <= 4 * eps * size * tau
    found = np.array(reference.exact(x, k, tau).grad, float)
    assert_allclose(found, p[is_free], rtol=units * eps * size, atol=0)


def test_two_units_by_hand():
    assert_allclose(
        logesp.logit_k([0.3, 0.7, 1, 0]), [*np.log([3 / 7, 7 / 3]) / 2, np.inf, -np.inf], rtol=4 * EPS
    )


@pytest.mark.parametrize("spread", [0.0, 0.3, 3, 30, 150])
@pytest.mark.parametrize(("n", "k"), [(2, 1), (3, 1), (3, 2), (10, 5), (40, 1), (40, 39), (300, 30)])
def test_against_the_reference(n, k, spread):
    for seed in range(3):
        scores = np.random.default_rng(seed).normal(size=n) * spread
        p = np.array(reference.exact(scores, k, 1.0).grad, float)
        p = p.clip(1e-300, 1 - EPS / 2)
        assert_met(p, logesp.logit_k(p))


@pytest.mark.parametrize(
    "p",
    [
        [1e-300, 1 - EPS],
        [1e-300, 0.5, 0.5],
        [1e-300, 1e-200, 1e-100, 0.25, 0.75, 1 - EPS, 1 - EPS / 2, 1, 0],
        [1e-300, 1e-300, 1 - EPS / 2, 1 - EPS / 2],
        [1e-9, 1e-9, 1 - 1e-9, 1 - 1e-9],
        [0.1] * 10,
        [1 / 3] * 3,
    ],
)
def test_each_probability_is_met_to_its_own_accuracy(p):
    assert_met(p, logesp.logit_k(p))


def test_every_method(method, dtype):
    p = logesp.softmax_k(np.random.default_rng(0).normal(size=(2, 9)).astype(dtype) * 2, [2, 5])
    scores = logesp.logit_k(p, 0.5, method=method.name)
    assert scores.dtype == dtype
    for row in zip(p, scores, strict=True):
        assert_met(*row, tau=0.5)


@pytest.mark.parametrize("n", [1000, 100_000])
def test_a_long_row_takes_few_steps(n, monkeypatch):
    monkeypatch.setattr(_inverse, "_MAX_STEPS", 8)
    scores = np.random.default_rng(0).normal(size=n)
    assert_allclose(logesp.logit_k(logesp.softmax_k(scores, n // 10)), scores - scores.mean(), atol=1e-13)


def test_an_unconverged_answer_is_never_returned(monkeypatch):
    monkeypatch.setattr(_inverse, "_MAX_STEPS", 2)
    with pytest.raises(RuntimeError, match="did not converge"):
        logesp.logit_k([0.1, 0.3, 0.6])


def test_subnormal_probabilities_may_miss_their_sum():
    assert not logesp.logit_k(np.full(100_000, 1e-5, np.float16)).any()


def test_under_torch_compile():
    p = torch.tensor([0.25, 0.75])
    assert torch.compile(logesp.logit_k, backend="eager")(p).equal(logesp.logit_k(p))


def test_rows_with_nothing_to_find():
    assert logesp.logit_k([[1, 0], [0, 0], [1, 1]]).tolist() == [
        [math.inf, -math.inf],
        [-math.inf] * 2,
        [math.inf] * 2,
    ]
    assert logesp.logit_k(np.ones((0, 3))).shape == (0, 3)
    assert logesp.logit_k(np.ones((2, 0))).shape == (2, 0)


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor, jax.numpy.asarray])
@pytest.mark.parametrize("axis", [1, (0, 2)])
def test_the_array_and_its_shape_are_kept(convert, axis):
    scores = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    p = convert(logesp.softmax_k(scores, 2, axis=axis))
    found = logesp.logit_k(p, axis=axis)
    assert (type(found), found.dtype) == (type(p), p.dtype)
    assert_allclose(found, scores - scores.mean(axis, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(dtype):
    p = logesp.softmax_k(torch.linspace(-2, 2, 30).to(dtype), 7)
    torch.testing.assert_close(
        logesp.softmax_k(logesp.logit_k(p), 7), p, rtol=4 * torch.finfo(dtype).eps, atol=0
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: logesp.logit_k([1.5, 0.5]), "holds 1.5"),
        (lambda: logesp.logit_k([-0.5, 0.5]), "holds -0.5"),
        (lambda: logesp.logit_k([math.nan, 1]), "holds nan"),
        (lambda: logesp.logit_k([[0.5, 0.5], [0.5, 0.6]]), "row 1 .* sums to 1.1"),
        (lambda: logesp.logit_k([0.5, 0.5 + 1e-9]), "whole number"),
        (lambda: logesp.logit_k(np.float32([0.9, *[1] * 10_000])), "whole number"),
        (lambda: torch.vmap(logesp.logit_k)(torch.full((1, 2), 0.5)), "transformation"),
        (lambda: logesp.logit_k([1, 1e-300]), "no room"),
        (lambda: logesp.logit_k([0.5, 0.5], 0), "tau"),
        (lambda: logesp.logit_k([0.01, 0.99], 1e308), "tau"),
        (lambda: logesp.logit_k(torch.full((2,), 0.5, requires_grad=True)), "requires grad"),
        (lambda: jax.jit(logesp.logit_k)(np.full(2, 0.5)), "outside jit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
