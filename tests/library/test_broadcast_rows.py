"""Rows that are broadcast are neither copied nor solved again."""

import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import logesp
from logesp._methods.simd import launch
from logesp_verify import reference
from logesp_verify.cases.families import FAMILIES, generate
from logesp_verify.judging import units

RNG = np.random.default_rng(0)
ROWS, ORDERS, LABELS = RNG.normal(size=(3, 1, 24)), RNG.integers(1, 25, 2000), RNG.integers(24, size=2000)


@pytest.fixture
def solved(monkeypatch):
    """The number of rows in each call of a kernel."""
    counts, run = [], launch._run
    monkeypatch.setattr(launch, "_run", lambda *given: counts.append(len(given[1])) or run(*given))
    return counts


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_each_distinct_problem_is_solved_once(solved, convert):
    copied = np.repeat(ROWS, 2000, axis=1)
    for call, distinct in (
        (lambda s: logesp.logsumexp_k(s, ORDERS, return_grad=True), 24),
        (lambda s: logesp.topk_loss(s, LABELS, 5, return_grad=True), 24),
        (lambda s: logesp.topk_loss(s, LABELS % 2, ORDERS, return_grad=True), 48),
        (lambda s: [logesp.hessian_k(s, ORDERS)], 24 * 24),
    ):
        expected = call(copied)
        solved.clear()
        for found, wanted in zip(call(convert(ROWS)), expected, strict=True):
            assert type(found) is type(convert(ROWS))
            assert_array_equal(found, wanted)
        assert sum(solved) == 3 * distinct


def test_rows_repeated_by_their_strides(solved):
    found = logesp.softmax_k(np.broadcast_to(ROWS[0], (5000, 24)), 5)
    assert solved == [1]
    assert found.flags.writeable
    assert_array_equal(found, np.repeat(logesp.softmax_k(ROWS[0], 5), 5000, axis=0))


def test_gradients_add_up_over_the_repeats():
    row = torch.tensor(ROWS[0, 0], requires_grad=True)
    logesp.logsumexp_k(row, torch.tensor(ORDERS)).sum().backward()
    assert_allclose(row.grad, logesp.softmax_k(ROWS[0, 0], ORDERS).sum(axis=0), rtol=1e-12)
    expanded = row.expand(2000, 24)
    (each,) = torch.autograd.grad(logesp.logsumexp_k(expanded, 5).sum(), expanded)
    assert_array_equal(each[-1], logesp.softmax_k(ROWS[0, 0], 5))


def test_an_order_or_label_out_of_range_is_named():
    row = torch.tensor(ROWS[0, 0])
    with pytest.raises(ValueError, match="k=25 is out of range"):
        logesp.logsumexp_k(row, torch.tensor(ORDERS + 1))
    with pytest.raises(ValueError, match="labels=-1 is out of range"):
        logesp.topk_loss(row, torch.tensor(LABELS - 1), 2)


@pytest.mark.parametrize(("name", "orders"), [("simd", 4001), ("simd", 400), ("divide_conquer", 40)])
def test_memory_follows_the_output(name, orders):
    scores, k = RNG.normal(size=(16, 1, 4000)).astype(np.float32), np.arange(orders)
    logesp.logsumexp_k(scores[:1], k, method=name)
    tracemalloc.start()
    logesp.logsumexp_k(scores, k, method=name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (8e6 if name == "simd" else 16e6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("tau", [1e100, 1.0, 0.02, 1e-30, 0.0])
def test_all_orders_at_once(dtype, solved, family, tau):
    n = 300
    scores = generate(family, n, 100, tau, np.dtype(dtype).name)
    found = logesp.logsumexp_k(scores[:, None], np.arange(n + 1), tau)
    # Only a value that is nearly 0 is solved again by itself.
    assert len(solved) <= (np.abs(found[:, 1:-1].astype(float)) < tau / 2).sum()
    assert_array_equal(found[-1], logesp.logsumexp_k(scores[-1], np.arange(n + 1), tau))
    rng = np.random.default_rng(list(FAMILIES).index(family))
    for row, values in zip(scores, found, strict=True):
        for k in (0, rng.choice([1, 2, n - 1, n]), rng.integers(n)):
            assert units.errors(reference.exact(row, k, tau), values[k], None, dtype)["value"] <= 8


@pytest.mark.parametrize("tau", [10, 1, 0.1, 1e-2, 1e-3, 1e-4])
def test_every_one_of_many_orders_agrees_with_its_own_call(dtype, tau):
    row, k = np.random.default_rng(1).normal(size=3000).astype(dtype), np.arange(3001)
    values, grads = logesp.logsumexp_k(row.astype(np.float64), k, tau, return_grad=True)
    unit = np.finfo(dtype).eps * (grads @ np.abs(row) + np.abs(values - grads @ row) + tau)
    assert (np.abs(logesp.logsumexp_k(row, k, tau) - values) <= 8 * unit).all()
